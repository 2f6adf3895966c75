//! One partition's state machine: its log, its producers, and what readers may see.
//!
//! `machine.rs` puts a [`Partition`] together from parts that each own their state: the
//! `UnifiedLog`, the `Role`, the `SyncScheduler`, the `Maintenance` and the `Reopening`.

mod append;
mod checked_reply;
mod compaction;
mod delayed;
mod describe;
mod fetch;
mod fetch_waiters;
mod flush_policy;
mod follower;
mod follower_fetch;
mod info;
mod isr;
mod leader;
mod list_offsets;
mod machine;
mod maintenance;
mod pending_appends;
mod producer_state;
mod reopening;
mod replica;
mod retention;
mod role;
mod share;
mod syncs;
#[cfg(test)]
mod tests;
mod unified_log;
mod validation;

pub use append::{BeginVerification, ExpireProducers, ReadLog, RetryOnNoSpace, WriteTxnMarker};
pub use compaction::{Compact, GetCleanableRatio};
pub use delayed::Appended;
pub use describe::{
    DescribePartition, DescribeProducers, PartitionDescription, RecordsView, ViewRecords,
};
pub use fetch::{Backlog, Fetch, Fetched, Position, ReadFrom, ReportFailure};
pub use fetch_waiters::{Waiter, Watch};
pub use follower::{AppendAsFollower, GetFetchPosition, OutOfRange, Truncate};
pub use follower_fetch::{FollowerFetch, FollowerIdentity};
pub use info::Assignment;
pub use isr::{IsrProposal, PartitionAltered};
pub use list_offsets::{EndOfEpoch, Found, ListOffset, OffsetAsker, Seek};
pub use machine::{Close, Effect, FinalFlush, Flush, Partition, Reconfigure};
pub use maintenance::TaskStepped;
pub use pending_appends::{Acks, Append, Origin};
pub use producer_state::VerificationGuard;
pub use retention::{ApplyRetention, AwaitLowWatermark, DeleteRecords, Trim};
pub use role::FetchPosition;
pub use share::{
    Acknowledge, AcquireRecords, Acquired, Acquisition, DescribeShare, LeaveShare, RecordState,
    ReturnCause, Run, ShareEffect, ShareStateRead, ShareStateWritten,
};
pub use syncs::Synced;
