use crate::protocol::{request, wire};
use crate::types::{ErrorCode, Text};

request!(Heartbeat: HeartbeatRequest => HeartbeatResponse, flexible since 4);

wire! {
    pub struct HeartbeatRequest {
        group_id: Text,
        generation_id: i32,
        member_id: Text,
        group_instance_id: Option<Text> [since 3],
    }

    pub struct HeartbeatResponse {
        throttle_time_ms: i32 [since 1],
        error_code: ErrorCode,
    }
}
