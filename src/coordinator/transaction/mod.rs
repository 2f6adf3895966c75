//! The transaction coordinator.
//!
//! `transitions.rs` has the table of states. To follow a commit, read `init.rs`, `add.rs`, `end.rs`
//! and `markers.rs` in that order. Each step there checks a request and chooses the next state.
//! `state_log.rs` writes that to `__transaction_state`, and applies it once the write has succeeded.

mod abort;
mod add;
mod describe;
mod end;
mod init;
mod markers;
mod metadata;
mod producer_ids;
mod record;
mod replay;
mod shard;
mod state;
mod state_log;
#[cfg(test)]
mod tests;
mod timers;
mod transitions;

pub use abort::AbortTransaction;
pub use add::{AddPartitions, VerifyPartitions};
pub use describe::{DescribeTransaction, ListTransactions, TxnDescription};
pub use end::EndTxn;
pub use init::InitProducerId;
pub use markers::{FaultPointPassed, MarkersWritten};
pub use producer_ids::{AwaitProducerIds, NewProducerId, ProducerIdsAllocated};
pub use record::describe;
pub use state::{Caller, Shared, TxnCoordinator, TxnEffect, TxnShard};
pub use state_log::{AwaitCompletion, transactional_id_of};
pub use transitions::TRANSITIONS;
