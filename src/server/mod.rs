//! Starts and stops a broker, or a controller, or both.

mod descriptors;
mod key_reader;
mod listeners;
mod platform;

use std::net::SocketAddr;
use std::sync::Arc;

use self::descriptors::Descriptors;
use self::listeners::{BoundListener, ListenerError};
use self::platform::ActorPlatform;
use crate::actors::ActorBroker;
use crate::broker::cluster::ClusterError;
use crate::broker::{Broker, Process, RecoveryError};
use crate::config::Config;
use crate::events::{ALWAYS, Events, Observer, set_thread_node, thread_node};
use crate::faults::{Faults, Links};
use crate::inspect::{HttpListener, ListenError, NodeView, Timelines};
use crate::network::ConnectionLimits;
use crate::protocol::messages::create_topics::CreatableTopic;
use crate::security::TlsError;
use crate::storage::{Disk, OsFileSystem};
use crate::types::ApiResult;

/// A broker that has handed over goes on answering for this long, so that clients are told where to
/// go. librdkafka can hang if a group's coordinator is gone before it has said so.
const REDIRECT_MS: i64 = 1000;

/// What differs between a broker that has a process to itself and one that is a guest in another's.
pub struct Host {
    /// Carries out a `crash` fault.
    pub crash: Box<dyn Fn()>,
    pub observer: Option<Arc<dyn Observer>>,
    pub open_logs_max: usize,
    /// The nodes of a cluster in one process share these three.
    pub faults: Option<Arc<Faults>>,
    pub links: Option<Arc<Links>>,
    pub timelines: Option<Arc<Timelines>>,
}

/// A broker whose actors run on the current actix system.
pub struct Server {
    process: Process<ActorBroker>,
    /// The broker's, and any controller's.
    limits: Vec<ConnectionLimits>,
    pub addresses: Addresses,
    pub view: Option<NodeView>,
}

/// Where a broker listens, with the ports that were bound.
#[derive(Clone, Debug)]
pub struct Addresses {
    /// By name, in the order of `listeners`.
    pub listeners: Vec<(String, SocketAddr)>,
    pub http: Option<SocketAddr>,
    /// If not, the listeners are a controller's.
    pub has_broker: bool,
}

impl Addresses {
    /// Such as `PLAINTEXT://127.0.0.1:9092`.
    pub fn listener_urls(&self) -> Vec<String> {
        let url = |(name, address): &(_, _)| format!("{name}://{address}");
        self.listeners.iter().map(url).collect()
    }

    /// Logs the line that scripts wait for.
    pub fn announce(&self) {
        let addresses = self.listener_urls();
        let http = self.http.map(|it| it.to_string());
        let (actor, event) = match self.has_broker {
            true => ("broker", "broker.ready"),
            false => ("controller", "controller.ready"),
        };
        tracing::info!(
            target: ALWAYS,
            actor,
            event,
            listeners = addresses.join(","),
            http,
            "Klamm {} is ready on {}{}",
            env!("CARGO_PKG_VERSION"),
            addresses.join(", "),
            http.as_ref().map(|it| format!("; watch it at http://{it}")).unwrap_or_default(),
        );
    }
}

/// One line that names the setting at fault and the cure.
#[derive(Debug, thiserror::Error)]
pub enum StartError {
    #[error("cannot start the runtime: {0}")]
    Runtime(std::io::Error),
    #[error(transparent)]
    Listener(#[from] ListenerError),
    #[error("klamm.http.listener: {0}")]
    Http(#[from] ListenError),
    #[error(transparent)]
    Recovery(#[from] RecoveryError),
    #[error(transparent)]
    Tls(#[from] TlsError),
    #[error(transparent)]
    Cluster(#[from] ClusterError),
}

pub fn new_system() -> Result<actix_rt::SystemRunner, StartError> {
    let mut builder = tokio::runtime::Builder::new_current_thread();
    // Each kind of work for the pool has a limit of its own, so that none can crowd out another.
    builder.enable_all();
    let node = thread_node();
    builder.on_thread_start(move || set_thread_node(node));
    let runtime = builder.thread_name("pool").build();
    let runtime = runtime.map_err(StartError::Runtime)?;
    Ok(actix_rt::System::with_tokio_rt(|| runtime))
}

impl Server {
    pub async fn start(config: Config, host: Host) -> Result<Self, StartError> {
        let config = Arc::new(config);
        // First, so that a busy port leaves the disk alone.
        let bind = |all: &[_]| {
            all.iter()
                .map(BoundListener::bind)
                .collect::<Result<Vec<_>, _>>()
        };
        let (listeners, for_controller) = (
            bind(&config.listeners)?,
            bind(&config.controller_listeners)?,
        );
        let http = HttpListener::bind(&config, host.timelines.clone())?;

        let descriptors = Descriptors::share_out(host.open_logs_max);
        let disk = Disk::new(Arc::new(OsFileSystem), descriptors.for_logs);
        let events = Events::new(
            http.iter()
                .map(HttpListener::observer)
                .chain(host.observer.clone()),
        );
        let events = events.with_messages(&config);
        if config.cluster.is_none() {
            // Early clients queue instead of failing. A member's would do better to try another.
            listeners.iter().try_for_each(BoundListener::listen)?;
        }
        let controller_addresses =
            Vec::from_iter(for_controller.iter().map(BoundListener::named_address));
        let mut platform = ActorPlatform {
            listeners,
            controller_listeners: for_controller,
            controller_limits: None,
            connections_max: descriptors.for_connections,
            crash: host.crash.into(),
            faults: host.faults,
            links: host.links,
        };
        let rng = fastrand::Rng::new();
        // Each future that held it would hold a copy, and a debug build would run out of stack.
        let process = Box::pin(Process::start(&mut platform, config, disk, events, rng)).await?;
        let (broker, listeners) = (process.node(), platform.listeners);
        let has_broker = process.broker.is_some();
        if has_broker {
            warn_of_other_cluster(broker.config(), &broker.environment().cluster_id());
        }
        let addresses = Addresses {
            listeners: match has_broker {
                true => listeners.iter().map(BoundListener::named_address).collect(),
                false => controller_addresses,
            },
            http: http.as_ref().map(|http| http.address),
            has_broker,
        };
        let view = http.map(|http| http.serve(broker, &addresses.listeners));
        let view = view.transpose()?;

        let limits = ConnectionLimits::new(broker.config(), descriptors.for_connections);
        listeners::accept_on(listeners, broker, &limits)?;
        Ok(Self {
            process,
            limits: platform
                .controller_limits
                .into_iter()
                .chain([limits])
                .collect(),
            addresses,
            view,
        })
    }

    pub fn faults(&self) -> Arc<Faults> {
        self.process.node().environment().faults.clone()
    }

    /// The answer has one outcome for each topic, in order.
    pub async fn create_topics(
        &self,
        topics: Vec<CreatableTopic>,
    ) -> ApiResult<Vec<ApiResult<()>>> {
        crate::broker::topic_creation::create_topics(self.process.node(), topics, None).await
    }

    /// Ends if the node has lost its place in its cluster. It must then be stopped.
    pub async fn failure(&self) -> ClusterError {
        self.process.failure().await
    }

    pub async fn stop(self) {
        self.hand_over().await;
        self.close().await;
    }

    /// The first half of a stop. It may be cut short, or left out if the whole cluster stops.
    pub async fn hand_over(&self) {
        self.process.hand_over().await;
        let (node, image) = (self.process.node(), self.process.node().metadata());
        let is_active = |id: &i32| image.brokers.get(id).is_some_and(|it| it.is_active());
        let is_replaced = !is_active(&node.config().node_id) && image.brokers.keys().any(is_active);
        if node.member().is_some() && is_replaced {
            node.sleep_ms(REDIRECT_MS).await;
        }
    }

    pub async fn close(self) {
        self.limits.iter().for_each(|it| it.stopping.cancel());
        self.process.close().await;
        tracing::info!(actor = "broker", event = "broker.stopped", "stopped");
    }
}

/// `CLUSTER_ID` is a common name, and may have been set for something else, so this is no refusal.
fn warn_of_other_cluster(config: &Config, found: &str) {
    if let Some(given) = config.cluster_id.as_ref().filter(|it| *it != found) {
        tracing::warn!(
            actor = "broker",
            event = "config.warning",
            "the data belongs to cluster {found}, so the cluster id {given} is not used"
        );
    }
}
