use crate::protocol::{request, wire};
use crate::types::{ErrorCode, Offset, Text, TopicId};

request!(AlterShareGroupOffsets: AlterShareGroupOffsetsRequest => AlterShareGroupOffsetsResponse, flexible since 0);

wire! {
    pub struct AlterShareGroupOffsetsRequest {
        group_id: Text,
        topics: Vec<RequestTopic>,
    }

    pub struct RequestTopic {
        topic_name: Text,
        partitions: Vec<RequestPartition>,
    }

    pub struct RequestPartition {
        partition_index: i32,
        start_offset: Offset,
    }

    pub struct AlterShareGroupOffsetsResponse {
        throttle_time_ms: i32,
        error_code: ErrorCode,
        error_message: Option<Text>,
        responses: Vec<ResponseTopic>,
    }

    pub struct ResponseTopic {
        topic_name: Text,
        topic_id: TopicId,
        partitions: Vec<ResponsePartition>,
    }

    pub struct ResponsePartition {
        partition_index: i32,
        error_code: ErrorCode,
        error_message: Option<Text>,
    }
}
