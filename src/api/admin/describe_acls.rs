//! DescribeAcls v1-3.

use std::ops::RangeInclusive;

use super::common::acl_refusal;
use crate::api::common::error_fields;
use crate::api::{Api, Context, Listeners};
use crate::broker::Broker;
use crate::metadata::Acl;
use crate::protocol::messages::delete_acls::DeleteAclsFilter;
use crate::protocol::messages::describe_acls::*;
use crate::security::AclFilter;
use crate::security::Target::Cluster;
use crate::types::Operation::Describe;
use crate::types::{ApiResult, ErrorCode};

impl Api for DescribeAclsRequest {
    const VERSIONS: RangeInclusive<i16> = 1..=3;
    const LISTENERS: Listeners = Listeners::Both;

    fn authorize(&self, context: &Context) -> ApiResult<()> {
        context.access.require(Describe, Cluster)
    }

    async fn serve(self, broker: &impl Broker, context: &Context) -> DescribeAclsResponse {
        if broker.config().authorizer.is_none() {
            return self.refuse(context, ErrorCode::SECURITY_DISABLED);
        }
        let filter = AclFilter::try_from(DeleteAclsFilter {
            resource_type_filter: self.resource_type_filter,
            resource_name_filter: self.resource_name_filter,
            pattern_type_filter: self.pattern_type_filter,
            principal_filter: self.principal_filter,
            host_filter: self.host_filter,
            operation: self.operation,
            permission_type: self.permission_type,
        });
        let image = broker.metadata();
        described(filter.map(|filter| {
            let acls = image.acls.iter().map(|(acl, _)| acl);
            acls.filter(|acl| filter.matches(acl)).collect()
        }))
    }

    fn refuse(&self, context: &Context, code: ErrorCode) -> DescribeAclsResponse {
        described(Err(acl_refusal(context, code)))
    }
}

fn described(outcome: ApiResult<Vec<&Acl>>) -> DescribeAclsResponse {
    let entry = |acl: &&Acl| AclDescription {
        principal: acl.principal.clone(),
        host: acl.host.clone(),
        operation: acl.operation as i8,
        permission_type: acl.permission as i8,
    };
    let resource = |acls: &[&Acl]| DescribeAclsResource {
        resource_type: acls[0].resource_type as i8,
        resource_name: acls[0].name.clone(),
        pattern_type: acls[0].pattern_type as i8,
        acls: acls.iter().map(entry).collect(),
    };
    let pattern = |acl: &Acl| (acl.resource_type, acl.pattern_type, acl.name.clone());
    let (error_code, error_message) = error_fields(&outcome);
    let acls = outcome.unwrap_or_default();
    let by_pattern = acls.chunk_by(|a, b| pattern(a) == pattern(b));
    DescribeAclsResponse {
        throttle_time_ms: 0,
        error_code,
        error_message,
        resources: by_pattern.map(resource).collect(),
    }
}
