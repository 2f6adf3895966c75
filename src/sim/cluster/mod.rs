//! A cluster for tests: three members on the production wiring, each a [`Sim`] with a filesystem of
//! its own, and a controller that a test can script.

mod controller;
mod probes;

use std::collections::BTreeMap;
use std::ops::Index;
use std::rc::Rc;
use std::sync::Arc;

pub use self::controller::ScriptedController;
pub use self::probes::outcome;
pub use super::links::Trouble;
use super::links::{Links, Listener};
use super::platform::{BROKER_PORT, CONTROLLER_PORT, SimPlatform, host_of};
use super::scheduler::{Pace, Scheduler};
use super::{DEFAULTS, START, Sim};
use crate::broker::RecoveryError;
use crate::broker::cluster::leave_cluster;
use crate::config::Config;
use crate::storage::MemoryFileSystem;

/// The controller's node id.
pub const CONTROLLER: i32 = 0;
pub const BROKERS: [i32; 3] = [1, 2, 3];
/// Enough for a follower to end a held fetch and a pause, and to fetch again.
const SETTLE_MS: i64 = 2200;

pub struct Cluster {
    pub scheduler: Rc<Scheduler>,
    pub links: Rc<Links>,
    pub controller: Rc<ScriptedController>,
    pub rng: fastrand::Rng,
    /// For the brokers that start from now on.
    pub settings: Vec<(&'static str, &'static str)>,
    pub disks: BTreeMap<i32, Arc<MemoryFileSystem>>,
    running: BTreeMap<i32, Sim>,
}

impl Cluster {
    pub fn new(settings: &[(&'static str, &'static str)]) -> Self {
        Self::with_seed(0, settings)
    }

    pub fn with_seed(seed: u64, settings: &[(&'static str, &'static str)]) -> Self {
        let mut cluster = Self::without_brokers(seed, settings);
        BROKERS.into_iter().for_each(|id| cluster.start(id));
        cluster
    }

    pub fn without_brokers(seed: u64, settings: &[(&'static str, &'static str)]) -> Self {
        let mut rng = fastrand::Rng::with_seed(seed);
        let scheduler = Scheduler::new(START, rng.fork());
        let links = Links::new(scheduler.clone(), rng.fork());
        let controller = ScriptedController::new(scheduler.clone(), settings);
        let served = controller.clone();
        let listener = Listener::new(scheduler.clone(), move |_, it| served.clone().serve(it));
        links.listen((CONTROLLER, CONTROLLER_PORT), listener);
        links.record_requests();
        Self {
            scheduler,
            links,
            controller,
            rng,
            settings: settings.into(),
            disks: BROKERS.map(|id| (id, MemoryFileSystem::new())).into(),
            running: BTreeMap::new(),
        }
    }

    /// Takes a process through start-up as the server does. Nobody can call it yet.
    pub fn join(
        &mut self,
        id: i32,
        file_system: Arc<MemoryFileSystem>,
    ) -> Result<Sim, RecoveryError> {
        let (node_id, voter) = (
            id.to_string(),
            format!("{CONTROLLER}@{}:{CONTROLLER_PORT}", host_of(CONTROLLER)),
        );
        let of_member = [
            ("node.id", &*node_id),
            ("process.roles", "broker"),
            ("controller.quorum.voters", &*voter),
            ("controller.listener.names", "CONTROLLER"),
            ("initial.broker.registration.timeout.ms", "2000"),
            ("offsets.topic.num.partitions", "1"),
            // The default grows by steps that are slow to copy at a power cut.
            ("klamm.journal.bytes", "65536"),
        ];
        let config = Config::from_pairs(&[&DEFAULTS[..], &of_member, &self.settings].concat());
        let process = self.scheduler.new_process(id);
        let mut platform = SimPlatform::new(process.clone(), file_system);
        platform.dial = self.links.dial_from(id);
        let started = process.spawn(Sim::on(platform, config.unwrap().into(), self.rng.fork()));
        process.wait(started).inspect_err(|_| process.kill())
    }

    pub fn start(&mut self, id: i32) {
        let sim = self.join(id, self.disks[&id].clone()).unwrap();
        let listener = Listener::of_node(sim.scheduler.clone(), &sim.broker);
        self.links.listen((id, BROKER_PORT), listener);
        self.running.insert(id, sim);
    }

    /// As `kill -9`, but the controller fences it only when the test says so.
    pub fn kill(&mut self, id: i32) {
        self.links.stop_listening(id);
        self.running.remove(&id);
    }

    /// As `kill`, and only what was synced is sure to survive.
    pub fn cut_power(&mut self, id: i32) {
        self.kill(id);
        let survivor = self.disks[&id].after_power_cut(&mut self.rng);
        self.disks.insert(id, survivor);
    }

    /// Hands its partitions over, and stops cleanly.
    pub fn stop(&mut self, id: i32) {
        let broker = self[id].broker.clone();
        self[id].run(async move { leave_cluster(&broker).await });
        self.links.stop_listening(id);
        self[id].stop();
        self.kill(id);
    }

    /// Cuts every link from and to the other brokers. It can still call the controller.
    pub fn isolate(&self, id: i32) {
        for other in BROKERS {
            self.links.cut(id, other);
            self.links.cut(other, id);
        }
    }

    /// For a broker that was killed.
    pub fn fence_and_start(&mut self, id: i32) {
        self.controller.fence(id);
        self.start(id);
    }

    /// From now on each of the broker's syncs takes up to `max_ms`.
    pub fn slow_down(&self, id: i32, max_ms: i64) {
        self[id].scheduler.set_pace(Pace {
            work_max_ms: max_ms,
            ..Pace::default()
        });
    }

    pub fn advance(&self, duration_ms: i64) {
        self.scheduler.advance(duration_ms);
    }

    /// Lets the brokers learn of the last change and act on it.
    pub fn settle(&self) {
        self.advance(SETTLE_MS);
    }
}

impl Index<i32> for Cluster {
    type Output = Sim;

    fn index(&self, id: i32) -> &Sim {
        &self.running[&id]
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        self.links.stop_listening(CONTROLLER);
        BROKERS.into_iter().for_each(|id| self.kill(id));
        self.scheduler.clear();
    }
}
