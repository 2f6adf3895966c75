use crate::protocol::{request, wire};
use crate::types::{ErrorCode, ProducerId, Text};

request!(ListTransactions: ListTransactionsRequest => ListTransactionsResponse, flexible since 0);

wire! {
    pub struct ListTransactionsRequest {
        state_filters: Vec<Text>,
        producer_id_filters: Vec<ProducerId>,
        duration_filter: i64 [since 1] = -1,
        transactional_id_pattern: Option<Text> [since 2],
    }

    pub struct ListTransactionsResponse {
        throttle_time_ms: i32,
        error_code: ErrorCode,
        unknown_state_filters: Vec<Text>,
        transaction_states: Vec<TransactionState>,
    }

    pub struct TransactionState {
        transactional_id: Text,
        producer_id: ProducerId,
        transaction_state: Text,
    }
}
