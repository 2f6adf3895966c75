use crate::protocol::{request, wire};
use crate::types::{ErrorCode, Text};

request!(ListConfigResources: ListConfigResourcesRequest => ListConfigResourcesResponse, flexible since 0);

wire! {
    pub struct ListConfigResourcesRequest {
        resource_types: Vec<i8> [since 1],
    }

    pub struct ListConfigResourcesResponse {
        throttle_time_ms: i32,
        error_code: ErrorCode,
        config_resources: Vec<ConfigResource>,
    }

    pub struct ConfigResource {
        resource_name: Text,
        resource_type: i8 [since 1] = 16,
    }
}
