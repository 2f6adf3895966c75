use crate::protocol::{request, wire};
use crate::types::{ErrorCode, Text, TopicId};

request!(CreateTopics: CreateTopicsRequest => CreateTopicsResponse, flexible since 5);

wire! {
    pub struct CreateTopicsRequest {
        topics: Vec<CreatableTopic>,
        timeout_ms: i32 = 60000,
        validate_only: bool,
    }

    pub struct CreatableTopic {
        name: Text,
        num_partitions: i32,
        replication_factor: i16,
        assignments: Vec<CreatableReplicaAssignment>,
        configs: Vec<CreatableTopicConfig>,
    }

    pub struct CreatableReplicaAssignment {
        partition_index: i32,
        broker_ids: Vec<i32>,
    }

    pub struct CreatableTopicConfig {
        name: Text,
        value: Option<Text>,
    }

    pub struct CreateTopicsResponse {
        throttle_time_ms: i32,
        topics: Vec<CreatableTopicResult>,
    }

    pub struct CreatableTopicResult {
        name: Text,
        topic_id: TopicId [since 7],
        error_code: ErrorCode,
        error_message: Option<Text>,
        topic_config_error_code: ErrorCode [since 5, tag 0],
        num_partitions: i32 [since 5] = -1,
        replication_factor: i16 [since 5] = -1,
        configs: Option<Vec<CreatableTopicConfigs>> [since 5],
    }

    pub struct CreatableTopicConfigs {
        name: Text,
        value: Option<Text>,
        read_only: bool,
        config_source: i8 = -1,
        is_sensitive: bool,
    }
}
