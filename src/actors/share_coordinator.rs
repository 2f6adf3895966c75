//! The share coordinator actor: stores how far each share group has got in each partition.
//!
//! Its rules are in `coordinator/share/`, and `broker/coordinator_effects.rs` carries out its effects.
//!
//! From a partition's leader:
//!
//! - `ReadState`: gives a group's state in the partition, and fences earlier leaders.
//! - `WriteState`: stores what members have acknowledged or given back.
//!
//! From the handlers of share groups:
//!
//! - `InitializeState`: creates a state, or resets it to an offset.
//! - `ReadStateSummary`: gives its first unfinished offset, and how many records after that are done.
//! - `DeleteState`: removes it.
//!
//! From housekeeping:
//!
//! - `SnapshotAll`: writes every state afresh, so that older records can be deleted.
//!
//! From the runtime that all coordinators share:
//!
//! - `MetadataChanged`: the metadata has changed, so shards are loaded or dropped with their leadership.
//! - `Loaded<S>`: a shard has been read from its log.
//! - `Written`: a write has been committed or has failed.

use super::machine::{MachineActor, assert_actor};
use crate::coordinator::share::ShareCoordinator;

pub type ShareCoordinatorActor = MachineActor<ShareCoordinator>;

const _: () = assert_actor::<ShareCoordinatorActor>();
