use crate::protocol::{request, wire};
use crate::types::{ErrorCode, Text};

request!(ListGroups: ListGroupsRequest => ListGroupsResponse, flexible since 3);

wire! {
    pub struct ListGroupsRequest {
        states_filter: Vec<Text> [since 4],
        types_filter: Vec<Text> [since 5],
    }

    pub struct ListGroupsResponse {
        throttle_time_ms: i32 [since 1],
        error_code: ErrorCode,
        groups: Vec<ListedGroup>,
    }

    pub struct ListedGroup {
        group_id: Text,
        protocol_type: Text,
        group_state: Text [since 4],
        group_type: Text [since 5],
    }
}
