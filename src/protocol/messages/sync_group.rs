use bytes::Bytes;

use crate::protocol::{request, wire};
use crate::types::{ErrorCode, Text};

request!(SyncGroup: SyncGroupRequest => SyncGroupResponse, flexible since 4);

wire! {
    pub struct SyncGroupRequest {
        group_id: Text,
        generation_id: i32,
        member_id: Text,
        group_instance_id: Option<Text> [since 3],
        protocol_type: Option<Text> [since 5],
        protocol_name: Option<Text> [since 5],
        assignments: Vec<SyncGroupRequestAssignment>,
    }

    pub struct SyncGroupRequestAssignment {
        member_id: Text,
        assignment: Bytes,
    }

    pub struct SyncGroupResponse {
        throttle_time_ms: i32 [since 1],
        error_code: ErrorCode,
        protocol_type: Option<Text> [since 5],
        protocol_name: Option<Text> [since 5],
        assignment: Bytes,
    }
}
