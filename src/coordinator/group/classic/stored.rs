//! A classic group as one record, written whenever it is stable or empty.

use std::collections::BTreeSet;

use super::{Classic, Member, State};
use crate::coordinator::group::records::Record;
use crate::coordinator::group::step::Step;
use crate::coordinator::group::values::{ClassicMemberValue, ClassicValue};
use crate::protocol::messages::join_group::JoinGroupRequestProtocol;
use crate::protocol::{Layout, NEVER_FLEXIBLE, Reader};
use crate::types::Text;

impl Classic {
    /// Each with all the protocols that it supports, of which the record has only the group's.
    pub fn stored_members(
        &self,
    ) -> impl Iterator<Item = (ClassicMemberValue, &[JoinGroupRequestProtocol])> {
        self.members.iter().map(|(member_id, member)| {
            let stored = ClassicMemberValue {
                member_id: member_id.clone(),
                group_instance_id: member.instance_id.clone(),
                client_id: member.client_id.clone(),
                client_host: member.client_host.clone(),
                rebalance_timeout: member.rebalance_timeout_ms,
                session_timeout: member.session_timeout_ms,
                subscription: self.metadata_of(member),
                assignment: member.assignment.clone(),
            };
            (stored, &*member.protocols)
        })
    }

    pub(super) fn store(&mut self, step: &mut Step) {
        step.write(Record::Classic(Some(ClassicValue {
            protocol_type: self.protocol_type(),
            generation: self.generation,
            protocol: self.protocol.clone(),
            leader: self.leader.clone(),
            current_state_timestamp: self.since,
            members: self.stored_members().map(|it| it.0).collect(),
        })));
        self.is_stored = true;
    }

    pub fn dissolve(self, step: &mut Step) {
        step.write(Record::Classic(None));
    }

    pub fn replay(&mut self, record: Record) {
        if let Record::Classic(Some(value)) = record {
            *self = Self::from_record(value);
        }
    }

    /// With the members of a KIP-848 group.
    pub fn take_over(value: ClassicValue, is_settled: bool, step: &mut Step) -> Self {
        let mut classic = Self::from_record(value);
        classic.resume(step);
        classic.store(step);
        if !is_settled {
            classic.rebalance(format_args!("it has changed its protocol"), step);
        }
        classic
    }

    fn from_record(value: ClassicValue) -> Self {
        let protocol = value.protocol.clone().unwrap_or_default();
        let restore = |stored: ClassicMemberValue| {
            let member = Member {
                instance_id: stored.group_instance_id,
                client_id: stored.client_id,
                client_host: stored.client_host,
                session_timeout_ms: stored.session_timeout,
                rebalance_timeout_ms: match stored.rebalance_timeout {
                    ..0 => stored.session_timeout,
                    given => given,
                },
                protocols: vec![JoinGroupRequestProtocol {
                    name: protocol.clone(),
                    metadata: stored.subscription,
                }],
                assignment: stored.assignment,
                ..Member::default()
            };
            (stored.member_id, member)
        };
        Self {
            is_stored: true,
            state: match value.members.is_empty() {
                true => State::Empty,
                false => State::Stable,
            },
            generation: value.generation,
            protocol_type: value.protocol_type,
            protocol: value.protocol,
            leader: value.leader,
            members: value.members.into_iter().map(restore).collect(),
            since: value.current_state_timestamp,
            ..Self::default()
        }
    }

    pub fn resume(&mut self, step: &Step) {
        self.subscribed_topics = self.read_subscriptions();
        (self.members.values_mut()).for_each(|member| member.keep_alive(step.now));
    }

    /// Every version of a consumer's metadata starts with that version and its topics.
    pub(super) fn read_subscriptions(&self) -> Option<BTreeSet<Text>> {
        if !self.is_of_consumers() {
            return None;
        }
        let mut topics = BTreeSet::new();
        for member in self.members.values() {
            let layout = Layout::new(0, NEVER_FLEXIBLE);
            let budget_bytes = 64 << 20;
            let mut reader = Reader::new(self.metadata_of(member), layout, budget_bytes);
            reader.read::<i16>().ok()?;
            topics.extend(reader.read::<Vec<Text>>().ok()?);
        }
        Some(topics)
    }
}
