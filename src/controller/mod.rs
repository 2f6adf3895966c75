//! The controller: the only writer of the metadata log, which is its one shard on the coordinator runtime.
//!
//! A request is checked against the head, the image with every accepted record in it, and then adds
//! its own records there. Once those are committed, the request is answered and the image published.

mod acls;
mod activation;
mod alter_partition;
mod configs;
mod credentials;
mod directories;
mod elections;
mod features;
mod fencing;
mod heartbeat;
#[cfg(test)]
mod leaders;
mod partition_change;
mod partitions;
mod placement;
mod producer_ids;
mod quotas;
mod reassignments;
mod registration;
mod sessions;
mod shard;
mod start;
mod story;
#[cfg(test)]
pub mod tests;
mod topics;

pub use acls::{CreateAcls, DeleteAcls};
pub use activation::{Activate, Deactivate};
pub use alter_partition::AlterPartition;
pub use configs::{AlterConfigs, Alteration, Edit};
pub use credentials::{AlterCredentials, CredentialChange};
pub use directories::AssignReplicasToDirs;
pub use elections::ElectLeaders;
pub use features::{FeatureUpdate, UpdateFeatures};
pub use fencing::{BrokerDisconnected, Probed};
pub use heartbeat::BrokerHeartbeat;
#[cfg(test)]
pub use leaders::ChangeLeader;
pub use partition_change::Election;
pub use partitions::CreatePartitions;
pub use producer_ids::AllocateProducerIds;
pub use quotas::AlterClientQuotas;
pub use reassignments::{AlterPartitionReassignments, ListPartitionReassignments};
pub use registration::{RegisterBroker, UnregisterBroker};
pub use shard::{Controller, ControllerEffect, MetadataShard, Probe, Publish};
pub use topics::{CreateTopics, DeleteTopics};
