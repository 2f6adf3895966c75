use crate::protocol::{request, wire};
use crate::types::{ErrorCode, Text};

request!(ElectLeaders: ElectLeadersRequest => ElectLeadersResponse, flexible since 2);

wire! {
    pub struct ElectLeadersRequest {
        election_type: i8 [since 1],
        topic_partitions: Option<Vec<TopicPartitions>>,
        timeout_ms: i32 = 60000,
    }

    pub struct TopicPartitions {
        topic: Text,
        partitions: Vec<i32>,
    }

    pub struct ElectLeadersResponse {
        throttle_time_ms: i32,
        error_code: ErrorCode [since 1],
        replica_election_results: Vec<ReplicaElectionResult>,
    }

    pub struct ReplicaElectionResult {
        topic: Text,
        partition_result: Vec<PartitionResult>,
    }

    pub struct PartitionResult {
        partition_id: i32,
        error_code: ErrorCode,
        error_message: Option<Text>,
    }
}
