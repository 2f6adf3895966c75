use crate::protocol::{request, wire};
use crate::types::{ErrorCode, Offset, ProducerId, Text, Timestamp};

request!(DescribeProducers: DescribeProducersRequest => DescribeProducersResponse, flexible since 0);

wire! {
    pub struct DescribeProducersRequest {
        topics: Vec<TopicRequest>,
    }

    pub struct TopicRequest {
        name: Text,
        partition_indexes: Vec<i32>,
    }

    pub struct DescribeProducersResponse {
        throttle_time_ms: i32,
        topics: Vec<TopicResponse>,
    }

    pub struct TopicResponse {
        name: Text,
        partitions: Vec<PartitionResponse>,
    }

    pub struct PartitionResponse {
        partition_index: i32,
        error_code: ErrorCode,
        error_message: Option<Text>,
        active_producers: Vec<ProducerState>,
    }

    pub struct ProducerState {
        producer_id: ProducerId,
        producer_epoch: i32,
        last_sequence: i32 = -1,
        last_timestamp: Timestamp = Timestamp::NONE,
        coordinator_epoch: i32,
        current_txn_start_offset: Offset = Offset::NONE,
    }
}
