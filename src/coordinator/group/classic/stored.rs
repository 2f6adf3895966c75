//! A classic group as one record, written whenever it is stable or empty.

use std::collections::BTreeSet;

use super::{Classic, Details, Member, Members, State};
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
        self.members.all().iter().map(|(member_id, member)| {
            let details = member.details();
            let stored = ClassicMemberValue {
                member_id: member_id.clone(),
                group_instance_id: details.instance_id.clone(),
                client_id: details.client_id.clone(),
                client_host: details.client_host.clone(),
                rebalance_timeout: details.rebalance_timeout_ms,
                session_timeout: details.session_timeout_ms,
                subscription: self.metadata_of(member),
                assignment: member.assignment.clone(),
            };
            (stored, &*details.protocols)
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
        let mut members = Members::default();
        for stored in value.members {
            let mut member = Member::new(Details {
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
            });
            member.assignment = stored.assignment;
            members.insert(stored.member_id, member);
        }
        Self {
            is_stored: true,
            state: match members.all().is_empty() {
                true => State::Empty,
                false => State::Stable,
            },
            generation: value.generation,
            protocol_type: value.protocol_type,
            protocol: value.protocol,
            leader: value.leader,
            members,
            since: value.current_state_timestamp,
            ..Self::default()
        }
    }

    pub fn resume(&mut self, step: &Step) {
        self.subscribed_topics = self.read_subscriptions();
        self.members
            .edit_all(|_, member| member.keep_alive(step.now));
    }

    /// Every version of a consumer's metadata starts with that version and its topics.
    pub(super) fn read_subscriptions(&self) -> Option<BTreeSet<Text>> {
        if !self.is_of_consumers() {
            return None;
        }
        let mut topics = BTreeSet::new();
        for member in self.members.all().values() {
            let layout = Layout::new(0, NEVER_FLEXIBLE);
            let budget_bytes = 64 << 20;
            let mut reader = Reader::new(self.metadata_of(member), layout, budget_bytes);
            reader.read::<i16>().ok()?;
            topics.extend(reader.read::<Vec<Text>>().ok()?);
        }
        Some(topics)
    }
}
