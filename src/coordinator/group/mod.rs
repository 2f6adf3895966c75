//! The group coordinator: who belongs to each group, and which offsets it holds.
//!
//! A request is one `Step` on one group. The step changes the state at once and yields records for
//! the group's partition of `__consumer_offsets`. The runtime defers its replies until everything
//! written so far is committed, so no client learns of a state that a crash can undo.

mod admin;
mod classic;
mod commit_request;
mod commits;
mod consumer;
mod groups_by_topic;
mod lifecycle;
mod modern;
mod offsets;
mod records;
mod replay;
mod request;
mod retention;
mod shard;
mod share;
mod state;
mod step;
mod streams;
mod sweeps;
#[cfg(test)]
pub mod tests;
mod values;
mod writes;

pub use admin::{
    DeleteGroup, DescribeClassicGroup, DescribeConsumerGroup, DescribeShareGroup,
    DescribeStreamsGroup, ListGroups,
};
pub use commit_request::{Claim, CommitOffsets, OffsetToCommit};
pub use commits::ReadOffsets;
pub use offsets::GroupOffsets;
pub use records::describe;
pub use request::GroupRequest;
pub use retention::DeleteOffsets;
pub use shard::{GroupCoordinator, GroupShard, Shared};
pub use share::{
    DeleteShareOffsets, Initialization, ListSharePartitions, ResetShareOffsets, ShareStatesChanged,
};
pub use step::InTransaction;
pub use writes::{EndTransaction, ManyReplies};
