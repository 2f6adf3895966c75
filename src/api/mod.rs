//! Request handlers: one file for each Kafka API, in folders by subject.
//!
//! A handler implements [`Api`] for its request, and reaches the node through the `Broker` trait.
//! `dispatch` leads a frame to its handler.

mod common;
mod dispatch;
mod handler;
mod meter;
mod nodes;
#[cfg(test)]
mod tests;

mod admin;
mod cluster;
mod controller;
mod groups;
mod quorum;
mod records;
mod share;
mod transactions;

#[cfg(any(test, fuzzing))]
pub use dispatch::SERVED;
pub use dispatch::close_reason::CloseReason;
pub use dispatch::session::{Arrival, Session};
#[cfg(test)]
pub use dispatch::{ApiVisitor, visit_apis};
pub use dispatch::{Incoming, Response, Started, schema_of};
pub use handler::{Api, Context, Endpoint, Listeners, ServedApis};
