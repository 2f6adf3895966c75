//! Routes messages to a node's machines.

use std::cell::{OnceCell, RefCell};
use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use foldhash::fast::FixedState;
use tokio::sync::Notify;

use super::cluster::{Member, Network};
use super::environment::{Environment, Machines};
use super::quorum::Quorum;
use super::share_sessions::{Departures, ShareSessions};
use crate::config::Config;
use crate::controller::Controller;
use crate::coordinator::group::GroupCoordinator;
use crate::coordinator::share::ShareCoordinator;
use crate::coordinator::transaction::TxnCoordinator;
use crate::metadata::MetadataImage;
use crate::partition::Partition;
use crate::types::{Answer, ErrorCode, Handle, Machine, PartitionId, Reply, Text, Timestamp};

/// What every message to a state machine is. What it serializes is logged, so it skips secrets and
/// users' records.
pub trait Message: serde::Serialize + Send + 'static {}

impl<M: serde::Serialize + Send + 'static> Message for M {}

/// A machine whose effects a node can carry out.
pub trait Driven: Machine + Unpin {
    /// Starts `effect` without waiting. Messages whose order matters are sent before this returns;
    /// what has to wait for their answers is spawned.
    fn carry_out(&self, effect: Self::Effect, broker: &impl Broker);

    /// The transaction that `effect` is for, where no request says so: after a timeout or a restart.
    fn transactional_id(_effect: &Self::Effect) -> Option<Text> {
        None
    }
}

/// The mailboxes of a node's machines, and the metadata that its handlers see.
pub struct Node<B: Broker> {
    environment: Environment,
    member: Option<Member<B::Network>>,
    pub(super) quorum: OnceCell<Quorum<B::Network>>,
    image: RefCell<Arc<MetadataImage>>,
    published: Notify,
    /// Every message is looked up here. Topic ids are random, so a cheap hash is safe.
    partitions: RefCell<HashMap<PartitionId, B::Mailbox<Partition>, FixedState>>,
    pub(super) transactions: B::Mailbox<TxnCoordinator>,
    pub(super) groups: B::Mailbox<GroupCoordinator>,
    pub(super) shares: B::Mailbox<ShareCoordinator>,
    pub(super) controller: B::Mailbox<Controller>,
}

impl<B: Broker> Node<B> {
    /// Starts the machines. `host` puts the node into what will run them.
    pub fn start(
        environment: Environment,
        machines: Machines,
        member: Option<Member<B::Network>>,
        host: impl FnOnce(Self) -> B,
    ) -> B {
        let (transactions, start_transactions) = B::mailbox();
        let (groups, start_groups) = B::mailbox();
        let (shares, start_shares) = B::mailbox();
        let (controller, start_controller) = B::mailbox();
        let broker = host(Self {
            environment,
            member,
            quorum: OnceCell::new(),
            image: machines.image.into(),
            published: Notify::new(),
            partitions: RefCell::default(),
            transactions,
            groups,
            shares,
            controller,
        });
        start_partitions(&broker, machines.partitions);
        start_controller(machines.controller, broker.clone());
        start_groups(machines.groups, broker.clone());
        start_shares(machines.shares, broker.clone());
        start_transactions(machines.transactions, broker.clone());
        broker
    }

    pub(super) fn set_metadata(&self, image: Arc<MetadataImage>) {
        self.image.replace(image);
        self.published.notify_waiters();
    }

    /// The partition stops once it has handled the messages already sent to it.
    pub(super) fn stop_partition(&self, partition: PartitionId) {
        self.partitions.borrow_mut().remove(&partition);
    }
}

pub(super) fn start_partitions<B: Broker>(broker: &B, partitions: Vec<Partition>) {
    for partition in partitions {
        let (id, mailbox) = (partition.id(), broker.start_partition(partition));
        broker.node().partitions.borrow_mut().insert(id, mailbox);
    }
}

/// A running node: everything that a handler may ask of it.
///
/// The actors and the simulator differ only in the items without a body: mailboxes, a network, a
/// clock, tasks and a pool. An `ask_` method returns with the message in its mailbox, so messages to one machine
/// arrive in the order of the calls. The answer may be dropped.
pub trait Broker: Clone + 'static {
    type Mailbox<S: Driven>;
    type Network: Network;

    /// Also returns what starts the machine behind it.
    fn mailbox<S: Driven>() -> (Self::Mailbox<S>, impl FnOnce(S, Self));

    fn start_partition(&self, partition: Partition) -> Self::Mailbox<Partition>;

    fn send<S, M>(mailbox: &Self::Mailbox<S>, message: M, reply: Reply<S::Output>)
    where
        S: Driven + Handle<M>,
        M: Message;

    fn node(&self) -> &Node<Self>;

    fn now(&self) -> Timestamp;

    /// Since any fixed time, by a clock that never jumps and is fine enough to time one request.
    fn elapsed(&self) -> Duration;

    fn sleep(&self, duration: Duration) -> impl Future<Output = ()> + 'static;

    fn spawn(&self, task: impl Future<Output = ()> + 'static);

    /// Before a message to another node: lets the work that is under way add to it. It waits for
    /// nothing that has yet to arrive.
    fn gather(&self) -> impl Future<Output = ()>;

    /// Dies on the spot, as by `kill -9`. The future never ends.
    fn crash(&self) -> impl Future<Output = ()>;

    /// Runs slow work away from the actors.
    fn offload<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> impl Future<Output = T> + 'static;

    /// As `offload`, for work that a request waits for. It writes nothing, and so is never behind a
    /// write to a disk that hangs.
    fn compute<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> impl Future<Output = T> + 'static;

    /// Runs a sync of logs away from the actors, and ahead of the work that is offloaded.
    fn sync<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> impl Future<Output = T> + 'static;

    fn environment(&self) -> &Environment {
        &self.node().environment
    }

    /// For a task that outlives the request that starts it, or serves others too. Its messages come
    /// from `actor`.
    fn spawn_as(&self, actor: &str, task: impl Future<Output = ()> + 'static) {
        let _origin = self.environment().events.act_as(actor);
        self.spawn(task);
    }

    fn config(&self) -> &Config {
        &self.environment().config
    }

    fn metadata(&self) -> Arc<MetadataImage> {
        self.node().image.borrow().clone()
    }

    async fn await_metadata(&self, is_wanted: impl Fn(&MetadataImage) -> bool) {
        while !is_wanted(&self.metadata()) {
            self.node().published.notified().await;
        }
    }

    /// `None` for a lone broker.
    fn member(&self) -> Option<&Member<Self::Network>> {
        self.node().member.as_ref()
    }

    /// `None` unless this is the controller of a quorum.
    fn quorum(&self) -> Option<&Quorum<Self::Network>> {
        self.node().quorum.get()
    }

    fn sleep_ms(&self, duration_ms: i64) -> impl Future<Output = ()> + 'static {
        self.sleep(Duration::from_millis(duration_ms.max(0) as u64))
    }

    /// A partition that is gone answers UNKNOWN_TOPIC_OR_PARTITION, and one that has no replica here
    /// NOT_LEADER_OR_FOLLOWER.
    fn ask_partition<M: Message>(
        &self,
        partition: PartitionId,
        message: M,
    ) -> Answer<<Partition as Handle<M>>::Output>
    where
        Partition: Handle<M>,
    {
        let (reply, answer) = Reply::channel(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION);
        if let Some(mailbox) = self.node().partitions.borrow().get(&partition) {
            Self::send::<Partition, M>(mailbox, message, reply);
        } else if self.member().is_some() && self.metadata().partition(partition).is_some() {
            reply.send(Err(ErrorCode::NOT_LEADER_OR_FOLLOWER.into()));
        }
        answer
    }

    fn ask_txn_coordinator<M: Message>(
        &self,
        message: M,
    ) -> Answer<<TxnCoordinator as Handle<M>>::Output>
    where
        TxnCoordinator: Handle<M>,
    {
        let (reply, answer) = Reply::channel(ErrorCode::NOT_COORDINATOR);
        Self::send::<TxnCoordinator, M>(&self.node().transactions, message, reply);
        answer
    }

    fn ask_group_coordinator<M: Message>(
        &self,
        message: M,
    ) -> Answer<<GroupCoordinator as Handle<M>>::Output>
    where
        GroupCoordinator: Handle<M>,
    {
        let (reply, answer) = Reply::channel(ErrorCode::COORDINATOR_NOT_AVAILABLE);
        Self::send::<GroupCoordinator, M>(&self.node().groups, message, reply);
        answer
    }

    fn ask_share_coordinator<M: Message>(
        &self,
        message: M,
    ) -> Answer<<ShareCoordinator as Handle<M>>::Output>
    where
        ShareCoordinator: Handle<M>,
    {
        let (reply, answer) = Reply::channel(ErrorCode::COORDINATOR_NOT_AVAILABLE);
        Self::send::<ShareCoordinator, M>(&self.node().shares, message, reply);
        answer
    }

    /// Runs an operation on the share sessions, and tells the partitions that it takes out of them.
    fn with_share_sessions<T>(
        &self,
        operation: impl FnOnce(&mut ShareSessions, &mut Departures) -> T,
    ) -> T {
        let mut departures = Vec::new();
        let output = operation(
            &mut self.environment().share_sessions.lock(),
            &mut departures,
        );
        (departures.into_iter()).for_each(|(id, left)| _ = self.ask_partition(id, left));
        output
    }

    /// The answer may come before `metadata` shows the change; `change_metadata` waits for that too.
    fn ask_controller<M: Message>(&self, message: M) -> Answer<<Controller as Handle<M>>::Output>
    where
        Controller: Handle<M>,
    {
        let (reply, answer) = Reply::channel(ErrorCode::NOT_CONTROLLER);
        Self::send::<Controller, M>(&self.node().controller, message, reply);
        answer
    }

    /// `None` if `future` is still pending after `limit_ms`.
    async fn within<T>(&self, limit_ms: i64, future: impl Future<Output = T>) -> Option<T> {
        tokio::select! {
            biased;
            output = future => Some(output),
            // In a block, so that no timer is set for a future that is ready at once.
            () = async { self.sleep_ms(limit_ms).await } => None,
        }
    }
}
