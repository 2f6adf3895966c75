use crate::protocol::{request, wire};
use crate::types::{ErrorCode, LeaderEpoch, Offset, Text, TopicId};

request!(OffsetCommit: OffsetCommitRequest => OffsetCommitResponse, flexible since 8);

wire! {
    pub struct OffsetCommitRequest {
        group_id: Text,
        generation_id_or_member_epoch: i32 = -1,
        member_id: Text,
        group_instance_id: Option<Text> [since 7],
        retention_time_ms: i64 [until 4] = -1,
        topics: Vec<OffsetCommitRequestTopic>,
    }

    pub struct OffsetCommitRequestTopic {
        name: Text [until 9],
        topic_id: TopicId [since 10],
        partitions: Vec<OffsetCommitRequestPartition>,
    }

    pub struct OffsetCommitRequestPartition {
        partition_index: i32,
        committed_offset: Offset,
        committed_leader_epoch: LeaderEpoch [since 6] = LeaderEpoch::NONE,
        committed_metadata: Option<Text>,
    }

    pub struct OffsetCommitResponse {
        throttle_time_ms: i32 [since 3],
        topics: Vec<OffsetCommitResponseTopic>,
    }

    pub struct OffsetCommitResponseTopic {
        name: Text [until 9],
        topic_id: TopicId [since 10],
        partitions: Vec<OffsetCommitResponsePartition>,
    }

    pub struct OffsetCommitResponsePartition {
        partition_index: i32,
        error_code: ErrorCode,
    }
}
