use bytes::Bytes;

use crate::protocol::{request, wire};
use crate::types::{ErrorCode, Text};

request!(DescribeGroups: DescribeGroupsRequest => DescribeGroupsResponse, flexible since 5);

wire! {
    pub struct DescribeGroupsRequest {
        groups: Vec<Text>,
        include_authorized_operations: bool [since 3],
    }

    pub struct DescribeGroupsResponse {
        throttle_time_ms: i32 [since 1],
        groups: Vec<DescribedGroup>,
    }

    pub struct DescribedGroup {
        error_code: ErrorCode,
        error_message: Option<Text> [since 6],
        group_id: Text,
        group_state: Text,
        protocol_type: Text,
        protocol_data: Text,
        members: Vec<DescribedGroupMember>,
        authorized_operations: i32 [since 3] = i32::MIN,
    }

    pub struct DescribedGroupMember {
        member_id: Text,
        group_instance_id: Option<Text> [since 4],
        client_id: Text,
        client_host: Text,
        member_metadata: Bytes,
        member_assignment: Bytes,
    }
}
