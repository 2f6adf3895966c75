use crate::protocol::{request, wire};
use crate::types::{ErrorCode, ProducerEpoch, ProducerId, Text, TopicId};

request!(WriteTxnMarkers: WriteTxnMarkersRequest => WriteTxnMarkersResponse, flexible since 1);

wire! {
    pub struct WriteTxnMarkersRequest {
        markers: Vec<WritableTxnMarker>,
    }

    pub struct WritableTxnMarker {
        producer_id: ProducerId,
        producer_epoch: ProducerEpoch,
        transaction_result: bool,
        topics: Vec<WritableTxnMarkerTopic>,
        coordinator_epoch: i32,
        transaction_version: i8 [since 2],
    }

    pub struct WritableTxnMarkerTopic {
        name: Text,
        partition_indexes: Vec<i32>,
        // Klamm's own, as in AddPartitionsToTxn.
        topic_id: TopicId [since 1, tag 10_000],
    }

    pub struct WriteTxnMarkersResponse {
        markers: Vec<WritableTxnMarkerResult>,
    }

    pub struct WritableTxnMarkerResult {
        producer_id: ProducerId,
        topics: Vec<WritableTxnMarkerTopicResult>,
    }

    pub struct WritableTxnMarkerTopicResult {
        name: Text,
        partitions: Vec<WritableTxnMarkerPartitionResult>,
    }

    pub struct WritableTxnMarkerPartitionResult {
        partition_index: i32,
        error_code: ErrorCode,
    }
}
