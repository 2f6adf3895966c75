//! The `Network` trait, over sockets.

use std::io::ErrorKind;
use std::ops::RangeInclusive;
use std::time::Duration;

use tokio::net::TcpStream;

use super::clock::system_time;
use crate::broker::cluster::{Network, Peer};
use crate::config::{ClusterSettings, Config, PeerSecurity};
use crate::network::{ClientError, Connection};
use crate::protocol::Request;
use crate::security::{ClientSecurity, TlsError};
use crate::types::{Text, Timestamp};

/// Each caller has a shorter limit of its own.
const NO_LIMIT: Duration = Duration::from_secs(24 * 3600);

#[derive(Clone)]
pub struct SocketNetwork {
    client_id: Text,
    for_controllers: ClientSecurity,
    for_brokers: ClientSecurity,
}

impl SocketNetwork {
    pub fn new(config: &Config, cluster: &ClusterSettings) -> Result<Self, TlsError> {
        let load = |it: &PeerSecurity| ClientSecurity::load(it.tls.as_ref(), it.login.as_ref());
        Ok(Self {
            client_id: format!("broker-{}", config.node_id).into(),
            for_controllers: load(&cluster.for_controllers)?,
            for_brokers: load(&cluster.for_brokers)?,
        })
    }
}

impl Network for SocketNetwork {
    type Connection = Connection;

    async fn connect(&self, peer: Peer, address: &str) -> Result<Connection, ClientError> {
        let security = match peer {
            Peer::Controller => &self.for_controllers,
            Peer::Broker => &self.for_brokers,
        };
        Connection::open(address, "klamm", self.client_id.clone(), NO_LIMIT, security).await
    }

    async fn send<R: Request>(
        &self,
        connection: &mut Connection,
        request: &R,
        spoken: RangeInclusive<i16>,
    ) -> Result<R::Response, ClientError> {
        connection.send(request, spoken).await
    }

    async fn refuses(&self, address: &str) -> bool {
        let connected = TcpStream::connect(address).await;
        connected.is_err_and(|error| error.kind() == ErrorKind::ConnectionRefused)
    }

    fn now(&self) -> Timestamp {
        system_time()
    }

    async fn sleep_ms(&self, duration_ms: i64) {
        actix_rt::time::sleep(Duration::from_millis(duration_ms.max(0) as u64)).await;
    }
}
