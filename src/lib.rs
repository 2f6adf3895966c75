//! Klamm is a Kafka-compatible broker built from actors. `docs/architecture.md` maps the code.

mod actors;
mod api;
mod cli;
mod config;
mod controller;
mod dump;
mod events;
mod experiment;
mod faults;
#[cfg(any(test, fuzzing))]
pub mod fuzz;
mod group;
mod inspect;
mod metadata;
mod partition;
mod protocol;
mod record;
mod server;
#[cfg(any(test, fuzzing))]
mod sim;
mod storage;
mod txn;
mod types;

pub use cli::main;
