use crate::protocol::{Records, request, wire};
use crate::types::{ErrorCode, LeaderEpoch, Offset, Text, Uuid};

request!(FetchSnapshot: FetchSnapshotRequest => FetchSnapshotResponse, flexible since 0);

wire! {
    pub struct FetchSnapshotRequest {
        cluster_id: Option<Text> [tag 0],
        replica_id: i32 = -1,
        max_bytes: i32 = i32::MAX,
        topics: Vec<TopicSnapshot>,
    }

    pub struct TopicSnapshot {
        name: Text,
        partitions: Vec<PartitionSnapshot>,
    }

    pub struct PartitionSnapshot {
        partition: i32,
        current_leader_epoch: LeaderEpoch,
        snapshot_id: SnapshotId,
        position: i64,
        replica_directory_id: Uuid [since 1, tag 0],
    }

    pub struct SnapshotId {
        end_offset: Offset,
        epoch: LeaderEpoch,
    }

    pub struct FetchSnapshotResponse {
        throttle_time_ms: i32,
        error_code: ErrorCode,
        topics: Vec<TopicSnapshotResult>,
        node_endpoints: Vec<NodeEndpoint> [since 1, tag 0],
    }

    pub struct TopicSnapshotResult {
        name: Text,
        partitions: Vec<PartitionSnapshotResult>,
    }

    pub struct PartitionSnapshotResult {
        index: i32,
        error_code: ErrorCode,
        snapshot_id: SnapshotId,
        current_leader: LeaderIdAndEpoch [tag 0],
        size: i64,
        position: i64,
        unaligned_records: Records,
    }

    pub struct LeaderIdAndEpoch {
        leader_id: i32,
        leader_epoch: LeaderEpoch,
    }

    pub struct NodeEndpoint {
        node_id: i32,
        host: Text,
        port: u16,
    }
}
