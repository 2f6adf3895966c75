use crate::protocol::{request, wire};
use crate::types::{ErrorCode, Text};

request!(DescribeAcls: DescribeAclsRequest => DescribeAclsResponse, flexible since 2);

wire! {
    pub struct DescribeAclsRequest {
        resource_type_filter: i8,
        resource_name_filter: Option<Text>,
        pattern_type_filter: i8 = 3,
        principal_filter: Option<Text>,
        host_filter: Option<Text>,
        operation: i8,
        permission_type: i8,
    }

    pub struct DescribeAclsResponse {
        throttle_time_ms: i32,
        error_code: ErrorCode,
        error_message: Option<Text>,
        resources: Vec<DescribeAclsResource>,
    }

    pub struct DescribeAclsResource {
        resource_type: i8,
        resource_name: Text,
        pattern_type: i8 = 3,
        acls: Vec<AclDescription>,
    }

    pub struct AclDescription {
        principal: Text,
        host: Text,
        operation: i8,
        permission_type: i8,
    }
}
