//! The partitions for which the share coordinator has a state of this group.
//!
//! A handler makes each change there, between two messages to this coordinator. The first records
//! what is about to happen, so that no crash leaves a state that nobody knows of.

use std::collections::{BTreeMap, BTreeSet};

use super::Share;
use crate::coordinator::group::GroupCoordinator;
use crate::coordinator::group::modern::Protocol;
use crate::coordinator::group::modern::partitions::{Partitions, named, partitions_of};
use crate::coordinator::group::records::Record;
use crate::coordinator::group::state::{Group, Membership};
use crate::coordinator::group::step::Step;
use crate::coordinator::group::values::{NamedTopic, SharePartitionsValue};
use crate::protocol::messages::consumer_group_describe::TopicPartitions;
use crate::types::{
    ApiResult, ErrorCode, Handle, Offset, PartitionId, Reply, Text, Timestamp, TopicId,
};

/// A handler that has not reported for this long is taken to be gone.
const RETRY_MS: i64 = 30_000;

#[derive(Default)]
pub struct StatePartitions {
    /// Each with the time at which it is tried again.
    initializing: BTreeMap<PartitionId, Timestamp>,
    pub initialized: Partitions,
    deleting: BTreeSet<TopicId>,
    /// Nothing has changed here since the group last compared its target.
    pub is_followed: bool,
}

/// The states to create or reset, each with its first offset, or -1 for `share.auto.offset.reset`.
#[derive(Debug, Default, serde::Serialize)]
pub struct Initialization {
    pub state_epoch: i32,
    pub partitions: Vec<(PartitionId, Offset)>,
}

impl StatePartitions {
    pub fn restored(value: SharePartitionsValue) -> Self {
        let ids = |topics: &[TopicPartitions]| {
            Partitions::from_iter(
                topics
                    .iter()
                    .flat_map(|it| partitions_of(it.topic_id, &it.partitions)),
            )
        };
        let initializing = ids(&value.initializing_topics).into_iter();
        Self {
            initializing: initializing.map(|it| (it, Timestamp(0))).collect(),
            initialized: ids(&value.initialized_topics),
            deleting: value.deleting_topics.iter().map(|it| it.topic_id).collect(),
            is_followed: false,
        }
    }

    /// It also forgets the topics that are gone, whose states the share coordinator deletes itself.
    fn store(&mut self, step: &mut Step) {
        let image = step.image;
        self.initializing
            .retain(|it, _| image.partition(*it).is_some());
        self.initialized.retain(|it| image.partition(*it).is_some());
        self.deleting.retain(|it| image.topic_by_id(*it).is_some());
        let deleting = self.deleting.iter().filter_map(|it| image.topic_by_id(*it));
        let deleting = deleting.map(|it| NamedTopic {
            topic_id: it.id,
            topic_name: it.name.clone(),
        });
        step.write(Record::SharePartitions(Some(SharePartitionsValue {
            initializing_topics: named(self.initializing.keys(), image).topic_partitions,
            initialized_topics: named(&self.initialized, image).topic_partitions,
            deleting_topics: deleting.collect(),
        })));
        self.is_followed = false;
    }

    pub fn is_retry_due(&self, now: Timestamp) -> bool {
        self.initializing.values().any(|it| *it <= now)
    }

    /// Those of the topics' partitions that need a state. One that is added to a topic which the group
    /// reads already is read from its start.
    pub fn missing(
        &self,
        topics: &BTreeMap<TopicId, i32>,
        now: Timestamp,
    ) -> Vec<(PartitionId, Offset)> {
        let mut missing = Vec::new();
        for (&topic, &count) in topics {
            let all = || (0..count).map(|index| PartitionId { topic, index });
            let is_new =
                |it| self.initializing.contains_key(&it) || !self.initialized.contains(&it);
            let start = if all().next().is_some_and(is_new) {
                Offset::NONE
            } else {
                Offset(0)
            };
            let is_due = |it: &PartitionId| self.initializing.get(it).is_none_or(|at| *at <= now);
            let lacking = all().filter(|it| !self.initialized.contains(it) && is_due(it));
            missing.extend(lacking.map(|it| (it, start)));
        }
        missing
    }

    pub fn begin(&mut self, partitions: &[(PartitionId, Offset)], step: &mut Step) {
        for (partition, _) in partitions {
            self.initializing.insert(*partition, step.now + RETRY_MS);
            self.deleting.remove(&partition.topic);
        }
        if !partitions.is_empty() {
            self.store(step);
        }
    }

    /// Returns the partitions whose states must go: of these topics, or of all.
    pub fn begin_deletion(
        &mut self,
        topics: Option<&[TopicId]>,
        step: &mut Step,
    ) -> Vec<PartitionId> {
        let known = self.initialized.iter().chain(self.initializing.keys());
        let mut doomed = BTreeSet::from_iter(
            known
                .map(|it| it.topic)
                .chain(self.deleting.iter().copied()),
        );
        doomed.retain(|it| topics.is_none_or(|named| named.contains(it)));
        self.initialized.retain(|it| !doomed.contains(&it.topic));
        self.initializing
            .retain(|it, _| !doomed.contains(&it.topic));
        self.deleting.extend(&doomed);
        if !doomed.is_empty() {
            self.store(step);
        }
        let topics = doomed
            .into_iter()
            .filter_map(|it| step.image.topic_by_id(it));
        (topics.flat_map(|topic| (0..).map_while(|index| topic.partition_id(index)))).collect()
    }
}

impl Group {
    pub fn share(&mut self, step: &Step) -> ApiResult<&mut Share> {
        self.check_exists(step)?;
        match &mut self.membership {
            Membership::Share(share) => Ok(share),
            other => Err(other.wrong_type(step)),
        }
    }

    pub(super) fn share_or_new(&mut self, step: &mut Step) -> ApiResult<&mut Share> {
        if self.is_vacant() {
            step.admit_group()?;
            let share = Share::default();
            step.write(share.own.epoch_record(Some(share.epoch)));
            self.membership = Membership::Share(share.into());
        }
        self.share(step)
    }
}

impl Share {
    fn check_empty(&mut self) -> ApiResult<&mut Self> {
        match self.has_members() {
            true => Err(ErrorCode::NON_EMPTY_GROUP.because("stop the group's members first")),
            false => Ok(self),
        }
    }

    /// For a group that is to be deleted.
    pub fn begin_deletion(&mut self, step: &mut Step) -> Vec<PartitionId> {
        self.own.states.begin_deletion(None, step)
    }
}

/// What a handler has done at the share coordinator.
#[derive(Debug, Default, serde::Serialize)]
pub struct ShareStatesChanged {
    pub group_id: Text,
    pub initialized: Vec<PartitionId>,
    /// The next heartbeat tries these again.
    pub failed: Vec<PartitionId>,
    pub deleted: Vec<TopicId>,
}

impl Handle<ShareStatesChanged> for GroupCoordinator {
    type Output = ();

    fn handle(&mut self, changed: ShareStatesChanged, reply: Reply<()>, now: Timestamp) {
        self.answer(&changed.group_id, reply, now, |group, step| {
            let states = &mut group.share(step)?.own.states;
            for partition in &changed.initialized {
                if states.initializing.remove(partition).is_some() {
                    states.initialized.insert(*partition);
                }
            }
            for partition in &changed.failed {
                match states.initialized.contains(partition) {
                    true => _ = states.initializing.remove(partition),
                    false => {
                        _ = states
                            .initializing
                            .entry(*partition)
                            .and_modify(|it| *it = now)
                    }
                }
            }
            states.deleting.retain(|it| !changed.deleted.contains(it));
            states.store(step);
            Ok(())
        });
    }
}

/// Answered with the state epoch under which to store these offsets. The group need not exist.
#[derive(Debug, serde::Serialize)]
pub struct ResetShareOffsets(pub Text, pub Vec<(PartitionId, Offset)>);

impl Handle<ResetShareOffsets> for GroupCoordinator {
    type Output = Initialization;

    fn handle(&mut self, reset: ResetShareOffsets, reply: Reply<Initialization>, now: Timestamp) {
        let ResetShareOffsets(group_id, partitions) = reset;
        self.answer(&group_id, reply, now, |group, step| {
            let share = group.share_or_new(step)?.check_empty()?;
            share.own.states.begin(&partitions, step);
            let state_epoch = share.epoch;
            Ok(Initialization {
                state_epoch,
                partitions,
            })
        });
    }
}

/// Answered with the partitions of these topics whose states must be deleted.
#[derive(Debug, serde::Serialize)]
pub struct DeleteShareOffsets(pub Text, pub Vec<TopicId>);

impl Handle<DeleteShareOffsets> for GroupCoordinator {
    type Output = Vec<PartitionId>;

    fn handle(&mut self, delete: DeleteShareOffsets, reply: Reply<Self::Output>, now: Timestamp) {
        self.answer(&delete.0, reply, now, |group, step| {
            let states = &mut group.share(step)?.check_empty()?.own.states;
            Ok(states.begin_deletion(Some(&delete.1), step))
        });
    }
}

/// Answered with the partitions that have a state: none, if it is no share group.
#[derive(Debug, serde::Serialize)]
pub struct ListSharePartitions(pub Text);

impl Handle<ListSharePartitions> for GroupCoordinator {
    type Output = Vec<TopicPartitions>;

    fn handle(&mut self, list: ListSharePartitions, reply: Reply<Self::Output>, now: Timestamp) {
        self.answer(&list.0, reply, now, |group, step| {
            let initialized = group
                .share(step)
                .into_iter()
                .flat_map(|it| &it.own.states.initialized);
            Ok(named(initialized, step.image).topic_partitions)
        });
    }
}
