//! All but `changes` and `cluster` run on a simulated broker.

mod changes;
mod cluster;
mod metadata_log;
pub mod settings;
mod topics;
