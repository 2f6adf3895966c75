//! The `Broker` trait, over running actors.

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use tokio::sync::Semaphore;
use tracing::Instrument;

use super::machine::{Mailbox, ask, current_request};
use super::{ControllerActor, GroupCoordinatorActor, PartitionActor, TxnCoordinatorActor};
use crate::api::{Broker, Environment, Machines, Message};
use crate::controller::Controller;
use crate::group::GroupCoordinator;
use crate::metadata::Image;
use crate::partition::Partition;
use crate::txn::TxnCoordinator;
use crate::types::{Answer, ErrorCode, Handle, PartitionId, Timestamp};

/// Each piece of offloaded work may hold a decompressed batch, so few run at once.
const OFFLOADED_MAX: usize = 3;

#[derive(Clone)]
pub struct ActorBroker(Rc<Actors>);

struct Actors {
    environment: Environment,
    image: RefCell<Arc<Image>>,
    partitions: RefCell<HashMap<PartitionId, PartitionActor>>,
    transactions: TxnCoordinatorActor,
    groups: GroupCoordinatorActor,
    controller: ControllerActor,
    offloading: Arc<Semaphore>,
    crash: Box<dyn Fn()>,
}

pub fn system_time() -> Timestamp {
    let since_epoch = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
    Timestamp(since_epoch.as_millis() as i64)
}

impl ActorBroker {
    /// Starts an actor for each machine, on the current Arbiter.
    pub fn start(environment: Environment, machines: Machines, crash: Box<dyn Fn()>) -> Self {
        let (transactions, start_transactions) = Mailbox::new();
        let (groups, start_groups) = Mailbox::new();
        let (controller, start_controller) = Mailbox::new();
        let broker = Self(Rc::new(Actors {
            environment,
            image: RefCell::default(),
            partitions: RefCell::default(),
            transactions,
            groups,
            controller,
            offloading: Arc::new(Semaphore::new(OFFLOADED_MAX)),
            crash,
        }));
        broker.install(machines.controller.image(), machines.partitions);
        start_controller(machines.controller, broker.clone());
        start_groups(machines.groups, broker.clone());
        start_transactions(machines.transactions, broker.clone());
        broker
    }
}

impl Broker for ActorBroker {
    fn environment(&self) -> &Environment {
        &self.0.environment
    }

    fn metadata(&self) -> Arc<Image> {
        self.0.image.borrow().clone()
    }

    fn now(&self) -> Timestamp {
        system_time()
    }

    fn ask_partition<M: Message>(
        &self,
        partition: PartitionId,
        message: M,
    ) -> Answer<<Partition as Handle<M>>::Output>
    where
        Partition: Handle<M>,
    {
        let partitions = self.0.partitions.borrow();
        ask(
            partitions.get(&partition),
            message,
            ErrorCode::UNKNOWN_TOPIC_OR_PARTITION,
        )
    }

    fn ask_transactions<M: Message>(
        &self,
        message: M,
    ) -> Answer<<TxnCoordinator as Handle<M>>::Output>
    where
        TxnCoordinator: Handle<M>,
    {
        ask(
            Some(&self.0.transactions),
            message,
            ErrorCode::NOT_COORDINATOR,
        )
    }

    fn ask_groups<M: Message>(&self, message: M) -> Answer<<GroupCoordinator as Handle<M>>::Output>
    where
        GroupCoordinator: Handle<M>,
    {
        ask(
            Some(&self.0.groups),
            message,
            ErrorCode::COORDINATOR_NOT_AVAILABLE,
        )
    }

    fn ask_controller<M: Message>(&self, message: M) -> Answer<<Controller as Handle<M>>::Output>
    where
        Controller: Handle<M>,
    {
        ask(Some(&self.0.controller), message, ErrorCode::NOT_CONTROLLER)
    }

    fn install(&self, image: Arc<Image>, added: Vec<Partition>) {
        for partition in added {
            let (mailbox, start) = Mailbox::new();
            (self.0.partitions.borrow_mut()).insert(partition.id(), mailbox);
            start(partition, self.clone());
        }
        self.0.image.replace(image);
    }

    fn retire(&self, partition: PartitionId) {
        self.0.partitions.borrow_mut().remove(&partition);
    }

    fn sleep(&self, duration: Duration) -> impl Future<Output = ()> + 'static {
        actix_rt::time::sleep(duration)
    }

    fn spawn(&self, task: impl Future<Output = ()> + 'static) {
        actix_rt::spawn(task.instrument(current_request()));
    }

    fn crash(&self) -> impl Future<Output = ()> {
        (self.0.crash)();
        std::future::pending()
    }

    fn offload<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> impl Future<Output = T> + 'static {
        let turn = self.0.offloading.clone().acquire_owned();
        async move {
            let turn = turn.await;
            on_pool(move || (work(), turn).0).await
        }
    }

    fn sync<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> impl Future<Output = T> + 'static {
        on_pool(work)
    }
}

fn on_pool<T: Send + 'static>(
    work: impl FnOnce() -> T + Send + 'static,
) -> impl Future<Output = T> {
    let running = actix_rt::task::spawn_blocking(work);
    async move {
        match running.await {
            Ok(output) => output,
            Err(error) if error.is_panic() => std::panic::resume_unwind(error.into_panic()),
            // The runtime is shutting down, and is about to drop this task too.
            Err(_) => std::future::pending().await,
        }
    }
}
