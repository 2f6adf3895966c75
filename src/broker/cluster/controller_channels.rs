//! What a broker asks of the controller on its own behalf: changes of the ISR, producer ids, and to
//! note the log directory of each replica.

use std::collections::BTreeMap;
use std::ops::Range;

use super::calls::{by_topic, call_controller, member};
use super::connection::NodeConnection;
use super::network::Peer;
use crate::broker::node::Broker;
use crate::metadata::feature;
use crate::partition::{Assignment, IsrProposal, PartitionAltered};
use crate::protocol::messages::allocate_producer_ids::AllocateProducerIdsRequest;
use crate::protocol::messages::alter_partition::*;
use crate::protocol::messages::assign_replicas_to_dirs::*;
use crate::types::{ApiResult, ErrorCode, PartitionId, Uuid};

/// Kafka's controller takes 2,250 in one request.
const DIRECTORY_ASSIGNMENTS_MAX: usize = 2000;
/// A client that waits for a producer id is then told to try again.
const PRODUCER_IDS_LIMIT_MS: i64 = 5000;

/// The partition is sent `PartitionAltered` afterwards.
pub fn propose_isr(broker: &impl Broker, id: PartitionId, proposal: IsrProposal) {
    // On a lone broker, only a log that Kafka left as recovering has something to propose.
    if let Some(member) = broker.member() {
        member.isr_proposals.push((id, proposal));
    }
}

pub(super) async fn serve_isr_proposals<B: Broker>(broker: B) {
    let (member, node_id) = (member(&broker), broker.config().node_id);
    let mut connection = member.connection(Peer::Controller);
    loop {
        let mut proposals = member
            .isr_proposals
            .next_batch(broker.gather(), |(id, _)| *id)
            .await;
        proposals.sort_by_key(|(id, _)| *id);
        let state = |&(broker_id, epoch): &(i32, i64)| BrokerState {
            broker_id,
            broker_epoch: if broker_id == node_id {
                member.broker_epoch
            } else {
                epoch
            },
        };
        let partitions = proposals.iter().map(|(id, proposal)| {
            let data = AlterPartitionData {
                partition_index: id.index,
                leader_epoch: proposal.leader_epoch,
                new_isr: proposal.isr.iter().map(|(id, _)| *id).collect(),
                new_isr_with_epochs: proposal.isr.iter().map(state).collect(),
                leader_recovery_state: 0,
                partition_epoch: proposal.partition_epoch,
            };
            (id.topic, data)
        });
        let topic = |(topic_id, partitions)| AlterPartitionTopic {
            topic_id,
            partitions,
        };
        let request = AlterPartitionRequest {
            broker_id: node_id,
            broker_epoch: member.broker_epoch,
            topics: by_topic(partitions).into_iter().map(topic).collect(),
        };
        let sent = call_controller(&broker, &mut connection, &request, 2..=3, |it| {
            it.error_code
        });
        let response = sent.await;
        let results = response.topics.into_iter().flat_map(|topic| {
            let keyed = move |it: AlterPartitionResult| ((topic.topic_id, it.partition_index), it);
            topic.partitions.into_iter().map(keyed)
        });
        let mut results = BTreeMap::from_iter(results);
        for (id, proposal) in proposals {
            let outcome = match results.remove(&(id.topic, id.index)) {
                None => Err(response.error_code),
                Some(it) if it.error_code.is_error() => Err(it.error_code),
                // The change has completed a reassignment.
                Some(it) if it.leader_epoch != proposal.leader_epoch => {
                    Err(ErrorCode::NEW_LEADER_ELECTED)
                }
                Some(it) => Ok((it.isr, it.partition_epoch)),
            };
            broker.ask_partition(id, PartitionAltered { proposal, outcome });
        }
    }
}

pub async fn allocate_producer_ids(broker: &impl Broker) -> ApiResult<Range<i64>> {
    let request = AllocateProducerIdsRequest {
        broker_id: broker.config().node_id,
        broker_epoch: member(broker).broker_epoch,
    };
    let mut connection = member(broker).connection(Peer::Controller);
    let sent = call_controller(broker, &mut connection, &request, 0..=0, |it| it.error_code);
    let response = broker.within(PRODUCER_IDS_LIMIT_MS, sent).await;
    let response = response.ok_or(ErrorCode::REQUEST_TIMED_OUT)?;
    let (start, count) = (response.producer_id_start, response.producer_id_len);
    match response.error_code {
        ErrorCode::NONE if start >= 0 && count > 0 => Ok(start..start.saturating_add(count.into())),
        ErrorCode::NONE => Err(ErrorCode::UNKNOWN_SERVER_ERROR.into()),
        code => Err(code.into()),
    }
}

/// Tells the controller of those `replicas` that are not where it believes them to be.
pub fn assign_directories(broker: &impl Broker, replicas: &[Assignment]) {
    let (store, node_id) = (broker.environment().store(), broker.config().node_id);
    for replica in replicas {
        let actual = store.directory_of(&replica.name);
        if let Some(actual) = actual.filter(|it| *it != replica.registration.directory_on(node_id))
        {
            assign_directory(broker, replica.id, actual);
        }
    }
}

/// The controller then takes the replica out of the ISR, and elects another if it led.
pub fn report_offline(broker: &impl Broker, id: PartitionId) {
    assign_directory(broker, id, Uuid::LOST_DIRECTORY);
}

fn assign_directory(broker: &impl Broker, id: PartitionId, directory: Uuid) {
    if let Some(member) = broker.member()
        && broker.metadata().feature_level(feature::METADATA) >= feature::DIRECTORIES_LEVEL
    {
        member.directories.push((id, directory));
    }
}

pub(super) async fn serve_directories<B: Broker>(broker: B) {
    let member = member(&broker);
    let mut connection = member.connection(Peer::Controller);
    loop {
        member.directories.until_filled().await;
        send_directories(&broker, &mut connection, member.directories.take_all()).await;
    }
}

/// A partition that the controller refuses has been deleted or moved, so no result is looked at.
pub(super) async fn send_directories<B: Broker>(
    broker: &B,
    connection: &mut NodeConnection<B::Network>,
    mut assignments: Vec<(PartitionId, Uuid)>,
) {
    // A replica can fail as it is opened, before it is found to be in its directory.
    assignments.sort_by_key(|(id, directory)| (*id, directory.is_directory()));
    assignments.dedup_by_key(|(id, _)| *id);
    assignments.sort_by_key(|(_, directory)| *directory);
    for part in assignments.chunks(DIRECTORY_ASSIGNMENTS_MAX) {
        let directories = part.chunk_by(|one, other| one.1 == other.1).map(|same| {
            let partitions = same.iter().map(|(id, _)| {
                let partition_index = id.index;
                (id.topic, PartitionData { partition_index })
            });
            let topic = |(topic_id, partitions)| TopicData {
                topic_id,
                partitions,
            };
            DirectoryData {
                id: same[0].1,
                topics: by_topic(partitions).into_iter().map(topic).collect(),
            }
        });
        let request = AssignReplicasToDirsRequest {
            broker_id: broker.config().node_id,
            broker_epoch: member(broker).broker_epoch,
            directories: directories.collect(),
        };
        call_controller(broker, connection, &request, 0..=0, |it| it.error_code).await;
    }
}
