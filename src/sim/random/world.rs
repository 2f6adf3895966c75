//! One run's machine: the scheduler, the disk, and the broker while it lives.

use std::cell::{Cell, RefCell};
use std::fmt::{self, Write};
use std::ops::RangeBounds;
use std::rc::Rc;
use std::sync::Arc;

use parking_lot::Mutex;

use super::history::{History, NEVER, Turn};
use crate::broker::{RecoveryError, recover, start_housekeeping};
use crate::config::Config;
use crate::events::Events;
use crate::sim::START;
use crate::sim::broker::SimBroker;
use crate::sim::scheduler::Scheduler;
use crate::storage::{Disk, MemoryFileSystem};

/// Bounds on a run, in virtual time and in steps, far beyond what one takes.
const RUN_MAX_MS: i64 = 60_000;
const RUN_MAX_TURNS: Turn = 2_000_000;

/// A line for each request, reply, fault and change to the disk.
pub type Trace = Arc<Mutex<String>>;

pub struct World {
    pub scheduler: Rc<Scheduler>,
    pub config: Arc<Config>,
    pub rng: RefCell<fastrand::Rng>,
    pub file_system: RefCell<Arc<MemoryFileSystem>>,
    pub broker: RefCell<Option<SimBroker>>,
    pub history: RefCell<History>,
    /// The share of requests that the network mistreats. `None` also makes it instant.
    pub mishap_percent: Cell<Option<u8>>,
    /// Copies of requests that nobody waits for, and that are still to be served.
    pub stray_requests: Cell<usize>,
    /// Until this is cleared, clients go on to new work.
    pub is_busy: Cell<bool>,
    pub crashes_at: Cell<Turn>,
    trace: Option<Trace>,
}

impl World {
    pub fn new(config: Config, mut rng: fastrand::Rng, trace: Option<Trace>) -> Rc<Self> {
        let file_system = MemoryFileSystem::new();
        file_system.trace_into(trace.clone());
        Rc::new(Self {
            scheduler: Scheduler::new(START, rng.fork()),
            config: config.into(),
            rng: rng.into(),
            file_system: file_system.into(),
            broker: RefCell::default(),
            history: RefCell::default(),
            mishap_percent: Cell::new(None),
            stray_requests: Cell::new(0),
            is_busy: Cell::new(true),
            crashes_at: Cell::new(NEVER),
            trace,
        })
    }

    /// Runs until `story` ends.
    pub fn run<T: 'static>(&self, story: impl Future<Output = T> + 'static) -> T {
        let mut ending = self.scheduler.spawn_outside(story);
        loop {
            if let Ok(output) = ending.try_recv() {
                return output;
            }
            let moved = self.scheduler.step() || self.scheduler.fire_next_timer(START + RUN_MAX_MS);
            assert!(moved, "a client waits for ever");
            assert!(self.turn() < RUN_MAX_TURNS, "the run never comes to rest");
            if self.turn() >= self.crashes_at.get() || self.file_system.borrow().is_halted() {
                self.kill_broker();
            }
        }
    }

    pub fn start_broker(&self) -> Result<(), RecoveryError> {
        self.note(format_args!("start"));
        let file_system = self.file_system.borrow().clone();
        let disk = Disk::new(file_system.clone(), self.pick(&[2, 8, 100]));
        let (config, now) = (self.config.clone(), self.scheduler.now());
        let (environment, machines) = recover(config, disk, Events::default(), self.fork(), now)?;
        let broker = SimBroker::start(
            environment,
            machines,
            None,
            self.scheduler.clone(),
            file_system,
        );
        start_housekeeping(&broker);
        self.broker.replace(Some(broker));
        Ok(())
    }

    pub fn kill_broker(&self) {
        self.crashes_at.set(NEVER);
        if self.broker.take().is_some() {
            self.note(format_args!("crash"));
            self.scheduler.kill();
        }
    }

    pub fn cut_power(&self) {
        self.kill_broker();
        self.note(format_args!("power cut"));
        let survivor = self.file_system.borrow().after_power_cut(&mut self.fork());
        self.file_system.replace(survivor);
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

    pub fn sleep(&self, range_ms: impl RangeBounds<i64>) -> impl Future<Output = ()> + 'static {
        let duration_ms = self.rng.borrow_mut().i64(range_ms);
        (self.scheduler).sleep_until(self.scheduler.now() + duration_ms)
    }

    pub fn chance(&self, percent: u8) -> bool {
        self.rng.borrow_mut().u8(..100) < percent
    }

    pub fn below(&self, limit: usize) -> usize {
        self.rng.borrow_mut().usize(..limit)
    }

    pub fn pick<T: Copy>(&self, choices: &[T]) -> T {
        choices[self.below(choices.len())]
    }

    pub fn fork(&self) -> fastrand::Rng {
        self.rng.borrow_mut().fork()
    }
}
