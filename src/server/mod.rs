//! Starts and stops a broker.

mod housekeeping;
mod listeners;
mod metadata_recovery;
mod recovery;

use std::sync::Arc;

pub use housekeeping::{keep_house, shut_down};
pub use recovery::recover;
use rustix::process::{Resource, getrlimit};

use self::listeners::BoundListener;
use crate::actors::{ActorBroker, ConnectionLimits, system_time};
use crate::config::Config;
use crate::events::{ALWAYS, Events};
use crate::inspect::HttpListener;
use crate::storage::{Disk, OsFileSystem};

/// The pool runs syncs side by side, and a disk gains little from more than this.
const POOL_THREADS_MAX: usize = 16;

/// A broker whose actors run on the current actix system.
pub struct Server {
    broker: ActorBroker,
    limits: ConnectionLimits,
    /// Such as `PLAINTEXT://127.0.0.1:9092`, with the ports that were bound.
    addresses: Vec<String>,
    http_address: Option<String>,
}

pub fn new_system() -> std::io::Result<actix_rt::SystemRunner> {
    let mut builder = tokio::runtime::Builder::new_current_thread();
    builder.enable_all().max_blocking_threads(POOL_THREADS_MAX);
    let runtime = builder.thread_name("pool").build()?;
    Ok(actix_rt::System::with_tokio_rt(|| runtime))
}

impl Server {
    /// An error is one line that names the setting at fault and the cure.
    pub fn start(config: Config) -> Result<Self, String> {
        let config = Arc::new(config);
        // First, so that a busy port leaves the disk alone and early clients queue instead of failing.
        let listeners = config.listeners.iter().map(BoundListener::bind);
        let listeners: Vec<_> = listeners.collect::<Result<_, _>>()?;
        let http = HttpListener::bind(&config)?;

        let descriptors = Descriptors::share_out();
        let disk = Disk::new(Arc::new(OsFileSystem), descriptors.for_logs);
        let events = Events::new(http.as_ref().map(HttpListener::observer));
        let rng = fastrand::Rng::new();
        let (environment, machines) = recover(config.clone(), disk, events, rng, system_time())?;
        let broker = ActorBroker::start(environment, machines);
        keep_house(&broker);
        let http_address = http.as_ref().map(|http| http.address.to_string());
        http.map_or(Ok(()), |http| http.serve(&broker))?;

        let addresses: Vec<_> = listeners.iter().map(ToString::to_string).collect();
        let limits = ConnectionLimits::new(&config, descriptors.for_connections);
        listeners::accept_on(listeners, &broker, &limits);
        Ok(Self {
            broker,
            limits,
            addresses,
            http_address,
        })
    }

    /// Logs the line that scripts wait for.
    pub fn announce(&self) {
        let (addresses, http) = (&self.addresses, self.http_address.as_deref());
        tracing::info!(
            target: ALWAYS,
            actor = "broker",
            event = "broker.ready",
            listeners = addresses.join(","),
            http,
            "Klamm {} is ready on {}{}",
            env!("CARGO_PKG_VERSION"),
            addresses.join(", "),
            http.map(|it| format!("; watch it at http://{it}")).unwrap_or_default(),
        );
    }

    pub async fn stop(self) {
        self.limits.stopping.cancel();
        shut_down(&self.broker).await;
        tracing::info!(actor = "broker", event = "broker.stopped", "stopped");
    }
}

/// Neither clients nor logs can take the descriptors that the other needs.
struct Descriptors {
    for_logs: usize,
    for_connections: usize,
}

impl Descriptors {
    /// For listeners, locks, and the files that the pool opens for a moment.
    const SPARE: usize = 64;

    fn share_out() -> Self {
        let limit = getrlimit(Resource::Nofile).current;
        let limit = limit.map_or(usize::MAX, |limit| limit as usize);
        let for_logs = (limit / 4).clamp(4, 16_384);
        let for_connections = limit.saturating_sub(for_logs + Self::SPARE).max(1);
        Self {
            for_logs,
            for_connections,
        }
    }
}
