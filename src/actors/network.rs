//! The `Network` trait, over sockets.

use std::io::ErrorKind;
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::Duration;

use tokio::net::TcpStream;

use super::clock::system_time;
use crate::broker::cluster::{Network, Peer};
use crate::config::{ClusterSettings, Config, PeerSecurity};
use crate::faults::{Link, Links};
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
    node_id: i32,
    /// In a cluster that runs in one process, whose links can be cut and delayed.
    links: Option<Arc<Links>>,
}

pub struct LinkedConnection {
    /// `None` only while it is dropped.
    connection: Option<Connection>,
    link: Option<(Arc<Links>, Link)>,
}

impl Drop for LinkedConnection {
    fn drop(&mut self) {
        if let Some((links, link)) = &self.link {
            links.close(*link, self.connection.take());
        }
    }
}

impl SocketNetwork {
    pub fn new(config: &Config, cluster: &ClusterSettings) -> Result<Self, TlsError> {
        let load = |it: &PeerSecurity| ClientSecurity::load(it.tls.as_ref(), it.login.as_ref());
        Ok(Self {
            client_id: format!("broker-{}", config.node_id).into(),
            for_controllers: load(&cluster.for_controllers)?,
            for_brokers: load(&cluster.for_brokers)?,
            node_id: config.node_id,
            links: None,
        })
    }

    pub fn over(self, links: Option<Arc<Links>>) -> Self {
        Self { links, ..self }
    }

    fn link_to(&self, address: &str) -> Option<Link> {
        self.links.as_ref()?.link_to(self.node_id, address)
    }

    async fn round_trip<T>(&self, link: Option<Link>, exchange: impl Future<Output = T>) -> T {
        self.cross(link).await;
        let outcome = exchange.await;
        self.cross(link).await;
        outcome
    }

    async fn cross(&self, link: Option<Link>) {
        if let Some((links, link)) = self.links.as_ref().zip(link) {
            // Boxed, so that it does not enlarge the future of every request.
            Box::pin(links.cross(link)).await;
        }
    }
}

impl Network for SocketNetwork {
    type Connection = LinkedConnection;

    async fn connect(&self, peer: Peer, address: &str) -> Result<LinkedConnection, ClientError> {
        let security = match peer {
            Peer::Controller => &self.for_controllers,
            Peer::Broker => &self.for_brokers,
        };
        let link = self.link_to(address);
        let open = async {
            let opened =
                Connection::open(address, "klamm", self.client_id.clone(), NO_LIMIT, security);
            Ok(LinkedConnection {
                connection: Some(opened.await?),
                link: self.links.clone().zip(link),
            })
        };
        self.round_trip(link, open).await
    }

    async fn send<R: Request>(
        &self,
        linked: &mut LinkedConnection,
        request: &R,
        spoken: RangeInclusive<i16>,
    ) -> Result<R::Response, ClientError> {
        let link = linked.link.as_ref().map(|(_, link)| *link);
        let connection = linked.connection.as_mut().expect("it is not yet dropped");
        self.round_trip(link, connection.send(request, spoken))
            .await
    }

    async fn refuses(&self, address: &str) -> bool {
        let connected = self
            .round_trip(self.link_to(address), TcpStream::connect(address))
            .await;
        connected.is_err_and(|error| error.kind() == ErrorKind::ConnectionRefused)
    }

    fn now(&self) -> Timestamp {
        system_time()
    }

    async fn sleep_ms(&self, duration_ms: i64) {
        actix_rt::time::sleep(Duration::from_millis(duration_ms.max(0) as u64)).await;
    }
}
