//! The actors: thin shells that give state machines a mailbox, a clock and a way to act.
//!
//! They share one thread, because a hop between threads costs more than the work that it would
//! spread. Whatever can block runs on a pool.

mod broker;
mod buffers;
mod codec;
mod connection;
mod limits;
mod machine;
mod output;

pub use broker::{ActorBroker, system_time};
#[cfg(any(test, fuzzing))]
pub use codec::{Frame, FrameCodec};
pub use connection::{ConnectionActor, Entrance};
pub use limits::ConnectionLimits;

use self::machine::Mailbox;
use crate::controller::Controller;
use crate::group::GroupCoordinator;
use crate::partition::Partition;
use crate::txn::TxnCoordinator;

/// One for each partition. Its messages include `Append`, `Fetch` and `WriteTxnMarker`.
type PartitionActor = Mailbox<Partition>;
/// Runs EndTxn and WriteTxnMarkers as two phases.
type TxnCoordinatorActor = Mailbox<TxnCoordinator>;
type GroupCoordinatorActor = Mailbox<GroupCoordinator>;
type ControllerActor = Mailbox<Controller>;
