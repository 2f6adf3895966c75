//! One life of a broker on a thread of this process, from a start to a stop or a crash.

use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use super::witness::Witness;
use crate::config::Config;
use crate::events::{Observer, set_thread_node};
use crate::faults::control::NodeState;
use crate::faults::{Faults, Links};
use crate::inspect::{NodeView, Timelines};
use crate::server::{Addresses, Host, Server, StartError, new_system};

/// Many brokers share the descriptors of one process, whose limit may be as low as 256.
pub const OPEN_LOGS_MAX: usize = 32;
/// A child process that any thread is starting holds copies of the old sockets and locks until it
/// runs its program, so a restart keeps trying for this long.
const RELEASE_LIMIT: Duration = Duration::from_secs(5);
const RETRY_PAUSE: Duration = Duration::from_millis(20);
const LOOK_EVERY: Duration = Duration::from_millis(1);

/// What a run is given besides its settings.
#[derive(Clone, Default)]
pub struct Surroundings {
    pub witness: Option<Arc<Witness>>,
    pub open_logs_max: usize,
    /// These three are shared by the nodes of a cluster.
    pub faults: Option<Arc<Faults>>,
    pub links: Option<Arc<Links>>,
    pub timelines: Option<Arc<Timelines>>,
}

impl Surroundings {
    /// Puts into a cluster's story what has become of a node or a link.
    pub fn note(&self, text: &str) {
        self.timelines.iter().for_each(|it| it.note(text));
    }

    /// A node's HTTP listener keeps its timeline. Without one, a witness still needs that.
    fn observer(&self, config: &Config) -> Option<Arc<dyn Observer>> {
        let witness: Arc<dyn Observer> = self.witness.clone()?;
        Some(
            match self
                .timelines
                .as_ref()
                .filter(|_| config.http_listener.is_none())
            {
                Some(timelines) => Arc::new([timelines.begin(config.node_id), witness]),
                None => witness,
            },
        )
    }

    fn tell(&self, node_id: i32, state: NodeState, problem: Option<&str>) {
        let (actor, event) = ("cluster", &*format!("node.{state}"));
        self.note(&format!("node {node_id} is {state}"));
        match problem {
            Some(problem) => tracing::error!(actor, event, "node {node_id} has failed: {problem}"),
            None => tracing::info!(actor, event, "node {node_id} is {state}"),
        }
    }
}

pub struct Run {
    life: Life,
    thread: Option<JoinHandle<()>>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Ending {
    Stop,
    /// A stop with no hand-over, for when the whole cluster goes.
    Halt,
    Crash,
}

/// What a run and its owner tell each other.
#[derive(Clone, Default)]
struct Life {
    stop: CancellationToken,
    halt: CancellationToken,
    crash: CancellationToken,
    freeze: watch::Sender<bool>,
    status: watch::Sender<Status>,
}

#[derive(Clone)]
pub struct Status {
    /// What it returns to when it thaws.
    phase: NodeState,
    is_frozen: bool,
    pub started: Option<Started>,
    pub problem: Option<String>,
}

#[derive(Clone)]
pub struct Started {
    pub addresses: Addresses,
    pub faults: Arc<Faults>,
    pub view: Option<NodeView>,
}

impl Default for Status {
    fn default() -> Self {
        Self {
            phase: NodeState::Starting,
            is_frozen: false,
            started: None,
            problem: None,
        }
    }
}

impl Status {
    pub fn state(&self) -> NodeState {
        match self.is_frozen {
            true => NodeState::Frozen,
            false => self.phase,
        }
    }
}

/// Blocks until `look` finds something. It polls, since the caller may be inside any runtime.
pub fn poll<T>(mut look: impl FnMut() -> Option<T>) -> T {
    loop {
        match look() {
            Some(found) => return found,
            None => std::thread::sleep(LOOK_EVERY),
        }
    }
}

impl Run {
    /// Returns at once.
    pub fn spawn(config: Config, surroundings: Surroundings) -> Self {
        Self::spawn_after(None, Life::default(), config, surroundings)
    }

    /// Stops this run unless it is ending already, and becomes the one that follows it.
    pub fn restart(&mut self, config: Config, surroundings: Surroundings) {
        self.order(Ending::Stop);
        let previous = Self {
            life: self.life.clone(),
            thread: self.thread.take(),
        };
        // A halt or a crash that is ordered from now on also cuts short a stop that is under way.
        let mut life = Life {
            halt: previous.life.halt.clone(),
            ..Life::default()
        };
        if !previous.life.crash.is_cancelled() {
            life.crash = previous.life.crash.clone();
        }
        *self = Self::spawn_after(Some(previous), life, config, surroundings);
    }

    fn spawn_after(
        previous: Option<Self>,
        life: Life,
        config: Config,
        surroundings: Surroundings,
    ) -> Self {
        let own = life.clone();
        let live = move || {
            set_thread_node(Some(config.node_id));
            let is_restart = previous.map(|mut it| it.join()).is_some();
            let mut end = End {
                life: &own,
                surroundings: &surroundings,
                node_id: config.node_id,
                outcome: Err("an invariant broke".into()),
            };
            let began = Instant::now();
            end.outcome = loop {
                match own.serve(config.clone(), &surroundings) {
                    Err(_)
                        if is_restart && own.is_starting() && began.elapsed() < RELEASE_LIMIT =>
                    {
                        std::thread::sleep(RETRY_PAUSE);
                    }
                    outcome => break outcome.map_err(|it| it.to_string()),
                }
            };
        };
        let spawned = std::thread::Builder::new().name("klamm".into()).spawn(live);
        let thread = spawned.inspect_err(|error| {
            life.status.send_modify(|status| {
                status.phase = NodeState::Failed;
                status.problem = Some(format!("cannot start a thread: {error}"));
            });
        });
        let thread = thread.ok();
        Self { life, thread }
    }

    pub fn status(&self) -> watch::Receiver<Status> {
        self.life.status.subscribe()
    }

    /// Blocks until it serves, or has failed to.
    pub fn await_start(&self) -> Result<Started, String> {
        poll(|| match &*self.life.status.borrow() {
            it if it.phase == NodeState::Starting => None,
            it => Some(
                it.started
                    .clone()
                    .ok_or(it.problem.clone().unwrap_or_default()),
            ),
        })
    }

    /// Returns at once. A run that is frozen thaws for it.
    pub fn order(&self, ending: Ending) {
        match ending {
            Ending::Stop => self.life.stop.cancel(),
            Ending::Halt => self.life.halt.cancel(),
            Ending::Crash => self.life.crash.cancel(),
        }
        self.set_frozen(false);
    }

    pub fn is_ending(&self) -> bool {
        self.life.stop.is_cancelled() || self.life.crash.is_cancelled()
    }

    /// Returns at once.
    pub fn set_frozen(&self, is_frozen: bool) {
        self.life.freeze.send_replace(is_frozen);
        self.thread.iter().for_each(|it| it.thread().unpark());
    }

    /// Returns once the ports are closed and the directories unlocked.
    pub fn end(&mut self, ending: Ending) {
        self.order(ending);
        self.join();
    }

    fn join(&mut self) {
        // A panic there has been printed, and a second one in a drop would abort the process.
        let _ = self.thread.take().map(JoinHandle::join);
    }
}

impl Drop for Run {
    fn drop(&mut self) {
        if self.thread.is_some() {
            self.end(Ending::Crash);
        }
    }
}

impl Life {
    fn is_starting(&self) -> bool {
        self.status.borrow().phase == NodeState::Starting
    }

    /// On return the system is dropped, and with it every actor, socket, file and thread of the
    /// pool. That alone is a crash.
    fn serve(&self, config: Config, surroundings: &Surroundings) -> Result<NodeState, StartError> {
        let (crash, node_id) = (self.crash.clone(), config.node_id);
        let host = Host {
            crash: Box::new(move || crash.cancel()),
            observer: surroundings.observer(&config),
            timelines: surroundings.timelines.clone(),
            open_logs_max: surroundings.open_logs_max,
            faults: surroundings.faults.clone(),
            links: surroundings.links.clone(),
        };
        let live = async {
            let server = tokio::select! {
                biased;
                () = self.stop.cancelled() => return Ok(NodeState::Stopped),
                () = self.halt.cancelled() => return Ok(NodeState::Stopped),
                server = Server::start(config, host) => server?,
            };
            match surroundings.links {
                Some(_) => surroundings.tell(node_id, NodeState::Running, None),
                None => server.addresses.announce(),
            }
            self.status.send_modify(|status| {
                status.phase = NodeState::Running;
                status.started = Some(Started {
                    addresses: server.addresses.clone(),
                    faults: server.faults(),
                    view: server.view.clone(),
                });
            });
            let outcome = tokio::select! {
                () = self.stop.cancelled() => Ok(NodeState::Stopped),
                () = self.halt.cancelled() => Ok(NodeState::Stopped),
                failure = server.failure() => Err(failure.into()),
            };
            (self.status).send_modify(|status| status.phase = NodeState::Stopping);
            self.halt.run_until_cancelled(server.hand_over()).await;
            server.close().await;
            outcome
        };
        let killed = async {
            self.crash
                .run_until_cancelled(self.obey_freezes(node_id, surroundings))
                .await;
            // Before its connections close, so that the log has the cause before its effects.
            if surroundings.links.is_some() {
                surroundings.tell(node_id, NodeState::Killed, None);
            }
        };
        new_system()?.block_on(async {
            tokio::select! {
                biased;
                () = killed => Ok(NodeState::Killed),
                outcome = live => outcome,
            }
        })
    }

    /// Holds up the whole thread, as SIGSTOP does a process. Returns if a crash ends that.
    async fn obey_freezes(&self, node_id: i32, surroundings: &Surroundings) {
        let mut freeze = self.freeze.subscribe();
        loop {
            drop(freeze.wait_for(|is_frozen| *is_frozen).await);
            surroundings.tell(node_id, NodeState::Frozen, None);
            self.status.send_modify(|status| status.is_frozen = true);
            while *freeze.borrow() {
                std::thread::park();
            }
            if self.crash.is_cancelled() {
                return;
            }
            tracing::info!(
                actor = "cluster",
                event = "node.thawed",
                "node {node_id} thaws"
            );
            surroundings.note(&format!("node {node_id} thaws"));
            self.status.send_modify(|status| status.is_frozen = false);
        }
    }
}

/// Tells of a run's end when it is dropped, so also after a panic.
struct End<'a> {
    life: &'a Life,
    surroundings: &'a Surroundings,
    node_id: i32,
    outcome: Result<NodeState, String>,
}

impl Drop for End<'_> {
    fn drop(&mut self) {
        let (phase, problem) = match self.outcome.clone() {
            Ok(state) => (state, None),
            Err(problem) => (NodeState::Failed, Some(problem)),
        };
        let is_news = phase != NodeState::Killed && !self.life.halt.is_cancelled();
        if self.surroundings.links.is_some() && is_news {
            self.surroundings
                .tell(self.node_id, phase, problem.as_deref());
        }
        self.life.status.send_modify(|status| {
            (status.phase, status.problem, status.is_frozen) = (phase, problem, false);
        });
        (self.surroundings.witness.iter()).for_each(|it| it.note_end());
    }
}
