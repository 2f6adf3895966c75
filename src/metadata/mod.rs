//! The cluster's metadata: KRaft records, and the immutable image that they add up to.

mod acls;
mod brokers;
mod credentials;
mod describe;
mod error;
pub mod feature;
mod image;
mod origins;
mod partition;
pub mod quotas;
pub mod records;
mod replay;
mod snapshot;
#[cfg(test)]
mod tests;
mod topic;
mod topics;
mod voters;

use std::sync::Arc;

pub use acls::{Acl, Acls, WILDCARD};
pub use brokers::BrokerRegistration;
pub use credentials::Credentials;
pub use describe::{describe, describe_control};
pub use error::MetadataError;
pub use image::{MetadataImage, Resource, Settings};
pub use origins::Origins;
pub use partition::PartitionRegistration;
pub use quotas::ClientQuotas;
pub use records::Record;
pub use replay::{Replay, Voter, VoterEndpoint};
pub use snapshot::SnapshotId;
pub use topic::{NAME_MAX_BYTES, Topic, check_topic_name};
pub use topics::TopicChange;

/// Tells a coordinator of a newly published image.
#[derive(Debug, serde::Serialize)]
pub struct MetadataChanged(pub Arc<MetadataImage>);
