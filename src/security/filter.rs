//! The filters with which admin clients pick ACLs.

use crate::metadata::Acl;
use crate::protocol::messages::delete_acls::DeleteAclsFilter;
use crate::types::{
    ApiError, ErrorCode, Operation, PatternType, PermissionType, ResourceType, Text, UnknownAclCode,
};

const ANY: i8 = 1;
/// A pattern type: the name is a resource's, and the ACLs that cover it are wanted.
const MATCH: i8 = 2;

/// `None` admits any value.
#[derive(Debug, serde::Serialize)]
pub struct AclFilter {
    resource_type: Option<ResourceType>,
    pattern_type: Option<PatternType>,
    name: Option<Text>,
    wants_covering: bool,
    principal: Option<Text>,
    host: Option<Text>,
    operation: Option<Operation>,
    permission: Option<PermissionType>,
}

impl TryFrom<DeleteAclsFilter> for AclFilter {
    type Error = ApiError;

    fn try_from(given: DeleteAclsFilter) -> Result<Self, ApiError> {
        let wants_covering = given.pattern_type_filter == MATCH;
        Ok(Self {
            resource_type: unless_any(given.resource_type_filter)?,
            pattern_type: match wants_covering {
                true => None,
                false => unless_any(given.pattern_type_filter)?,
            },
            name: given.resource_name_filter,
            wants_covering,
            principal: given.principal_filter,
            host: given.host_filter,
            operation: unless_any(given.operation)?,
            permission: unless_any(given.permission_type)?,
        })
    }
}

fn unless_any<T: TryFrom<i8, Error = UnknownAclCode>>(code: i8) -> Result<Option<T>, ApiError> {
    let value = (code != ANY).then(|| T::try_from(code)).transpose();
    value.map_err(|unknown| ErrorCode::INVALID_REQUEST.because(unknown.to_string()))
}

impl AclFilter {
    pub fn matches(&self, acl: &Acl) -> bool {
        fn admits<T: PartialEq>(wanted: &Option<T>, value: &T) -> bool {
            wanted.as_ref().is_none_or(|wanted| wanted == value)
        }

        let has_name = match &self.name {
            Some(name) if self.wants_covering => acl.covers(name),
            name => admits(name, &acl.name),
        };
        has_name
            && admits(&self.resource_type, &acl.resource_type)
            && admits(&self.pattern_type, &acl.pattern_type)
            && admits(&self.principal, &acl.principal)
            && admits(&self.host, &acl.host)
            && admits(&self.operation, &acl.operation)
            && admits(&self.permission, &acl.permission)
    }
}
