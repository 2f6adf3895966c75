use bytes::Bytes;

use crate::protocol::{request, wire};
use crate::types::{ErrorCode, Text};

request!(JoinGroup: JoinGroupRequest => JoinGroupResponse, flexible since 6);

/// From here a client is told its id first, and joins with a second request.
pub const ID_REQUIRED_SINCE: i16 = 4;

wire! {
    pub struct JoinGroupRequest {
        group_id: Text,
        session_timeout_ms: i32,
        rebalance_timeout_ms: i32 [since 1] = -1,
        member_id: Text,
        group_instance_id: Option<Text> [since 5],
        protocol_type: Text,
        protocols: Vec<JoinGroupRequestProtocol>,
        reason: Option<Text> [since 8],
    }

    pub struct JoinGroupRequestProtocol {
        name: Text,
        metadata: Bytes,
    }

    pub struct JoinGroupResponse {
        throttle_time_ms: i32 [since 2],
        error_code: ErrorCode,
        generation_id: i32 = -1,
        protocol_type: Option<Text> [since 7],
        protocol_name: Option<Text> [null_since 7],
        leader: Text,
        skip_assignment: bool [since 9],
        member_id: Text,
        members: Vec<JoinGroupResponseMember>,
    }

    pub struct JoinGroupResponseMember {
        member_id: Text,
        group_instance_id: Option<Text> [since 5],
        metadata: Bytes,
    }
}
