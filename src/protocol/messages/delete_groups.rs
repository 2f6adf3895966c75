use crate::protocol::{request, wire};
use crate::types::{ErrorCode, Text};

request!(DeleteGroups: DeleteGroupsRequest => DeleteGroupsResponse, flexible since 2);

wire! {
    pub struct DeleteGroupsRequest {
        groups_names: Vec<Text>,
    }

    pub struct DeleteGroupsResponse {
        throttle_time_ms: i32,
        results: Vec<DeletableGroupResult>,
    }

    pub struct DeletableGroupResult {
        group_id: Text,
        error_code: ErrorCode,
        error_message: Option<Text> [since 3],
    }
}
