//! Settings under Kafka's names and defaults, checked once at start-up.
//!
//! `broker.rs`, `topic.rs` and `group.rs` are the tables. `sources.rs` gathers the text, and
//! `load.rs` turns it into a `Config`.

mod address;
mod advertised;
mod authorizer;
mod broker;
mod client;
mod cluster;
mod contradictions;
mod dynamic;
mod entry;
mod environment;
mod error;
mod foreign;
mod group;
mod http_nodes;
mod images;
mod jaas;
mod kafka_settings;
mod listeners;
mod load;
mod oauth;
mod principal_rules;
pub mod properties;
mod providers;
mod quotas;
mod sasl;
mod scope;
mod security;
mod sources;
mod table;
mod tls;
mod topic;
mod users;
mod value;
mod warnings;

#[cfg(test)]
mod tests;

pub use address::resolve;
pub use advertised::{ADVERTISED_LISTENERS, advertised_in, check_advertised};
pub use broker::MigrationPolicy;
pub use broker::{Assignor, Config, Durability, LogFormat};
pub use client::{ClientSettings, Login};
#[cfg(test)]
pub use cluster::ProcessRole;
pub use cluster::{ClusterSettings, PeerSecurity};
pub use dynamic::{FOLLOWER_RATE, LEADER_RATE};
pub use environment::key_of;
pub use error::ConfigError;
pub use group::{GroupConfig, OffsetReset, ShareIsolation};
pub use kafka_settings::KafkaSetting;
pub use listeners::Listener;
pub use oauth::OAuthSettings;
pub use principal_rules::PrincipalRules;
pub use sasl::{Mechanism, SaslSettings};
pub use sources::Sources;
pub use tls::{
    ClientAuth, ClientTlsSettings, KeyStore, Store, StoreSource, TlsSettings, TlsVersion,
};
pub use topic::{CompressionType, TimestampType, TopicConfig};
pub use value::{Kind, Problem, Secret, Value, list_items};
