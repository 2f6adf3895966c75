//! The actors: thin shells that give state machines a mailbox, a clock and a way to act.
//!
//! Each has a file that begins with its messages. But for the connection, each is a state machine
//! inside the one shell of `machine.rs`.
//!
//! They share one thread, because a hop between threads costs more than the work that it would
//! spread. Whatever can block or takes long runs on a pool, and with several log directories the
//! partitions of each have a thread.

mod connection;
mod controller;
mod executor;
mod group_coordinator;
mod partition;
mod share_coordinator;
mod tls_halves;
mod transaction_coordinator;

mod broker;
mod clock;
mod connection_error;
mod connection_input;
mod directory_threads;
mod machine;
mod messages;
mod network;
mod turns;
mod workers;

pub use broker::ActorBroker;
pub use clock::system_time;
pub use connection::{ConnectionActor, ListenerContext};
pub use executor::ActorExecutor;
pub use network::SocketNetwork;
