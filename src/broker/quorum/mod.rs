//! What the controller of a quorum does around its rules. A lone broker runs none of it.
//!
//! It is a node of its own, with the controller's listeners and no partitions, also where a broker
//! shares its process. `start` opens its Raft log, or takes part in `founding` a quorum. From then
//! on one task follows the leadership, one replaces a leader that has died, one keeps this
//! controller among the replicas, and one acts on what is committed.

mod answers;
mod description;
mod directories;
mod elections;
mod error;
mod founding;
mod joining;
mod leadership;
mod output;
mod peers;
mod probes;
mod start;
mod state;
#[cfg(test)]
mod tests;
mod voters;

pub use answers::{answer_append, answer_snapshot, answer_transfer, answer_vote};
pub use description::{Progress, describe};
pub(super) use directories::Directories;
pub(super) use elections::{hand_over_quorum, until_majority_is_gone};
pub use error::QuorumError;
pub use probes::on_connection_closed;
pub(super) use probes::probe_broker;
pub(super) use start::{
    await_quorum, controller_machines, run_alone, start_quorum, stop_quorum, unless_failed,
};
pub use state::{Caller, Quorum};
pub use voters::{add_voter, admit, name_voters, remove_voter};
