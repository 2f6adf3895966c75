//! DescribeAcls, CreateAcls and DeleteAcls v1-3. A change is in effect when it is answered.
//!
//! With no authorizer they get SECURITY_DISABLED, which admin consoles take to mean that all is
//! allowed.

use std::ops::RangeInclusive;

use super::admin::{ask_for_each, error_fields};
use super::{Api, Context};
use crate::broker::Broker;
use crate::controller::{CreateAcls, DeleteAcls};
use crate::metadata::Acl;
use crate::metadata::records::AccessControlEntryRecord;
use crate::protocol::messages::create_acls::*;
use crate::protocol::messages::delete_acls::*;
use crate::protocol::messages::describe_acls::*;
use crate::security::AclFilter;
use crate::security::Target::Cluster;
use crate::types::Operation::{Alter, Describe};
use crate::types::{ErrorCode, Outcome, Refusal, Uuid};

fn refusal(code: ErrorCode) -> Refusal {
    match code {
        ErrorCode::SECURITY_DISABLED => code.because("No Authorizer is configured."),
        _ => code.into(),
    }
}

impl Api for DescribeAclsRequest {
    const VERSIONS: RangeInclusive<i16> = 1..=3;

    fn authorize(&self, context: &Context) -> Outcome<()> {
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

    fn refuse(&self, _: &Context, code: ErrorCode) -> DescribeAclsResponse {
        described(Err(refusal(code)))
    }
}

fn described(outcome: Outcome<Vec<&Acl>>) -> DescribeAclsResponse {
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

impl Api for CreateAclsRequest {
    const VERSIONS: RangeInclusive<i16> = 1..=3;

    fn authorize(&self, context: &Context) -> Outcome<()> {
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

    fn refuse(&self, _: &Context, code: ErrorCode) -> CreateAclsResponse {
        created(vec![Err(refusal(code)); self.creations.len()])
    }
}

fn created(outcomes: Vec<Outcome<()>>) -> CreateAclsResponse {
    let result = |(error_code, error_message)| AclCreationResult {
        error_code,
        error_message,
    };
    CreateAclsResponse {
        throttle_time_ms: 0,
        results: outcomes.iter().map(error_fields).map(result).collect(),
    }
}

impl Api for DeleteAclsRequest {
    const VERSIONS: RangeInclusive<i16> = 1..=3;

    fn authorize(&self, context: &Context) -> Outcome<()> {
        context.access.require(Alter, Cluster)
    }

    async fn serve(self, broker: &impl Broker, context: &Context) -> DeleteAclsResponse {
        if broker.config().authorizer.is_none() {
            return self.refuse(context, ErrorCode::SECURITY_DISABLED);
        }
        let filters: Vec<_> = self.filters.into_iter().map(AclFilter::try_from).collect();
        deleted(ask_for_each(broker, filters.len(), DeleteAcls(filters)).await)
    }

    fn refuse(&self, _: &Context, code: ErrorCode) -> DeleteAclsResponse {
        deleted(vec![Err(refusal(code)); self.filters.len()])
    }
}

fn deleted(outcomes: Vec<Outcome<Vec<Acl>>>) -> DeleteAclsResponse {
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
    let result = |outcome: Outcome<Vec<Acl>>| {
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
