//! Starts and stops the controller of a quorum, with or without a broker beside it.

use std::rc::Rc;
use std::sync::Arc;
use std::time::Instant;

use futures_util::future::LocalBoxFuture;

use super::listeners::{BoundListener, ListenerError, accept_on};
use crate::actors::{ActorBroker, ActorExecutor, SocketNetwork};
use crate::broker::Broker;
use crate::broker::quorum::{
    Directories, QuorumError, await_leader, controller_machines, start_quorum, stop_quorum,
};
use crate::config::{ClusterSettings, Config};
use crate::events::Events;
use crate::network::ConnectionLimits;
use crate::raft;
use crate::storage::Store;

pub struct ControllerServer {
    pub node: ActorBroker,
    /// Apart from the broker's, so that clients cannot crowd the quorum out.
    limits: ConnectionLimits,
}

/// Ends once the controller has a Raft log.
pub struct Starting(LocalBoxFuture<'static, Result<Store, QuorumError>>);

impl ControllerServer {
    /// `config` is the process's.
    pub fn start(
        config: &Config,
        cluster: (SocketNetwork, ClusterSettings),
        (listeners, connections_max): (Vec<BoundListener>, usize),
        directories: Directories,
        events: Events,
    ) -> Result<(Self, Starting), ListenerError> {
        let started = Instant::now();
        raft::install(Rc::new(ActorExecutor { started }));
        let (config, mut rng) = (Arc::new(config.of_controller()), fastrand::Rng::new());
        let (environment, machines) = controller_machines(config.clone(), events, &mut rng);
        // It has no fault rules, so nothing asks it to crash.
        let node = ActorBroker::start(environment, machines, None, Box::new(|| ()));
        let endpoint = listeners[0].registered(&config);
        let starting = start_quorum(&node, cluster, endpoint, directories, rng);
        let limits = ConnectionLimits::new(&config, connections_max);
        accept_on(listeners, &node, &limits)?;
        Ok((Self { node, limits }, Starting(Box::pin(starting))))
    }

    /// For the broker beside it. Returns the directories, and where to look for the active controller.
    pub async fn await_quorum(
        &self,
        starting: Starting,
    ) -> Result<(Store, Vec<String>), QuorumError> {
        let limit_ms = self.node.config().initial_broker_registration_timeout_ms;
        let started = async { Ok((starting.0.await?, await_leader(&self.node).await)) };
        let started = self.unless_failed(self.node.within(limit_ms.into(), started));
        started.await?.ok_or(QuorumError::NoLeader)?
    }

    /// With no broker beside it, it is ready once it listens, and waits for the others for ever.
    pub fn go_on_alone(&self, starting: Starting) {
        let node = self.node.clone();
        self.node.spawn(async move {
            match starting.0.await {
                // It holds the locks on the directories.
                Ok(_store) => std::future::pending().await,
                Err(error) => node.quorum().expect("it has been started").fail(error),
            }
        });
    }

    pub async fn failure(&self) -> QuorumError {
        let quorum = self.node.quorum().expect("it has been started");
        quorum.failure().await
    }

    pub async fn unless_failed<T>(&self, work: impl Future<Output = T>) -> Result<T, QuorumError> {
        tokio::select! {
            biased;
            error = self.failure() => Err(error),
            output = work => Ok(output),
        }
    }

    pub async fn stop(self) {
        self.limits.stopping.cancel();
        stop_quorum(&self.node).await;
    }
}
