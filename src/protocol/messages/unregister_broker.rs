use crate::protocol::{request, wire};
use crate::types::{ErrorCode, Text};

request!(UnregisterBroker: UnregisterBrokerRequest => UnregisterBrokerResponse, flexible since 0);

wire! {
    pub struct UnregisterBrokerRequest {
        broker_id: i32,
    }

    pub struct UnregisterBrokerResponse {
        throttle_time_ms: i32,
        error_code: ErrorCode,
        error_message: Option<Text>,
    }
}
