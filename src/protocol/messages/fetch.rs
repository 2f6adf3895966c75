use crate::protocol::{Records, request, wire};
use crate::types::{ErrorCode, LeaderEpoch, Offset, ProducerId, Text, TopicId, Uuid};

request!(Fetch: FetchRequest => FetchResponse, flexible since 12);

wire! {
    pub struct FetchRequest {
        cluster_id: Option<Text> [since 12, tag 0],
        replica_id: i32 [until 14] = -1,
        replica_state: ReplicaState [since 15, tag 1],
        max_wait_ms: i32,
        min_bytes: i32,
        max_bytes: i32 = i32::MAX,
        isolation_level: i8,
        session_id: i32 [since 7],
        session_epoch: i32 [since 7] = -1,
        topics: Vec<FetchTopic>,
        forgotten_topics_data: Vec<ForgottenTopic> [since 7],
        rack_id: Text [since 11],
    }

    pub struct ReplicaState {
        replica_id: i32 = -1,
        replica_epoch: i64 = -1,
    }

    pub struct FetchTopic {
        topic: Text [until 12],
        topic_id: TopicId [since 13],
        partitions: Vec<FetchPartition>,
    }

    pub struct FetchPartition {
        partition: i32,
        current_leader_epoch: LeaderEpoch [since 9] = LeaderEpoch::NONE,
        fetch_offset: Offset,
        last_fetched_epoch: i32 [since 12] = -1,
        log_start_offset: Offset [since 5] = Offset::NONE,
        partition_max_bytes: i32,
        replica_directory_id: Uuid [since 17, tag 0],
        high_watermark: Offset [since 18, tag 1] = Offset(i64::MAX),
    }

    pub struct ForgottenTopic {
        topic: Text [until 12],
        topic_id: TopicId [since 13],
        partitions: Vec<i32>,
    }

    pub struct FetchResponse {
        throttle_time_ms: i32,
        error_code: ErrorCode [since 7],
        session_id: i32 [since 7],
        responses: Vec<FetchableTopicResponse>,
        node_endpoints: Vec<NodeEndpoint> [since 16, tag 0],
    }

    pub struct FetchableTopicResponse {
        topic: Text [until 12],
        topic_id: TopicId [since 13],
        partitions: Vec<PartitionData>,
    }

    pub struct PartitionData {
        partition_index: i32,
        error_code: ErrorCode,
        high_watermark: Offset,
        last_stable_offset: Offset = Offset::NONE,
        log_start_offset: Offset [since 5] = Offset::NONE,
        diverging_epoch: EpochEndOffset [since 12, tag 0],
        current_leader: LeaderIdAndEpoch [since 12, tag 1],
        snapshot_id: SnapshotId [since 12, tag 2],
        aborted_transactions: Option<Vec<AbortedTransaction>>,
        preferred_read_replica: i32 [since 11] = -1,
        records: Records,
    }

    pub struct EpochEndOffset {
        epoch: i32 = -1,
        end_offset: Offset = Offset::NONE,
    }

    pub struct LeaderIdAndEpoch {
        leader_id: i32 = -1,
        leader_epoch: LeaderEpoch = LeaderEpoch::NONE,
    }

    pub struct SnapshotId {
        end_offset: Offset = Offset::NONE,
        epoch: i32 = -1,
    }

    pub struct AbortedTransaction {
        producer_id: ProducerId,
        first_offset: Offset,
    }

    pub struct NodeEndpoint {
        node_id: i32,
        host: Text,
        port: i32,
        rack: Option<Text>,
    }
}
