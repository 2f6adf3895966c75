use crate::protocol::{request, wire};
use crate::types::{ErrorCode, Text};

request!(CreateAcls: CreateAclsRequest => CreateAclsResponse, flexible since 2);

wire! {
    pub struct CreateAclsRequest {
        creations: Vec<AclCreation>,
    }

    pub struct AclCreation {
        resource_type: i8,
        resource_name: Text,
        resource_pattern_type: i8 = 3,
        principal: Text,
        host: Text,
        operation: i8,
        permission_type: i8,
    }

    pub struct CreateAclsResponse {
        throttle_time_ms: i32,
        results: Vec<AclCreationResult>,
    }

    pub struct AclCreationResult {
        error_code: ErrorCode,
        error_message: Option<Text>,
    }
}
