use crate::protocol::{request, wire};
use crate::types::{ErrorCode, Text};

request!(DescribeConfigs: DescribeConfigsRequest => DescribeConfigsResponse, flexible since 4);

wire! {
    pub struct DescribeConfigsRequest {
        resources: Vec<DescribeConfigsResource>,
        include_synonyms: bool,
        include_documentation: bool [since 3],
    }

    pub struct DescribeConfigsResource {
        resource_type: i8,
        resource_name: Text,
        configuration_keys: Option<Vec<Text>>,
    }

    pub struct DescribeConfigsResponse {
        throttle_time_ms: i32,
        results: Vec<DescribeConfigsResult>,
    }

    pub struct DescribeConfigsResult {
        error_code: ErrorCode,
        error_message: Option<Text>,
        resource_type: i8,
        resource_name: Text,
        configs: Vec<DescribeConfigsResourceResult>,
    }

    pub struct DescribeConfigsResourceResult {
        name: Text,
        value: Option<Text>,
        read_only: bool,
        config_source: i8 = -1,
        is_sensitive: bool,
        synonyms: Vec<DescribeConfigsSynonym>,
        config_type: i8 [since 3],
        documentation: Option<Text> [since 3],
    }

    pub struct DescribeConfigsSynonym {
        name: Text,
        value: Option<Text>,
        source: i8,
    }
}
