use crate::protocol::{request, wire};
use crate::types::{ErrorCode, ProducerEpoch, ProducerId, Text};

request!(EndTxn: EndTxnRequest => EndTxnResponse, flexible since 3);

wire! {
    pub struct EndTxnRequest {
        transactional_id: Text,
        producer_id: ProducerId,
        producer_epoch: ProducerEpoch,
        committed: bool,
    }

    pub struct EndTxnResponse {
        throttle_time_ms: i32,
        error_code: ErrorCode,
        producer_id: ProducerId [since 5] = ProducerId::NONE,
        producer_epoch: ProducerEpoch [since 5] = ProducerEpoch::NONE,
    }
}
