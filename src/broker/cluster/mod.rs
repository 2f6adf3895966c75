//! What a broker does as a member of a cluster. A lone broker runs none of it.
//!
//! `join` registers it with the controller. From then on a task follows the metadata log, one sends
//! heartbeats, and one for each other broker fetches the partitions that it leads.

mod call_reports;
mod calls;
mod connection;
mod controller_channels;
mod error;
mod fetch_session;
mod forwarding;
mod join;
mod lifecycle;
mod member;
mod metadata_fetcher;
mod network;
mod pool;
mod queue;
mod quorum_state;
mod replica_fetcher;
mod story;
mod throttle;
mod transaction_channels;

pub use calls::{ask_broker, by_topic};
pub use connection::Route;
pub(super) use connection::{NodeConnection, Outage};
pub(super) use controller_channels::{
    allocate_producer_ids, assign_directories, propose_isr, report_offline,
};
pub use error::ClusterError;
pub(super) use forwarding::forward_creation;
pub use forwarding::{Sender, forward};
pub use join::Joining;
pub use lifecycle::{leave_cluster, take_part};
pub use member::Member;
pub use network::{Network, Peer};
pub use quorum_state::describe_quorum;
pub(super) use replica_fetcher::follow_leader;
pub(super) use story::tell_of_change;
pub use throttle::Throttle;
pub(super) use transaction_channels::{send_markers, verify_at};
