use crate::protocol::{request, wire};
use crate::types::{ErrorCode, ProducerEpoch, ProducerId, Text};

request!(InitProducerId: InitProducerIdRequest => InitProducerIdResponse, flexible since 2);

wire! {
    pub struct InitProducerIdRequest {
        transactional_id: Option<Text>,
        transaction_timeout_ms: i32,
        producer_id: ProducerId [since 3] = ProducerId::NONE,
        producer_epoch: ProducerEpoch [since 3] = ProducerEpoch::NONE,
    }

    pub struct InitProducerIdResponse {
        throttle_time_ms: i32,
        error_code: ErrorCode,
        producer_id: ProducerId = ProducerId::NONE,
        producer_epoch: ProducerEpoch,
    }
}
