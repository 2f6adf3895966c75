//! The links between the nodes of a cluster that runs in one process.

use std::collections::BTreeMap;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::watch;

/// Two node ids, the lower one first. A fault holds in both directions.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Link(pub [i32; 2]);

impl Link {
    pub fn between(one: i32, other: i32) -> Self {
        Self([one.min(other), one.max(other)])
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LinkFault {
    /// Nothing passes, not even a refusal or the end of a connection.
    Cut,
    /// In each direction.
    Delay(Duration),
}

pub struct Links {
    /// All nodes are on one machine, so a port tells which is meant.
    node_by_port: BTreeMap<u16, i32>,
    faults: watch::Sender<BTreeMap<Link, LinkFault>>,
    /// The connections that were dropped while their link was cut. No new one opens over such a
    /// link, which bounds them.
    unclosed: Mutex<Vec<(Link, Box<dyn Send>)>>,
}

impl Links {
    pub fn new(node_by_port: BTreeMap<u16, i32>) -> Self {
        Self {
            node_by_port,
            faults: watch::Sender::default(),
            unclosed: Mutex::default(),
        }
    }

    /// `None` if `host:port` is this node's own, or that of a node from outside.
    pub fn link_to(&self, from: i32, address: &str) -> Option<Link> {
        let port = address.rsplit(':').next()?.parse().ok()?;
        let to = *self.node_by_port.get(&port)?;
        (to != from).then(|| Link::between(from, to))
    }

    pub fn fault(&self, link: Link) -> Option<LinkFault> {
        self.faults.borrow().get(&link).copied()
    }

    /// `None` heals them. All change at one moment.
    pub fn set(&self, links: &[Link], fault: Option<LinkFault>) {
        let mut unclosed = self.unclosed.lock();
        self.faults.send_modify(|faults| match fault {
            Some(fault) => faults.extend(links.iter().map(|link| (*link, fault))),
            None => faults.retain(|link, _| !links.contains(link)),
        });
        unclosed.retain(|(link, _)| self.fault(*link) == Some(LinkFault::Cut));
    }

    /// Takes as long as a packet does that sets out now. As with TCP, one that meets a cut arrives
    /// once that has healed. A change of the delay also applies to what is on its way.
    pub async fn cross(&self, link: Link) {
        if self.fault(link).is_none() {
            return;
        }
        let (mut faults, left_at) = (self.faults.subscribe(), tokio::time::Instant::now());
        loop {
            let fault = faults.borrow_and_update().get(&link).copied();
            match fault {
                None => return,
                Some(LinkFault::Cut) => drop(faults.changed().await),
                Some(LinkFault::Delay(delay)) => {
                    let changed = tokio::time::timeout_at(left_at + delay, faults.changed());
                    if changed.await.is_err() {
                        return;
                    }
                }
            }
        }
    }

    /// Closes a connection now, or once its link is no longer cut.
    pub fn close(&self, link: Link, connection: impl Send + 'static) {
        let mut unclosed = self.unclosed.lock();
        if self.fault(link) == Some(LinkFault::Cut) {
            unclosed.push((link, Box::new(connection)));
        }
    }
}

#[cfg(test)]
mod tests {
    use std::pin::pin;
    use std::sync::Arc;

    use futures_util::FutureExt;

    use super::*;

    const LINK: Link = Link([1, 2]);

    fn links() -> Links {
        Links::new([(9092, 1), (9192, 2), (9292, 3)].into())
    }

    #[test]
    fn a_link_is_the_same_from_both_ends() {
        let links = links();
        assert_eq!(links.link_to(1, "127.0.0.1:9192"), Some(LINK));
        assert_eq!(links.link_to(2, "[::1]:9092"), Some(LINK));
        assert_eq!(links.link_to(1, "127.0.0.1:9092"), None);
        assert_eq!(links.link_to(1, "127.0.0.1:7"), None);
    }

    #[tokio::test]
    async fn what_meets_a_fault_arrives_when_it_heals() {
        for fault in [LinkFault::Cut, LinkFault::Delay(Duration::from_secs(3600))] {
            let links = links();
            links.set(&[LINK], Some(fault));
            assert!(links.cross(Link([1, 3])).now_or_never().is_some());
            let mut crossing = pin!(links.cross(LINK));
            assert!(crossing.as_mut().now_or_never().is_none());
            links.set(&[Link([1, 3])], None);
            assert!(crossing.as_mut().now_or_never().is_none());
            links.set(&[LINK], None);
            assert!(crossing.now_or_never().is_some());
        }
    }

    #[test]
    fn the_end_of_a_connection_does_not_pass_a_cut() {
        let (links, connection) = (links(), Arc::new(()));
        links.close(LINK, connection.clone());
        assert_eq!(Arc::strong_count(&connection), 1);
        links.set(&[LINK], Some(LinkFault::Cut));
        links.close(LINK, connection.clone());
        assert_eq!(Arc::strong_count(&connection), 2);
        links.set(&[LINK], None);
        assert_eq!(Arc::strong_count(&connection), 1);
    }
}
