//! Whole brokers and clusters for tests, with no actix, socket or real disk: the production wiring,
//! handlers, state machines and storage, on a seeded scheduler, a virtual clock and filesystems in memory.

#[cfg(test)]
mod active_controller;
mod broker;
pub mod client;
#[cfg(test)]
pub mod cluster;
pub mod host;
#[cfg(test)]
mod leadership;
pub mod links;
mod network;
pub mod nodes;
pub mod platform;
#[cfg(test)]
mod random;
pub mod scheduler;

use std::rc::Rc;
use std::sync::Arc;

use futures_util::FutureExt;
use tokio::sync::oneshot;

#[cfg(test)]
pub use self::active_controller::ActiveController;
pub use self::broker::SimBroker;
use self::platform::SimPlatform;
use self::scheduler::Scheduler;
use crate::broker::{Process, RecoveryError};
use crate::config::Config;
use crate::events::Events;
use crate::protocol::{Request, decode_response, encode_request};
use crate::storage::{Disk, MemoryFileSystem};
use crate::types::Timestamp;

pub const START: Timestamp = Timestamp(1_800_000_000_000);
pub const DEFAULTS: [(&str, &str); 4] = [
    ("log.dirs", "/data"),
    ("klamm.disk.reserve.bytes", "16384"),
    ("transaction.state.log.num.partitions", "1"),
    ("group.initial.rebalance.delay.ms", "0"),
];

pub struct Sim {
    pub config: Arc<Config>,
    pub rng: fastrand::Rng,
    pub file_system: Arc<MemoryFileSystem>,
    pub scheduler: Rc<Scheduler>,
    pub broker: SimBroker,
}

/// The future reply to a request. `None` stands for no reply, or a closed connection.
pub type Pending<R> = oneshot::Receiver<Option<<R as Request>::Response>>;

impl Sim {
    pub fn new(settings: &[(&str, &str)]) -> Self {
        Self::with_seed(0, settings)
    }

    pub fn with_seed(seed: u64, settings: &[(&str, &str)]) -> Self {
        let config = Config::from_pairs(&[&DEFAULTS, settings].concat()).unwrap();
        let rng = fastrand::Rng::with_seed(seed);
        Self::start(config.into(), MemoryFileSystem::new(), rng, START)
    }

    fn start(
        config: Arc<Config>,
        file_system: Arc<MemoryFileSystem>,
        mut rng: fastrand::Rng,
        now: Timestamp,
    ) -> Self {
        let platform = SimPlatform::new(Scheduler::new(now, rng.fork()), file_system);
        let started = Self::on(platform, config, rng).now_or_never();
        started.expect("a lone broker waits for nobody").unwrap()
    }

    async fn on(
        mut platform: SimPlatform,
        config: Arc<Config>,
        mut rng: fastrand::Rng,
    ) -> Result<Self, RecoveryError> {
        // So few open files that the cache is always at work.
        let (disk, events) = (
            Disk::new(platform.file_system.clone(), 4),
            Events::default(),
        );
        let process =
            Process::start(&mut platform, config.clone(), disk, events, rng.fork()).await?;
        Ok(Self {
            config,
            rng,
            file_system: platform.file_system,
            scheduler: platform.scheduler,
            broker: process.node().clone(),
        })
    }

    pub fn now(&self) -> Timestamp {
        self.scheduler.now()
    }

    /// As `kill -9` and a start: what was written survives.
    pub fn crash(&mut self) {
        self.start_again(self.file_system.clone());
    }

    /// Only what was synced is sure to survive.
    pub fn cut_power(&mut self) {
        let survivor = self.file_system.after_power_cut(&mut self.rng);
        self.start_again(survivor);
    }

    /// Stops cleanly. `crash` then starts again.
    pub fn stop(&self) {
        let (broker, controller) = (Some(self.broker.clone()), None);
        self.run(async move { Process { broker, controller }.close().await });
    }

    pub fn run<T: 'static>(&self, task: impl Future<Output = T> + 'static) -> T {
        self.wait(self.scheduler.spawn(task))
    }

    fn start_again(&mut self, file_system: Arc<MemoryFileSystem>) {
        self.scheduler.kill();
        *self = Self::start(
            self.config.clone(),
            file_system,
            self.rng.fork(),
            self.now(),
        );
    }

    /// Runs one task for one turn, without moving the clock. False if there is nothing to run.
    pub fn step(&self) -> bool {
        self.scheduler.step()
    }

    pub fn advance(&self, duration_ms: i64) {
        self.scheduler.advance(duration_ms);
    }

    pub fn wait<T>(&self, output: oneshot::Receiver<T>) -> T {
        self.scheduler.wait(output)
    }

    pub fn call<R: Request>(&self, version: i16, request: R) -> R::Response {
        self.wait(self.send(version, request)).expect("a reply")
    }

    /// Sends the request as bytes, on a connection of its own.
    pub fn send<R: Request>(&self, version: i16, request: R) -> Pending<R> {
        let frame = encode_request(&request, version, 0, "sim").into_bytes();
        let (frame, broker) = (frame.unwrap().slice(4..), self.broker.clone());
        self.scheduler.spawn(async move {
            let frame = broker.serve(frame).await?;
            Some(decode_response::<R>(frame, version).unwrap().1)
        })
    }
}

impl Drop for Sim {
    fn drop(&mut self) {
        self.scheduler.kill();
    }
}
