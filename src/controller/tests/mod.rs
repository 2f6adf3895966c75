//! All but `changes` run on a simulated broker.

mod changes;
mod metadata_log;
mod settings;
mod topics;
