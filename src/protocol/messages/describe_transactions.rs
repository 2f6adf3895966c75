use crate::protocol::{request, wire};
use crate::types::{ErrorCode, ProducerEpoch, ProducerId, Text, Timestamp};

request!(DescribeTransactions: DescribeTransactionsRequest => DescribeTransactionsResponse, flexible since 0);

wire! {
    pub struct DescribeTransactionsRequest {
        transactional_ids: Vec<Text>,
    }

    pub struct DescribeTransactionsResponse {
        throttle_time_ms: i32,
        transaction_states: Vec<TransactionState>,
    }

    pub struct TransactionState {
        error_code: ErrorCode,
        transactional_id: Text,
        transaction_state: Text,
        transaction_timeout_ms: i32,
        transaction_start_time_ms: Timestamp,
        producer_id: ProducerId,
        producer_epoch: ProducerEpoch,
        topics: Vec<TopicData>,
    }

    pub struct TopicData {
        topic: Text,
        partitions: Vec<i32>,
    }
}
