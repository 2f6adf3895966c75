//! The two calls that a transaction needs between brokers: a coordinator's markers, and a leader's
//! check of a write. Each broker has one request of each kind in flight, for all transactions.

use std::collections::BTreeMap;
use std::rc::Rc;

use super::call_reports::{report_markers, report_verification};
use super::calls::{by_topic, call_broker, member};
use super::connection::Outage;
use super::member::{RemoteMarker, RemoteVerification};
use super::network::Peer;
use super::queue::Queue;
use crate::broker::node::Broker;
use crate::events::Verification;
use crate::metadata::MetadataImage;
use crate::network::ClientError;
use crate::protocol::messages::add_partitions_to_txn::*;
use crate::protocol::messages::write_txn_markers::*;
use crate::types::{
    Answer, ApiKey, ErrorCode, Marker, Producer, Reply, Text, TopicId, TopicPartition, TxnProtocol,
    TxnResult,
};

/// For a partition whose outcome is unknown.
const NO_ANSWER: ErrorCode = ErrorCode::NETWORK_EXCEPTION;

/// Each topic goes with its id. By name alone, a broker that has yet to learn that a topic was created again would
/// put the marker into the deleted one, and the transaction would stay open in the new.
fn topics_of(
    image: &MetadataImage,
    partitions: &[TopicPartition],
) -> impl Iterator<Item = (Text, TopicId, Vec<i32>)> {
    let mut sorted = Vec::from_iter(partitions.iter().map(|it| (it.topic.clone(), it.index)));
    sorted.sort();
    by_topic(sorted).into_iter().map(|(name, indexes)| {
        let id = image.topic(&name).map_or(TopicId::ZERO, |it| it.id);
        (name, id, indexes)
    })
}

/// The answer has a code for each partition, in order.
pub fn send_markers(
    broker: &impl Broker,
    leader: i32,
    marker: Marker,
    partitions: Vec<TopicPartition>,
) -> Answer<Vec<ErrorCode>> {
    let (reply, answer) = Reply::channel(NO_ANSWER);
    let answer = report_markers(broker, leader, marker, &partitions, answer);
    let item = RemoteMarker {
        marker,
        partitions,
        reply,
    };
    let serve = |queue| {
        broker.spawn_as(
            "marker-channel",
            serve_markers(broker.clone(), leader, queue),
        )
    };
    member(broker).markers.push(leader, item, serve);
    answer
}

async fn serve_markers<B: Broker>(broker: B, leader: i32, queue: Rc<Queue<RemoteMarker>>) {
    const ACTOR: &str = "txn-coordinator";
    let (mut connection, mut outage) =
        (member(&broker).connection(Peer::Broker), Outage::default());
    let work = format!("send markers to broker {leader}");
    loop {
        let items = queue
            .next_batch(broker.gather(), |it| it.marker.producer.id)
            .await;
        let markers = (items
            .iter()
            .map(|it| writable_marker(&broker.metadata(), it)))
        .collect();
        let request = WriteTxnMarkersRequest { markers };
        let response = match call_broker(&broker, &mut connection, leader, &request, 1..=2).await {
            Ok(response) => response,
            Err(error) => {
                outage.begin(ACTOR, &work, &error);
                continue;
            }
        };
        let mut codes = BTreeMap::new();
        for marker in &response.markers {
            for topic in &marker.topics {
                codes.extend(topic.partitions.iter().map(|it| {
                    let key = (marker.producer_id, &*topic.name, it.partition_index);
                    (key, it.error_code)
                }));
            }
        }
        match codes
            .values()
            .find(|it| **it == ErrorCode::CLUSTER_AUTHORIZATION_FAILED)
        {
            Some(code) => outage.begin(
                ACTOR,
                &work,
                &ClientError::Refused(ApiKey::WriteTxnMarkers, *code),
            ),
            None => outage.end(ACTOR, &work),
        }
        for item in items {
            let code = |it: &TopicPartition| {
                let key = (item.marker.producer.id, &*it.topic, it.index);
                codes.get(&key).copied().unwrap_or(NO_ANSWER)
            };
            item.reply.ok(item.partitions.iter().map(code).collect());
        }
    }
}

fn writable_marker(
    image: &MetadataImage,
    RemoteMarker {
        marker, partitions, ..
    }: &RemoteMarker,
) -> WritableTxnMarker {
    let topic = |(name, topic_id, partition_indexes)| WritableTxnMarkerTopic {
        name,
        partition_indexes,
        topic_id,
    };
    WritableTxnMarker {
        producer_id: marker.producer.id,
        producer_epoch: marker.producer.epoch,
        transaction_result: marker.result == TxnResult::Commit,
        topics: topics_of(image, partitions).map(topic).collect(),
        coordinator_epoch: marker.coordinator_epoch,
        transaction_version: match marker.protocol {
            TxnProtocol::V1 => 1,
            TxnProtocol::V2 => 2,
        },
    }
}

/// Under V1 asks whether the partitions are in the transaction; under V2 adds them. The answer has
/// a code for each, in order.
pub fn verify_at(
    broker: &impl Broker,
    coordinator: i32,
    (transactional_id, producer): (Text, Producer),
    protocol: TxnProtocol,
    partitions: Vec<TopicPartition>,
) -> Answer<Vec<ErrorCode>> {
    let topic = |(name, topic_id, partitions)| AddPartitionsToTxnTopic {
        name,
        partitions,
        topic_id,
    };
    let transaction = AddPartitionsToTxnTransaction {
        transactional_id,
        producer_id: producer.id,
        producer_epoch: producer.epoch,
        verify_only: protocol == TxnProtocol::V1,
        topics: topics_of(&broker.metadata(), &partitions)
            .map(topic)
            .collect(),
    };
    let (reply, answer) = Reply::channel(NO_ANSWER);
    let verification = Verification {
        coordinator,
        transactional_id: transaction.transactional_id.clone(),
        producer,
        protocol,
        partitions: partitions.clone(),
    };
    let answer = report_verification(broker, verification, answer);
    let item = RemoteVerification {
        transaction,
        partitions,
        reply,
    };
    let serve = |queue| {
        broker.spawn_as(
            "verification-channel",
            serve_verifications(broker.clone(), coordinator, queue),
        )
    };
    member(broker).verifications.push(coordinator, item, serve);
    answer
}

async fn serve_verifications<B: Broker>(
    broker: B,
    coordinator: i32,
    queue: Rc<Queue<RemoteVerification>>,
) {
    const ACTOR: &str = "broker";
    let (mut connection, mut outage) =
        (member(&broker).connection(Peer::Broker), Outage::default());
    let work = format!("have broker {coordinator} verify transactional writes");
    loop {
        let items = queue
            .next_batch(broker.gather(), |it| {
                it.transaction.transactional_id.clone()
            })
            .await;
        let request = AddPartitionsToTxnRequest {
            transactions: items.iter().map(|it| it.transaction.clone()).collect(),
            ..Default::default()
        };
        let response = call_broker(&broker, &mut connection, coordinator, &request, 4..=5).await;
        let response = response.and_then(|it| match it.error_code {
            ErrorCode::NONE => Ok(it),
            code => Err(ClientError::Refused(ApiKey::AddPartitionsToTxn, code)),
        });
        let response = match response {
            Ok(response) => response,
            Err(error) => {
                outage.begin(ACTOR, &work, &error);
                continue;
            }
        };
        outage.end(ACTOR, &work);
        let mut codes = BTreeMap::new();
        for transaction in &response.results_by_transaction {
            for topic in &transaction.topic_results {
                codes.extend(topic.results_by_partition.iter().map(|it| {
                    let key = (
                        &*transaction.transactional_id,
                        &*topic.name,
                        it.partition_index,
                    );
                    (key, it.partition_error_code)
                }));
            }
        }
        for item in items {
            let code = |it: &TopicPartition| {
                let key = (&*item.transaction.transactional_id, &*it.topic, it.index);
                codes.get(&key).copied().unwrap_or(NO_ANSWER)
            };
            item.reply.ok(item.partitions.iter().map(code).collect());
        }
    }
}
