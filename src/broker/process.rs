//! Starts and stops the nodes of one process: a broker, the controller of a quorum, or both.

use std::sync::Arc;

use futures_util::future::OptionFuture;

use super::cluster::{ClusterError, Joining, Member, Network, leave_cluster, take_part};
use super::environment::{Environment, Machines};
use super::housekeeping::{shut_down, start_housekeeping};
use super::node::Broker;
use super::quorum::{
    Directories, await_quorum, controller_machines, hand_over_quorum, run_alone, start_quorum,
    stop_quorum, unless_failed, until_majority_is_gone,
};
use super::recovery::{RecoveryError, recover};
use crate::config::{ClusterSettings, Config};
use crate::events::Events;
use crate::faults::Faults;
use crate::protocol::messages::broker_registration::BrokerEndpoint;
use crate::storage::{Disk, Store};
use crate::types::Timestamp;

type NetworkOf<P> = <<P as Platform>::Broker as Broker>::Network;

/// What a start needs of the actors and their sockets, or of the simulator.
pub trait Platform {
    type Broker: Broker;
    type Error: From<RecoveryError>;

    fn now(&self) -> Timestamp;

    fn network(
        &self,
        config: &Config,
        settings: &ClusterSettings,
    ) -> Result<NetworkOf<Self>, Self::Error>;

    /// The rules that this broker shares with the others of a cluster in one process.
    fn shared_faults(&self) -> Option<Arc<Faults>>;

    /// Other controllers can call it once the caller next waits.
    fn start_controller(
        &mut self,
        environment: Environment,
        machines: Machines,
    ) -> Result<(Self::Broker, BrokerEndpoint), Self::Error>;

    /// For the broker's listeners, which the metadata may have changed. They serve nobody yet.
    fn bind(&mut self, config: &Config) -> Result<Vec<BrokerEndpoint>, Self::Error>;

    fn start_broker(
        &mut self,
        environment: Environment,
        machines: Machines,
        member: Option<Member<NetworkOf<Self>>>,
    ) -> Self::Broker;
}

/// It has at least one of the two.
pub struct Process<B> {
    pub broker: Option<B>,
    pub controller: Option<B>,
}

impl<B: Broker> Process<B> {
    /// Returns once the broker may serve clients.
    pub async fn start<P: Platform<Broker = B>>(
        platform: &mut P,
        config: Arc<Config>,
        disk: Arc<Disk>,
        events: Events,
        mut rng: fastrand::Rng,
    ) -> Result<Self, P::Error> {
        let Some(mut settings) = config.cluster.clone() else {
            let (environment, machines) = recover(config, disk, events, rng, platform.now())?;
            platform.bind(&environment.config)?;
            let broker = platform.start_broker(environment, machines, None);
            return Ok(Self::with_broker(broker, None));
        };
        let network = platform.network(&config, &settings)?;
        if !config.runs_quorum() {
            let store = Store::open(disk, &config, rng.fork()).map_err(RecoveryError::from)?;
            let joining = join(platform, config, (network, settings), store, events, rng);
            return Ok(Self::with_broker(Box::pin(joining).await?, None));
        }

        let directories = Directories::open(&config, disk, &mut rng, network.now())?;
        let (environment, machines) =
            controller_machines(config.of_controller().into(), events.clone(), &mut rng);
        let (controller, endpoint) = platform.start_controller(environment, machines)?;
        let cluster = (network.clone(), settings.clone());
        let starting = start_quorum(&controller, cluster, endpoint, directories, rng.fork());
        if !config.is_broker() {
            run_alone(&controller, starting);
            return Ok(Self {
                broker: None,
                controller: Some(controller),
            });
        }
        let failed = |error| RecoveryError::from(ClusterError::from(error));
        let store;
        (store, settings.controllers) =
            await_quorum(&controller, starting).await.map_err(failed)?;
        let joining = join(platform, config, (network, settings), store, events, rng);
        let broker = unless_failed(&controller, Box::pin(joining))
            .await
            .map_err(failed)??;
        Ok(Self::with_broker(broker, Some(controller)))
    }

    fn with_broker(broker: B, controller: Option<B>) -> Self {
        start_housekeeping(&broker);
        let broker = Some(broker);
        Self { broker, controller }
    }

    /// The broker, or else the controller.
    pub fn node(&self) -> &B {
        let node = self.broker.as_ref().or(self.controller.as_ref());
        node.expect("a process has a role")
    }

    /// Ends if the process has lost its place in its cluster. It must then be stopped.
    pub async fn failure(&self) -> ClusterError {
        let member = self.broker.as_ref().and_then(Broker::member);
        let quorum = self.controller.as_ref().and_then(Broker::quorum);
        tokio::select! {
            biased;
            Some(error) = OptionFuture::from(quorum.map(|it| it.failure())) => error.into(),
            Some(error) = OptionFuture::from(member.map(|it| it.failure())) => error,
            else => std::future::pending().await,
        }
    }

    /// The first half of a stop. It may be cut short, or left out if the whole cluster stops.
    pub async fn hand_over(&self) {
        let Some(controller) = &self.controller else {
            return leave_cluster(self.node()).await;
        };
        let in_turn = async {
            leave_cluster(self.node()).await;
            hand_over_quorum(controller).await;
        };
        tokio::select! {
            biased;
            () = in_turn => {}
            () = until_majority_is_gone(controller) => {}
        }
    }

    /// The second half, for when it serves no more requests.
    pub async fn close(&self) {
        // First, so that the broker does not take its own controller's stop for an outage.
        self.node().member().inspect(|it| it.leave());
        OptionFuture::from(self.controller.as_ref().map(stop_quorum)).await;
        OptionFuture::from(self.broker.as_ref().map(shut_down)).await;
    }
}

/// Returns once the controller has unfenced the broker.
async fn join<P: Platform>(
    platform: &mut P,
    config: Arc<Config>,
    (network, settings): (NetworkOf<P>, ClusterSettings),
    store: Store,
    events: Events,
    rng: fastrand::Rng,
) -> Result<P::Broker, P::Error> {
    let joining = Joining::start(config, settings, store, network, rng).await?;
    let joining = joining.with_faults(platform.shared_faults());
    let endpoints = platform.bind(&joining.config)?;
    let joined = joining.register(endpoints, events).await?;
    let broker = platform.start_broker(joined.environment, joined.machines, Some(joined.member));
    let taking_part = take_part(&broker, joined.fetcher);
    taking_part.await.map_err(RecoveryError::from)?;
    Ok(broker)
}
