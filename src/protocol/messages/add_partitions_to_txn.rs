use crate::protocol::{request, wire};
use crate::types::{ErrorCode, ProducerEpoch, ProducerId, Text, TopicId};

request!(AddPartitionsToTxn: AddPartitionsToTxnRequest => AddPartitionsToTxnResponse, flexible since 3);

wire! {
    pub struct AddPartitionsToTxnRequest {
        transactions: Vec<AddPartitionsToTxnTransaction> [since 4],
        v3_and_below_transactional_id: Text [until 3],
        v3_and_below_producer_id: ProducerId [until 3],
        v3_and_below_producer_epoch: ProducerEpoch [until 3],
        v3_and_below_topics: Vec<AddPartitionsToTxnTopic> [until 3],
    }

    pub struct AddPartitionsToTxnTransaction {
        transactional_id: Text,
        producer_id: ProducerId,
        producer_epoch: ProducerEpoch,
        verify_only: bool,
        topics: Vec<AddPartitionsToTxnTopic>,
    }

    pub struct AddPartitionsToTxnTopic {
        name: Text,
        partitions: Vec<i32>,
        // Klamm's own, between its brokers. Kafka skips a tag that it does not know.
        topic_id: TopicId [since 4, tag 10_000],
    }

    pub struct AddPartitionsToTxnResponse {
        throttle_time_ms: i32,
        error_code: ErrorCode [since 4],
        results_by_transaction: Vec<AddPartitionsToTxnResult> [since 4],
        results_by_topic_v3_and_below: Vec<AddPartitionsToTxnTopicResult> [until 3],
    }

    pub struct AddPartitionsToTxnResult {
        transactional_id: Text,
        topic_results: Vec<AddPartitionsToTxnTopicResult>,
    }

    pub struct AddPartitionsToTxnTopicResult {
        name: Text,
        results_by_partition: Vec<AddPartitionsToTxnPartitionResult>,
    }

    pub struct AddPartitionsToTxnPartitionResult {
        partition_index: i32,
        partition_error_code: ErrorCode,
    }
}
