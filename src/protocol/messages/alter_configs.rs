use crate::protocol::{request, wire};
use crate::types::{ErrorCode, Text};

request!(AlterConfigs: AlterConfigsRequest => AlterConfigsResponse, flexible since 2);

wire! {
    pub struct AlterConfigsRequest {
        resources: Vec<AlterConfigsResource>,
        validate_only: bool,
    }

    pub struct AlterConfigsResource {
        resource_type: i8,
        resource_name: Text,
        configs: Vec<AlterableConfig>,
    }

    pub struct AlterableConfig {
        name: Text,
        value: Option<Text>,
    }

    pub struct AlterConfigsResponse {
        throttle_time_ms: i32,
        responses: Vec<AlterConfigsResourceResponse>,
    }

    pub struct AlterConfigsResourceResponse {
        error_code: ErrorCode,
        error_message: Option<Text>,
        resource_type: i8,
        resource_name: Text,
    }
}
