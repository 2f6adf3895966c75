//! What every coordinator shares, after Kafka's `CoordinatorRuntime`.
//!
//! A coordinator is a set of [`Shard`]s, one for each partition of its topic that this node leads.
//! The [`Runtime`] loads and drops them with that leadership, runs operations on them, writes the
//! records that an operation yields, and defers its reply until those are committed.

mod loading;
mod machine;
mod pending_writes;
mod shard;
#[cfg(test)]
mod tests;
mod write;

pub use loading::{LoadError, Loaded, load};
pub use machine::{Runtime, Written};
pub use pending_writes::{DeferredReply, defer};
pub use shard::{Context, Effect, ReplayError, Shard};
pub use write::{Records, ShardId, Write};
