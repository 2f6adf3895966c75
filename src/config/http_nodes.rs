//! `klamm.http.nodes`: where each broker of a cluster has its HTTP listener.

use std::collections::BTreeMap;

use super::value::{Kind, Problem, Value, list_items};

/// Each node id with its `host:port`.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct HttpNodes(pub BTreeMap<i32, String>);

impl Value for HttpNodes {
    const KIND: Kind = Kind::List;

    fn parse(text: &str) -> Result<Self, Problem> {
        let mut nodes = BTreeMap::new();
        for item in list_items(text) {
            let cure = || "list each as id@host:port, as in 1@broker-1:9094".into();
            let (id, address) = node(item).ok_or_else(|| Problem::Other(cure()))?;
            if nodes.insert(id, address).is_some() {
                return Err(Problem::Other(format!("list node {id} only once")));
            }
        }
        Ok(Self(nodes))
    }

    fn show(&self) -> Option<String> {
        let items = self.0.iter().map(|(id, address)| format!("{id}@{address}"));
        Some(Vec::from_iter(items).join(","))
    }
}

/// The address goes into URLs, so it is no more than an address.
fn node(item: &str) -> Option<(i32, String)> {
    let (id, address) = item.split_once('@')?;
    let (host, port) = address.rsplit_once(':')?;
    let is_name = |it: char| it.is_ascii_alphanumeric() || "-._".contains(it);
    let is_host = address.parse::<std::net::SocketAddrV6>().is_ok()
        || (!host.is_empty() && host.chars().all(is_name));
    let port = port.parse::<u16>().ok().filter(|it| is_host && *it > 0)?;
    let id = id.parse().ok().filter(|it| *it >= 0)?;
    Some((id, format!("{}:{port}", host.to_ascii_lowercase())))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_ids_with_plain_addresses_are_taken() {
        let parsed = HttpNodes::parse("2@[::1]:9094, 1@Broker-1.example:9094").unwrap();
        assert_eq!(
            parsed.show().unwrap(),
            "1@broker-1.example:9094,2@[::1]:9094"
        );
        for wrong in [
            "a:1",
            "1@a",
            "1@:1",
            "1@a:0",
            "-1@a:1",
            "1@http://a:1",
            "1@a; script-src *:1",
            "1@a:1,1@b:1",
        ] {
            assert!(HttpNodes::parse(wrong).is_err(), "{wrong}");
        }
    }
}
