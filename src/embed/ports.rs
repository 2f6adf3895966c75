//! Turns port 0 into a port that a broker keeps across restarts.

use std::io;
use std::net::{SocketAddr, UdpSocket};

use tokio::net::TcpSocket;

use crate::config::{Config, resolve};

/// Sockets that are bound and never listen. While the broker is down they refuse connections, and
/// keep the kernel from giving their ports to anyone who asks for a free one.
#[derive(Default)]
pub struct Ports {
    held: Vec<TcpSocket>,
    /// Two processes can hold one TCP port in that way, so the same UDP port says whose it is.
    claims: Vec<UdpSocket>,
}

impl Ports {
    /// A setting that cannot be bound is left as it is, for the start to report.
    pub fn choose(config: &mut Config) -> Self {
        let mut ports = Self::default();
        for listener in config.listeners.iter_mut().filter(|it| it.port == 0) {
            let host = listener.host.as_deref().unwrap_or("0.0.0.0");
            if let Ok(address) = resolve((host, 0)).and_then(|it| ports.hold(it)) {
                listener.port = address.port();
            }
        }
        if let Some(setting) = &mut config.http_listener
            && let Some(host) = setting.strip_suffix(":0")
            && let Ok(address) = resolve(&*setting).and_then(|it| ports.hold(it))
        {
            *setting = format!("{host}:{}", address.port());
        }
        ports.allow_listeners();
        ports
    }

    /// Only Linux lets a listener share its address with such a socket.
    pub fn allow_listeners(&mut self) {
        if !cfg!(target_os = "linux") {
            self.held.clear();
        }
    }

    /// For a port that a cluster which starts at the same moment may want too.
    pub fn claim(&mut self, address: SocketAddr) -> io::Result<SocketAddr> {
        self.claims.push(UdpSocket::bind(address)?);
        self.hold(address)
    }

    pub fn hold(&mut self, address: SocketAddr) -> io::Result<SocketAddr> {
        let socket = match address {
            SocketAddr::V4(_) => TcpSocket::new_v4()?,
            SocketAddr::V6(_) => TcpSocket::new_v6()?,
        };
        socket.set_reuseaddr(true)?;
        socket.bind(address)?;
        let bound = socket.local_addr();
        self.held.push(socket);
        bound
    }
}
