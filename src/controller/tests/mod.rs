//! All but `changes` run on a simulated broker.

mod changes;
mod metadata_log;
pub mod settings;
mod topics;
