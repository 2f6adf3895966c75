//! DeleteAcls v1-3. The change is in effect when it is answered.

use std::ops::RangeInclusive;

use super::common::{acl_refusal, ask_for_each};
use crate::api::common::error_fields;
use crate::api::{Api, Context};
use crate::broker::Broker;
use crate::controller::DeleteAcls;
use crate::metadata::Acl;
use crate::protocol::messages::delete_acls::*;
use crate::security::AclFilter;
use crate::security::Target::Cluster;
use crate::types::Operation::Alter;
use crate::types::{ApiResult, ErrorCode};

impl Api for DeleteAclsRequest {
    const VERSIONS: RangeInclusive<i16> = 1..=3;
    const IS_FOR_CONTROLLER: bool = true;

    fn authorize(&self, context: &Context) -> ApiResult<()> {
        context.access.require(Alter, Cluster)
    }

    async fn serve(self, broker: &impl Broker, context: &Context) -> DeleteAclsResponse {
        if broker.config().authorizer.is_none() {
            return self.refuse(context, ErrorCode::SECURITY_DISABLED);
        }
        let filters: Vec<_> = self.filters.into_iter().map(AclFilter::try_from).collect();
        deleted(ask_for_each(broker, filters.len(), DeleteAcls(filters)).await)
    }

    fn refuse(&self, context: &Context, code: ErrorCode) -> DeleteAclsResponse {
        deleted(vec![Err(acl_refusal(context, code)); self.filters.len()])
    }
}

fn deleted(outcomes: Vec<ApiResult<Vec<Acl>>>) -> DeleteAclsResponse {
    let matching = |acl: Acl| DeleteAclsMatchingAcl {
        error_code: ErrorCode::NONE,
        error_message: None,
        resource_type: acl.resource_type as i8,
        resource_name: acl.name,
        pattern_type: acl.pattern_type as i8,
        principal: acl.principal,
        host: acl.host,
        operation: acl.operation as i8,
        permission_type: acl.permission as i8,
    };
    let result = |outcome: ApiResult<Vec<Acl>>| {
        let (error_code, error_message) = error_fields(&outcome);
        DeleteAclsFilterResult {
            error_code,
            error_message,
            matching_acls: outcome.into_iter().flatten().map(matching).collect(),
        }
    };
    DeleteAclsResponse {
        throttle_time_ms: 0,
        filter_results: outcomes.into_iter().map(result).collect(),
    }
}
