use crate::protocol::{request, wire};
use crate::types::{ErrorCode, TopicId, Uuid};

request!(AssignReplicasToDirs: AssignReplicasToDirsRequest => AssignReplicasToDirsResponse, flexible since 0);

wire! {
    pub struct AssignReplicasToDirsRequest {
        broker_id: i32,
        broker_epoch: i64 = -1,
        directories: Vec<DirectoryData>,
    }

    pub struct DirectoryData {
        id: Uuid,
        topics: Vec<TopicData>,
    }

    pub struct TopicData {
        topic_id: TopicId,
        partitions: Vec<PartitionData>,
    }

    pub struct PartitionData {
        partition_index: i32,
    }

    pub struct AssignReplicasToDirsResponse {
        throttle_time_ms: i32,
        error_code: ErrorCode,
        directories: Vec<DirectoryResult>,
    }

    pub struct DirectoryResult {
        id: Uuid,
        topics: Vec<TopicResult>,
    }

    pub struct TopicResult {
        topic_id: TopicId,
        partitions: Vec<PartitionResult>,
    }

    pub struct PartitionResult {
        partition_index: i32,
        error_code: ErrorCode,
    }
}
