//! Binds the listeners, and starts a connection actor for each client.

use std::cell::{Cell, RefCell};
use std::io::{self, ErrorKind};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::rc::Rc;
use std::time::{Duration, Instant};

use actix::Actor;
use futures_util::FutureExt;
use tokio::net::{TcpListener, TcpSocket, TcpStream};

use super::key_reader::{KeySetError, read_keys};
use crate::actors::{ActorBroker, ConnectionActor, ListenerContext};
use crate::api::Endpoint;
use crate::broker::Broker;
use crate::broker::quotas::refuses_connection;
use crate::config::{Config, Listener, resolve};
use crate::network::ConnectionLimits;
use crate::protocol::messages::broker_registration::BrokerEndpoint;
use crate::security::{ConnectionQuotas, KeySet, Tls, TlsError};
use crate::types::Text;

const BACKLOG: u32 = 4096;
/// Accepting fails at once for as long as there are no descriptors, so it pauses between tries.
const ACCEPT_RETRY: Duration = Duration::from_millis(100);

#[derive(Debug, thiserror::Error)]
pub enum ListenerError {
    #[error(transparent)]
    Tls(#[from] TlsError),
    #[error(transparent)]
    Keys(#[from] KeySetError),
    #[error("listeners: cannot listen on {name}://{host}:{port}: {source}; {}", cure_for(.source))]
    Bind {
        name: String,
        host: String,
        port: u16,
        source: io::Error,
    },
}

fn cure_for(error: &io::Error) -> &'static str {
    match error.kind() {
        ErrorKind::AddrInUse => "stop the program that uses the port, or choose another",
        ErrorKind::PermissionDenied => "choose a port above 1023",
        _ => "name an address of this machine, or leave the host empty",
    }
}

pub struct BoundListener {
    settings: Listener,
    tls: Option<Tls>,
    keys: Option<KeySet>,
    socket: TcpSocket,
    address: SocketAddr,
}

impl BoundListener {
    pub fn bind(settings: &Listener) -> Result<Self, ListenerError> {
        let port = settings.port;
        let tls = load_tls(settings)?;
        let bound = match &settings.host {
            Some(host) => resolve((&**host, port)).and_then(bind),
            None => {
                bind((Ipv6Addr::UNSPECIFIED, port).into()).or_else(|error| match error.kind() {
                    ErrorKind::AddrInUse => Err(error),
                    _ => bind((Ipv4Addr::UNSPECIFIED, port).into()),
                })
            }
        };
        let (address, socket) = bound.map_err(|source| bind_error(settings, source))?;
        Ok(Self {
            settings: settings.clone(),
            tls,
            keys: load_keys(settings)?,
            socket,
            address,
        })
    }

    /// Until then, clients are refused.
    pub fn listen(&self) -> Result<(), ListenerError> {
        let listening = rustix::net::listen(&self.socket, BACKLOG as i32);
        listening.map_err(|error| bind_error(&self.settings, error.into()))
    }

    /// The metadata log may have changed the listeners since they were bound. A socket whose
    /// address is still wanted is kept, with the clients that wait there.
    pub fn rebind(mut bound: Vec<Self>, wanted: &[Listener]) -> Result<Vec<Self>, ListenerError> {
        let serves = |it: &Self, wanted: &Listener| {
            (&it.settings.name, &it.settings.host) == (&wanted.name, &wanted.host)
                && [0, it.address.port()].contains(&wanted.port)
        };
        bound.retain(|it| wanted.iter().any(|wanted| serves(it, wanted)));
        let rebind = |wanted: &Listener| {
            let Some(mut kept) = bound.extract_if(.., |it| serves(it, wanted)).next() else {
                return Self::bind(wanted);
            };
            if kept.settings.tls != wanted.tls {
                kept.tls = load_tls(wanted)?;
            }
            if kept.settings.sasl != wanted.sasl {
                kept.keys = load_keys(wanted)?;
            }
            kept.settings = wanted.clone();
            Ok(kept)
        };
        wanted.iter().map(rebind).collect()
    }

    pub fn named_address(&self) -> (String, SocketAddr) {
        (self.settings.name.clone(), self.address)
    }

    /// The address for clients. The host is `None` if no setting names one.
    fn advertised(&self) -> (Option<Text>, u16) {
        let is_usable = |host: &&String| !host.parse().is_ok_and(|ip: IpAddr| ip.is_unspecified());
        let hosts = [&self.settings.advertised_host, &self.settings.host];
        let host = hosts.into_iter().flatten().find(is_usable);
        let port = self.settings.advertised_port.filter(|port| *port != 0);
        (
            host.map(|it| it.as_str().into()),
            port.unwrap_or(self.address.port()),
        )
    }

    /// What a member tells its controller. With no host to advertise it gives the machine's name, as Kafka does.
    pub fn registered(&self, config: &Config) -> BrokerEndpoint {
        let (name, (host, port)) = (&self.settings.name, self.advertised());
        BrokerEndpoint {
            name: name.as_str().into(),
            host: host
                .unwrap_or_else(|| rustix::system::uname().nodename().to_string_lossy().into()),
            port,
            security_protocol: config.protocol_of(name) as i16,
        }
    }

    fn open(self) -> Result<OpenListener, ListenerError> {
        let (advertised, title) = (
            self.advertised(),
            format!("{}://{}", self.settings.name, self.address),
        );
        let socket = self.socket.listen(BACKLOG);
        Ok(OpenListener {
            socket: socket.map_err(|source| bind_error(&self.settings, source))?,
            settings: self.settings,
            tls: self.tls,
            keys: self.keys,
            advertised,
            title,
        })
    }
}

struct OpenListener {
    settings: Listener,
    tls: Option<Tls>,
    keys: Option<KeySet>,
    socket: TcpListener,
    advertised: (Option<Text>, u16),
    title: String,
}

impl OpenListener {
    /// With no host to advertise, a client is told the address that it has just reached.
    fn advertised_to(&self, client: &TcpStream) -> io::Result<Endpoint> {
        let (host, port) = self.advertised.clone();
        let host = match host {
            Some(host) => host,
            None => client.local_addr()?.ip().to_canonical().to_string().into(),
        };
        let listener = self.settings.name.as_str().into();
        Ok(Endpoint {
            listener,
            host,
            port,
        })
    }
}

fn bind_error(settings: &Listener, source: io::Error) -> ListenerError {
    ListenerError::Bind {
        name: settings.name.clone(),
        host: settings.host.clone().unwrap_or_default(),
        port: settings.port,
        source,
    }
}

fn load_tls(settings: &Listener) -> Result<Option<Tls>, TlsError> {
    settings.tls.as_ref().map(Tls::load).transpose()
}

fn load_keys(settings: &Listener) -> Result<Option<KeySet>, KeySetError> {
    let oauth = settings.sasl.as_ref().and_then(|it| it.oauth.as_ref());
    oauth.map(read_keys).transpose()
}

fn bind(address: SocketAddr) -> io::Result<(SocketAddr, TcpSocket)> {
    let socket = match address {
        SocketAddr::V4(_) => TcpSocket::new_v4()?,
        SocketAddr::V6(_) => {
            let socket = TcpSocket::new_v6()?;
            rustix::net::sockopt::set_ipv6_v6only(&socket, false)?;
            socket
        }
    };
    socket.set_reuseaddr(true)?;
    socket.bind(address)?;
    Ok((socket.local_addr()?, socket))
}

struct Acceptor {
    broker: ActorBroker,
    limits: ConnectionLimits,
    quotas: RefCell<ConnectionQuotas>,
    started: Instant,
    last_id: Cell<u64>,
}

pub fn accept_on(
    listeners: Vec<BoundListener>,
    broker: &ActorBroker,
    limits: &ConnectionLimits,
) -> Result<(), ListenerError> {
    let acceptor = Rc::new(Acceptor {
        broker: broker.clone(),
        limits: limits.clone(),
        quotas: ConnectionQuotas::new(broker.config()).into(),
        started: Instant::now(),
        last_id: Cell::new(0),
    });
    for (index, listener) in listeners.into_iter().enumerate() {
        let (acceptor, listener) = (acceptor.clone(), listener.open()?);
        broker.spawn(async move {
            let stopping = &acceptor.limits.stopping;
            stopping
                .run_until_cancelled(acceptor.run(index, listener))
                .await;
        });
    }
    Ok(())
}

impl Acceptor {
    async fn run(&self, index: usize, listener: OpenListener) {
        let mut is_failing = false;
        loop {
            let accepted = listener.socket.accept().await;
            let was_failing = std::mem::replace(&mut is_failing, accepted.is_err());
            match accepted {
                Ok((socket, peer)) => {
                    let delay = (self.quotas.borrow_mut()).delay(index, self.started.elapsed());
                    if !delay.is_zero() {
                        self.broker.sleep(delay).await;
                    }
                    // An error here means that the client has gone already.
                    drop(self.admit(index, &listener, socket, peer));
                }
                Err(error) => {
                    if !was_failing {
                        warn(format_args!(
                            "{} cannot accept connections: {error}",
                            listener.title
                        ));
                    }
                    self.broker.sleep(ACCEPT_RETRY).await;
                }
            }
        }
    }

    fn admit(
        &self,
        index: usize,
        listener: &OpenListener,
        socket: TcpStream,
        peer: SocketAddr,
    ) -> io::Result<()> {
        let peer = SocketAddr::new(peer.ip().to_canonical(), peer.port());
        let permit = self.quotas.borrow().admit(index, peer.ip());
        let permit = permit.map_err(|reason| reason.to_string());
        let (permit, slot) = match permit.and_then(|it| Ok((it, self.limits.admit()?))) {
            Ok(both) => both,
            Err(reason) => {
                warn(format_args!("turned {peer} away: {reason}"));
                return Ok(());
            }
        };
        if let Some(delay) = refuses_connection(&self.broker, peer.ip()) {
            warn(format_args!(
                "turned {peer} away: it is over its connection_creation_rate"
            ));
            // As in Kafka, it is closed later, so that the client does not try again at once.
            let closing = self
                .broker
                .sleep(delay)
                .map(|()| drop((socket, permit, slot)));
            self.broker.spawn(closing);
            return Ok(());
        }
        socket.set_nodelay(true)?;
        let context = ListenerContext {
            advertised: listener.advertised_to(&socket)?,
            tls: listener.tls.clone(),
            sasl: listener.settings.sasl.clone(),
            keys: listener.keys.clone(),
            _permit: permit.into(),
        };
        self.last_id.set(self.last_id.get() + 1);
        let (id, broker, limits) = (self.last_id.get(), self.broker.clone(), self.limits.clone());
        ConnectionActor::new(id, (socket, peer), context, broker, limits, slot).start();
        Ok(())
    }
}

fn warn(message: std::fmt::Arguments<'_>) {
    tracing::warn!(
        actor = "listener",
        event = "connection.refused",
        "{message}"
    );
}
