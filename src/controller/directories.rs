//! Which log directory holds each replica, and which directories have failed or take no more.

use super::elections::Occasion;
use super::shard::{Controller, MetadataShard};
use crate::metadata::feature;
use crate::protocol::messages::assign_replicas_to_dirs::*;
use crate::protocol::messages::broker_heartbeat::BrokerHeartbeatRequest;
use crate::types::{ApiResult, ErrorCode, Handle, PartitionId, Reply, Timestamp, Uuid, code_of};

#[derive(Debug, serde::Serialize)]
pub struct AssignReplicasToDirs(pub AssignReplicasToDirsRequest);

impl Handle<AssignReplicasToDirs> for Controller {
    type Output = Vec<DirectoryResult>;

    fn handle(&mut self, wanted: AssignReplicasToDirs, reply: Reply<Self::Output>, now: Timestamp) {
        let AssignReplicasToDirs(request) = wanted;
        self.operate(false, reply, now, |controller| {
            if controller.head.feature_level(feature::METADATA) < feature::DIRECTORIES_LEVEL {
                let reason = "directories have ids from a metadata.version of 3.7";
                return Err(ErrorCode::UNSUPPORTED_VERSION.because(reason));
            }
            controller.registered(request.broker_id, request.broker_epoch)?;
            let assign = |directory| controller.assign_all(request.broker_id, directory);
            Ok(request.directories.iter().map(assign).collect())
        });
    }
}

impl MetadataShard {
    fn assign_all(&mut self, broker_id: i32, directory: &DirectoryData) -> DirectoryResult {
        let id = directory.id;
        let occasion = Occasion::because(
            match self.head.brokers[&broker_id].has_online_directory(id) {
                true => format!("broker {broker_id} has its replica in directory {id}"),
                false => format!("the replica on broker {broker_id} has failed"),
            },
        );
        let of_topic = |data: &TopicData| {
            let assign = |it: &PartitionData| {
                let (topic, index) = (data.topic_id, it.partition_index);
                let outcome = self.assign(PartitionId { topic, index }, broker_id, id, &occasion);
                PartitionResult {
                    partition_index: index,
                    error_code: code_of(&outcome),
                }
            };
            TopicResult {
                topic_id: data.topic_id,
                partitions: data.partitions.iter().map(assign).collect(),
            }
        };
        let topics = directory.topics.iter().map(of_topic).collect();
        DirectoryResult { id, topics }
    }

    fn assign(
        &mut self,
        id: PartitionId,
        broker_id: i32,
        directory: Uuid,
        occasion: &Occasion,
    ) -> ApiResult<()> {
        if !self.partition_by_id(id)?.replicas.contains(&broker_id) {
            return Err(ErrorCode::NOT_LEADER_OR_FOLLOWER.into());
        }
        self.drop_offline_replicas(id, occasion, |new| {
            let of = |replica: &i32| match *replica == broker_id {
                true => directory,
                false => new.directory_on(*replica),
            };
            new.directories = new.replicas.iter().map(of).collect();
        });
        Ok(())
    }

    /// Takes in what a heartbeat says of the broker's directories.
    pub(super) fn note_directories(&mut self, request: &BrokerHeartbeatRequest, now: Timestamp) {
        let id = request.broker_id;
        let (failed, online): (Vec<Uuid>, Vec<Uuid>) = (self.head.brokers[&id].log_dirs.iter())
            .partition(|it| request.offline_log_dirs.contains(it));
        // No record can say that all have failed. Such a broker stops, and is fenced then.
        if !failed.is_empty() && !online.is_empty() {
            self.change_broker(id, |change| change.log_dirs = online);
            self.update_leaders(format!("a log directory of broker {id} has failed"));
            let line = format!("the log directories {failed:?} of broker {id} have failed");
            self.conclude("directories.failed", line, now);
        }

        let level = self.head.feature_level(feature::METADATA);
        let (Some(named), broker) = (&request.cordoned_log_dirs, &self.head.brokers[&id]) else {
            return;
        };
        let cordoned = broker.log_dirs.iter().filter(|it| named.contains(it));
        let cordoned = Vec::from_iter(cordoned.copied());
        if level >= feature::CORDONED_DIRECTORIES_LEVEL
            && cordoned != broker.cordoned_log_dirs.as_deref().unwrap_or_default()
        {
            let line = format!("broker {id} takes no new replicas in the directories {cordoned:?}");
            self.change_broker(id, |change| change.cordoned_log_dirs = Some(cordoned));
            self.conclude("directories.cordoned", line, now);
        }
    }
}
