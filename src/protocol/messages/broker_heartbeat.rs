use crate::protocol::{request, wire};
use crate::types::{ErrorCode, Offset, Uuid};

request!(BrokerHeartbeat: BrokerHeartbeatRequest => BrokerHeartbeatResponse, flexible since 0);

wire! {
    pub struct BrokerHeartbeatRequest {
        broker_id: i32,
        broker_epoch: i64 = -1,
        current_metadata_offset: Offset,
        want_fence: bool,
        want_shut_down: bool,
        offline_log_dirs: Vec<Uuid> [since 1, tag 0],
        cordoned_log_dirs: Option<Vec<Uuid>> [since 2, tag 1],
    }

    pub struct BrokerHeartbeatResponse {
        throttle_time_ms: i32,
        error_code: ErrorCode,
        is_caught_up: bool,
        is_fenced: bool = true,
        should_shut_down: bool,
    }
}
