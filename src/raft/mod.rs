//! The adapter between the controller and openraft, which does all of the consensus.
//!
//! One entry of the Raft log is one batch of the metadata log, and a term is a leader epoch.
//! `RaftLog` is what a controller has promised, and `Applied` what the quorum has committed.

mod applied;
pub mod codec;
mod log;
mod log_writer;
mod runtime;
mod state_machine;
mod stored;
mod types;

use std::rc::Rc;
use std::sync::Arc;

pub use applied::{Applied, Read};
use openraft::errors::Fatal;
use openraft::{RaftNetworkFactory, SnapshotPolicy};
pub use runtime::{Executor, Instant, elapsed_ms, install, now, spawn};
pub use stored::{Stored, StoredError};
pub use types::{Checkpoint, Membership, Metrics, Proposal, Snapshot, Types, Vote};

use self::log::RaftLog;
use self::state_machine::StateMachine;
use crate::config::Config;
use crate::storage::RaftFile;

pub type Raft = openraft::Raft<Types, StateMachine>;

/// A follower that is this close is sent entries, and not a snapshot.
const ENTRIES_KEPT: u64 = 100;

/// An executor must have been installed.
pub async fn start<N>(
    config: &Config,
    (stored, file): (Stored, RaftFile),
    applied: Rc<Applied>,
    network: N,
) -> Result<Raft, Fatal<Types>>
where
    N: RaftNetworkFactory<
            Types,
            Network: openraft::network::NetSnapshot<Types, SnapshotData = Checkpoint>,
        >,
{
    // A follower waits out the leader's lease, which is the longest of these, and then one more.
    let timeout_ms = config.quorum_timeout_ms() as u64;
    let options = openraft::Config {
        heartbeat_interval: timeout_ms / 4,
        election_timeout_min: timeout_ms / 2,
        election_timeout_max: timeout_ms,
        enable_pre_vote: Some(true),
        // A leader that restarts has lost its place in the offsets that it gave out.
        enable_leader_restore: Some(false),
        backoff: "10ms 20ms ...500ms".into(),
        // The size of the log decides, and openraft could only count entries.
        snapshot_policy: SnapshotPolicy::Never,
        max_in_snapshot_log_to_keep: ENTRIES_KEPT,
        ..Default::default()
    };
    let options = options.validate().expect("the timeouts are in order");
    let (key, log) = (stored.key, RaftLog::start(stored, file));
    let machine = StateMachine::new(log.clone(), applied);
    Raft::new(key, Arc::new(options), network, log, machine).await
}
