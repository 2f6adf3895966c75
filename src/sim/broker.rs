//! The `Broker` trait over the seeded scheduler: each machine is a task with a mailbox.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use bytes::Bytes;
use futures_util::FutureExt;
use futures_util::future::OptionFuture;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};

use super::scheduler::Scheduler;
use crate::api::{
    Broker, Driven, Endpoint, Environment, Incoming, Machines, Message, Response, Started,
};
use crate::controller::Controller;
use crate::group::GroupCoordinator;
use crate::metadata::Image;
use crate::partition::Partition;
use crate::storage::MemoryFileSystem;
use crate::txn::TxnCoordinator;
use crate::types::{Answer, ErrorCode, Handle, PartitionId, Reply, Timestamp};

type Letter<S> = Box<dyn FnOnce(&mut S, bool, Timestamp)>;
type Mailbox<S> = UnboundedSender<Letter<S>>;

#[derive(Clone)]
pub struct SimBroker(Rc<Parts>);

struct Parts {
    environment: Environment,
    scheduler: Rc<Scheduler>,
    file_system: Arc<MemoryFileSystem>,
    has_crashed: Cell<bool>,
    image: RefCell<Arc<Image>>,
    partitions: RefCell<BTreeMap<PartitionId, Mailbox<Partition>>>,
    transactions: Mailbox<TxnCoordinator>,
    groups: Mailbox<GroupCoordinator>,
    controller: Mailbox<Controller>,
}

impl SimBroker {
    pub fn start(
        environment: Environment,
        machines: Machines,
        scheduler: Rc<Scheduler>,
        file_system: Arc<MemoryFileSystem>,
    ) -> Self {
        let (transactions, transactions_inbox) = unbounded_channel();
        let (groups, groups_inbox) = unbounded_channel();
        let (controller, controller_inbox) = unbounded_channel();
        let broker = Self(Rc::new(Parts {
            environment,
            scheduler,
            file_system,
            has_crashed: Cell::default(),
            image: RefCell::default(),
            partitions: RefCell::default(),
            transactions,
            groups,
            controller,
        }));
        broker.install(machines.controller.image(), machines.partitions);
        broker.spawn(broker.clone().drive(machines.controller, controller_inbox));
        broker.spawn(broker.clone().drive(machines.groups, groups_inbox));
        broker.spawn(
            broker
                .clone()
                .drive(machines.transactions, transactions_inbox),
        );
        broker
    }

    pub fn has_crashed(&self) -> bool {
        self.0.has_crashed.get()
    }

    /// Serves a frame that lacks its size, on a connection of its own. `None` stands for no reply,
    /// or a closed connection.
    pub async fn serve(self, frame: Bytes) -> Option<Bytes> {
        let advertised = Endpoint {
            listener: "PLAINTEXT".into(),
            host: "broker".into(),
            port: 9092,
        };
        let peer = ([127, 0, 0, 1], 50_000).into();
        let incoming = Incoming::accept(frame, peer, &advertised, self.config()).ok()?;
        let response = match incoming.start(&self).await {
            Started::Done(response) => response,
            Started::Committing(response) => response.await,
        };
        let Response::Frame(frame) = response else {
            return None;
        };
        Some(frame.into_bytes().ok()?.slice(4..))
    }

    async fn drive<S: Driven>(self, mut machine: S, mut inbox: UnboundedReceiver<Letter<S>>) {
        loop {
            while let Some(effect) = machine.next_effect() {
                machine.carry_out(effect, &self);
            }
            // Other tasks may run between any two inputs.
            yield_turn().await;
            let deadline = machine.next_deadline();
            let due = OptionFuture::from(deadline.map(|it| self.0.scheduler.sleep_until(it)));
            tokio::select! {
                biased;
                Some(()) = due => machine.on_deadline(self.now()),
                letter = inbox.recv() => match letter {
                    Some(letter) => letter(&mut machine, !inbox.is_empty(), self.now()),
                    None => return,
                },
            }
        }
    }
}

async fn yield_turn() {
    let mut has_yielded = false;
    let turn = std::future::poll_fn(|context| {
        if std::mem::replace(&mut has_yielded, true) {
            return Poll::Ready(());
        }
        context.waker().wake_by_ref();
        Poll::Pending
    });
    turn.await;
}

fn ask<S: Handle<M>, M: Message>(
    mailbox: Option<&Mailbox<S>>,
    message: M,
    if_gone: ErrorCode,
) -> Answer<S::Output> {
    let (reply, answer) = Reply::channel(if_gone);
    let letter: Letter<S> =
        Box::new(|machine, more_follow, now| machine.receive(message, reply, more_follow, now));
    let _ = mailbox.map(|mailbox| mailbox.send(letter));
    answer
}

impl Broker for SimBroker {
    fn environment(&self) -> &Environment {
        &self.0.environment
    }

    fn metadata(&self) -> Arc<Image> {
        self.0.image.borrow().clone()
    }

    fn now(&self) -> Timestamp {
        self.0.scheduler.now()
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
            let (mailbox, inbox) = unbounded_channel();
            self.0
                .partitions
                .borrow_mut()
                .insert(partition.id(), mailbox);
            self.spawn(self.clone().drive(partition, inbox));
        }
        self.0.image.replace(image);
    }

    fn retire(&self, partition: PartitionId) {
        self.0.partitions.borrow_mut().remove(&partition);
    }

    fn sleep(&self, duration: Duration) -> impl Future<Output = ()> + 'static {
        (self.0.scheduler).sleep_until(self.now() + duration.as_millis() as i64)
    }

    fn spawn(&self, task: impl Future<Output = ()> + 'static) {
        self.0.scheduler.spawn(task);
    }

    fn crash(&self) -> impl Future<Output = ()> {
        self.0.has_crashed.set(true);
        self.0.scheduler.kill();
        std::future::pending()
    }

    fn offload<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> impl Future<Output = T> + 'static {
        let time_taken = self.0.scheduler.work();
        let output = self.0.scheduler.spawn(time_taken.map(|_| work()));
        output.map(|output| output.expect("work is dropped only along with its caller"))
    }

    fn sync<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> impl Future<Output = T> + 'static {
        self.offload(self.0.file_system.begin_sync(work))
    }
}
