//! The `Broker` trait, over running actors.

use std::rc::Rc;
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use futures_util::future::LocalBoxFuture;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tracing::{Instrument, Span};

use super::clock::system_time;
use super::directory_threads::DirectoryThreads;
use super::machine::Mailbox;
use super::network::SocketNetwork;
use super::turns::Turns;
use super::workers::Workers;
use crate::broker::cluster::Member;
use crate::broker::{
    Broker, Driven, Environment, Machines, Message, Node, carry_out_for_partition,
};
use crate::events::Origin;
use crate::partition::{Effect, Partition};
use crate::types::{Handle, PartitionId, Reply, Timestamp};

/// Each piece of offloaded work may hold a decompressed batch, so few run at once.
const OFFLOADED_MAX: usize = 3;
/// Each lets the actors that are ready take a step. A request needs about so many to reach its log.
const GATHER_ROUNDS: usize = 5;

/// An effect of a partition on another thread, with its cause if messages are reported.
type SentEffect = (PartitionId, Effect, Option<(Origin, Span)>);

#[derive(Clone)]
pub struct ActorBroker(Rc<Actors>);

struct Actors {
    /// First, so that they have ended before the directories are unlocked.
    directory_threads: DirectoryThreads,
    effects: UnboundedSender<SentEffect>,
    node: Node<ActorBroker>,
    offloading: Workers,
    workers: Workers,
    /// Each log directory limits its own.
    syncing: Workers,
    turns: Turns,
    crash: Rc<dyn Fn()>,
}

impl ActorBroker {
    /// Starts an actor for each machine, on the current Arbiter unless directories have threads.
    pub fn start(
        environment: Environment,
        machines: Machines,
        member: Option<Member<SocketNetwork>>,
        crash: Rc<dyn Fn()>,
    ) -> Self {
        let config = environment.config.clone();
        let has_threads = config
            .directory_threads_enable
            .unwrap_or(config.log_dirs.len() > 1);
        let thread_count = if has_threads {
            environment.directory_count()
        } else {
            0
        };
        let (effects, sent) = unbounded_channel();
        let broker = Node::start(environment, machines, member, |node| {
            Self(Rc::new(Actors {
                directory_threads: DirectoryThreads::start(thread_count),
                effects,
                node,
                offloading: Workers::new(OFFLOADED_MAX),
                workers: Workers::new(config.worker_threads.max(1) as usize),
                syncing: Workers::new(usize::MAX),
                turns: Turns::start(),
                crash,
            }))
        });
        actix_rt::spawn(broker.clone().carry_out_all(sent));
        broker
    }

    async fn carry_out_all(self, mut effects: UnboundedReceiver<SentEffect>) {
        while let Some((id, effect, cause)) = effects.recv().await {
            let _cause = cause.map(|(origin, span)| (origin.enter(), span.entered()));
            carry_out_for_partition(id, effect, &self);
        }
    }

    pub(super) fn turns(&self) -> &Turns {
        &self.0.turns
    }

    /// `None` if the actors' thread is to do their work.
    pub(super) fn workers(&self) -> Option<Workers> {
        (self.config().worker_threads > 0).then(|| self.0.workers.clone())
    }
}

impl Broker for ActorBroker {
    type Mailbox<S: Driven> = Mailbox<S>;
    type Network = SocketNetwork;

    fn mailbox<S: Driven>() -> (Mailbox<S>, impl FnOnce(S, Self)) {
        Mailbox::new()
    }

    fn start_partition(&self, partition: Partition) -> Mailbox<Partition> {
        let Environment { events, .. } = self.environment();
        let directory =
            (self.environment().store()).index_of_directory(&partition.assignment().name);
        let Some(thread) = directory.and_then(|it| self.0.directory_threads.of(it)) else {
            let (mailbox, start) = Mailbox::new();
            start(partition, self.clone());
            return mailbox;
        };
        let (effects, is_reported) = (self.0.effects.clone(), events.reports_messages());
        Mailbox::start_in(&thread, partition, events, move |partition, effect| {
            let cause = is_reported.then(|| (Origin::current(), Span::current()));
            // It fails only once the broker is gone.
            let _ = effects.send((partition.id(), effect, cause));
        })
    }

    fn send<S, M>(mailbox: &Mailbox<S>, message: M, reply: Reply<S::Output>)
    where
        S: Driven + Handle<M>,
        M: Message,
    {
        mailbox.send(message, reply);
    }

    fn node(&self) -> &Node<Self> {
        &self.0.node
    }

    fn now(&self) -> Timestamp {
        system_time()
    }

    fn elapsed(&self) -> Duration {
        static START: LazyLock<Instant> = LazyLock::new(Instant::now);
        START.elapsed()
    }

    fn sleep(&self, duration: Duration) -> impl Future<Output = ()> + 'static {
        actix_rt::time::sleep(duration)
    }

    fn spawn(&self, task: impl Future<Output = ()> + 'static) {
        match self.environment().events.reports_messages() {
            true => spawn_for_current_request(Box::pin(task)),
            false => drop(actix_rt::spawn(task)),
        }
    }

    async fn gather(&self) {
        for _ in 0..GATHER_ROUNDS {
            tokio::task::yield_now().await;
        }
    }

    fn crash(&self) -> impl Future<Output = ()> {
        (self.0.crash)();
        std::future::pending()
    }

    fn offload<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> impl Future<Output = T> + 'static {
        self.0.offloading.run(work)
    }

    fn compute<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> impl Future<Output = T> + 'static {
        self.0.workers.run(work)
    }

    fn sync<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> impl Future<Output = T> + 'static {
        self.0.syncing.run(work)
    }
}

#[cold]
fn spawn_for_current_request(task: LocalBoxFuture<'static, ()>) {
    actix_rt::spawn(Origin::current().around(task).in_current_span());
}
