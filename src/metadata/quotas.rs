//! The quotas of users, client ids and addresses.

use std::collections::BTreeMap;
use std::net::IpAddr;

use imbl::OrdMap;

use super::records::ClientQuotaRecord;
use crate::protocol::messages::alter_client_quotas::EntityData;
use crate::types::Text;

pub const USER: &str = "user";
pub const CLIENT_ID: &str = "client-id";
pub const IP: &str = "ip";

/// A name for each of its types, where `None` is the default for all that have no quota of their own.
pub type Entity = BTreeMap<Text, Option<Text>>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Quota {
    Produce,
    Fetch,
    RequestTime,
    Mutations,
    Connections,
}

impl Quota {
    pub const ALL: [Self; 5] = [
        Self::Produce,
        Self::Fetch,
        Self::RequestTime,
        Self::Mutations,
        Self::Connections,
    ];

    pub fn key(self) -> &'static str {
        match self {
            Self::Produce => "producer_byte_rate",
            Self::Fetch => "consumer_byte_rate",
            Self::RequestTime => "request_percentage",
            Self::Mutations => "controller_mutation_rate",
            Self::Connections => "connection_creation_rate",
        }
    }
}

/// The quota that holds for a client, and with whom it shares it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Allowance {
    pub rate: f64,
    pub is_per_user: bool,
    pub is_per_client_id: bool,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct ClientQuotas(pub OrdMap<Entity, BTreeMap<Text, f64>>);

impl ClientQuotas {
    pub(super) fn apply(&mut self, record: &ClientQuotaRecord) {
        let entity = entity_of(&record.entity);
        let mut values = self.0.remove(&entity).unwrap_or_default();
        match record.remove {
            true => values.remove(&record.key),
            false => values.insert(record.key.clone(), record.value),
        };
        if !values.is_empty() {
            self.0.insert(entity, values);
        }
    }

    pub(super) fn records(&self) -> impl Iterator<Item = ClientQuotaRecord> {
        self.0.iter().flat_map(|(entity, values)| {
            values.iter().map(|(key, value)| ClientQuotaRecord {
                entity: parts_of(entity),
                key: key.clone(),
                value: *value,
                remove: false,
            })
        })
    }

    /// By `Quota`. As in Kafka, a user's quota outranks a client id's, a name outranks the default, and
    /// a pair outranks its user alone.
    pub fn of_client(&self, user: &str, client_id: &Text) -> [Option<Allowance>; 5] {
        let choices = |name: Text| [Some(Some(name)), Some(None), None];
        let mut allowances = [None; 5];
        for user in choices(user.into()) {
            for client_id in choices(client_id.clone()) {
                let (is_per_user, is_per_client_id) = (user.is_some(), client_id.is_some());
                let parts = [(USER, user.clone()), (CLIENT_ID, client_id)].into_iter();
                let entity = parts.filter_map(|(kind, name)| Some((kind.into(), name?)));
                let Some(values) = self.0.get(&Entity::from_iter(entity)) else {
                    continue;
                };
                for (allowance, quota) in allowances.iter_mut().zip(Quota::ALL) {
                    *allowance = allowance.or(values.get(quota.key()).map(|&rate| Allowance {
                        rate,
                        is_per_user,
                        is_per_client_id,
                    }));
                }
            }
        }
        allowances
    }

    pub fn connection_rate(&self, address: IpAddr) -> Option<f64> {
        // Java writes every group of an IPv6 address.
        let in_full = match address {
            IpAddr::V6(it) => Some(it.segments().map(|it| format!("{it:x}")).join(":").into()),
            IpAddr::V4(_) => None,
        };
        let names = [address.to_string().into()].into_iter().chain(in_full);
        names.map(Some).chain([None]).find_map(|name| {
            let values = self.0.get(&Entity::from([(IP.into(), name)]))?;
            values.get(Quota::Connections.key()).copied()
        })
    }
}

pub fn entity_of(parts: &[EntityData]) -> Entity {
    let part = |it: &EntityData| (it.entity_type.clone(), it.entity_name.clone());
    parts.iter().map(part).collect()
}

pub fn parts_of(entity: &Entity) -> Vec<EntityData> {
    let part = |(entity_type, entity_name)| EntityData {
        entity_type,
        entity_name,
    };
    entity.clone().into_iter().map(part).collect()
}
