use crate::protocol::{request, wire};
use crate::types::{ErrorCode, Text};

request!(LeaveGroup: LeaveGroupRequest => LeaveGroupResponse, flexible since 4);

wire! {
    pub struct LeaveGroupRequest {
        group_id: Text,
        member_id: Text [until 2],
        members: Vec<MemberIdentity> [since 3],
    }

    pub struct MemberIdentity {
        member_id: Text,
        group_instance_id: Option<Text>,
        reason: Option<Text> [since 5],
    }

    pub struct LeaveGroupResponse {
        throttle_time_ms: i32 [since 1],
        error_code: ErrorCode,
        members: Vec<MemberResponse> [since 3],
    }

    pub struct MemberResponse {
        member_id: Text,
        group_instance_id: Option<Text>,
        error_code: ErrorCode,
    }
}
