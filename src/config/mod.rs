//! Settings under Kafka's names and defaults, checked once at start-up.
//!
//! `broker.rs`, `topic.rs` and `group.rs` are the tables; everything else here reads them.

mod address;
mod advertised;
mod authorizer;
mod broker;
mod environment;
mod foreign;
mod group;
mod listeners;
mod load;
mod principal_rules;
pub mod properties;
mod security;
mod sources;
mod table;
mod topic;
mod users;
mod value;

#[cfg(test)]
mod tests;

pub use address::resolve;
pub use advertised::{ADVERTISED_LISTENERS, advertised_in, check_advertised};
pub use broker::{Assignor, Config, Durability, LogFormat};
pub use environment::key_of;
pub use group::GroupConfig;
pub use listeners::Listener;
pub use principal_rules::PrincipalRules;
pub use security::{
    ClientAuth, Mechanism, Pem, PemSource, SaslSettings, TlsSettings, TlsVersion,
    cure_for_java_store,
};
pub use sources::Sources;
pub use topic::{CompressionType, TimestampType, TopicConfig};
pub use value::{Kind, Problem, Secret, list_items};
