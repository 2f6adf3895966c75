//! The addresses that the host of an ACL stands for.

use std::net::IpAddr;

use crate::metadata::WILDCARD;

/// A host name, which is never looked up, stands for none.
pub fn includes(host: &str, address: IpAddr) -> bool {
    if host == WILDCARD {
        return true;
    }
    let Some((network, length)) = subnet(host) else {
        return host.parse().map(|it: IpAddr| it.to_canonical()) == Ok(address);
    };
    let first_bits = |it| left_aligned(it).checked_shr(128 - length);
    network.is_ipv4() == address.is_ipv4() && first_bits(network) == first_bits(address)
}

/// An error is the reason why no ACL may have this host.
pub fn check(host: &str) -> Result<(), String> {
    if host.is_empty() || host.contains('/') && subnet(host).is_none() {
        return Err(format!(
            "the host {host:?} is not *, an address, or a range such as 10.0.0.0/8"
        ));
    }
    Ok(())
}

fn subnet(host: &str) -> Option<(IpAddr, u32)> {
    let (network, length) = host.split_once('/')?;
    let (network, length): (IpAddr, u32) = (network.parse().ok()?, length.parse().ok()?);
    let longest = if network.is_ipv4() { 32 } else { 128 };
    // Clients' addresses are canonical, so a range of IPv4 addresses in IPv6 form would hold none.
    (length <= longest && network == network.to_canonical()).then_some((network, length))
}

fn left_aligned(address: IpAddr) -> u128 {
    match address {
        IpAddr::V4(address) => u128::from(address.to_bits()) << 96,
        IpAddr::V6(address) => address.to_bits(),
    }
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
