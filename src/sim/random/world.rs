//! One run's machines, and the scheduler on which they and the clients take turns.

use std::cell::{Cell, OnceCell, RefCell};
use std::fmt::{self, Write};
use std::ops::RangeBounds;
use std::rc::Rc;
use std::sync::Arc;

use parking_lot::Mutex;

use super::coverage;
use super::history::{History, NEVER, Turn};
use super::invariants::Invariants;
use super::recording::Recorder;
use crate::broker::Broker;
use crate::config::Config;
use crate::sim::host::Host;
use crate::sim::links::Links;
use crate::sim::scheduler::Scheduler;
use crate::sim::{START, SimBroker};
use crate::storage::DiskFault;
use crate::types::{Timestamp, TopicId};

/// Bounds on a run, in virtual time and in steps, far beyond what one takes.
const RUN_MAX_MS: i64 = 60_000;
const RUN_MAX_TURNS: Turn = 4_000_000;
/// Elections and timeouts take hundreds of milliseconds, so all in a cluster is this much slower.
const CLUSTER_TIME_SCALE: i64 = 10;

/// A line for each request, reply, fault and change to a disk.
pub type Trace = Arc<Mutex<String>>;

pub struct World {
    pub scheduler: Rc<Scheduler>,
    /// That of one node. The nodes differ only in who they are.
    pub config: Arc<Config>,
    pub rng: RefCell<fastrand::Rng>,
    pub hosts: Vec<Rc<Host>>,
    pub links: Rc<Links>,
    pub history: RefCell<History>,
    pub invariants: RefCell<Invariants>,
    /// The share of requests that the network mistreats. `None` also makes it instant for clients.
    pub mishap_percent: Cell<Option<u8>>,
    /// Clients' requests, and stray copies of them, that are still to be answered.
    pub open_requests: Cell<usize>,
    /// Until this is cleared, clients go on to new work.
    pub is_busy: Cell<bool>,
    /// With the node's id.
    pub crash_at: Cell<(Turn, i32)>,
    latest_time: Cell<Timestamp>,
    trace: Option<Trace>,
    recorder: OnceCell<Arc<Recorder>>,
}

impl World {
    pub fn new(configs: Vec<Config>, mut rng: fastrand::Rng, trace: Option<Trace>) -> Rc<Self> {
        let scheduler = Scheduler::new(START, rng.fork());
        let links = Links::new(scheduler.clone(), rng.fork());
        let world = Rc::new(Self {
            config: configs[0].clone().into(),
            hosts: Vec::from_iter(
                configs
                    .into_iter()
                    .map(|it| Host::new(it, &scheduler, &links)),
            ),
            scheduler,
            links,
            rng: rng.into(),
            history: RefCell::default(),
            invariants: RefCell::default(),
            mishap_percent: Cell::new(None),
            open_requests: Cell::new(0),
            is_busy: Cell::new(true),
            crash_at: Cell::new((NEVER, 0)),
            latest_time: Cell::new(START),
            trace,
            recorder: OnceCell::new(),
        });
        world.history.borrow_mut().is_of_cluster = !world.is_lone();
        let weak = Rc::downgrade(&world);
        world.links.mishaps.replace(Some(weak.clone()));
        for host in &world.hosts {
            host.disk.borrow().trace_into(world.trace.clone());
            let weak = weak.clone();
            host.watcher.replace(Some(Rc::new(move |broker, partition| {
                let world = weak.upgrade().expect("it outlives its tasks");
                let history = world.history.borrow();
                (world.invariants.borrow_mut()).check_replica(broker, partition, &history);
            })));
        }
        world
    }

    /// Runs until `story` ends.
    pub fn run<T: 'static>(&self, story: impl Future<Output = T> + 'static) -> T {
        let mut ending = self.scheduler.spawn_outside(story);
        let limit = START + RUN_MAX_MS * self.time_scale();
        loop {
            if let Ok(output) = ending.try_recv() {
                return output;
            }
            if !self.scheduler.step() {
                assert!(
                    self.scheduler.fire_next_timer(limit),
                    "a client waits for ever"
                );
                continue;
            }
            assert!(self.turn() < RUN_MAX_TURNS, "the run never comes to rest");
            let (crash_turn, crashing_id) = self.crash_at.get();
            for host in &self.hosts {
                if Some(host.id) == self.scheduler.last_node()
                    && let Some(controller) = host.controller()
                {
                    self.invariants.borrow_mut().check_controller(&controller);
                }
                if self.turn() >= crash_turn && host.id == crashing_id
                    || host.disk.borrow().is_halted()
                {
                    self.kill(host);
                }
            }
        }
    }

    /// Nodes and tasks hold each other, so nothing is freed without this.
    pub fn end(&self) {
        self.hosts.iter().for_each(|it| it.kill());
        self.scheduler.clear();
    }

    pub fn is_lone(&self) -> bool {
        self.config.cluster.is_none()
    }

    pub fn time_scale(&self) -> i64 {
        if self.is_lone() {
            1
        } else {
            CLUSTER_TIME_SCALE
        }
    }

    /// In a cluster, only once it has settled.
    pub fn are_replies_current(&self) -> bool {
        self.is_lone() || self.mishap_percent.get().is_none()
    }

    /// Those that are ready.
    pub fn brokers(&self) -> impl Iterator<Item = (&Rc<Host>, SimBroker)> {
        self.hosts.iter().filter_map(|it| Some((it, it.broker()?)))
    }

    pub fn all_know(&self, topic: TopicId) -> bool {
        let knows = |(_, it): (_, SimBroker)| it.metadata().topic_by_id(topic).is_some();
        self.is_lone() || self.brokers().count() > 0 && self.brokers().all(knows)
    }

    /// The latest that any node's clock has shown. It is to be asked before a clock jumps back.
    pub fn latest_time(&self) -> Timestamp {
        let times = self.hosts.iter().map(|it| it.scheduler.now());
        (self.latest_time).update(|latest| times.fold(latest, Timestamp::max));
        self.latest_time.get()
    }

    pub fn start(&self, host: &Rc<Host>) -> impl Future<Output = bool> + use<> {
        self.announce(format_args!("node {} starts", host.id));
        host.start()
    }

    pub async fn stop(&self, host: &Rc<Host>) {
        self.announce(format_args!("node {} stops", host.id));
        host.stop().await;
    }

    pub fn kill(&self, host: &Host) {
        if self.crash_at.get().1 == host.id {
            self.crash_at.set((NEVER, host.id));
        }
        if host.is_running() {
            self.announce(format_args!("node {} crashes", host.id));
            host.kill();
        }
    }

    pub fn cut_power(&self, host: &Host) {
        self.announce(format_args!("node {} loses power", host.id));
        host.cut_power();
        self.kill(host);
    }

    pub fn inject(&self, host: &Host, fault: DiskFault) {
        let name = format!("{fault:?}");
        self.announce(format_args!("node {} has {name}", host.id));
        coverage::count(name.split(' ').next().unwrap_or_default());
        host.disk.borrow().inject(fault, self.fork());
    }

    /// Is to be called before the run.
    pub fn record(&self) -> &Recorder {
        let recorder = self.recorder.get_or_init(Arc::default);
        (self.hosts.iter()).for_each(|it| _ = it.events.replace(recorder.events()));
        recorder
    }

    /// A note that a saved run shows too.
    pub fn announce(&self, line: fmt::Arguments<'_>) {
        self.note(line);
        (self.recorder.get()).inspect(|it| it.note(self, line.to_string()));
    }

    pub fn note(&self, line: fmt::Arguments<'_>) {
        if let Some(trace) = &self.trace {
            let (time_ms, turn) = (self.scheduler.now() - START, self.turn());
            let _ = writeln!(trace.lock(), "{time_ms} ms, turn {turn}: {line}");
        }
    }

    pub fn turn(&self) -> Turn {
        self.scheduler.turn()
    }

    /// In milliseconds for a lone broker, and longer by the time scale for a cluster.
    pub fn sleep(&self, range: impl RangeBounds<i64>) -> impl Future<Output = ()> + 'static {
        let (scale, mut rng) = (self.time_scale(), self.rng.borrow_mut());
        self.sleep_ms(rng.i64(range) * scale + rng.i64(0..scale))
    }

    pub fn sleep_ms(&self, duration_ms: i64) -> impl Future<Output = ()> + use<> {
        (self.scheduler).sleep_until(self.scheduler.now() + duration_ms)
    }

    pub fn chance(&self, percent: u8) -> bool {
        self.rng.borrow_mut().u8(..100) < percent
    }

    pub fn below(&self, limit: usize) -> usize {
        self.rng.borrow_mut().usize(..limit)
    }

    pub fn pick<T: Clone>(&self, choices: &[T]) -> T {
        choices[self.below(choices.len())].clone()
    }

    pub fn fork(&self) -> fastrand::Rng {
        self.rng.borrow_mut().fork()
    }
}
