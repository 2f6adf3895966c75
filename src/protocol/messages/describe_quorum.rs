use crate::protocol::{request, wire};
use crate::types::{ErrorCode, LeaderEpoch, Offset, Text, Timestamp, Uuid};

request!(DescribeQuorum: DescribeQuorumRequest => DescribeQuorumResponse, flexible since 0);

wire! {
    pub struct DescribeQuorumRequest {
        topics: Vec<TopicData>,
    }

    pub struct TopicData {
        topic_name: Text,
        partitions: Vec<PartitionData>,
    }

    pub struct PartitionData {
        partition_index: i32,
    }

    pub struct DescribeQuorumResponse {
        error_code: ErrorCode,
        error_message: Option<Text> [since 2],
        topics: Vec<TopicDataResult>,
        nodes: Vec<Node> [since 2],
    }

    pub struct TopicDataResult {
        topic_name: Text,
        partitions: Vec<PartitionDataResult>,
    }

    pub struct PartitionDataResult {
        partition_index: i32,
        error_code: ErrorCode,
        error_message: Option<Text> [since 2],
        leader_id: i32,
        leader_epoch: LeaderEpoch,
        high_watermark: Offset,
        current_voters: Vec<ReplicaState>,
        observers: Vec<ReplicaState>,
    }

    pub struct ReplicaState {
        replica_id: i32,
        replica_directory_id: Uuid [since 2],
        log_end_offset: Offset,
        last_fetch_timestamp: Timestamp [since 1] = Timestamp::NONE,
        last_caught_up_timestamp: Timestamp [since 1] = Timestamp::NONE,
    }

    pub struct Node {
        node_id: i32,
        listeners: Vec<Listener>,
    }

    pub struct Listener {
        name: Text,
        host: Text,
        port: u16,
    }
}
