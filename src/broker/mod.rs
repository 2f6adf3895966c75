//! One node's wiring: which machines it has, how a message reaches them, and how their effects are
//! carried out. The actors and the simulator both run it, so neither holds a rule of its own.

mod buckets;
pub mod cluster;
pub mod config_describer;
mod coordinator_effects;
mod environment;
mod fault_points;
mod fetch_session;
mod fetch_sessions;
mod housekeeping;
pub mod lookup;
mod marker_channel;
mod metadata_publisher;
mod metadata_recovery;
mod node;
mod partition_effects;
mod process;
pub mod quorum;
pub mod quotas;
mod recovery;
pub mod share_sessions;
pub mod share_state;
mod syncs;
#[cfg(test)]
mod tests;
pub mod topic_creation;
mod transactions;
pub mod verification;

pub use environment::{Environment, Machines};
pub use fault_points::{Interruption, run_fault_rules};
pub use fetch_session::{Due, RequestedPartition, Served, listed};
pub use fetch_sessions::FetchContext;
pub use marker_channel::write_marker;
pub use metadata_publisher::change_metadata;
pub use node::{Broker, Driven, Message, Node};
pub use partition_effects::carry_out_for_partition;
pub use process::{Platform, Process};
pub use recovery::RecoveryError;
#[cfg(test)]
pub use recovery::recover;
pub use transactions::ask_txn_coordinator_with_retry;
