//! The partitions for which the share coordinator has a state of this group.
//!
//! A handler makes each change there, between two messages to this coordinator. The first records
//! what is about to happen, so that no crash leaves a state that nobody knows of.

use std::collections::{BTreeMap, BTreeSet};

use crate::coordinator::group::modern::partitions::{Partitions, named, partitions_of};
use crate::coordinator::group::records::Record;
use crate::coordinator::group::step::Step;
use crate::coordinator::group::values::{NamedTopic, SharePartitionsValue};
use crate::protocol::messages::consumer_group_describe::TopicPartitions;
use crate::types::{Offset, PartitionId, Timestamp, TopicId};

/// A handler that has not reported for this long is taken to be gone.
const RETRY_MS: i64 = 30_000;

#[derive(Default)]
pub struct StatePartitions {
    /// Each with the time at which it is tried again.
    pub initializing: BTreeMap<PartitionId, Timestamp>,
    pub initialized: Partitions,
    pub deleting: BTreeSet<TopicId>,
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
    pub fn store(&mut self, step: &mut Step) {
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
