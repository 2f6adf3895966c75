//! The controller: the only writer of the metadata log, which is its one shard on the coordinator runtime.
//!
//! A request is checked against the head, the image with every accepted record in it, and then adds
//! its own records there. Once those are committed, the request is answered and the image published.

mod acls;
mod configs;
mod credentials;
#[cfg(test)]
mod leaders;
mod partitions;
mod producer_ids;
mod shard;
mod start;
#[cfg(test)]
pub mod tests;
mod topics;

pub use acls::{CreateAcls, DeleteAcls};
pub use configs::{AlterConfigs, Alteration, Edit};
pub use credentials::{AlterCredentials, CredentialChange};
#[cfg(test)]
pub use leaders::ChangeLeader;
pub use partitions::{CreatePartitions, check_replicas};
pub use producer_ids::AllocateProducerIds;
pub use shard::{Controller, MetadataShard, Publish};
pub use topics::{CreateTopics, DeleteTopics};
