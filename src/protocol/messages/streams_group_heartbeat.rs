use crate::protocol::{request, wire};
use crate::types::{ErrorCode, Offset, Text};

request!(StreamsGroupHeartbeat: StreamsGroupHeartbeatRequest => StreamsGroupHeartbeatResponse, flexible since 0);

/// The codes of a `Status`.
pub const STALE_TOPOLOGY: i8 = 0;
pub const MISSING_SOURCE_TOPICS: i8 = 1;
pub const INCORRECTLY_PARTITIONED_TOPICS: i8 = 2;
pub const MISSING_INTERNAL_TOPICS: i8 = 3;
pub const SHUTDOWN_APPLICATION: i8 = 4;
pub const ASSIGNMENT_DELAYED: i8 = 5;

wire! {
    pub struct StreamsGroupHeartbeatRequest {
        group_id: Text,
        member_id: Text,
        member_epoch: i32,
        endpoint_information_epoch: i32,
        instance_id: Option<Text>,
        rack_id: Option<Text>,
        rebalance_timeout_ms: i32 = -1,
        topology: Option<Topology>,
        active_tasks: Option<Vec<TaskIds>>,
        standby_tasks: Option<Vec<TaskIds>>,
        warmup_tasks: Option<Vec<TaskIds>>,
        process_id: Option<Text>,
        user_endpoint: Option<Endpoint>,
        client_tags: Option<Vec<KeyValue>>,
        task_offsets: Option<Vec<TaskOffset>>,
        task_end_offsets: Option<Vec<TaskOffset>>,
        shutdown_application: bool,
    }

    pub struct Topology {
        epoch: i32,
        subtopologies: Vec<Subtopology>,
    }

    pub struct Subtopology {
        subtopology_id: Text,
        source_topics: Vec<Text>,
        source_topic_regex: Vec<Text>,
        state_changelog_topics: Vec<TopicInfo>,
        repartition_sink_topics: Vec<Text>,
        repartition_source_topics: Vec<TopicInfo>,
        copartition_groups: Vec<CopartitionGroup>,
    }

    pub struct CopartitionGroup {
        source_topics: Vec<i16>,
        source_topic_regex: Vec<i16>,
        repartition_source_topics: Vec<i16>,
    }

    pub struct TopicInfo {
        name: Text,
        partitions: i32,
        replication_factor: i16,
        topic_configs: Vec<KeyValue>,
    }

    pub struct KeyValue {
        key: Text,
        value: Text,
    }

    pub struct Endpoint {
        host: Text,
        port: u16,
    }

    pub struct TaskOffset {
        subtopology_id: Text,
        partition: i32,
        offset: Offset,
    }

    pub struct TaskIds {
        subtopology_id: Text,
        partitions: Vec<i32>,
    }

    pub struct StreamsGroupHeartbeatResponse {
        throttle_time_ms: i32,
        error_code: ErrorCode,
        error_message: Option<Text>,
        member_id: Text,
        member_epoch: i32,
        heartbeat_interval_ms: i32,
        acceptable_recovery_lag_legacy: i32 [until 0],
        task_offset_interval_ms: i32,
        acceptable_recovery_lag: i64 [since 1] = -1,
        status: Option<Vec<Status>> = Some(Vec::new()),
        active_tasks: Option<Vec<TaskIds>>,
        standby_tasks: Option<Vec<TaskIds>>,
        warmup_tasks: Option<Vec<TaskIds>>,
        topology_description_required: bool [since 1],
        endpoint_information_epoch: i32,
        partitions_by_user_endpoint: Option<Vec<EndpointToPartitions>>,
    }

    pub struct Status {
        status_code: i8,
        status_detail: Text,
    }

    pub struct EndpointToPartitions {
        user_endpoint: Endpoint,
        active_partitions: Vec<TopicPartitions>,
        standby_partitions: Vec<TopicPartitions>,
    }

    pub struct TopicPartitions {
        topic: Text,
        partitions: Vec<i32>,
    }
}
