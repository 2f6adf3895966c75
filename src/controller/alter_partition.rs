//! A leader proposes a change of its ISR.

use std::collections::BTreeSet;

use super::elections::Occasion;
use super::shard::{Controller, MetadataShard};
use crate::metadata::PartitionRegistration;
use crate::metadata::records::RECOVERING;
use crate::protocol::messages::alter_partition::*;
use crate::types::{ErrorCode, Handle, PartitionId, Reply, Timestamp};

/// In place of a broker epoch: the leader does not know it.
const ANY_EPOCH: i64 = -1;

#[derive(Debug, serde::Serialize)]
pub struct AlterPartition(pub AlterPartitionRequest);

impl Handle<AlterPartition> for Controller {
    type Output = Vec<AlterPartitionTopicResult>;

    fn handle(&mut self, wanted: AlterPartition, reply: Reply<Self::Output>, now: Timestamp) {
        let AlterPartition(request) = wanted;
        self.operate(false, reply, now, |controller| {
            let sender = request.broker_id;
            controller.registered(sender, request.broker_epoch)?;
            let occasion = Occasion::because(format!("broker {sender} asked as its leader"));
            let of_topic = |topic: &AlterPartitionTopic| {
                let alter = |data: &AlterPartitionData| {
                    let (topic, index) = (topic.topic_id, data.partition_index);
                    let id = PartitionId { topic, index };
                    let altered = controller.alter_partition(id, sender, data, &occasion);
                    altered.unwrap_or_else(|error_code| AlterPartitionResult {
                        partition_index: index,
                        error_code,
                        ..Default::default()
                    })
                };
                AlterPartitionTopicResult {
                    topic_id: topic.topic_id,
                    partitions: topic.partitions.iter().map(alter).collect(),
                }
            };
            Ok(request.topics.iter().map(of_topic).collect())
        });
    }
}

impl MetadataShard {
    pub(super) fn partition_by_id(
        &self,
        id: PartitionId,
    ) -> Result<&PartitionRegistration, ErrorCode> {
        let topic = self.head.topic_by_id(id.topic);
        let partition = topic
            .ok_or(ErrorCode::UNKNOWN_TOPIC_ID)?
            .partition(id.index);
        Ok(partition.ok_or(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION)?)
    }

    fn alter_partition(
        &mut self,
        id: PartitionId,
        sender: i32,
        data: &AlterPartitionData,
        occasion: &Occasion,
    ) -> Result<AlterPartitionResult, ErrorCode> {
        let members = data.new_isr_with_epochs.iter();
        let mut members = Vec::from_iter(members.map(|it| (it.broker_id, it.broker_epoch)));
        if members.is_empty() {
            members.extend(data.new_isr.iter().map(|id| (*id, ANY_EPOCH)));
        }
        let isr = Vec::from_iter(members.iter().map(|(id, _)| *id));
        check_proposal(self.partition_by_id(id)?, sender, data, &isr)?;
        // A follower that has restarted since its last fetch may have lost what it fetched.
        let is_eligible = |(id, epoch): &(i32, i64)| {
            let broker = self.head.brokers.get(id).filter(|it| it.is_active());
            broker.is_some_and(|it| [ANY_EPOCH, it.broker_epoch].contains(epoch))
        };
        if !members.iter().all(is_eligible) {
            return Err(ErrorCode::INELIGIBLE_REPLICA);
        }
        self.change_partition(id, occasion, |new| {
            (new.isr, new.leader_recovery_state) = (isr, data.leader_recovery_state);
        });
        let new = self.partition_by_id(id)?;
        if new.leader != sender {
            // The change has completed a reassignment that removes the sender.
            return Err(ErrorCode::NEW_LEADER_ELECTED);
        }
        Ok(AlterPartitionResult {
            partition_index: id.index,
            error_code: ErrorCode::NONE,
            leader_id: new.leader,
            leader_epoch: new.leader_epoch,
            isr: new.isr.clone(),
            leader_recovery_state: new.leader_recovery_state,
            partition_epoch: new.partition_epoch,
        })
    }
}

fn check_proposal(
    old: &PartitionRegistration,
    sender: i32,
    data: &AlterPartitionData,
    isr: &[i32],
) -> Result<(), ErrorCode> {
    let is_isr_valid = isr.contains(&sender)
        && isr.iter().all(|it| old.replicas.contains(it))
        && BTreeSet::from_iter(isr).len() == isr.len();
    let is_state_valid = match data.leader_recovery_state {
        RECOVERING => old.is_recovering() && isr.len() == 1,
        state => state == 0,
    };
    if data.leader_epoch > old.leader_epoch || data.partition_epoch > old.partition_epoch {
        // Only a later controller can have written that.
        Err(ErrorCode::NOT_CONTROLLER)
    } else if data.leader_epoch < old.leader_epoch {
        Err(ErrorCode::FENCED_LEADER_EPOCH)
    } else if sender != old.leader {
        Err(ErrorCode::INVALID_REQUEST)
    } else if data.partition_epoch < old.partition_epoch {
        Err(ErrorCode::INVALID_UPDATE_VERSION)
    } else if !(is_isr_valid && is_state_valid) {
        Err(ErrorCode::INVALID_REQUEST)
    } else {
        Ok(())
    }
}
