use crate::protocol::{request, wire};
use crate::types::ErrorCode;

request!(AllocateProducerIds: AllocateProducerIdsRequest => AllocateProducerIdsResponse, flexible since 0);

wire! {
    pub struct AllocateProducerIdsRequest {
        broker_id: i32,
        broker_epoch: i64 = -1,
    }

    pub struct AllocateProducerIdsResponse {
        throttle_time_ms: i32,
        error_code: ErrorCode,
        producer_id_start: i64,
        producer_id_len: i32,
    }
}
