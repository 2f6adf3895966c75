//! DescribeAcls, CreateAcls and DeleteAcls v1-3, as Kafka answers them with no authorizer.
//! Admin consoles ask at start-up, and take SECURITY_DISABLED to mean that all is allowed.

use std::ops::RangeInclusive;

use super::{Api, Broker, Context};
use crate::protocol::messages::create_acls::{
    AclCreationResult, CreateAclsRequest, CreateAclsResponse,
};
use crate::protocol::messages::delete_acls::{
    DeleteAclsFilterResult, DeleteAclsRequest, DeleteAclsResponse,
};
use crate::protocol::messages::describe_acls::{DescribeAclsRequest, DescribeAclsResponse};
use crate::types::{ErrorCode, Text};

fn message(code: ErrorCode) -> Option<Text> {
    (code == ErrorCode::SECURITY_DISABLED).then(|| "No Authorizer is configured.".into())
}

impl Api for DescribeAclsRequest {
    const VERSIONS: RangeInclusive<i16> = 1..=3;

    async fn serve(self, _: &impl Broker, context: &Context) -> DescribeAclsResponse {
        self.refuse(context, ErrorCode::SECURITY_DISABLED)
    }

    fn refuse(&self, _: &Context, error_code: ErrorCode) -> DescribeAclsResponse {
        DescribeAclsResponse {
            error_code,
            error_message: message(error_code),
            ..DescribeAclsResponse::default()
        }
    }
}

impl Api for CreateAclsRequest {
    const VERSIONS: RangeInclusive<i16> = 1..=3;

    async fn serve(self, _: &impl Broker, context: &Context) -> CreateAclsResponse {
        self.refuse(context, ErrorCode::SECURITY_DISABLED)
    }

    fn refuse(&self, _: &Context, error_code: ErrorCode) -> CreateAclsResponse {
        let result = AclCreationResult {
            error_code,
            error_message: message(error_code),
        };
        CreateAclsResponse {
            throttle_time_ms: 0,
            results: vec![result; self.creations.len()],
        }
    }
}

impl Api for DeleteAclsRequest {
    const VERSIONS: RangeInclusive<i16> = 1..=3;

    async fn serve(self, _: &impl Broker, context: &Context) -> DeleteAclsResponse {
        self.refuse(context, ErrorCode::SECURITY_DISABLED)
    }

    fn refuse(&self, _: &Context, error_code: ErrorCode) -> DeleteAclsResponse {
        let result = DeleteAclsFilterResult {
            error_code,
            error_message: message(error_code),
            matching_acls: Vec::new(),
        };
        DeleteAclsResponse {
            throttle_time_ms: 0,
            filter_results: vec![result; self.filters.len()],
        }
    }
}
