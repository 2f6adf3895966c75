//! The transaction coordinator actor: holds the state of each transactional id.
//!
//! It ends a transaction in two phases. `EndTxn` writes PrepareCommit or PrepareAbort to
//! `__transaction_state`. Then each partition is sent a `WriteTxnMarker`, and once all of them
//! have written it, CompleteCommit or CompleteAbort follows.
//!
//! Its rules are in `coordinator/transaction/`, and `broker/coordinator_effects.rs` carries out
//! its effects.
//!
//! In the order of a transaction:
//!
//! - `InitProducerId`: gives a transactional id its producer id and next epoch.
//! - `AddPartitions`: adds partitions to the transaction, and begins it if need be.
//! - `VerifyPartitions`: tells whether the partitions of a write are in the transaction.
//! - `EndTxn`: commits or aborts; phase one.
//! - `MarkersWritten`: partitions have written their markers, or failed to; phase two.
//! - `AwaitCompletion`: waits until the id's last transaction has ended.
//!
//! Producer ids:
//!
//! - `NewProducerId`: gives an id to an idempotent producer that has no transactional id.
//! - `AwaitProducerIds`: waits until a request that found the coordinator loading can be retried.
//! - `ProducerIdsAllocated`: the controller has answered a request for a block of ids.
//!
//! For operators and tests:
//!
//! - `DescribeTransaction`: gives the state of one transactional id.
//! - `ListTransactions`: lists the transactional ids.
//! - `AbortTransaction`: aborts an open transaction, and fences its producer.
//! - `FaultPointPassed`: the fault rules have let a transaction go on.
//!
//! From the runtime that all coordinators share:
//!
//! - `MetadataChanged`: the metadata has changed, so shards are loaded or dropped with their leadership.
//! - `Loaded<S>`: a shard has been read from its log.
//! - `Written`: a write has been committed or has failed.

use super::machine::{MachineActor, assert_actor};
use crate::coordinator::transaction::TxnCoordinator;

pub type TransactionCoordinatorActor = MachineActor<TxnCoordinator>;

const _: () = assert_actor::<TransactionCoordinatorActor>();
