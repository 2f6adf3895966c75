//! The `Broker` trait, over running actors.

use std::rc::Rc;
use std::sync::Arc;
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use futures_util::future::LocalBoxFuture;
use tokio::sync::Semaphore;
use tracing::Instrument;

use super::clock::system_time;
use super::machine::Mailbox;
use super::network::SocketNetwork;
use crate::broker::cluster::Member;
use crate::broker::{Broker, Driven, Environment, Machines, Message, Node};
use crate::events::Origin;
use crate::types::{Handle, Reply, Timestamp};

/// Each piece of offloaded work may hold a decompressed batch, so few run at once.
const OFFLOADED_MAX: usize = 3;

#[derive(Clone)]
pub struct ActorBroker(Rc<Actors>);

struct Actors {
    node: Node<ActorBroker>,
    offloading: Arc<Semaphore>,
    crash: Rc<dyn Fn()>,
}

impl ActorBroker {
    /// Starts an actor for each machine, on the current Arbiter.
    pub fn start(
        environment: Environment,
        machines: Machines,
        member: Option<Member<SocketNetwork>>,
        crash: Rc<dyn Fn()>,
    ) -> Self {
        Node::start(environment, machines, member, |node| {
            Self(Rc::new(Actors {
                node,
                offloading: Arc::new(Semaphore::new(OFFLOADED_MAX)),
                crash,
            }))
        })
    }
}

impl Broker for ActorBroker {
    type Mailbox<S: Driven> = Mailbox<S, Self>;
    type Network = SocketNetwork;

    fn mailbox<S: Driven>() -> (Mailbox<S, Self>, impl FnOnce(S, Self)) {
        Mailbox::new()
    }

    fn send<S, M>(mailbox: &Mailbox<S, Self>, message: M, reply: Reply<S::Output>)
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

#[cold]
fn spawn_for_current_request(task: LocalBoxFuture<'static, ()>) {
    actix_rt::spawn(Origin::current().around(task).in_current_span());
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
