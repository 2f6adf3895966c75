//! What only the controller of a quorum serves, apart from its rules in `controller`.

mod add_raft_voter;
mod common;
mod envelope;
mod fetch_snapshot;
mod metadata_log;
mod raft;
mod remove_raft_voter;

pub(super) use common::quorum_of;
pub(super) use metadata_log::fetch_metadata;
