//! The addresses that the host of an ACL stands for.

use std::net::IpAddr;

use ipnet::IpNet;

use crate::metadata::WILDCARD;

#[derive(Debug, thiserror::Error)]
#[error("the host {0:?} is not *, an address, or a range such as 10.0.0.0/8")]
pub struct InvalidHost(String);

/// A host name, which is never looked up, stands for none.
pub fn includes(host: &str, address: IpAddr) -> bool {
    match subnet(host) {
        Some(subnet) => subnet.contains(&address),
        None => host == WILDCARD || host.parse().map(|it: IpAddr| it.to_canonical()) == Ok(address),
    }
}

pub fn check(host: &str) -> Result<(), InvalidHost> {
    if host.is_empty() || host.contains('/') && subnet(host).is_none() {
        return Err(InvalidHost(host.into()));
    }
    Ok(())
}

fn subnet(host: &str) -> Option<IpNet> {
    let (network, length) = host.split_once('/')?;
    let network: IpAddr = network.parse().ok()?;
    // Clients' addresses are canonical, so a range of IPv4 addresses in IPv6 form would hold none.
    let subnet = IpNet::new(network, length.parse().ok()?).ok();
    subnet.filter(|_| network == network.to_canonical())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_host_is_an_address_or_a_range() {
        for (host, inside, outside) in [
            ("10.0.0.1", "10.0.0.1", "10.0.0.10"),
            ("0:0:0:0:0:0:0:1", "::1", "0.0.0.1"),
            ("10.1.2.3/15", "10.0.0.0", "10.2.0.0"),
            ("10.0.0.1/32", "10.0.0.1", "10.0.0.0"),
            ("0.0.0.0/0", "255.0.0.0", "::"),
            ("2001:db8::/32", "2001:db8:1::", "2001:db9::"),
            ("::/0", "::1", "10.0.0.1"),
        ] {
            assert!(includes(host, inside.parse().unwrap()), "{host}");
            assert!(!includes(host, outside.parse().unwrap()), "{host}");
        }
    }
}
