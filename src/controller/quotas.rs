//! Setting and removing the quotas of clients.

use std::collections::BTreeSet;
use std::net::IpAddr;

use super::shard::{Controller, MetadataShard};
use crate::metadata::Record;
use crate::metadata::quotas::{CLIENT_ID, Entity, IP, Quota, USER, entity_of, parts_of};
use crate::metadata::records::ClientQuotaRecord;
use crate::protocol::messages::alter_client_quotas::{Entry, Operation};
use crate::types::{ApiResult, ErrorCode, Handle, Reply, Timestamp};

const ENTITIES_MAX: usize = 100_000;
const NAME_MAX_BYTES: usize = 1024;

/// The answer has one outcome for each entry, in order.
#[derive(Debug, serde::Serialize)]
pub struct AlterClientQuotas {
    pub entries: Vec<Entry>,
    pub validate_only: bool,
}

impl Handle<AlterClientQuotas> for Controller {
    type Output = Vec<ApiResult<()>>;

    fn handle(&mut self, request: AlterClientQuotas, reply: Reply<Self::Output>, now: Timestamp) {
        self.operate(request.validate_only, reply, now, |controller| {
            let alter = |entry| controller.alter_quotas(entry, now);
            Ok(request.entries.iter().map(alter).collect())
        });
    }
}

impl MetadataShard {
    fn alter_quotas(&mut self, entry: &Entry, now: Timestamp) -> ApiResult<()> {
        let (entity, mut keys) = (entity_of(&entry.entity), BTreeSet::new());
        check_entity(&entity)?;
        for operation in &entry.ops {
            check_operation(&entity, operation)?;
            if !keys.insert(&operation.key) {
                return invalid(format!("the entry names {} twice", operation.key));
            }
        }
        let quotas = &self.head.quotas.0;
        let current = quotas.get(&entity);
        let changes = |it: &&Operation| {
            current.and_then(|values| values.get(&it.key)) != (!it.remove).then_some(&it.value)
        };
        let changed = Vec::from_iter(entry.ops.iter().filter(changes));
        if changed.is_empty() {
            return Ok(());
        } else if current.is_none() && quotas.len() >= ENTITIES_MAX {
            let reason = format!("{ENTITIES_MAX} entities have quotas already");
            return Err(ErrorCode::POLICY_VIOLATION.because(reason));
        }
        let records = Vec::from_iter(changed.iter().map(|it| {
            Record::ClientQuota(ClientQuotaRecord {
                entity: parts_of(&entity),
                key: it.key.clone(),
                value: if it.remove { 0.0 } else { it.value },
                remove: it.remove,
            })
        }));
        let names = Vec::from_iter(entity.iter().map(|(kind, name)| match name {
            Some(name) => format!("{kind} {name:?}"),
            None => format!("the default {kind}"),
        }));
        let values = Vec::from_iter(changed.iter().map(|it| match it.remove {
            true => format!("no {}", it.key),
            false => format!("{}={}", it.key, it.value),
        }));
        let line = format!("gave {} {}", names.join(" with "), values.join(", "));
        self.write(&records, "quota.changed", line, now);
        Ok(())
    }
}

fn invalid(reason: String) -> ApiResult<()> {
    Err(ErrorCode::INVALID_REQUEST.because(reason))
}

fn check_entity(entity: &Entity) -> ApiResult<()> {
    if entity.is_empty() || entity.len() > 1 && entity.contains_key(IP) {
        return invalid("an entity is a user, a client-id, both, or an ip".into());
    }
    entity
        .iter()
        .try_for_each(|(kind, name)| match (&**kind, name.as_deref()) {
            (IP, Some(name)) if name.parse::<IpAddr>().is_err() => {
                invalid(format!("{name:.100?} is not an IP address"))
            }
            (USER | CLIENT_ID, Some(name)) if !(1..=NAME_MAX_BYTES).contains(&name.len()) => {
                invalid(format!("a {kind} takes 1 to {NAME_MAX_BYTES} bytes"))
            }
            (USER | CLIENT_ID | IP, _) => Ok(()),
            _ => invalid(format!("there is no entity type {kind:.100}")),
        })
}

fn check_operation(entity: &Entity, Operation { key, value, remove }: &Operation) -> ApiResult<()> {
    let fits =
        |it: &Quota| it.key() == &**key && (*it == Quota::Connections) == entity.contains_key(IP);
    match Quota::ALL.into_iter().find(fits) {
        _ if *remove => Ok(()),
        None => invalid(format!("this entity has no quota {key:.100}")),
        Some(_) if !(value.is_finite() && *value > 0.0) => {
            invalid(format!("{key} must be above 0"))
        }
        Some(Quota::RequestTime | Quota::Mutations) => Ok(()),
        Some(Quota::Connections) if *value > i32::MAX.into() => {
            invalid(format!("{key} may be at most {}", i32::MAX))
        }
        Some(_) if value.fract() != 0.0 || *value > i64::MAX as f64 => {
            invalid(format!("{key} must be a whole number of 64 bits"))
        }
        Some(_) => Ok(()),
    }
}
