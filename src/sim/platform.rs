//! The `Platform` trait over the seeded scheduler, and what runs openraft's tasks on it.

use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::{LocalBoxFuture, ready};

use super::broker::{SimBroker, Watcher};
use super::network::{Dial, SimNetwork};
use super::scheduler::Scheduler;
use crate::broker::cluster::Member;
use crate::broker::{Environment, Machines, Platform, RecoveryError};
use crate::config::{ClusterSettings, Config};
use crate::faults::Faults;
use crate::protocol::messages::broker_registration::BrokerEndpoint;
use crate::raft::{self, Executor};
use crate::storage::MemoryFileSystem;
use crate::types::Timestamp;

pub const BROKER_PORT: u16 = 9092;
pub const CONTROLLER_PORT: u16 = 9093;

pub fn host_of(node_id: i32) -> String {
    format!("node{node_id}")
}

pub struct SimPlatform {
    pub scheduler: Rc<Scheduler>,
    pub file_system: Arc<MemoryFileSystem>,
    pub dial: Dial,
    pub watcher: Option<Watcher>,
    /// Opens the controller's listener.
    pub on_controller: Box<dyn Fn(&SimBroker)>,
}

impl SimPlatform {
    /// It has no network.
    pub fn new(scheduler: Rc<Scheduler>, file_system: Arc<MemoryFileSystem>) -> Self {
        Self {
            scheduler,
            file_system,
            dial: Rc::new(|_| ready(None).boxed_local()),
            watcher: None,
            on_controller: Box::new(|_| ()),
        }
    }
}

fn endpoint(config: &Config, name: &str, port: u16) -> BrokerEndpoint {
    BrokerEndpoint {
        name: name.into(),
        host: host_of(config.node_id).into(),
        port,
        security_protocol: 0,
    }
}

impl Platform for SimPlatform {
    type Broker = SimBroker;
    type Error = RecoveryError;

    fn now(&self) -> Timestamp {
        self.scheduler.now()
    }

    fn network(&self, _: &Config, _: &ClusterSettings) -> Result<SimNetwork, RecoveryError> {
        let (scheduler, dial) = (self.scheduler.clone(), self.dial.clone());
        Ok(SimNetwork { scheduler, dial })
    }

    fn shared_faults(&self) -> Option<Arc<Faults>> {
        None
    }

    fn start_controller(
        &mut self,
        environment: Environment,
        machines: Machines,
    ) -> Result<(SimBroker, BrokerEndpoint), RecoveryError> {
        raft::install(Rc::new(SimExecutor(self.scheduler.clone())));
        let endpoint = endpoint(&environment.config, "CONTROLLER", CONTROLLER_PORT);
        let node = self.start_broker(environment, machines, None);
        (self.on_controller)(&node);
        Ok((node, endpoint))
    }

    fn bind(&mut self, config: &Config) -> Result<Vec<BrokerEndpoint>, RecoveryError> {
        Ok(vec![endpoint(config, "PLAINTEXT", BROKER_PORT)])
    }

    fn start_broker(
        &mut self,
        environment: Environment,
        machines: Machines,
        member: Option<Member<SimNetwork>>,
    ) -> SimBroker {
        let (scheduler, disk) = (self.scheduler.clone(), self.file_system.clone());
        SimBroker::start(
            environment,
            machines,
            member,
            scheduler,
            disk,
            self.watcher.clone(),
        )
    }
}

/// All controllers share it, so it acts for whichever process is running.
struct SimExecutor(Rc<Scheduler>);

impl Executor for SimExecutor {
    fn spawn(&self, task: LocalBoxFuture<'static, ()>) {
        self.0.of_running_task().spawn(task);
    }

    fn elapsed(&self) -> Duration {
        Duration::from_millis(self.0.of_running_task().elapsed_ms() as u64)
    }

    fn sleep(&self, duration: Duration) -> LocalBoxFuture<'static, ()> {
        let process = self.0.of_running_task();
        let duration_ms = duration.as_micros().div_ceil(1000).min(u32::MAX.into()) as i64;
        process
            .sleep_until(process.now() + duration_ms)
            .boxed_local()
    }

    fn offload(&self, work: Box<dyn FnOnce() + Send>) {
        let process = self.0.of_running_task();
        process.spawn(process.work().map(|_| work()));
    }

    fn rng(&self) -> fastrand::Rng {
        self.0.fork_rng()
    }
}
