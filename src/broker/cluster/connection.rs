//! A connection to another node that is opened when it is needed, and anew after any failure.

use std::cell::RefCell;
use std::ops::RangeInclusive;

use tokio::sync::Notify;

use super::network::{Network, Peer};
use crate::network::ClientError;
use crate::protocol::Request;
use crate::types::Timestamp;

/// The other side closes an idle connection, and a request would be lost to finding that out.
const IDLE_MAX_MS: i64 = 30_000;

/// Where a node is. The epoch changes when another process has taken its place.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Route {
    pub address: String,
    pub epoch: i64,
}

impl Route {
    pub fn new(host: &str, port: i32, epoch: i64) -> Self {
        let address = match host.contains(':') {
            true => format!("[{host}]:{port}"),
            false => format!("{host}:{port}"),
        };
        Self { address, epoch }
    }

    pub fn to(address: &str) -> Self {
        let address = address.into();
        Self { address, epoch: 0 }
    }

    pub fn no_reply(&self, reason: impl Into<String>) -> ClientError {
        ClientError::NoReply {
            address: self.address.clone(),
            reason: reason.into(),
        }
    }
}

/// The controller that leads the metadata log, as far as the metadata fetcher knows.
#[derive(Default)]
pub struct ActiveController {
    route: RefCell<Route>,
    changed: Notify,
}

impl ActiveController {
    pub fn route(&self) -> Route {
        self.route.borrow().clone()
    }

    pub fn set(&self, route: Route) {
        if self.route.replace(route.clone()) != route {
            self.changed.notify_waiters();
        }
    }

    /// An address with no epoch is only being tried, and a request that is given up on may be
    /// carried out twice.
    async fn await_other_than(&self, address: &str) {
        loop {
            self.changed.notified().await;
            let route = self.route.borrow();
            if route.epoch > 0 && route.address != address {
                return;
            }
        }
    }
}

pub struct NodeConnection<N: Network> {
    network: N,
    peer: Peer,
    /// With the time of its last reply.
    open: Option<(Route, N::Connection, Timestamp)>,
}

impl<N: Network> NodeConnection<N> {
    pub fn new(network: &N, peer: Peer) -> Self {
        Self {
            network: network.clone(),
            peer,
            open: None,
        }
    }

    /// It may be cancelled: the connection is kept only once the reply has come.
    pub async fn send<R: Request>(
        &mut self,
        route: &Route,
        request: &R,
        spoken: RangeInclusive<i16>,
        limit_ms: i64,
    ) -> Result<R::Response, ClientError> {
        let network = &self.network;
        let is_fresh = |used: &Timestamp| network.now() - *used < IDLE_MAX_MS;
        let kept = (self.open.take()).filter(|(to, _, used)| to == route && is_fresh(used));
        let exchange = async {
            let mut connection = match kept {
                Some((_, connection, _)) => connection,
                None => Box::pin(network.connect(self.peer, &route.address)).await?,
            };
            let response = network.send(&mut connection, request, spoken).await?;
            Ok((connection, response))
        };
        let (connection, response) = tokio::select! {
            biased;
            exchanged = exchange => exchanged,
            () = network.sleep_ms(limit_ms) => {
                Err(route.no_reply(format!("it was silent for {limit_ms} ms")))
            }
        }?;
        self.open = Some((route.clone(), connection, network.now()));
        Ok(response)
    }

    /// It does not wait out a controller that has been replaced.
    pub async fn send_to_controller<R: Request>(
        &mut self,
        controller: &ActiveController,
        request: &R,
        spoken: RangeInclusive<i16>,
        limit_ms: i64,
    ) -> Result<R::Response, ClientError> {
        let route = controller.route();
        tokio::select! {
            biased;
            response = self.send(&route, request, spoken, limit_ms) => response,
            () = controller.await_other_than(&route.address) => Err(route.no_reply("it is no longer the active controller")),
        }
    }
}

/// Enough for each controller of a quorum to fail in several ways, as they are tried in turn.
const PROBLEMS_KEPT: usize = 32;

/// Logs each problem of a failure that goes on once, and its end.
#[derive(Default)]
pub struct Outage {
    told: Vec<String>,
}

impl Outage {
    pub fn begin(&mut self, actor: &str, work: &str, problem: &impl ToString) {
        let problem = problem.to_string();
        if !self.told.contains(&problem) {
            let event = "peer.failed";
            tracing::warn!(actor, event, "cannot {work}, and keeps trying: {problem}");
            self.told.insert(0, problem);
            self.told.truncate(PROBLEMS_KEPT);
        }
    }

    pub fn end(&mut self, actor: &str, work: &str) {
        if !std::mem::take(&mut self.told).is_empty() {
            tracing::info!(actor, event = "peer.resumed", "can {work} again");
        }
    }
}
