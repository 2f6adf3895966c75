//! WriteTxnMarkers on the wire: from the coordinator on another broker, or from one of Kafka's tools
//! to abort a hanging transaction. This broker's coordinator sends the same markers as actor messages.

use std::ops::RangeInclusive;

use super::common::is_another_topic;
use crate::api::{Api, Context};
use crate::broker::{Broker, write_marker};
use crate::protocol::messages::write_txn_markers::*;
use crate::security::Target;
use crate::types::{
    Answer, ApiResult, ErrorCode, Marker, Operation, Producer, TopicPartition, TxnProtocol,
    TxnResult, code_of,
};

impl Api for WriteTxnMarkersRequest {
    const VERSIONS: RangeInclusive<i16> = 0..=2;

    fn authorize(&self, context: &Context) -> ApiResult<()> {
        (context.access).require_either(Operation::ClusterAction, Operation::Alter, Target::Cluster)
    }

    async fn serve(self, broker: &impl Broker, context: &Context) -> WriteTxnMarkersResponse {
        let mut answers = Vec::new();
        for sent in &self.markers {
            let marker = Marker {
                producer: Producer::new(sent.producer_id, sent.producer_epoch),
                result: TxnResult::from_committed(sent.transaction_result),
                coordinator_epoch: sent.coordinator_epoch,
                protocol: TxnProtocol::from_level(sent.transaction_version.into()),
            };
            for topic in &sent.topics {
                let is_another = is_another_topic(&broker.metadata(), &topic.name, topic.topic_id);
                answers.extend(topic.partition_indexes.iter().map(|index| {
                    let partition = TopicPartition::new(topic.name.clone(), *index);
                    match is_another {
                        true => Answer::error(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION),
                        false => write_marker(broker, &partition, marker),
                    }
                }));
            }
        }
        let deadline = broker.now() + broker.config().request_timeout_ms.into();
        let mut response = self.refuse(context, ErrorCode::NONE);
        let topics = response.markers.iter_mut().flat_map(|it| &mut it.topics);
        for (result, answer) in topics.flat_map(|it| &mut it.partitions).zip(answers) {
            let written = broker.within(deadline - broker.now(), answer).await;
            result.error_code = written.map_or(ErrorCode::REQUEST_TIMED_OUT, |it| {
                for_coordinators(code_of(&it))
            });
        }
        response
    }

    fn refuse(&self, _: &Context, error_code: ErrorCode) -> WriteTxnMarkersResponse {
        let of_partition = |index: &i32| WritableTxnMarkerPartitionResult {
            partition_index: *index,
            error_code,
        };
        let of_topic = |topic: &WritableTxnMarkerTopic| WritableTxnMarkerTopicResult {
            name: topic.name.clone(),
            partitions: topic.partition_indexes.iter().map(of_partition).collect(),
        };
        let of_marker = |marker: &WritableTxnMarker| WritableTxnMarkerResult {
            producer_id: marker.producer_id,
            topics: marker.topics.iter().map(of_topic).collect(),
        };
        let markers = self.markers.iter().map(of_marker).collect();
        WriteTxnMarkersResponse { markers }
    }
}

/// Kafka's coordinator throws at a code that it does not know, and then never ends the transaction.
fn for_coordinators(code: ErrorCode) -> ErrorCode {
    match code {
        ErrorCode::NONE
        | ErrorCode::UNKNOWN_TOPIC_OR_PARTITION
        | ErrorCode::NOT_ENOUGH_REPLICAS
        | ErrorCode::KAFKA_STORAGE_ERROR
        | ErrorCode::INVALID_PRODUCER_EPOCH
        | ErrorCode::TRANSACTION_COORDINATOR_FENCED => code,
        _ => ErrorCode::NOT_LEADER_OR_FOLLOWER,
    }
}
