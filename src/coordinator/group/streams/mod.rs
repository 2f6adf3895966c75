//! Streams groups (KIP-1071), whose members are given the tasks of one topology.
//!
//! The first member brings the topology. The coordinator works out its tasks from the source topics,
//! and has its internal topics created.

mod assignor;
mod describe;
mod heartbeat;
mod stored;
mod tasks;
mod topology;

use std::collections::BTreeMap;

use self::tasks::Role;
use self::topology::Configured;
use super::commit_request::CommitOffsets;
use super::modern::ModernGroup;
use super::step::Step;
use crate::protocol::messages::streams_group_heartbeat::{Subtopology, TaskOffset, Topology};
use crate::types::{ApiResult, ErrorCode, PartitionId, Text, Timestamp};

pub type Streams = ModernGroup<Application>;

#[derive(Default)]
pub struct Application {
    topology: Topology,
    /// `None` until a heartbeat has fitted the topology to the topics.
    configured: Option<Configured>,
    /// What the group's epoch is for: whether the topics fitted, and the standby copies of a task.
    basis: (bool, i32),
    /// Until then a group that was empty waits for more members.
    delayed_until: Option<Timestamp>,
    /// The member that has asked all to stop. It holds until they have.
    stopped_by: Option<Text>,
    /// Rises when the partitions behind a member's endpoint change.
    endpoints_epoch: i32,
    /// How far each member says that it has got with its tasks' changelogs, and where those end.
    offsets: BTreeMap<Text, [Vec<TaskOffset>; 2]>,
}

impl Streams {
    pub fn streams_state(&self) -> &'static str {
        match self.own.basis {
            (false, _) if self.has_members() => "NotReady",
            _ => self.state(),
        }
    }

    fn reader_of(&self, topic: &str) -> Option<&Subtopology> {
        let mut all = self.own.topology.subtopologies.iter();
        all.find(|it| it.inputs().any(|name| **name == *topic))
    }

    pub fn is_subscribed_to(&self, topic: &str) -> bool {
        self.has_members() && self.reader_of(topic).is_some()
    }

    pub fn check_committer(&self, commit: &CommitOffsets, step: &Step) -> ApiResult<()> {
        let (claimed, member_id) = (commit.claim.epoch, &commit.claim.member_id);
        let current = &self.member(member_id, step)?.current;
        let task = |id: PartitionId| {
            let reader = self.reader_of(&step.image.topic_by_id(id.topic)?.name)?;
            Some((Role::Active, (reader.subtopology_id.clone(), id.index)))
        };
        if !commit.knows_member_epochs {
            return Err(ErrorCode::UNSUPPORTED_VERSION.into());
        } else if !current.may_commit(claimed, commit.offsets.iter().map(|it| task(it.partition))) {
            let reason = format!("{member_id} is at epoch {}, not {claimed}", current.epoch);
            return Err(ErrorCode::STALE_MEMBER_EPOCH.because(reason));
        }
        Ok(())
    }
}
