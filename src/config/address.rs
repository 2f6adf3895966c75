//! Which address a host name in a setting stands for.

use std::io::{self, ErrorKind};
use std::net::{SocketAddr, ToSocketAddrs};

/// As in Java, a name with addresses of both families means the IPv4 one.
pub fn resolve(name: impl ToSocketAddrs) -> io::Result<SocketAddr> {
    let chosen = name.to_socket_addrs()?.min_by_key(SocketAddr::is_ipv6);
    chosen.ok_or(ErrorKind::AddrNotAvailable.into())
}
