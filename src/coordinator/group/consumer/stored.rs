//! A KIP-848 group as records: one for each epoch, and three for each member.

use std::collections::BTreeMap;

use super::member::{Current, Progress};
use super::{Consumer, Partitions, by_topic, partitions_of};
use crate::coordinator::group::records::{CurrentValue, PartitionsValue, Record, TargetValue};
use crate::coordinator::group::step::Step;
use crate::types::{PartitionId, Text};

pub fn target(member_id: &Text, target: &Partitions) -> Record {
    let topics = by_topic(target.iter()).into_iter();
    let topics = topics.map(|(topic_id, partitions)| PartitionsValue {
        topic_id,
        partitions,
        assignment_epochs: None,
    });
    let topic_partitions = topics.collect();
    Record::Target(member_id.clone(), Some(TargetValue { topic_partitions }))
}

pub fn current(member_id: &Text, current: &Current) -> Record {
    let with_epochs = |held: &BTreeMap<PartitionId, i32>| {
        let topics = by_topic(held.keys()).into_iter();
        let topics = topics.map(|(topic_id, partitions)| {
            let epochs = partitions_of(topic_id, &partitions).map(|partition| held[&partition]);
            PartitionsValue {
                topic_id,
                assignment_epochs: Some(epochs.collect()),
                partitions,
            }
        });
        topics.collect()
    };
    let value = CurrentValue {
        member_epoch: current.epoch,
        previous_member_epoch: current.previous_epoch,
        state: current.progress as i8,
        assigned_partitions: with_epochs(&current.assigned),
        partitions_pending_revocation: with_epochs(&current.revoking),
    };
    Record::Current(member_id.clone(), Some(value))
}

fn restore_current(value: &CurrentValue) -> Current {
    let with_epochs = |topics: &[PartitionsValue]| {
        let topics = topics.iter().flat_map(|topic| {
            // Older records have no epochs.
            let epochs = topic.assignment_epochs.iter().flatten().copied();
            let epochs = epochs.chain(std::iter::repeat(value.member_epoch.max(0)));
            partitions_of(topic.topic_id, &topic.partitions).zip(epochs)
        });
        topics.collect()
    };
    Current {
        epoch: value.member_epoch,
        previous_epoch: value.previous_member_epoch,
        progress: match value.state {
            0 => Progress::Stable,
            2 => Progress::Waiting,
            _ => Progress::Revoking,
        },
        assigned: with_epochs(&value.assigned_partitions),
        revoking: with_epochs(&value.partitions_pending_revocation),
    }
}

impl Consumer {
    /// For a group with no members. Kafka's replay insists on this order.
    pub fn write_tombstones(mut self, step: &mut Step) {
        self.drop_unused_matches(step);
        step.write(Record::TargetEpoch(None));
        step.write(Record::TopicsTombstone);
        step.write(Record::Epoch(None));
    }

    pub fn replay(&mut self, record: Record) {
        match record {
            Record::Epoch(Some(value)) => self.epoch = value.epoch,
            Record::TargetEpoch(Some(value)) => self.target_epoch = value.epoch,
            Record::Member(member_id, Some(mut details)) => {
                details.subscribed_topic_names.sort();
                self.members.entry(member_id).or_default().details = details;
            }
            Record::Member(member_id, None) => drop(self.members.remove(&member_id)),
            Record::Target(member_id, Some(value)) => {
                let topics = value.topic_partitions.iter();
                let target = topics.flat_map(|t| partitions_of(t.topic_id, &t.partitions));
                self.target.insert(member_id, target.collect());
            }
            Record::Target(member_id, None) => drop(self.target.remove(&member_id)),
            Record::Current(member_id, Some(value)) => {
                self.members.entry(member_id).or_default().current = restore_current(&value);
            }
            Record::Regex(regex, Some(value)) => {
                self.matches
                    .insert(regex, value.topics.into_iter().collect());
            }
            Record::Regex(regex, None) => drop(self.matches.remove(&regex)),
            // The other tombstones share a batch with that of their member or group.
            _ => {}
        }
    }

    pub fn resume(&mut self, step: &Step) {
        let settings = step.image.group_config(step.group_id);
        for member in self.members.values_mut() {
            member.keep_alive(step.now, settings.session_timeout_ms);
        }
    }
}
