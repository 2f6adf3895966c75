//! The share coordinator: stores how far each share group has got in each partition.
//!
//! A partition's leader reads that state when members first fetch, and writes what they acknowledge.
//! The group coordinator's handlers create, reset and delete it. Its log is `__share_group_state`.

mod batches;
mod records;
mod requests;
mod shard;

pub use records::{ShareKey, describe};
pub use requests::{SnapshotAll, StateRequest};
pub use shard::{ShareCoordinator, ShareShard};
