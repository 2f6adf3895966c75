//! Klamm is a Kafka-compatible broker. As a library, it gives a Rust test a broker of its own:
//!
//! ```
//! let broker = klamm::Broker::start()?;
//! let bootstrap_servers = broker.address().to_string();
//! // Point any Kafka client there. Dropping `broker` frees its port and its directory.
//! # std::net::TcpStream::connect(bootstrap_servers)?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! A [`Broker`] also takes settings and [`Fault`]s, crashes and restarts, and tells the [`Step`]s
//! of each transaction. A [`Cluster`] has several nodes, which can be killed, frozen and cut apart.
//! `docs/embedding.md` is the guide, and `docs/architecture.md` maps the code.

#![warn(missing_docs)]

mod actors;
mod api;
mod broker;
mod config;
mod controller;
mod coordinator;
mod embed;
mod events;
mod faults;
#[cfg(any(test, fuzzing))]
#[doc(hidden)]
pub mod fuzz;
mod history;
mod inspect;
mod metadata;
mod network;
mod partition;
mod protocol;
mod raft;
mod record;
mod security;
mod server;
#[cfg(any(test, fuzzing))]
mod sim;
mod storage;
mod tools;
mod types;

pub use embed::{Broker, Cluster, Error, Fault, Step};
pub use tools::main;
