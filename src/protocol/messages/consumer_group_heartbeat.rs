use crate::protocol::{request, wire};
use crate::types::{ErrorCode, Text, TopicId};

request!(ConsumerGroupHeartbeat: ConsumerGroupHeartbeatRequest => ConsumerGroupHeartbeatResponse, flexible since 0);

wire! {
    pub struct ConsumerGroupHeartbeatRequest {
        group_id: Text,
        member_id: Text,
        member_epoch: i32,
        instance_id: Option<Text>,
        rack_id: Option<Text>,
        rebalance_timeout_ms: i32 = -1,
        subscribed_topic_names: Option<Vec<Text>>,
        subscribed_topic_regex: Option<Text> [since 1],
        server_assignor: Option<Text>,
        topic_partitions: Option<Vec<TopicPartitions>>,
    }

    pub struct TopicPartitions {
        topic_id: TopicId,
        partitions: Vec<i32>,
    }

    pub struct ConsumerGroupHeartbeatResponse {
        throttle_time_ms: i32,
        error_code: ErrorCode,
        error_message: Option<Text>,
        member_id: Option<Text>,
        member_epoch: i32,
        heartbeat_interval_ms: i32,
        assignment: Option<Assignment>,
    }

    pub struct Assignment {
        topic_partitions: Vec<TopicPartitions>,
    }
}
