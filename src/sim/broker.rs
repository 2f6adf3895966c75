//! The `Broker` trait over the seeded scheduler: each machine is a task with a mailbox.

use std::any::Any;
use std::cell::Cell;
use std::net::SocketAddr;
use std::rc::Rc;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use bytes::Bytes;
use futures_util::FutureExt;
use futures_util::future::OptionFuture;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};

use super::network::SimNetwork;
use super::scheduler::Scheduler;
use crate::api::{Endpoint, Incoming, Response, Started};
use crate::broker::cluster::Member;
use crate::broker::{Broker, Driven, Environment, Machines, Message, Node};
use crate::partition::Partition;
use crate::storage::MemoryFileSystem;
use crate::types::{Handle, Reply, Timestamp};

type Letter<S> = Box<dyn FnOnce(&mut S, bool, Timestamp)>;
/// Is shown a partition after each of its inputs.
pub type Watcher = Rc<dyn Fn(&SimBroker, &Partition)>;

#[derive(Clone)]
pub struct SimBroker(Rc<Parts>);

struct Parts {
    node: Node<SimBroker>,
    scheduler: Rc<Scheduler>,
    file_system: Arc<MemoryFileSystem>,
    watcher: Option<Watcher>,
    has_crashed: Cell<bool>,
}

impl SimBroker {
    pub fn start(
        environment: Environment,
        machines: Machines,
        member: Option<Member<SimNetwork>>,
        scheduler: Rc<Scheduler>,
        file_system: Arc<MemoryFileSystem>,
        watcher: Option<Watcher>,
    ) -> Self {
        Node::start(environment, machines, member, |node| {
            Self(Rc::new(Parts {
                node,
                scheduler,
                file_system,
                watcher,
                has_crashed: Cell::default(),
            }))
        })
    }

    pub fn has_crashed(&self) -> bool {
        self.0.has_crashed.get()
    }

    /// Serves a frame that lacks its size, on a connection of its own. `None` stands for no reply,
    /// or a closed connection.
    pub async fn serve(self, frame: Bytes) -> Option<Bytes> {
        self.serve_from(([127, 0, 0, 1], 50_000).into(), frame)
            .await
    }

    pub async fn serve_from(self, peer: SocketAddr, frame: Bytes) -> Option<Bytes> {
        let advertised = Endpoint {
            listener: "PLAINTEXT".into(),
            host: "broker".into(),
            port: 9092,
        };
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
            if let Some(watcher) = &self.0.watcher
                && let Some(partition) = (&machine as &dyn Any).downcast_ref()
            {
                watcher(&self, partition);
            }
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

impl Broker for SimBroker {
    type Mailbox<S: Driven> = UnboundedSender<Letter<S>>;
    type Network = SimNetwork;

    fn mailbox<S: Driven>() -> (Self::Mailbox<S>, impl FnOnce(S, Self)) {
        let (mailbox, inbox) = unbounded_channel();
        let start = |machine, broker: Self| broker.spawn(broker.clone().drive(machine, inbox));
        (mailbox, start)
    }

    fn start_partition(&self, partition: Partition) -> Self::Mailbox<Partition> {
        let (mailbox, start) = Self::mailbox();
        start(partition, self.clone());
        mailbox
    }

    fn send<S, M>(mailbox: &Self::Mailbox<S>, message: M, reply: Reply<S::Output>)
    where
        S: Driven + Handle<M>,
        M: Message,
    {
        let _ = mailbox.send(Box::new(|machine, more_follow, now| {
            machine.receive(message, reply, more_follow, now);
        }));
    }

    fn node(&self) -> &Node<Self> {
        &self.0.node
    }

    fn now(&self) -> Timestamp {
        self.0.scheduler.now()
    }

    fn elapsed(&self) -> Duration {
        Duration::from_millis(self.0.scheduler.elapsed_ms() as u64)
    }

    fn sleep(&self, duration: Duration) -> impl Future<Output = ()> + 'static {
        (self.0.scheduler).sleep_until(self.now() + duration.as_millis() as i64)
    }

    fn spawn(&self, task: impl Future<Output = ()> + 'static) {
        self.0.scheduler.spawn(task);
    }

    fn gather(&self) -> impl Future<Output = ()> {
        yield_turn()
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

    fn compute<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> impl Future<Output = T> + 'static {
        self.offload(work)
    }

    fn sync<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> impl Future<Output = T> + 'static {
        self.offload(self.0.file_system.begin_sync(work))
    }
}
