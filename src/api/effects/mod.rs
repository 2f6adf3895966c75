//! Turns the effects that state machines ask for into messages, and their results back into
//! messages. Actors and tests share this code, so neither holds a rule of its own.

mod controller;
mod group;
mod partition;
mod publish;
mod syncs;
mod txn;

pub use syncs::SyncQueue;

use super::Broker;
use crate::types::Machine;

pub trait Driven: Machine {
    /// Starts `effect` without waiting. Messages whose order matters are sent before this returns;
    /// what has to wait for their answers is spawned.
    fn carry_out(&self, effect: Self::Effect, broker: &impl Broker);
}
