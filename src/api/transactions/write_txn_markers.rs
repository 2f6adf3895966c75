//! WriteTxnMarkers on the wire, with which Kafka's tools abort a hanging transaction.
//! The coordinator sends the same markers as actor messages.

use std::ops::RangeInclusive;

use crate::api::{Api, Context};
use crate::broker::{Broker, write_marker};
use crate::protocol::messages::write_txn_markers::*;
use crate::security::Target;
use crate::types::{
    ApiResult, ErrorCode, Marker, Operation, Producer, TopicPartition, TxnProtocol, TxnResult,
    code_of,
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
                answers.extend(topic.partition_indexes.iter().map(|index| {
                    let partition = TopicPartition::new(topic.name.clone(), *index);
                    write_marker(broker, &partition, marker)
                }));
            }
        }
        let mut response = self.refuse(context, ErrorCode::NONE);
        let topics = response.markers.iter_mut().flat_map(|it| &mut it.topics);
        for (result, answer) in topics.flat_map(|it| &mut it.partitions).zip(answers) {
            result.error_code = code_of(&answer.await);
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
