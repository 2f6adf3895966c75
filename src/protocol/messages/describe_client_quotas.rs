use super::alter_client_quotas::EntityData;
use crate::protocol::{request, wire};
use crate::types::{ErrorCode, Text};

request!(DescribeClientQuotas: DescribeClientQuotasRequest => DescribeClientQuotasResponse, flexible since 1);

wire! {
    pub struct DescribeClientQuotasRequest {
        components: Vec<Component>,
        strict: bool,
    }

    pub struct Component {
        entity_type: Text,
        match_type: i8,
        match_name: Option<Text>,
    }

    pub struct DescribeClientQuotasResponse {
        throttle_time_ms: i32,
        error_code: ErrorCode,
        error_message: Option<Text>,
        entries: Option<Vec<Entry>>,
    }

    pub struct Entry {
        entity: Vec<EntityData>,
        values: Vec<Value>,
    }

    pub struct Value {
        key: Text,
        value: f64,
    }
}
