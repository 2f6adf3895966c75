//! The values of the settings that limit connections.

use std::collections::BTreeMap;
use std::net::IpAddr;

use super::address::resolve;
use super::value::{Kind, Problem, Value, list_items};

/// One listener's limits, which hold beside the broker's.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct ListenerQuota {
    pub max_connections: Option<u32>,
    pub max_creation_rate: Option<u32>,
}

/// `max.connections.per.ip.overrides`. As in Kafka, a name is looked up once, at start-up.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct AddressLimits {
    text: String,
    pub limits: BTreeMap<IpAddr, u32>,
}

impl Value for AddressLimits {
    const KIND: Kind = Kind::String;

    fn parse(text: &str) -> Result<Self, Problem> {
        let limit = |item: &str| {
            let (host, count) = item.rsplit_once(':').unwrap_or_default();
            let cure = "list each as host:count, as in 10.0.0.7:200";
            let count = count.trim().parse().or(Err(Problem::Other(cure.into())))?;
            let address = resolve((host.trim().trim_matches(['[', ']']), 0))
                .map_err(|error| Problem::Other(format!("cannot look up {host:?}: {error}")))?;
            Ok((address.ip().to_canonical(), count))
        };
        Ok(Self {
            text: text.into(),
            limits: list_items(text).map(limit).collect::<Result<_, _>>()?,
        })
    }

    fn show(&self) -> Option<String> {
        Some(self.text.clone())
    }
}
