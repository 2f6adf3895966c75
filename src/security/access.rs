//! What a client may do, by the rules of Kafka's standard authorizer.
//!
//! A super user may do everything. For anyone else, one ACL that denies outweighs all that allow,
//! and `allow.everyone.if.no.acl.found` decides only for a resource that no ACL covers.

use std::cell::Cell;
use std::net::IpAddr;
use std::rc::Rc;
use std::sync::Arc;

use super::hosts;
use crate::config::Config;
use crate::metadata::{Acl, Acls};
use crate::types::{
    ApiResult, Client, ErrorCode, Operation, PatternType, PermissionType, Principal, ResourceType,
};

pub const CLUSTER_NAME: &str = "kafka-cluster";
const EVERY_USER: &str = "User:*";

/// What an operation is done to.
#[derive(Clone, Copy, Debug)]
pub enum Target<'a> {
    Cluster,
    Topic(&'a str),
    Group(&'a str),
    TransactionalId(&'a str),
}

/// One request's view of the ACLs. The default allows everything, at the cost of a branch.
#[derive(Clone, Default)]
pub struct Access(Option<Rc<Restricted>>);

struct Restricted {
    acls: Arc<Acls>,
    principal: Principal,
    address: IpAddr,
    allows_uncovered: bool,
    /// A request may name any number of resources, and gets one line in the log.
    has_logged: Cell<bool>,
}

impl Access {
    /// `acls` is called only if there are ACLs to obey.
    #[inline]
    pub fn of(
        principal: &Principal,
        client: &Client,
        config: &Config,
        acls: impl FnOnce() -> Arc<Acls>,
    ) -> Self {
        if config.authorizer.is_none() || config.super_users.contains(principal) {
            return Self(None);
        }
        Self(Some(Rc::new(Restricted {
            acls: acls(),
            principal: principal.clone(),
            address: client.address.ip().to_canonical(),
            allows_uncovered: config.allow_everyone_if_no_acl_found,
            has_logged: Cell::new(false),
        })))
    }

    #[inline]
    pub fn is_restricted(&self) -> bool {
        self.0.is_some()
    }

    /// For a denial that is no error, such as leaving an item out of a list.
    #[inline]
    pub fn allows(&self, operation: Operation, target: Target<'_>) -> bool {
        (self.0.as_ref()).is_none_or(|it| it.allows(operation, target))
    }

    /// A denial is logged, and is Kafka's error for the type of `target`.
    #[inline]
    pub fn require(&self, operation: Operation, target: Target<'_>) -> ApiResult<()> {
        match &self.0 {
            Some(it) if !it.allows(operation, target) => it.deny(operation, target),
            _ => Ok(()),
        }
    }

    /// As `require`, but being allowed `on_cluster` will also do.
    pub fn require_either(
        &self,
        on_cluster: Operation,
        operation: Operation,
        target: Target<'_>,
    ) -> ApiResult<()> {
        match self.allows(on_cluster, Target::Cluster) {
            true => Ok(()),
            false => self.require(operation, target),
        }
    }

    /// Whether there is a topic, existing or not, to which the client may write.
    pub fn may_write_somewhere(&self) -> bool {
        let Some(restricted) = &self.0 else {
            return true;
        };
        let may_write = |name: &str| restricted.allows(Operation::Write, Target::Topic(name));
        let mut acls = restricted.acls.iter().map(|(acl, _)| acl);
        // No topic has a NUL in its name, so that stands for any name that no narrower ACL covers.
        may_write("\0")
            || acls.any(|acl| {
                acl.resource_type == ResourceType::Topic
                    && restricted.is_subject_to(acl, Operation::Write)
                    && match acl.pattern_type {
                        PatternType::Literal => may_write(&acl.name),
                        PatternType::Prefixed => may_write(&format!("{}\0", acl.name)),
                    }
            })
    }

    /// A reply's "authorized operations": a bit for each one that is allowed on `target`.
    pub fn operations(&self, target: Target<'_>) -> i32 {
        use Operation::*;

        let own: &[Operation] = match target {
            Target::Cluster => &[Create, Alter, ClusterAction, IdempotentWrite],
            Target::Topic(_) => &[Read, Write, Create, Delete, Alter],
            Target::Group(_) => &[Read, Delete],
            Target::TransactionalId(_) => unreachable!("no reply has such a field"),
        };
        let all = own.iter().chain(&[Describe, DescribeConfigs, AlterConfigs]);
        let allowed = all.filter(|it| self.allows(**it, target));
        allowed.map(|it| 1 << *it as i32).sum()
    }
}

impl Restricted {
    fn allows(&self, operation: Operation, target: Target<'_>) -> bool {
        let (kind, name, _) = target.parts();
        let mut covering = self.acls.covering(kind, name).peekable();
        if covering.peek().is_none() {
            return self.allows_uncovered;
        }
        let mut is_allowed = false;
        for acl in covering.filter(|acl| self.is_subject_to(acl, operation)) {
            match acl.permission {
                PermissionType::Deny => return false,
                PermissionType::Allow => is_allowed = true,
            }
        }
        is_allowed
    }

    fn is_subject_to(&self, acl: &Acl, operation: Operation) -> bool {
        use Operation::*;

        let is_implied = matches!(
            (acl.operation, operation),
            (Read | Write | Delete | Alter, Describe) | (AlterConfigs, DescribeConfigs)
        );
        let is_about_operation = [All, operation].contains(&acl.operation)
            || is_implied && acl.permission == PermissionType::Allow;
        is_about_operation
            && [self.principal.as_str(), EVERY_USER].contains(&&*acl.principal)
            && hosts::includes(&acl.host, self.address)
    }

    #[cold]
    fn deny(&self, operation: Operation, target: Target<'_>) -> ApiResult<()> {
        let (kind, name, code) = target.parts();
        if !self.has_logged.replace(true) {
            let (principal, address) = (self.principal.as_str(), self.address);
            tracing::info!(
                actor = "connection",
                event = "access.denied",
                principal,
                "{principal:?} from {address} may not {operation:?} {kind:?} {name:?}"
            );
        }
        Err(code.because(format!("this needs {operation:?} on the {kind:?}")))
    }
}

impl<'a> Target<'a> {
    fn parts(self) -> (ResourceType, &'a str, ErrorCode) {
        use {ErrorCode as Code, ResourceType::*};

        match self {
            Self::Cluster => (Cluster, CLUSTER_NAME, Code::CLUSTER_AUTHORIZATION_FAILED),
            Self::Topic(name) => (Topic, name, Code::TOPIC_AUTHORIZATION_FAILED),
            Self::Group(id) => (Group, id, Code::GROUP_AUTHORIZATION_FAILED),
            Self::TransactionalId(id) => (
                TransactionalId,
                id,
                Code::TRANSACTIONAL_ID_AUTHORIZATION_FAILED,
            ),
        }
    }
}

impl std::fmt::Debug for Access {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let restricted = self.0.as_ref().map(|it| &it.principal);
        formatter.debug_tuple("Access").field(&restricted).finish()
    }
}
