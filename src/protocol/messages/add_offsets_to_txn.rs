use crate::protocol::{request, wire};
use crate::types::{ErrorCode, ProducerEpoch, ProducerId, Text};

request!(AddOffsetsToTxn: AddOffsetsToTxnRequest => AddOffsetsToTxnResponse, flexible since 3);

wire! {
    pub struct AddOffsetsToTxnRequest {
        transactional_id: Text,
        producer_id: ProducerId,
        producer_epoch: ProducerEpoch,
        group_id: Text,
    }

    pub struct AddOffsetsToTxnResponse {
        throttle_time_ms: i32,
        error_code: ErrorCode,
    }
}
