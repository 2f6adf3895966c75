//! Everything that a handler may ask of the running broker.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;

use super::SyncQueue;
use super::fetch::Sessions;
use crate::config::Config;
use crate::controller::Controller;
use crate::events::Events;
use crate::faults::Faults;
use crate::group::GroupCoordinator;
use crate::metadata::Image;
use crate::partition::Partition;
use crate::storage::Store;
use crate::txn::TxnCoordinator;
use crate::types::{Answer, Handle, PartitionId, Text, Timestamp};

/// What lasts as long as the broker and belongs to no actor.
pub struct Environment {
    pub config: Arc<Config>,
    pub cluster_id: Text,
    pub events: Events,
    pub faults: Arc<Faults>,
    pub store: Arc<Store>,
    pub syncs: Mutex<SyncQueue>,
    pub fetch_sessions: Mutex<Sessions>,
}

/// The state machines as start-up recovers them, before anything drives them.
pub struct Machines {
    pub controller: Controller,
    pub transactions: TxnCoordinator,
    pub groups: GroupCoordinator,
    pub partitions: Vec<Partition>,
}

/// What every message to a state machine is.
pub trait Message: std::fmt::Debug + Send + 'static {}

impl<M: std::fmt::Debug + Send + 'static> Message for M {}

/// The actors implement this, and so does the seeded scheduler that tests run on.
///
/// An `ask_` method returns with the message in its mailbox, so messages to one machine arrive in
/// the order of the calls. The answer may be dropped.
pub trait Broker: Clone + 'static {
    fn environment(&self) -> &Environment;

    fn config(&self) -> &Config {
        &self.environment().config
    }

    fn metadata(&self) -> Arc<Image>;

    fn now(&self) -> Timestamp;

    /// A partition that is gone answers UNKNOWN_TOPIC_OR_PARTITION.
    fn ask_partition<M: Message>(
        &self,
        partition: PartitionId,
        message: M,
    ) -> Answer<<Partition as Handle<M>>::Output>
    where
        Partition: Handle<M>;

    fn ask_transactions<M: Message>(
        &self,
        message: M,
    ) -> Answer<<TxnCoordinator as Handle<M>>::Output>
    where
        TxnCoordinator: Handle<M>;

    fn ask_groups<M: Message>(&self, message: M) -> Answer<<GroupCoordinator as Handle<M>>::Output>
    where
        GroupCoordinator: Handle<M>;

    fn ask_controller<M: Message>(&self, message: M) -> Answer<<Controller as Handle<M>>::Output>
    where
        Controller: Handle<M>;

    /// Starts the `added` partitions and makes `image` the current one, in one step.
    fn install(&self, image: Arc<Image>, added: Vec<Partition>);

    /// Stops a partition once it has handled the messages already sent to it.
    fn retire(&self, partition: PartitionId);

    fn sleep(&self, duration: Duration) -> impl Future<Output = ()> + 'static;

    fn spawn(&self, task: impl Future<Output = ()> + 'static);

    /// Dies on the spot, as by `kill -9`. The future never ends.
    fn crash(&self) -> impl Future<Output = ()>;

    /// Runs slow work away from the actors.
    fn offload<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> impl Future<Output = T> + 'static;

    /// Runs a sync of logs away from the actors, and ahead of the work that is offloaded.
    fn sync<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> impl Future<Output = T> + 'static;

    /// `None` if `future` is still pending after `limit_ms`.
    async fn within<T>(&self, limit_ms: i64, future: impl Future<Output = T>) -> Option<T> {
        let limit = Duration::from_millis(limit_ms.max(0) as u64);
        tokio::select! {
            biased;
            output = future => Some(output),
            // In a block, so that no timer is set for a future that is ready at once.
            () = async { self.sleep(limit).await } => None,
        }
    }
}
