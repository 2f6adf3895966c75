use crate::protocol::{request, wire};
use crate::types::{ErrorCode, Text};

request!(DeleteAcls: DeleteAclsRequest => DeleteAclsResponse, flexible since 2);

wire! {
    pub struct DeleteAclsRequest {
        filters: Vec<DeleteAclsFilter>,
    }

    pub struct DeleteAclsFilter {
        resource_type_filter: i8,
        resource_name_filter: Option<Text>,
        pattern_type_filter: i8 = 3,
        principal_filter: Option<Text>,
        host_filter: Option<Text>,
        operation: i8,
        permission_type: i8,
    }

    pub struct DeleteAclsResponse {
        throttle_time_ms: i32,
        filter_results: Vec<DeleteAclsFilterResult>,
    }

    pub struct DeleteAclsFilterResult {
        error_code: ErrorCode,
        error_message: Option<Text>,
        matching_acls: Vec<DeleteAclsMatchingAcl>,
    }

    pub struct DeleteAclsMatchingAcl {
        error_code: ErrorCode,
        error_message: Option<Text>,
        resource_type: i8,
        resource_name: Text,
        pattern_type: i8 = 3,
        principal: Text,
        host: Text,
        operation: i8,
        permission_type: i8,
    }
}
