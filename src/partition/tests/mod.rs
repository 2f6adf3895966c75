//! A partition on a simulated broker.

mod pending_appends;
mod truncation;
