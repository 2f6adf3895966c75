use crate::protocol::{request, wire};
use crate::types::{ErrorCode, LeaderEpoch, TopicId};

request!(AlterPartition: AlterPartitionRequest => AlterPartitionResponse, flexible since 0);

wire! {
    pub struct AlterPartitionRequest {
        broker_id: i32,
        broker_epoch: i64 = -1,
        topics: Vec<AlterPartitionTopic>,
    }

    pub struct AlterPartitionTopic {
        topic_id: TopicId,
        partitions: Vec<AlterPartitionData>,
    }

    pub struct AlterPartitionData {
        partition_index: i32,
        leader_epoch: LeaderEpoch,
        new_isr: Vec<i32> [until 2],
        new_isr_with_epochs: Vec<BrokerState> [since 3],
        leader_recovery_state: i8,
        partition_epoch: i32,
    }

    pub struct BrokerState {
        broker_id: i32,
        broker_epoch: i64 = -1,
    }

    pub struct AlterPartitionResponse {
        throttle_time_ms: i32,
        error_code: ErrorCode,
        topics: Vec<AlterPartitionTopicResult>,
    }

    pub struct AlterPartitionTopicResult {
        topic_id: TopicId,
        partitions: Vec<AlterPartitionResult>,
    }

    pub struct AlterPartitionResult {
        partition_index: i32,
        error_code: ErrorCode,
        leader_id: i32,
        leader_epoch: LeaderEpoch,
        isr: Vec<i32>,
        leader_recovery_state: i8,
        partition_epoch: i32,
    }
}
