//! Classic groups: all members join, their leader works out the assignment, and all fetch it.
//!
//! ```text
//! Empty → PreparingRebalance → CompletingRebalance → Stable
//!   ↑________|   ↑______________________|______________|
//! ```

mod join;
mod rebalance;
mod requests;
mod stored;

use std::collections::{BTreeMap, BTreeSet};

use bytes::Bytes;

use super::commit_request::CommitOffsets;
use super::step::Step;
use crate::protocol::messages::describe_groups::{DescribedGroup, DescribedGroupMember};
use crate::protocol::messages::join_group::{JoinGroupRequestProtocol, JoinGroupResponse};
use crate::protocol::messages::sync_group::SyncGroupResponse;
use crate::types::{ApiResult, ErrorCode, Reply, Text, Timestamp};

#[derive(Default)]
pub struct Classic {
    /// Whether the log holds a record of it.
    is_stored: bool,
    state: State,
    generation: i32,
    /// Empty in a group that only stores offsets.
    protocol_type: Text,
    protocol: Option<Text>,
    leader: Option<Text>,
    members: BTreeMap<Text, Member>,
    /// Ids handed out with MEMBER_ID_REQUIRED, and when each lapses.
    promised_ids: BTreeMap<Text, Timestamp>,
    /// `None` if the members' metadata does not say.
    subscribed_topics: Option<BTreeSet<Text>>,
    /// When the generation began.
    since: Timestamp,
    /// When to stop waiting for members to join, or to fetch their assignments.
    phase_deadline: Option<Timestamp>,
    /// Set while a group that was empty waits for more members: how long it may do so.
    initial_delay_until: Option<Timestamp>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum State {
    #[default]
    Empty,
    PreparingRebalance,
    CompletingRebalance,
    Stable,
}

#[derive(Default)]
struct Member {
    instance_id: Option<Text>,
    client_id: Text,
    client_host: Text,
    session_timeout_ms: i32,
    rebalance_timeout_ms: i32,
    /// In its order of preference.
    protocols: Vec<JoinGroupRequestProtocol>,
    assignment: Bytes,
    expires_at: Timestamp,
    /// It has not been part of a generation yet.
    is_new: bool,
    owes_sync: bool,
    joining: Option<Reply<JoinGroupResponse>>,
    syncing: Option<Reply<SyncGroupResponse>>,
}

impl Member {
    fn keep_alive(&mut self, now: Timestamp) {
        self.expires_at = now + i64::from(self.session_timeout_ms);
    }

    /// A member cannot send heartbeats while it waits for a reply.
    fn deadline(&self) -> Option<Timestamp> {
        let is_waiting = self.joining.is_some() || self.syncing.is_some();
        (self.is_new || !is_waiting).then_some(self.expires_at)
    }

    fn metadata_for(&self, protocol: &str) -> Option<&Bytes> {
        let found = self.protocols.iter().find(|own| *own.name == *protocol);
        found.map(|own| &own.metadata)
    }

    fn refuse_waiting(&mut self, code: ErrorCode, step: &mut Step) {
        if let Some(reply) = self.joining.take() {
            step.reply(reply, Err(code.into()));
        }
        if let Some(reply) = self.syncing.take() {
            step.reply(reply, Err(code.into()));
        }
    }
}

impl Classic {
    pub fn is_stored(&self) -> bool {
        self.is_stored
    }

    pub fn has_members(&self) -> bool {
        self.state != State::Empty
    }

    pub fn generation(&self) -> i32 {
        self.generation
    }

    /// Tells the members that wait for a reply to join again.
    pub fn interrupt(&mut self, step: &mut Step) {
        (self.members.values_mut())
            .for_each(|it| it.refuse_waiting(ErrorCode::REBALANCE_IN_PROGRESS, step));
    }

    pub fn protocol_type(&self) -> Text {
        self.protocol_type.clone()
    }

    pub fn is_of_consumers(&self) -> bool {
        &*self.protocol_type == "consumer"
    }

    pub fn state(&self) -> &'static str {
        match self.state {
            State::Empty => "Empty",
            State::PreparingRebalance => "PreparingRebalance",
            State::CompletingRebalance => "CompletingRebalance",
            State::Stable => "Stable",
        }
    }

    pub fn is_subscribed_to(&self, topic: &str) -> bool {
        let topics = self.subscribed_topics.as_ref();
        self.has_members() && topics.is_none_or(|topics| topics.contains(topic))
    }

    /// The earliest time from which its offsets' age counts; `None` while none may expire.
    pub fn offsets_kept_since(&self) -> Option<Timestamp> {
        match self.state {
            State::Empty => Some(self.since),
            State::Stable => Some(Timestamp::NONE),
            State::PreparingRebalance | State::CompletingRebalance => None,
        }
    }

    pub fn check_committer(&mut self, commit: &CommitOffsets, step: &Step) -> ApiResult<()> {
        let (claim, state) = (&commit.claim, self.state);
        let member = self.current_member(&claim.member_id, &claim.instance_id, claim.epoch)?;
        match (&commit.transaction, state) {
            (Some(_), _) => {}
            (None, State::CompletingRebalance) => {
                return Err(ErrorCode::REBALANCE_IN_PROGRESS.into());
            }
            (None, _) => member.keep_alive(step.now),
        }
        Ok(())
    }

    pub fn describe(&self, step: &Step) -> DescribedGroup {
        let is_stable = self.state == State::Stable;
        let protocol = self.protocol.clone().filter(|_| is_stable);
        let describe = |(member_id, member): (&Text, &Member)| {
            let mut described = DescribedGroupMember {
                member_id: member_id.clone(),
                group_instance_id: member.instance_id.clone(),
                client_id: member.client_id.clone(),
                client_host: member.client_host.clone(),
                member_assignment: member.assignment.clone(),
                ..Default::default()
            };
            if is_stable {
                described.member_metadata = self.metadata_of(member);
            }
            described
        };
        DescribedGroup {
            group_id: step.group_id.clone(),
            group_state: self.state().into(),
            protocol_type: self.protocol_type(),
            protocol_data: protocol.unwrap_or_default(),
            members: self.members.iter().map(describe).collect(),
            ..Default::default()
        }
    }

    /// For the group's protocol.
    fn metadata_of(&self, member: &Member) -> Bytes {
        let protocol = self.protocol.as_ref();
        let metadata = protocol.and_then(|protocol| member.metadata_for(protocol));
        metadata.cloned().unwrap_or_default()
    }

    fn owner_of(&self, instance_id: &Text) -> Option<&Text> {
        let mut members = self.members.iter();
        let owner = members.find(|(_, member)| member.instance_id.as_ref() == Some(instance_id));
        owner.map(|(member_id, _)| member_id)
    }

    fn member(&mut self, member_id: &Text, instance_id: &Option<Text>) -> ApiResult<&mut Member> {
        let member = self.members.get(member_id);
        if let Some(claimed) = instance_id
            && member.is_none_or(|member| member.instance_id != *instance_id)
        {
            return Err(match self.owner_of(claimed) {
                Some(owner) => ErrorCode::FENCED_INSTANCE_ID
                    .because(format!("instance {claimed} now belongs to member {owner}")),
                None => ErrorCode::UNKNOWN_MEMBER_ID.into(),
            });
        }
        self.members.get_mut(member_id).ok_or_else(|| {
            ErrorCode::UNKNOWN_MEMBER_ID.because(format!("{member_id} is not in the group"))
        })
    }

    fn current_member(
        &mut self,
        member_id: &Text,
        instance_id: &Option<Text>,
        generation: i32,
    ) -> ApiResult<&mut Member> {
        let current = self.generation;
        let member = self.member(member_id, instance_id)?;
        if generation != current {
            let reason = format!("the group is at generation {current}, not {generation}");
            return Err(ErrorCode::ILLEGAL_GENERATION.because(reason));
        }
        Ok(member)
    }
}
