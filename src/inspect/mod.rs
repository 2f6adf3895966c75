//! The HTTP view of a running broker: a JSON API, an event stream, metrics and one web page.
//!
//! The actors' thread only appends events to the `timeline` and answers ordinary messages.
//! Reading logs and making JSON happen on the listener's own threads. In a cluster, the node that
//! is asked puts `questions` to the others' listeners, and joins their steps into one `story`.

mod access;
mod cluster_steps;
mod excerpt;
mod fates;
mod faults;
mod fields;
mod fold;
mod front;
mod history;
mod joining;
mod messages;
mod metrics;
mod nodes;
mod page;
mod peer;
mod problem;
mod questions;
mod remote;
mod replicas;
mod routes;
mod shares;
mod steps;
mod story;
mod stream;
mod strips;
mod timeline;
mod timelines;
mod transactions;
pub mod views;
mod why;

use std::io::{self, ErrorKind};
use std::net::{SocketAddr, TcpListener};
use std::sync::Arc;

use actix_web::dev::Server;
use actix_web::middleware::{NormalizePath, from_fn};
use actix_web::{App, web};
use futures_util::FutureExt;
use futures_util::future::OptionFuture;

use self::access::Access;
use self::excerpt::CrashLogger;
pub use self::excerpt::excerpt;
pub use self::fold::{fold, is_partition};
pub use self::front::{Control, Front, Serving};
pub use self::page::saved_page;
use self::questions::Peers;
use self::remote::Remote;
pub use self::steps::step;
pub use self::timeline::Timeline;
pub use self::timelines::Timelines;
use self::views::Bootstrap;
#[cfg(any(test, fuzzing))]
pub use self::{
    history::{Entry, owner_of},
    nodes::brokers_in,
    replicas::placement_of,
};
use crate::actors::ActorBroker;
use crate::broker::Broker;
use crate::config::{Config, resolve};
use crate::events::Observer;
use crate::faults::Faults;

const CONNECTIONS_MAX: usize = 256;
/// For the requests that read logs.
const READER_THREADS_MAX: usize = 2;

/// Gives a future that serves until it is dropped. As a function it would repeat all the bounds of `HttpServer`.
macro_rules! run_server {
    ($app:expr, $socket:expr) => {
        actix_web::HttpServer::new($app)
            .workers(1)
            .worker_max_blocking_threads($crate::inspect::READER_THREADS_MAX)
            .max_connections($crate::inspect::CONNECTIONS_MAX)
            .h1_allow_half_closed(false)
            .disable_signals()
            .listen($socket)
            .map(|server| $crate::inspect::StoppedOnDrop(Some(server.run())).run())
    };
}
use run_server;

/// What every route has at hand.
struct Inspector {
    bootstrap: Option<Bootstrap>,
    remote: Remote,
    peers: Peers,
    timeline: Arc<Timeline>,
    timelines: Arc<Timelines>,
    faults: Arc<Faults>,
}

/// Lets a cluster's own listener answer as this node does.
#[derive(Clone)]
pub struct NodeView(web::Data<Inspector>);

/// Bound before recovery, so that its timeline sees the replay, and served after it.
pub struct HttpListener {
    socket: TcpListener,
    pub address: SocketAddr,
    timeline: Arc<Timeline>,
    timelines: Arc<Timelines>,
}

#[derive(Debug, thiserror::Error)]
pub enum ListenError {
    #[error("{0:?} is not an address; write it as host:port, as in 127.0.0.1:9094")]
    NotAnAddress(String),
    #[error("{0} is open to other machines; set klamm.http.token, or use 127.0.0.1")]
    Unguarded(String),
    #[error("cannot listen on {address}: {error}; {}, or leave the setting empty", cure(.error))]
    Bind { address: String, error: io::Error },
    #[error(transparent)]
    Serve(io::Error),
}

fn cure(error: &io::Error) -> &'static str {
    match error.kind() {
        ErrorKind::AddrInUse => "stop the program that uses the port, choose another port",
        ErrorKind::PermissionDenied => "choose a port above 1023",
        _ => "name an address of this machine",
    }
}

impl HttpListener {
    /// `None` unless `klamm.http.listener` is set. The nodes of one process share `timelines`.
    pub fn bind(
        config: &Config,
        timelines: Option<Arc<Timelines>>,
    ) -> Result<Option<Self>, ListenError> {
        let Some(setting) = &config.http_listener else {
            return Ok(None);
        };
        let wanted = resolve(setting).map_err(|_| ListenError::NotAnAddress(setting.clone()))?;
        if !wanted.ip().is_loopback() && config.http_token.is_none() {
            return Err(ListenError::Unguarded(setting.clone()));
        }
        let bound = TcpListener::bind(wanted).and_then(|it| Ok((it.local_addr()?, it)));
        let (address, socket) = bound.map_err(|error| ListenError::Bind {
            address: setting.clone(),
            error,
        })?;
        let timelines = timelines.unwrap_or_default();
        Ok(Some(Self {
            socket,
            address,
            timeline: match config.cluster {
                Some(_) => timelines.begin(config.node_id),
                None => Arc::default(),
            },
            timelines,
        }))
    }

    pub fn observer(&self) -> Arc<dyn Observer> {
        let crash_logger = Arc::new(CrashLogger(self.timeline.clone()));
        Arc::new([self.timeline.clone() as Arc<dyn Observer>, crash_logger])
    }

    /// Serves for as long as the actors' system lives.
    pub fn serve(
        self,
        broker: &ActorBroker,
        bound: &[(String, SocketAddr)],
    ) -> Result<NodeView, ListenError> {
        let access = web::Data::new(Access::new(broker.config()));
        let inspector = web::Data::new(Inspector {
            bootstrap: bootstrap(broker.config(), bound),
            remote: Remote::to(broker),
            peers: Peers::of(broker),
            timeline: self.timeline,
            timelines: self.timelines,
            faults: broker.environment().faults.clone(),
        });
        let view = NodeView(inspector.clone());
        let app = move || {
            let app = App::new().app_data(inspector.clone());
            let app = app.app_data(access.clone()).wrap(from_fn(access::guard));
            app.wrap(NormalizePath::trim()).configure(routes::add_all)
        };
        broker.spawn(run_server!(app, self.socket).map_err(ListenError::Serve)?);
        Ok(view)
    }
}

/// The listener that is easiest to use, of those that are `bound` under their names.
fn bootstrap(config: &Config, bound: &[(String, SocketAddr)]) -> Option<Bootstrap> {
    let choices = config.listeners.iter().filter_map(|listener| {
        let (_, address) = bound.iter().find(|(name, _)| *name == listener.name)?;
        let own_host = (!address.ip().is_unspecified()).then(|| address.ip().to_string());
        Some(Bootstrap {
            host: listener.advertised_host.clone().or(own_host),
            port: listener.advertised_port.unwrap_or(address.port()),
            is_secured: listener.tls.is_some() || listener.sasl.is_some(),
        })
    });
    choices.min_by_key(|it| it.is_secured)
}

/// Merely dropping a server would leave its threads running and its port open.
struct StoppedOnDrop(Option<Server>);

impl StoppedOnDrop {
    async fn run(mut self) {
        let outcome = OptionFuture::from(self.0.as_mut()).await;
        self.0 = None;
        if let Some(Err(error)) = outcome {
            tracing::error!(
                actor = "http",
                event = "http.failed",
                "HTTP has stopped: {error}"
            );
        }
    }
}

impl Drop for StoppedOnDrop {
    fn drop(&mut self) {
        if let Some(server) = self.0.take() {
            // The order goes out at once, and one poll carries out a stop that is not graceful.
            drop(server.handle().stop(false));
            tokio::task::unconstrained(server).now_or_never();
        }
    }
}
