//! Request handlers: one file per Kafka API, each an `async fn` over the `Broker` trait.

mod admin;
mod dispatch;
mod exchange;
mod faults;
mod groups;
mod internal_topics;
mod lookup;
mod session;
mod settings;
mod transactions;
mod verification;

mod acls;
mod add_offsets_to_txn;
mod add_partitions_to_txn;
mod advertised;
mod alter_configs;
mod alter_user_scram_credentials;
mod api_versions;
mod consumer_group_describe;
mod consumer_group_heartbeat;
mod create_partitions;
mod create_topics;
mod delete_groups;
mod delete_records;
mod delete_topics;
mod describe_cluster;
mod describe_configs;
mod describe_groups;
mod describe_log_dirs;
mod describe_producers;
mod describe_quorum;
mod describe_topic_partitions;
mod describe_transactions;
mod describe_user_scram_credentials;
mod elect_leaders;
mod end_txn;
mod fetch;
mod find_coordinator;
mod heartbeat;
mod incremental_alter_configs;
mod init_producer_id;
mod join_group;
mod leave_group;
mod list_config_resources;
mod list_groups;
mod list_offsets;
mod list_transactions;
mod metadata;
mod offset_commit;
mod offset_delete;
mod offset_fetch;
mod offset_for_leader_epoch;
mod produce;
mod reassignments;
mod sasl;
mod sync_group;
mod txn_offset_commit;
mod write_txn_markers;

use std::ops::RangeInclusive;

#[cfg(any(test, fuzzing))]
pub use dispatch::offered;
#[cfg(test)]
pub use dispatch::{ApiVisitor, visit_apis};
pub use dispatch::{Incoming, Response, Started};
pub use session::{Arrival, Session};

use crate::broker::Broker;
use crate::protocol::Request;
use crate::security::Access;
use crate::types::{Client, ErrorCode, Outcome, Principal, Text};

/// A request that the broker serves. `dispatch` lists them all.
pub trait Api: Request + Clone {
    const VERSIONS: RangeInclusive<i16>;

    /// What the client must be allowed for `serve` to be called at all. A request that can be
    /// denied in part asks `context.access` as it is served.
    fn authorize(&self, _: &Context) -> Outcome<()> {
        Ok(())
    }

    async fn serve(self, broker: &impl Broker, context: &Context) -> Self::Response;

    /// The reply that fails the whole request with `code`.
    fn refuse(&self, context: &Context, code: ErrorCode) -> Self::Response;
}

/// What a handler knows of a request besides its body.
#[derive(Clone, Debug)]
pub struct Context {
    pub version: i16,
    pub client: Client,
    pub principal: Principal,
    /// By the ACLs as they were when the request started.
    pub access: Access,
    /// As the broker was started. Replies take it through `advertised`, since it can be changed.
    pub advertised: Endpoint,
}

#[derive(Clone, Debug)]
pub struct Endpoint {
    /// The name of the listener that it leads to.
    pub listener: Text,
    pub host: Text,
    pub port: u16,
}
