//! Turns port 0 into a port that a broker keeps across restarts.

use std::io;
use std::net::SocketAddr;

use tokio::net::TcpSocket;

use crate::config::{Config, resolve};

/// Sockets that are bound and never listen. While the broker is down they refuse connections, and
/// keep the kernel from giving their ports to anyone who asks for a free one.
pub struct Ports(Vec<TcpSocket>);

impl Ports {
    /// A setting that cannot be bound is left as it is, for the start to report.
    pub fn choose(config: &mut Config) -> Self {
        let mut ports = Self(Vec::new());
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
        // Only Linux lets a listener share its address with such a socket.
        if !cfg!(target_os = "linux") {
            ports.0.clear();
        }
        ports
    }

    fn hold(&mut self, address: SocketAddr) -> io::Result<SocketAddr> {
        let socket = match address {
            SocketAddr::V4(_) => TcpSocket::new_v4()?,
            SocketAddr::V6(_) => TcpSocket::new_v6()?,
        };
        socket.set_reuseaddr(true)?;
        socket.bind(address)?;
        let bound = socket.local_addr();
        self.0.push(socket);
        bound
    }
}
