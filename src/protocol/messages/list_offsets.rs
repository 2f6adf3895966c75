use crate::protocol::{request, wire};
use crate::types::{ErrorCode, LeaderEpoch, Offset, Text, Timestamp};

request!(ListOffsets: ListOffsetsRequest => ListOffsetsResponse, flexible since 6);

wire! {
    pub struct ListOffsetsRequest {
        replica_id: i32,
        isolation_level: i8 [since 2],
        topics: Vec<ListOffsetsTopic>,
        timeout_ms: i32 [since 10],
    }

    pub struct ListOffsetsTopic {
        name: Text,
        partitions: Vec<ListOffsetsPartition>,
    }

    pub struct ListOffsetsPartition {
        partition_index: i32,
        current_leader_epoch: LeaderEpoch [since 4] = LeaderEpoch::NONE,
        timestamp: Timestamp,
    }

    pub struct ListOffsetsResponse {
        throttle_time_ms: i32 [since 2],
        topics: Vec<ListOffsetsTopicResponse>,
    }

    pub struct ListOffsetsTopicResponse {
        name: Text,
        partitions: Vec<ListOffsetsPartitionResponse>,
    }

    pub struct ListOffsetsPartitionResponse {
        partition_index: i32,
        error_code: ErrorCode,
        timestamp: Timestamp = Timestamp::NONE,
        offset: Offset = Offset::NONE,
        leader_epoch: LeaderEpoch [since 4] = LeaderEpoch::NONE,
    }
}
