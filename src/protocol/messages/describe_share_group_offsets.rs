use crate::protocol::{request, wire};
use crate::types::{ErrorCode, LeaderEpoch, Offset, Text, TopicId};

request!(DescribeShareGroupOffsets: DescribeShareGroupOffsetsRequest => DescribeShareGroupOffsetsResponse, flexible since 0);

wire! {
    pub struct DescribeShareGroupOffsetsRequest {
        groups: Vec<RequestGroup>,
    }

    pub struct RequestGroup {
        group_id: Text,
        topics: Option<Vec<RequestTopic>>,
    }

    pub struct RequestTopic {
        topic_name: Text,
        partitions: Vec<i32>,
    }

    pub struct DescribeShareGroupOffsetsResponse {
        throttle_time_ms: i32,
        groups: Vec<ResponseGroup>,
    }

    pub struct ResponseGroup {
        group_id: Text,
        topics: Vec<ResponseTopic>,
        error_code: ErrorCode,
        error_message: Option<Text>,
    }

    pub struct ResponseTopic {
        topic_name: Text,
        topic_id: TopicId,
        partitions: Vec<ResponsePartition>,
    }

    pub struct ResponsePartition {
        partition_index: i32,
        start_offset: Offset,
        leader_epoch: LeaderEpoch = LeaderEpoch(0),
        lag: i64 [since 1] = -1,
        error_code: ErrorCode,
        error_message: Option<Text>,
    }
}
