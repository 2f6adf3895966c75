use crate::protocol::{request, wire};
use crate::types::{ErrorCode, LeaderEpoch, Text, TopicId};

request!(Metadata: MetadataRequest => MetadataResponse, flexible since 9);

wire! {
    pub struct MetadataRequest {
        topics: Option<Vec<MetadataRequestTopic>> [null_since 1],
        allow_auto_topic_creation: bool [since 4] = true,
        include_cluster_authorized_operations: bool [since 8, until 10],
        include_topic_authorized_operations: bool [since 8],
    }

    pub struct MetadataRequestTopic {
        topic_id: TopicId [since 10],
        name: Option<Text> [null_since 10],
    }

    pub struct MetadataResponse {
        throttle_time_ms: i32 [since 3],
        brokers: Vec<MetadataResponseBroker>,
        cluster_id: Option<Text> [since 2],
        controller_id: i32 [since 1] = -1,
        topics: Vec<MetadataResponseTopic>,
        cluster_authorized_operations: i32 [since 8, until 10] = i32::MIN,
        error_code: ErrorCode [since 13],
    }

    pub struct MetadataResponseBroker {
        node_id: i32,
        host: Text,
        port: i32,
        rack: Option<Text> [since 1],
    }

    pub struct MetadataResponseTopic {
        error_code: ErrorCode,
        name: Option<Text> [null_since 12],
        topic_id: TopicId [since 10],
        is_internal: bool [since 1],
        partitions: Vec<MetadataResponsePartition>,
        topic_authorized_operations: i32 [since 8] = i32::MIN,
    }

    pub struct MetadataResponsePartition {
        error_code: ErrorCode,
        partition_index: i32,
        leader_id: i32,
        leader_epoch: LeaderEpoch [since 7] = LeaderEpoch::NONE,
        replica_nodes: Vec<i32>,
        isr_nodes: Vec<i32>,
        offline_replicas: Vec<i32> [since 5],
    }
}
