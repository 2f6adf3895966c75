use crate::protocol::{request, wire};
use crate::types::{ErrorCode, Text};

request!(AlterClientQuotas: AlterClientQuotasRequest => AlterClientQuotasResponse, flexible since 1);

wire! {
    pub struct AlterClientQuotasRequest {
        entries: Vec<Entry>,
        validate_only: bool,
    }

    pub struct Entry {
        entity: Vec<EntityData>,
        ops: Vec<Operation>,
    }

    pub struct EntityData {
        entity_type: Text,
        entity_name: Option<Text>,
    }

    pub struct Operation {
        key: Text,
        value: f64,
        remove: bool,
    }

    pub struct AlterClientQuotasResponse {
        throttle_time_ms: i32,
        entries: Vec<EntryResult>,
    }

    pub struct EntryResult {
        error_code: ErrorCode,
        error_message: Option<Text>,
        entity: Vec<EntityData>,
    }
}
