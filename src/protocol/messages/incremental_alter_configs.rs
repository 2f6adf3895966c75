use super::alter_configs::AlterConfigsResponse;
use crate::protocol::{request, wire};
use crate::types::Text;

request!(IncrementalAlterConfigs: IncrementalAlterConfigsRequest => AlterConfigsResponse, flexible since 1);

wire! {
    pub struct IncrementalAlterConfigsRequest {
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
        config_operation: i8,
        value: Option<Text>,
    }
}
