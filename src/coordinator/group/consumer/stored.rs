//! A KIP-848 group as records: one for each epoch, and three for each member.

use std::collections::BTreeMap;

use super::{Consumer, Regexes};
use crate::config::GroupConfig;
use crate::coordinator::group::modern::partitions::{
    Partitions, partitions_of, restored, stored, target_value,
};
use crate::coordinator::group::modern::{Current, Details, Progress, Protocol};
use crate::coordinator::group::records::Record;
use crate::coordinator::group::step::Step;
use crate::coordinator::group::values::{CurrentValue, EpochValue, MemberValue, PartitionsValue};
use crate::types::{PartitionId, Text};

impl Details for MemberValue {
    fn instance_id(&self) -> Option<&Text> {
        self.instance_id.as_ref()
    }
}

impl Protocol for Regexes {
    type Details = MemberValue;
    type Work = PartitionId;
    const NAME: &str = "consumer";
    const WORK: &str = "partition(s)";

    fn epoch_record(&self, epoch: Option<i32>) -> Record {
        Record::Epoch(epoch.map(|epoch| EpochValue { epoch }))
    }

    fn target_epoch_record(epoch: Option<EpochValue>) -> Record {
        Record::TargetEpoch(epoch)
    }

    fn member_record(id: Text, details: Option<MemberValue>) -> Record {
        Record::Member(id, details)
    }

    fn target_record(id: Text, target: Option<&Partitions>) -> Record {
        Record::Target(id, target.map(target_value))
    }

    fn current_record(id: Text, current: Option<&Current<PartitionId>>) -> Record {
        let with_epochs = |held: &BTreeMap<PartitionId, i32>| {
            let mut topics = stored(held.keys());
            for topic in &mut topics {
                let epochs = partitions_of(topic.topic_id, &topic.partitions).map(|it| held[&it]);
                topic.assignment_epochs = Some(epochs.collect());
            }
            topics
        };
        let value = current.map(|current| CurrentValue {
            member_epoch: current.epoch,
            previous_member_epoch: current.previous_epoch,
            state: current.progress as i8,
            assigned_partitions: with_epochs(&current.assigned),
            partitions_pending_revocation: with_epochs(&current.revoking),
        });
        Record::Current(id, value)
    }

    fn timeouts_ms(details: &MemberValue, settings: &GroupConfig) -> (i32, i32) {
        let own = details.classic().map(|it| it.session_timeout_ms);
        (
            own.unwrap_or(settings.session_timeout_ms),
            details.rebalance_timeout_ms,
        )
    }

    fn on_removed(group: &mut Consumer, _: &Text, step: &mut Step) {
        group.drop_unused_matches(step);
    }
}

fn restore_current(value: &CurrentValue) -> Current<PartitionId> {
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
        progress: Progress::from_stored(value.state),
        assigned: with_epochs(&value.assigned_partitions),
        revoking: with_epochs(&value.partitions_pending_revocation),
    }
}

impl Consumer {
    pub fn dissolve(self, step: &mut Step) {
        let regexes = self.own.0.keys().map(|it| Record::Regex(it.clone(), None));
        let own = Vec::from_iter(regexes.chain([Record::TopicsTombstone]));
        self.write_tombstones(own, step);
    }

    pub fn replay(&mut self, record: Record) {
        match record {
            Record::Epoch(Some(value)) => self.epoch = value.epoch,
            Record::TargetEpoch(Some(value)) => self.target_epoch = value.epoch,
            Record::Member(id, mut details) => {
                (details.iter_mut()).for_each(|it| it.subscribed_topic_names.sort());
                self.replay_member(&id, details);
            }
            Record::Target(id, value) => {
                self.replay_target(id, value.map(|it| restored(&it.topic_partitions)))
            }
            Record::Current(id, Some(value)) => {
                self.members.set_current(&id, restore_current(&value))
            }
            Record::Regex(regex, Some(value)) => {
                _ = self.own.0.insert(regex, value.topics.into_iter().collect())
            }
            Record::Regex(regex, None) => _ = self.own.0.remove(&regex),
            // The other tombstones share a batch with that of their member or group.
            _ => {}
        }
    }
}
