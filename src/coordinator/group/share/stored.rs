//! A share group as records: as a KIP-848 group, and one more that lists the states that it has.

use super::states::StatePartitions;
use super::{Share, ShareTopics};
use crate::config::GroupConfig;
use crate::coordinator::group::modern::partitions::{Partitions, restored, stored, target_value};
use crate::coordinator::group::modern::{Current, Details, Protocol};
use crate::coordinator::group::records::Record;
use crate::coordinator::group::step::Step;
use crate::coordinator::group::values::{
    EpochValue, ShareCurrentValue, ShareEpochValue, ShareMemberValue,
};
use crate::types::{PartitionId, Text};

impl Details for ShareMemberValue {
    fn instance_id(&self) -> Option<&Text> {
        None
    }
}

impl Protocol for ShareTopics {
    type Details = ShareMemberValue;
    type Work = PartitionId;
    const NAME: &str = "share";
    const WORK: &str = "partition(s)";

    fn epoch_record(&self, epoch: Option<i32>) -> Record {
        let metadata_hash = 0;
        Record::ShareEpoch(epoch.map(|epoch| ShareEpochValue {
            epoch,
            metadata_hash,
        }))
    }

    fn target_epoch_record(epoch: Option<EpochValue>) -> Record {
        Record::ShareTargetEpoch(epoch)
    }

    fn member_record(id: Text, details: Option<ShareMemberValue>) -> Record {
        Record::ShareMember(id, details)
    }

    fn target_record(id: Text, target: Option<&Partitions>) -> Record {
        Record::ShareTarget(id, target.map(target_value))
    }

    fn current_record(id: Text, current: Option<&Current<PartitionId>>) -> Record {
        let value = current.map(|current| ShareCurrentValue {
            member_epoch: current.epoch,
            previous_member_epoch: current.previous_epoch,
            state: current.progress as i8,
            assigned_partitions: stored(current.held()),
        });
        Record::ShareCurrent(id, value)
    }

    fn timeouts_ms(_: &ShareMemberValue, settings: &GroupConfig) -> (i32, i32) {
        (settings.share_session_timeout_ms, 0)
    }

    fn is_taken(_: &Share, _: &Text, _: &PartitionId) -> bool {
        false
    }

    fn on_removed(group: &mut Share, _: &Text, _: &mut Step) {
        group.own.subscribed = None;
    }
}

impl Share {
    pub fn dissolve(self, step: &mut Step) {
        self.write_tombstones([Record::SharePartitions(None)], step);
    }

    pub fn replay(&mut self, record: Record) {
        match record {
            Record::ShareEpoch(Some(value)) => self.epoch = value.epoch,
            Record::ShareTargetEpoch(Some(value)) => self.target_epoch = value.epoch,
            Record::ShareMember(id, mut details) => {
                (details.iter_mut()).for_each(|it| it.subscribed_topic_names.sort());
                self.replay_member(&id, details);
            }
            Record::ShareTarget(id, value) => {
                self.replay_target(id, value.map(|it| restored(&it.topic_partitions)))
            }
            Record::ShareCurrent(id, Some(value)) => {
                let current = Current {
                    previous_epoch: value.previous_member_epoch,
                    ..Current::stable(value.member_epoch, restored(&value.assigned_partitions))
                };
                self.members.set_current(&id, current);
            }
            Record::SharePartitions(value) => {
                self.own.states = StatePartitions::restored(value.unwrap_or_default())
            }
            _ => {}
        }
    }
}
