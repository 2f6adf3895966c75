use super::fetch::{LeaderIdAndEpoch, NodeEndpoint};
use crate::protocol::{Records, request, wire};
use crate::types::{ErrorCode, Offset, Text, Timestamp, TopicId};

request!(Produce: ProduceRequest => ProduceResponse, flexible since 9);

wire! {
    pub struct ProduceRequest {
        transactional_id: Option<Text>,
        acks: i16,
        timeout_ms: i32,
        topic_data: Vec<TopicProduceData>,
    }

    pub struct TopicProduceData {
        name: Text [until 12],
        topic_id: TopicId [since 13],
        partition_data: Vec<PartitionProduceData>,
    }

    pub struct PartitionProduceData {
        index: i32,
        records: Records,
    }

    pub struct ProduceResponse {
        responses: Vec<TopicProduceResponse>,
        throttle_time_ms: i32,
        node_endpoints: Vec<NodeEndpoint> [since 10, tag 0],
    }

    pub struct TopicProduceResponse {
        name: Text [until 12],
        topic_id: TopicId [since 13],
        partition_responses: Vec<PartitionProduceResponse>,
    }

    pub struct PartitionProduceResponse {
        index: i32,
        error_code: ErrorCode,
        base_offset: Offset,
        log_append_time_ms: Timestamp = Timestamp::NONE,
        log_start_offset: Offset [since 5] = Offset::NONE,
        record_errors: Vec<BatchIndexAndErrorMessage> [since 8],
        error_message: Option<Text> [since 8],
        current_leader: LeaderIdAndEpoch [since 10, tag 0],
    }

    pub struct BatchIndexAndErrorMessage {
        batch_index: i32,
        batch_index_error_message: Option<Text>,
    }
}
