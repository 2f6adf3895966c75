//! Classic groups: all members join, their leader works out the assignment, and all fetch it.
//!
//! ```text
//! Empty → PreparingRebalance → CompletingRebalance → Stable
//!   ↑________|   ↑______________________|______________|
//! ```

mod join;
mod members;
mod rebalance;
mod requests;
mod stored;

use std::collections::BTreeSet;

use bytes::Bytes;

use self::members::{Details, Member, Members, PromisedIds};
use super::commit_request::CommitOffsets;
use super::step::Step;
use crate::protocol::messages::describe_groups::{DescribedGroup, DescribedGroupMember};
use crate::types::{ApiResult, ErrorCode, Text, Timestamp};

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
    members: Members,
    promised_ids: PromisedIds,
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
        (self.members).edit_all(|_, it| it.refuse_waiting(ErrorCode::REBALANCE_IN_PROGRESS, step));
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
        self.check_current(&claim.member_id, &claim.instance_id, claim.epoch)?;
        match (&commit.transaction, state) {
            (Some(_), _) => {}
            (None, State::CompletingRebalance) => {
                return Err(ErrorCode::REBALANCE_IN_PROGRESS.into());
            }
            (None, _) => self.keep_alive(&claim.member_id, step.now),
        }
        Ok(())
    }

    pub fn describe(&self, step: &Step) -> DescribedGroup {
        let is_stable = self.state == State::Stable;
        let protocol = self.protocol.clone().filter(|_| is_stable);
        let describe = |(member_id, member): (&Text, &Member)| {
            let mut described = DescribedGroupMember {
                member_id: member_id.clone(),
                group_instance_id: member.details().instance_id.clone(),
                client_id: member.details().client_id.clone(),
                client_host: member.details().client_host.clone(),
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
            members: self.members.all().iter().map(describe).collect(),
            ..Default::default()
        }
    }

    /// For the group's protocol.
    fn metadata_of(&self, member: &Member) -> Bytes {
        let protocol = self.protocol.as_ref();
        let metadata = protocol.and_then(|protocol| member.details().metadata_for(protocol));
        metadata.cloned().unwrap_or_default()
    }

    fn keep_alive(&mut self, member_id: &Text, now: Timestamp) {
        self.members.edit(member_id, |it| it.keep_alive(now));
    }

    fn check_member(&self, member_id: &Text, instance_id: &Option<Text>) -> ApiResult<()> {
        let member = self.members.all().get(member_id);
        if let Some(claimed) = instance_id
            && member.is_none_or(|member| member.details().instance_id != *instance_id)
        {
            return Err(match self.members.owner_of(claimed) {
                Some(owner) => ErrorCode::FENCED_INSTANCE_ID
                    .because(format!("instance {claimed} now belongs to member {owner}")),
                None => ErrorCode::UNKNOWN_MEMBER_ID.into(),
            });
        }
        member.map(drop).ok_or_else(|| {
            ErrorCode::UNKNOWN_MEMBER_ID.because(format!("{member_id} is not in the group"))
        })
    }

    fn check_current(
        &self,
        member_id: &Text,
        instance_id: &Option<Text>,
        generation: i32,
    ) -> ApiResult<()> {
        self.check_member(member_id, instance_id)?;
        let current = self.generation;
        if generation != current {
            let reason = format!("the group is at generation {current}, not {generation}");
            return Err(ErrorCode::ILLEGAL_GENERATION.because(reason));
        }
        Ok(())
    }
}
