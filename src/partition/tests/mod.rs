//! A partition on a simulated broker.

mod pending_appends;
mod producing;
mod reading;
mod replication;
mod truncation;
