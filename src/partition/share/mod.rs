//! The leader's part in share groups (KIP-932): which member holds which record, and for how long.
//!
//! Locks live only here. What a member acknowledges is stored by the share coordinator before it
//! counts, and a new leader reads it from there.

mod acquire;
mod in_flight;
mod messages;
pub(super) mod share_partition;

pub use acquire::Acquisition;
pub use in_flight::{RecordState, ReturnCause, Run};
pub use messages::{
    Acknowledge, AcquireRecords, Acquired, DescribeShare, LeaveShare, ShareStateRead,
    ShareStateWritten,
};
pub use share_partition::ShareEffect;
