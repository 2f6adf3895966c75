use super::consumer_group_heartbeat::Assignment;
use crate::protocol::{request, wire};
use crate::types::{ErrorCode, Text};

request!(ShareGroupHeartbeat: ShareGroupHeartbeatRequest => ShareGroupHeartbeatResponse, flexible since 0);

wire! {
    pub struct ShareGroupHeartbeatRequest {
        group_id: Text,
        member_id: Text,
        member_epoch: i32,
        rack_id: Option<Text>,
        subscribed_topic_names: Option<Vec<Text>>,
    }

    pub struct ShareGroupHeartbeatResponse {
        throttle_time_ms: i32,
        error_code: ErrorCode,
        error_message: Option<Text>,
        member_id: Option<Text>,
        member_epoch: i32,
        heartbeat_interval_ms: i32,
        assignment: Option<Assignment>,
    }
}
