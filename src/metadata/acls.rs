//! The ACLs, found by id or by the resource that they are about.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::LazyLock;

use imbl::OrdMap;

use super::error::RecordError;
use super::records::AccessControlEntryRecord;
use crate::types::{
    Operation, PatternType, PermissionType, ResourceType, Text, UnknownAclCode, Uuid,
};

/// As a literal name, every resource of its type. As a host, every address.
pub const WILDCARD: &str = "*";

/// Those about one pattern sort next to each other.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize)]
pub struct Acl {
    pub resource_type: ResourceType,
    pub pattern_type: PatternType,
    pub name: Text,
    pub principal: Text,
    pub host: Text,
    pub operation: Operation,
    pub permission: PermissionType,
}

impl Acl {
    pub fn covers(&self, name: &str) -> bool {
        match self.pattern_type {
            PatternType::Literal => *self.name == *name || *self.name == *WILDCARD,
            PatternType::Prefixed => name.starts_with(&*self.name),
        }
    }

    pub fn record(&self, id: Uuid) -> AccessControlEntryRecord {
        AccessControlEntryRecord {
            id,
            resource_type: self.resource_type as i8,
            resource_name: self.name.clone(),
            pattern_type: self.pattern_type as i8,
            principal: self.principal.clone(),
            host: self.host.clone(),
            operation: self.operation as i8,
            permission_type: self.permission as i8,
        }
    }
}

impl TryFrom<&AccessControlEntryRecord> for Acl {
    type Error = UnknownAclCode;

    fn try_from(record: &AccessControlEntryRecord) -> Result<Self, UnknownAclCode> {
        Ok(Self {
            resource_type: record.resource_type.try_into()?,
            pattern_type: record.pattern_type.try_into()?,
            name: record.resource_name.clone(),
            principal: record.principal.clone(),
            host: record.host.clone(),
            operation: record.operation.try_into()?,
            permission: record.permission_type.try_into()?,
        })
    }
}

impl fmt::Display for Acl {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            formatter,
            "{:?} {:?} from {:?} to {:?} {:?} {:?} ({:?})",
            self.permission,
            self.principal,
            self.host,
            self.operation,
            self.resource_type,
            self.name,
            self.pattern_type,
        )
    }
}

type ByName = OrdMap<Text, BTreeMap<Acl, Uuid>>;

#[derive(Clone, Default, PartialEq)]
pub struct Acls {
    by_id: OrdMap<Uuid, Acl>,
    by_pattern: BTreeMap<(ResourceType, PatternType), ByName>,
}

impl Acls {
    pub fn count(&self) -> usize {
        self.by_id.len()
    }

    /// In the order of `Acl`.
    pub fn iter(&self) -> impl Iterator<Item = (&Acl, &Uuid)> {
        self.by_pattern.values().flat_map(ByName::values).flatten()
    }

    pub fn contains(&self, acl: &Acl) -> bool {
        let names = self.names(acl.resource_type, acl.pattern_type);
        (names.get(&acl.name)).is_some_and(|acls| acls.contains_key(acl))
    }

    /// Those that cover one resource. The others, however many, are not visited.
    pub fn covering(&self, kind: ResourceType, name: &str) -> impl Iterator<Item = &Acl> {
        let literal = self.names(kind, PatternType::Literal);
        let whole = [name, WILDCARD]
            .into_iter()
            .filter_map(|it| literal.get(it));
        let prefixed = prefixes_of(name, self.names(kind, PatternType::Prefixed));
        whole.chain(prefixed).flat_map(BTreeMap::keys)
    }

    fn names(&self, kind: ResourceType, pattern_type: PatternType) -> &ByName {
        static EMPTY: LazyLock<ByName> = LazyLock::new(ByName::new);
        self.by_pattern.get(&(kind, pattern_type)).unwrap_or(&EMPTY)
    }

    pub(super) fn insert(&mut self, record: &AccessControlEntryRecord) -> Result<(), RecordError> {
        let (acl, id) = (Acl::try_from(record)?, record.id);
        if self.by_id.contains_key(&id) || self.contains(&acl) {
            return Err(RecordError::DuplicateAcl(id));
        }
        let names = self.by_pattern.entry((acl.resource_type, acl.pattern_type));
        let acls = names.or_default().entry(acl.name.clone()).or_default();
        acls.insert(acl.clone(), id);
        self.by_id.insert(id, acl);
        Ok(())
    }

    pub(super) fn remove(&mut self, id: Uuid) -> Result<(), RecordError> {
        let acl = self.by_id.remove(&id);
        let acl = acl.ok_or(RecordError::UnknownAcl(id))?;
        let pattern = (acl.resource_type, acl.pattern_type);
        let names = self.by_pattern.entry(pattern).or_default();
        let acls = names.entry(acl.name.clone()).or_default();
        acls.remove(&acl);
        if acls.is_empty() {
            names.remove(&acl.name);
        }
        if names.is_empty() {
            self.by_pattern.remove(&pattern);
        }
        Ok(())
    }
}

/// The values whose keys start `name`, longest key first.
///
/// The greatest key up to a text either starts it, or shares with it all that a smaller one can.
fn prefixes_of<'a, T>(name: &str, map: &'a OrdMap<Text, T>) -> impl Iterator<Item = &'a T> {
    let mut bound = Some(name);
    std::iter::from_fn(move || {
        loop {
            let text = bound?;
            let (key, value) = map.get_prev(text)?;
            if text.starts_with(&**key) {
                bound = key.char_indices().next_back().map(|(at, _)| &text[..at]);
                return Some(value);
            }
            let shared = text.chars().zip(key.chars()).take_while(|(a, b)| a == b);
            bound = Some(&text[..shared.map(|(it, _)| it.len_utf8()).sum()]);
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_search_for_prefixes_finds_what_a_scan_does() {
        let mut rng = fastrand::Rng::with_seed(1);
        let mut word = || -> Text {
            let letters = (0..rng.usize(..6)).map(|_| ['a', 'b', 'é', 'ê'][rng.usize(..4)]);
            letters.collect::<String>().into()
        };
        let map: OrdMap<Text, Text> = (0..200)
            .map(|_| word())
            .map(|it| (it.clone(), it))
            .collect();
        for name in (0..500).map(|_| word()) {
            let scanned = map.keys().rev().filter(|it| name.starts_with(&***it));
            assert!(prefixes_of(&name, &map).eq(scanned), "{name}");
        }
    }
}
