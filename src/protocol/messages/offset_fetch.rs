use crate::protocol::{request, wire};
use crate::types::{ErrorCode, LeaderEpoch, Offset, Text, TopicId};

request!(OffsetFetch: OffsetFetchRequest => OffsetFetchResponse, flexible since 6);

wire! {
    pub struct OffsetFetchRequest {
        group_id: Text [until 7],
        topics: Option<Vec<OffsetFetchRequestTopic>> [until 7, null_since 2],
        groups: Vec<OffsetFetchRequestGroup> [since 8],
        require_stable: bool [since 7],
    }

    pub struct OffsetFetchRequestGroup {
        group_id: Text,
        member_id: Option<Text> [since 9],
        member_epoch: i32 [since 9] = -1,
        topics: Option<Vec<OffsetFetchRequestTopic>>,
    }

    pub struct OffsetFetchRequestTopic {
        name: Text [until 9],
        topic_id: TopicId [since 10],
        partition_indexes: Vec<i32>,
    }

    pub struct OffsetFetchResponse {
        throttle_time_ms: i32 [since 3],
        topics: Vec<OffsetFetchResponseTopic> [until 7],
        error_code: ErrorCode [since 2, until 7],
        groups: Vec<OffsetFetchResponseGroup> [since 8],
    }

    pub struct OffsetFetchResponseGroup {
        group_id: Text,
        topics: Vec<OffsetFetchResponseTopic>,
        error_code: ErrorCode,
    }

    pub struct OffsetFetchResponseTopic {
        name: Text [until 9],
        topic_id: TopicId [since 10],
        partitions: Vec<OffsetFetchResponsePartition>,
    }

    pub struct OffsetFetchResponsePartition {
        partition_index: i32,
        committed_offset: Offset,
        committed_leader_epoch: LeaderEpoch [since 5] = LeaderEpoch::NONE,
        metadata: Option<Text>,
        error_code: ErrorCode,
    }
}
