//! The `Platform` trait, over actors and sockets.

use std::rc::Rc;
use std::sync::Arc;
use std::time::Instant;

use super::StartError;
use super::listeners::{BoundListener, accept_on};
use crate::actors::{ActorBroker, ActorExecutor, SocketNetwork, system_time};
use crate::broker::cluster::Member;
use crate::broker::{Environment, Machines, Platform};
use crate::config::{ClusterSettings, Config};
use crate::faults::{Faults, Links};
use crate::network::ConnectionLimits;
use crate::protocol::messages::broker_registration::BrokerEndpoint;
use crate::raft;
use crate::types::Timestamp;

pub struct ActorPlatform {
    pub listeners: Vec<BoundListener>,
    pub controller_listeners: Vec<BoundListener>,
    /// Apart from the broker's, so that clients cannot crowd the quorum out.
    pub controller_limits: Option<ConnectionLimits>,
    pub connections_max: usize,
    pub crash: Rc<dyn Fn()>,
    pub faults: Option<Arc<Faults>>,
    pub links: Option<Arc<Links>>,
}

impl Platform for ActorPlatform {
    type Broker = ActorBroker;
    type Error = StartError;

    fn now(&self) -> Timestamp {
        system_time()
    }

    fn network(
        &self,
        config: &Config,
        settings: &ClusterSettings,
    ) -> Result<SocketNetwork, StartError> {
        Ok(SocketNetwork::new(config, settings)?.over(self.links.clone()))
    }

    fn shared_faults(&self) -> Option<Arc<Faults>> {
        self.faults.clone()
    }

    fn start_controller(
        &mut self,
        environment: Environment,
        machines: Machines,
    ) -> Result<(ActorBroker, BrokerEndpoint), StartError> {
        let started = Instant::now();
        raft::install(Rc::new(ActorExecutor { started }));
        let endpoint = self.controller_listeners[0].registered(&environment.config);
        let limits = ConnectionLimits::new(&environment.config, self.connections_max);
        let node = self.start_broker(environment, machines, None);
        let listeners = std::mem::take(&mut self.controller_listeners);
        accept_on(listeners, &node, self.controller_limits.insert(limits))?;
        Ok((node, endpoint))
    }

    fn bind(&mut self, config: &Config) -> Result<Vec<BrokerEndpoint>, StartError> {
        let bound = std::mem::take(&mut self.listeners);
        self.listeners = BoundListener::rebind(bound, &config.listeners)?;
        let endpoints = self.listeners.iter().map(|it| it.registered(config));
        Ok(endpoints.collect())
    }

    fn start_broker(
        &mut self,
        environment: Environment,
        machines: Machines,
        member: Option<Member<SocketNetwork>>,
    ) -> ActorBroker {
        ActorBroker::start(environment, machines, member, self.crash.clone())
    }
}
