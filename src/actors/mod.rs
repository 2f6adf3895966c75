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
