//! One node's wiring: which machines it has, how a message reaches them, and how their effects are
//! carried out. The actors and the simulator both run it, so neither holds a rule of its own.

mod coordinator_effects;
mod environment;
mod fault_points;
mod fetch_sessions;
mod marker_channel;
mod metadata_publisher;
mod node;
mod partition_effects;
mod syncs;
mod transactions;

pub use environment::{Environment, Machines};
pub use fault_points::{Interruption, run_fault_rules};
pub use fetch_sessions::{Sessions, Wanted, listed};
pub use marker_channel::write_marker;
pub use metadata_publisher::change_metadata;
pub use node::{Broker, Driven, Message, Node};
pub use transactions::ask_transactions_with_retry;
