use crate::protocol::{request, wire};
use crate::types::{ErrorCode, Text};

request!(FindCoordinator: FindCoordinatorRequest => FindCoordinatorResponse, flexible since 3);

wire! {
    pub struct FindCoordinatorRequest {
        key: Text [until 3],
        key_type: i8 [since 1],
        coordinator_keys: Vec<Text> [since 4],
    }

    pub struct FindCoordinatorResponse {
        throttle_time_ms: i32 [since 1],
        error_code: ErrorCode [until 3],
        error_message: Option<Text> [since 1, until 3],
        node_id: i32 [until 3],
        host: Text [until 3],
        port: i32 [until 3],
        coordinators: Vec<Coordinator> [since 4],
    }

    pub struct Coordinator {
        key: Text,
        node_id: i32,
        host: Text,
        port: i32,
        error_code: ErrorCode,
        error_message: Option<Text>,
    }
}
