//! Settings under Kafka's names and defaults, checked once at start-up.
//!
//! `broker.rs` and `topic.rs` are the two tables; everything else here reads them.

mod broker;
mod foreign;
mod listeners;
mod load;
pub mod properties;
mod table;
mod topic;
mod value;

#[cfg(test)]
mod tests;

pub use broker::{Assignor, Config, Durability, LogFormat};
pub use listeners::Listener;
pub use topic::{CompressionType, TimestampType, TopicConfig};
pub use value::{Kind, Problem, list_items};
