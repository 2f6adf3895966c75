//! Starts and stops a broker, or a controller, or both.

mod controller;
mod descriptors;
mod listeners;

use std::net::SocketAddr;
use std::sync::Arc;

use futures_util::future::OptionFuture;

use self::controller::ControllerServer;
use self::descriptors::Descriptors;
use self::listeners::{BoundListener, ListenerError};
use crate::actors::{ActorBroker, SocketNetwork, system_time};
use crate::broker::cluster::{ClusterError, Joining, leave_cluster, take_part};
use crate::broker::quorum::{Directories, QuorumError, hand_over_quorum, until_majority_is_gone};
use crate::broker::{Broker, RecoveryError, recover, shut_down, start_housekeeping};
use crate::config::{ClusterSettings, Config};
use crate::events::{ALWAYS, Events, Observer, set_thread_node, thread_node};
use crate::faults::{Faults, Links};
use crate::inspect::{HttpListener, ListenError, NodeView};
use crate::network::ConnectionLimits;
use crate::protocol::messages::create_topics::CreatableTopic;
use crate::security::TlsError;
use crate::storage::{Disk, OsFileSystem, Store};
use crate::types::ApiResult;

/// The pool runs syncs side by side, and a disk gains little from more than this.
const POOL_THREADS_MAX: usize = 16;

/// What differs between a broker that has a process to itself and one that is a guest in another's.
pub struct Host {
    /// Carries out a `crash` fault.
    pub crash: Box<dyn Fn()>,
    pub observer: Option<Arc<dyn Observer>>,
    pub open_logs_max: usize,
    /// The nodes of a cluster in one process share these two.
    pub faults: Option<Arc<Faults>>,
    pub links: Option<Arc<Links>>,
}

/// A broker whose actors run on the current actix system.
pub struct Server {
    /// In a process that has no broker, the controller's node.
    broker: ActorBroker,
    controller: Option<ControllerServer>,
    limits: ConnectionLimits,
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
    #[error(transparent)]
    Quorum(#[from] QuorumError),
}

pub fn new_system() -> Result<actix_rt::SystemRunner, StartError> {
    let mut builder = tokio::runtime::Builder::new_current_thread();
    builder.enable_all().max_blocking_threads(POOL_THREADS_MAX);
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
        let http = HttpListener::bind(&config)?;

        let descriptors = Descriptors::share_out(host.open_logs_max);
        let disk = Disk::new(Arc::new(OsFileSystem), descriptors.for_logs);
        let events = Events::new(
            http.iter()
                .map(HttpListener::observer)
                .chain(host.observer.clone()),
        );
        let events = events.with_messages(&config);
        let (mut rng, mut controller) = (fastrand::Rng::new(), None);
        let controller_addresses =
            Vec::from_iter(for_controller.iter().map(BoundListener::named_address));
        let (broker, listeners) = match config.cluster.clone() {
            None => {
                // Early clients queue instead of failing. A member's would do better to try another.
                listeners.iter().try_for_each(BoundListener::listen)?;
                let (environment, machines) = recover(config, disk, events, rng, system_time())?;
                let listeners = BoundListener::rebind(listeners, &environment.config.listeners)?;
                (
                    ActorBroker::start(environment, machines, None, host.crash),
                    listeners,
                )
            }
            Some(mut settings) => {
                let network = SocketNetwork::new(&config, &settings)?.over(host.links.clone());
                if config.runs_quorum() {
                    let directories = Directories::open(&config, disk, &mut rng, system_time())?;
                    let (server, starting) = ControllerServer::start(
                        &config,
                        (network.clone(), settings.clone()),
                        (for_controller, descriptors.for_connections),
                        directories,
                        events.clone(),
                    )?;
                    let server = controller.insert(server);
                    if config.is_broker() {
                        let store;
                        (store, settings.controllers) = server.await_quorum(starting).await?;
                        let joining =
                            join(config, (network, settings), store, listeners, events, host);
                        server.unless_failed(joining).await??
                    } else {
                        server.go_on_alone(starting);
                        (server.node.clone(), listeners)
                    }
                } else {
                    let store =
                        Store::open(disk, &config, rng.fork()).map_err(RecoveryError::from)?;
                    join(config, (network, settings), store, listeners, events, host).await?
                }
            }
        };
        let has_broker = broker.config().is_broker();
        if has_broker {
            warn_of_other_cluster(broker.config(), &broker.environment().cluster_id());
            start_housekeeping(&broker);
        }
        let addresses = Addresses {
            listeners: match has_broker {
                true => listeners.iter().map(BoundListener::named_address).collect(),
                false => controller_addresses,
            },
            http: http.as_ref().map(|http| http.address),
            has_broker,
        };
        let view = http.map(|http| http.serve(&broker, &addresses.listeners));
        let view = view.transpose()?;

        let limits = ConnectionLimits::new(broker.config(), descriptors.for_connections);
        listeners::accept_on(listeners, &broker, &limits)?;
        Ok(Self {
            broker,
            controller,
            limits,
            addresses,
            view,
        })
    }

    pub fn faults(&self) -> Arc<Faults> {
        self.broker.environment().faults.clone()
    }

    /// The answer has one outcome for each topic, in order.
    pub async fn create_topics(
        &self,
        topics: Vec<CreatableTopic>,
    ) -> ApiResult<Vec<ApiResult<()>>> {
        crate::broker::topic_creation::create_topics(&self.broker, topics, None).await
    }

    /// Ends if the node has lost its place in its cluster. It must then be stopped.
    pub async fn failure(&self) -> ClusterError {
        let of_broker = OptionFuture::from(self.broker.member().map(|it| it.failure()));
        let of_controller = OptionFuture::from(self.controller.as_ref().map(|it| it.failure()));
        tokio::select! {
            Some(error) = of_broker => error,
            Some(error) = of_controller => error.into(),
            else => std::future::pending().await,
        }
    }

    pub async fn stop(self) {
        self.hand_over().await;
        self.close().await;
    }

    /// The first half of a stop. It may be cut short, or left out if the whole cluster stops.
    pub async fn hand_over(&self) {
        let Some(controller) = &self.controller else {
            return leave_cluster(&self.broker).await;
        };
        tokio::select! {
            biased;
            () = leave_cluster(&self.broker) => hand_over_quorum(&controller.node).await,
            () = until_majority_is_gone(&controller.node) => {}
        }
    }

    pub async fn close(self) {
        self.limits.stopping.cancel();
        OptionFuture::from(self.controller.map(ControllerServer::stop)).await;
        if self.addresses.has_broker {
            shut_down(&self.broker).await;
        }
        tracing::info!(actor = "broker", event = "broker.stopped", "stopped");
    }
}

/// Returns once the controller has unfenced the broker.
async fn join(
    config: Arc<Config>,
    (network, settings): (SocketNetwork, ClusterSettings),
    store: Store,
    listeners: Vec<BoundListener>,
    events: Events,
    host: Host,
) -> Result<(ActorBroker, Vec<BoundListener>), StartError> {
    let joining = Joining::start(config, settings, store, network, fastrand::Rng::new()).await?;
    let joining = joining.with_faults(host.faults);
    let listeners = BoundListener::rebind(listeners, &joining.config.listeners)?;
    let endpoints = Vec::from_iter(listeners.iter().map(|it| it.registered(&joining.config)));
    let joined = joining.register(endpoints, events).await?;
    let member = Some(joined.member);
    let broker = ActorBroker::start(joined.environment, joined.machines, member, host.crash);
    take_part(&broker, joined.fetcher).await?;
    Ok((broker, listeners))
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
