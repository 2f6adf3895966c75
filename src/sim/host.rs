//! A machine with a disk and a clock, on which a process starts, stops and dies.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::sync::Arc;

use super::DEFAULTS;
use super::broker::{SimBroker, Watcher};
use super::links::{Links, Listener};
use super::platform::{BROKER_PORT, CONTROLLER_PORT, SimPlatform, host_of};
use super::scheduler::Scheduler;
use crate::broker::Process;
use crate::config::Config;
use crate::events::Events;
use crate::storage::{Disk, MemoryFileSystem};

/// The node ids of a cluster. One in both lists has both roles.
#[derive(Clone, Debug)]
pub struct Layout {
    pub controllers: Vec<i32>,
    pub brokers: Vec<i32>,
    /// If not, the controllers are listed as bootstrap servers.
    pub lists_voters: bool,
}

impl Layout {
    pub fn ids(&self) -> Vec<i32> {
        let mut ids = [&self.controllers[..], &self.brokers].concat();
        ids.sort();
        ids.dedup();
        ids
    }

    pub fn config_of(&self, id: i32, settings: &[(&str, &str)]) -> Config {
        let (host, mut roles, mut listeners) = (host_of(id), Vec::new(), Vec::new());
        if self.brokers.contains(&id) {
            roles.push("broker");
            listeners.push(format!("PLAINTEXT://{host}:{BROKER_PORT}"));
        }
        if self.controllers.contains(&id) {
            roles.push("controller");
            listeners.push(format!("CONTROLLER://{host}:{CONTROLLER_PORT}"));
        }
        let address = |id: &i32| match self.lists_voters {
            true => format!("{id}@{}:{CONTROLLER_PORT}", host_of(*id)),
            false => format!("{}:{CONTROLLER_PORT}", host_of(*id)),
        };
        let list = match self.lists_voters {
            true => "controller.quorum.voters",
            false => "controller.quorum.bootstrap.servers",
        };
        let controllers = Vec::from_iter(self.controllers.iter().map(address)).join(",");
        let own = [
            ("node.id", &*id.to_string()),
            ("process.roles", &*roles.join(",")),
            ("listeners", &*listeners.join(",")),
            ("controller.listener.names", "CONTROLLER"),
            ("klamm.controller.listener.enable", "true"),
            ("offsets.topic.num.partitions", "1"),
            // The default grows by steps that are slow to copy at a power cut.
            ("klamm.journal.bytes", "65536"),
            (list, &controllers),
        ];
        Config::from_pairs(&[&DEFAULTS[..], &own, settings].concat()).unwrap()
    }
}

pub struct Host {
    pub id: i32,
    /// For its next start.
    pub config: RefCell<Arc<Config>>,
    pub disk: RefCell<Arc<MemoryFileSystem>>,
    pub scheduler: Rc<Scheduler>,
    pub watcher: RefCell<Option<Watcher>>,
    pub events: RefCell<Events>,
    /// Why its process has ended by itself, or is about to.
    pub failure: RefCell<Option<String>>,
    pub start_count: Cell<u32>,
    links: Rc<Links>,
    is_running: Cell<bool>,
    /// It is there before the process is ready.
    controller: RefCell<Option<SimBroker>>,
    ready: RefCell<Option<Rc<Process<SimBroker>>>>,
}

impl Host {
    pub fn new(config: Config, scheduler: &Scheduler, links: &Rc<Links>) -> Rc<Self> {
        Rc::new(Self {
            id: config.node_id,
            scheduler: scheduler.new_process(config.node_id),
            config: Arc::new(config).into(),
            disk: MemoryFileSystem::new().into(),
            watcher: RefCell::default(),
            events: RefCell::default(),
            failure: RefCell::default(),
            start_count: Cell::default(),
            links: links.clone(),
            is_running: Cell::default(),
            controller: RefCell::default(),
            ready: RefCell::default(),
        })
    }

    pub fn is_running(&self) -> bool {
        self.is_running.get()
    }

    pub fn is_ready(&self) -> bool {
        self.ready.borrow().is_some()
    }

    pub fn broker(&self) -> Option<SimBroker> {
        self.ready.borrow().as_ref()?.broker.clone()
    }

    pub fn controller(&self) -> Option<SimBroker> {
        self.controller.borrow().clone()
    }

    /// The future need not be awaited. It tells whether the process became ready.
    pub fn start(self: &Rc<Self>) -> impl Future<Output = bool> + use<> {
        assert!(!self.is_running.replace(true), "node {} runs", self.id);
        self.failure.take();
        self.start_count.update(|it| it + 1);
        self.links.set_power(self.id, true);
        let host = self.clone();
        let started = self.scheduler.spawn(async move {
            match host.start_process().await {
                Ok(process) => _ = host.scheduler.spawn(host.clone().await_failure(process)),
                Err(failure) => {
                    host.failure.replace(Some(failure));
                    host.kill();
                }
            }
            host.is_ready()
        });
        async { started.await == Ok(true) }
    }

    async fn start_process(self: &Rc<Self>) -> Result<Rc<Process<SimBroker>>, String> {
        let (mut rng, host) = (self.scheduler.fork_rng(), self.clone());
        let mut platform = SimPlatform {
            scheduler: self.scheduler.clone(),
            file_system: self.disk.borrow().clone(),
            dial: self.links.dial_from(self.id),
            watcher: self.watcher.borrow().clone(),
            on_controller: Box::new(move |node| {
                host.listen(CONTROLLER_PORT, node);
                host.controller.replace(Some(node.clone()));
            }),
        };
        let disk = Disk::new(platform.file_system.clone(), [2, 8, 100][rng.usize(..3)]);
        let (config, events) = (self.config.borrow().clone(), self.events.borrow().clone());
        let started = Process::start(&mut platform, config, disk, events, rng).await;
        let process = Rc::new(started.map_err(|it| it.to_string())?);
        if let Some(broker) = &process.broker {
            self.listen(BROKER_PORT, broker);
        }
        self.ready.replace(Some(process.clone()));
        Ok(process)
    }

    fn listen(&self, port: u16, node: &SimBroker) {
        let listener = Listener::of_node(self.scheduler.clone(), node);
        self.links.listen((self.id, port), listener);
    }

    async fn await_failure(self: Rc<Self>, process: Rc<Process<SimBroker>>) {
        let failure = process.failure().await.to_string();
        self.failure.replace(Some(failure));
        self.stop().await;
    }

    /// As SIGTERM. It ends once the process has.
    pub async fn stop(self: &Rc<Self>) {
        let (host, process) = (self.clone(), self.ready.borrow().clone());
        let stopping = async move {
            if let Some(process) = process {
                process.hand_over().await;
                host.close_listeners();
                process.close().await;
            }
            host.kill();
        };
        if self.is_running() {
            let _ = self.scheduler.spawn(stopping).await;
        }
    }

    fn close_listeners(&self) {
        self.links.stop_listening(self.id);
        self.controller.take();
        self.ready.take();
    }

    /// As `kill -9`.
    pub fn kill(&self) {
        self.is_running.set(false);
        self.close_listeners();
        self.scheduler.kill();
    }

    /// It falls silent until its next start, and only what was synced is sure to survive.
    pub fn cut_power(&self) {
        self.links.set_power(self.id, false);
        self.kill();
        let survivor = (self.disk.borrow()).after_power_cut(&mut self.scheduler.fork_rng());
        self.disk.replace(survivor);
    }
}
