//! CreateAcls v1-3. The change is in effect when it is answered.

use std::ops::RangeInclusive;

use super::common::{acl_refusal, ask_for_each};
use crate::api::common::error_fields;
use crate::api::{Api, Context};
use crate::broker::Broker;
use crate::controller::CreateAcls;
use crate::metadata::records::AccessControlEntryRecord;
use crate::protocol::messages::create_acls::*;
use crate::security::Target::Cluster;
use crate::types::Operation::Alter;
use crate::types::{ApiResult, ErrorCode, Uuid};

impl Api for CreateAclsRequest {
    const VERSIONS: RangeInclusive<i16> = 1..=3;
    const IS_FOR_CONTROLLER: bool = true;

    fn authorize(&self, context: &Context) -> ApiResult<()> {
        context.access.require(Alter, Cluster)
    }

    async fn serve(self, broker: &impl Broker, context: &Context) -> CreateAclsResponse {
        if broker.config().authorizer.is_none() {
            return self.refuse(context, ErrorCode::SECURITY_DISABLED);
        }
        let record = |given: AclCreation| AccessControlEntryRecord {
            id: Uuid::ZERO,
            resource_type: given.resource_type,
            resource_name: given.resource_name,
            pattern_type: given.resource_pattern_type,
            principal: given.principal,
            host: given.host,
            operation: given.operation,
            permission_type: given.permission_type,
        };
        let records: Vec<_> = self.creations.into_iter().map(record).collect();
        created(ask_for_each(broker, records.len(), CreateAcls(records)).await)
    }

    fn refuse(&self, context: &Context, code: ErrorCode) -> CreateAclsResponse {
        created(vec![Err(acl_refusal(context, code)); self.creations.len()])
    }
}

fn created(outcomes: Vec<ApiResult<()>>) -> CreateAclsResponse {
    let result = |(error_code, error_message)| AclCreationResult {
        error_code,
        error_message,
    };
    CreateAclsResponse {
        throttle_time_ms: 0,
        results: outcomes.iter().map(error_fields).map(result).collect(),
    }
}
