//! Creating and deleting ACLs.

use std::collections::BTreeMap;

use super::shard::{Controller, MetadataShard};
use crate::metadata::records::{AccessControlEntryRecord, RemoveAccessControlEntryRecord};
use crate::metadata::{Acl, Record, feature};
use crate::security::{AclFilter, CLUSTER_NAME, hosts};
use crate::types::{
    ApiResult, ErrorCode, Handle, Reply, ResourceType, Timestamp, UnknownAclCode, Uuid,
};

const ACLS_MAX: usize = 100_000;
/// Kafka's limit on the records of one operation.
const PER_REQUEST_MAX: usize = 10_000;
const NAMED_IN_LOG_MAX: usize = 20;

/// The ids are left to the controller. The answer has one outcome for each ACL, in order.
#[derive(Debug, serde::Serialize)]
pub struct CreateAcls(pub Vec<AccessControlEntryRecord>);

/// The answer has what each filter matched, in order. A crash undoes all of it or none.
#[derive(Debug, serde::Serialize)]
pub struct DeleteAcls(pub Vec<ApiResult<AclFilter>>);

impl Handle<CreateAcls> for Controller {
    type Output = Vec<ApiResult<()>>;

    fn handle(
        &mut self,
        CreateAcls(given): CreateAcls,
        reply: Reply<Self::Output>,
        now: Timestamp,
    ) {
        if given.len() > PER_REQUEST_MAX {
            let reason = format!("one request may create at most {PER_REQUEST_MAX} ACLs");
            return reply.send(Err(ErrorCode::POLICY_VIOLATION.because(reason)));
        }
        self.operate(false, reply, now, |controller| {
            Ok((given.iter().map(|it| controller.create_acl(it, now))).collect())
        });
    }
}

impl Handle<DeleteAcls> for Controller {
    type Output = Vec<ApiResult<Vec<Acl>>>;

    fn handle(&mut self, request: DeleteAcls, reply: Reply<Self::Output>, now: Timestamp) {
        self.operate(false, reply, now, |controller| {
            let count = request.0.len();
            Ok(controller.delete_acls(request.0, now).unwrap_or_else(|| {
                let reason = format!("one request may delete at most {PER_REQUEST_MAX} ACLs");
                vec![Err(ErrorCode::INVALID_REQUEST.because(reason)); count]
            }))
        });
    }
}

impl MetadataShard {
    fn create_acl(&mut self, given: &AccessControlEntryRecord, now: Timestamp) -> ApiResult<()> {
        let acl = check(given).map_err(|it| ErrorCode::INVALID_REQUEST.because(it.to_string()))?;
        let level = self.head.feature_level(feature::METADATA);
        if acl.host.contains('/') && level < feature::ADDRESS_RANGES_LEVEL {
            let reason = "the directory's metadata.version is from before ranges of addresses";
            return Err(ErrorCode::UNSUPPORTED_VERSION.because(reason));
        }
        if self.head.acls.contains(&acl) {
            return Ok(());
        }
        if self.head.acls.count() >= ACLS_MAX {
            let reason = format!("there are {ACLS_MAX} ACLs already");
            return Err(ErrorCode::POLICY_VIOLATION.because(reason));
        }
        let record = Record::Acl(acl.record(Uuid::random(&mut self.rng)));
        self.write(&[record], "acl.created", format!("created ACL: {acl}"), now);
        Ok(())
    }

    /// `None`, with nothing deleted, if there are too many filters or matches.
    fn delete_acls(
        &mut self,
        filters: Vec<ApiResult<AclFilter>>,
        now: Timestamp,
    ) -> Option<Vec<ApiResult<Vec<Acl>>>> {
        if filters.len() > PER_REQUEST_MAX {
            return None;
        }
        let (mut doomed, mut outcomes, mut room) = (BTreeMap::new(), Vec::new(), PER_REQUEST_MAX);
        for filter in filters {
            let mut matched = Vec::new();
            if let Ok(filter) = &filter {
                for (acl, id) in self.head.acls.iter().filter(|(acl, _)| filter.matches(acl)) {
                    room = room.checked_sub(1)?;
                    doomed.insert(acl, *id);
                    matched.push(acl.clone());
                }
            }
            outcomes.push(filter.map(|_| matched));
        }
        if !doomed.is_empty() {
            let named = doomed.keys().take(NAMED_IN_LOG_MAX);
            let named: Vec<_> = named.map(ToString::to_string).collect();
            let line = format!("deleted {} ACL(s): {}", doomed.len(), named.join("; "));
            let record = |id| Record::RemoveAcl(RemoveAccessControlEntryRecord { id });
            let records: Vec<_> = doomed.into_values().map(record).collect();
            self.write(&records, "acl.deleted", line, now);
        }
        Some(outcomes)
    }
}

#[derive(Debug, thiserror::Error)]
enum InvalidAcl {
    #[error(transparent)]
    Code(#[from] UnknownAclCode),
    #[error("an ACL needs a resource name")]
    NoName,
    #[error("in an ACL the cluster's name is {CLUSTER_NAME}")]
    ClusterName,
    #[error("a principal has a type and a name, as in User:alice")]
    Principal,
    #[error(transparent)]
    Host(#[from] hosts::InvalidHost),
}

fn check(given: &AccessControlEntryRecord) -> Result<Acl, InvalidAcl> {
    let acl = Acl::try_from(given)?;
    if acl.name.is_empty() {
        return Err(InvalidAcl::NoName);
    }
    if acl.resource_type == ResourceType::Cluster && *acl.name != *CLUSTER_NAME {
        return Err(InvalidAcl::ClusterName);
    }
    if !acl.principal.contains(':') {
        return Err(InvalidAcl::Principal);
    }
    hosts::check(&acl.host)?;
    Ok(acl)
}
