//! How many connections an address and a listener may have, and how fast they may come.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::net::IpAddr;
use std::rc::Rc;
use std::time::Duration;

use crate::config::{Config, Listener};

const SECOND: Duration = Duration::from_secs(1);

pub struct ConnectionQuotas {
    max_per_address: u32,
    overrides: BTreeMap<IpAddr, u32>,
    rate: Rate,
    /// By index, with the most connections of each.
    listeners: Vec<(Option<u32>, Rate)>,
    open: Rc<RefCell<Counts>>,
}

type Counts = BTreeMap<Counted, u32>;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Counted {
    Address(IpAddr),
    Listener(usize),
}

/// Counts one connection until it is dropped.
pub struct ConnectionPermit {
    counted: [Counted; 2],
    open: Rc<RefCell<Counts>>,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum TooManyConnections {
    #[error("max.connections.per.ip, or its override, allows this address {0} connections")]
    Address(u32),
    #[error("its listener's max.connections ({0}) is reached")]
    Listener(u32),
}

impl ConnectionQuotas {
    pub fn new(config: &Config) -> Self {
        let of_listener = |Listener { quota, .. }: &Listener| {
            (
                quota.max_connections,
                Rate::new(quota.max_creation_rate.unwrap_or(u32::MAX)),
            )
        };
        Self {
            max_per_address: config.max_connections_per_ip as u32,
            overrides: config.max_connections_per_ip_overrides.limits.clone(),
            rate: Rate::new(config.max_connection_creation_rate as u32),
            listeners: config.listeners.iter().map(of_listener).collect(),
            open: Rc::default(),
        }
    }

    /// How long a new connection must wait. `now` counts from any fixed time.
    pub fn delay(&mut self, listener: usize, now: Duration) -> Duration {
        self.rate
            .delay(now)
            .max(self.listeners[listener].1.delay(now))
    }

    pub fn admit(
        &self,
        listener: usize,
        address: IpAddr,
    ) -> Result<ConnectionPermit, TooManyConnections> {
        let mut open = self.open.borrow_mut();
        let counted = [Counted::Address(address), Counted::Listener(listener)];
        let [of_address, of_listener] = counted.map(|it| open.get(&it).copied().unwrap_or(0));
        let max = *self
            .overrides
            .get(&address)
            .unwrap_or(&self.max_per_address);
        if of_address >= max {
            return Err(TooManyConnections::Address(max));
        }
        if let Some(max) = self.listeners[listener].0.filter(|max| of_listener >= *max) {
            return Err(TooManyConnections::Listener(max));
        }
        for key in counted {
            *open.entry(key).or_default() += 1;
        }
        let open = self.open.clone();
        Ok(ConnectionPermit { counted, open })
    }
}

impl Drop for ConnectionPermit {
    fn drop(&mut self) {
        let mut open = self.open.borrow_mut();
        for key in self.counted {
            if let Some(count @ 2..) = open.remove(&key) {
                open.insert(key, count - 1);
            }
        }
    }
}

/// Lets a second's worth through at once, and spaces out the rest.
struct Rate {
    interval: Duration,
    /// When the connections so far would all have come, had they kept to the rate.
    caught_up: Duration,
}

impl Rate {
    /// As in Kafka, no connection waits for more than a second behind another.
    fn new(per_second: u32) -> Self {
        Self {
            interval: SECOND / per_second.max(1),
            caught_up: Duration::ZERO,
        }
    }

    fn delay(&mut self, now: Duration) -> Duration {
        self.caught_up = self.caught_up.max(now) + self.interval;
        self.caught_up.saturating_sub(now + SECOND)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn quotas(settings: &[(&str, &str)]) -> ConnectionQuotas {
        let listeners = [
            ("listeners", "A://:1,B://:2"),
            ("listener.security.protocol.map", "A:PLAINTEXT,B:PLAINTEXT"),
        ];
        ConnectionQuotas::new(&Config::from_pairs(&[&listeners, settings].concat()).unwrap())
    }

    #[test]
    fn a_connection_counts_for_its_address_and_its_listener_until_it_closes() {
        let quotas = quotas(&[
            ("max.connections.per.ip", "0"),
            ("max.connections.per.ip.overrides", "10.0.0.1:2, [::1]:9"),
            ("listener.name.b.max.connections", "1"),
        ]);
        let admit = |listener, address: &str| quotas.admit(listener, address.parse().unwrap());
        assert_eq!(
            admit(0, "10.0.0.2").err(),
            Some(TooManyConnections::Address(0))
        );
        let held = [0, 1].map(|listener| admit(listener, "10.0.0.1").unwrap());
        assert_eq!(
            admit(0, "10.0.0.1").err(),
            Some(TooManyConnections::Address(2))
        );
        assert_eq!(admit(1, "::1").err(), Some(TooManyConnections::Listener(1)));
        drop(held);
        assert!(admit(1, "10.0.0.1").is_ok() && quotas.open.borrow().is_empty());
    }

    #[test]
    fn connections_beyond_the_rate_wait() {
        let mut quotas = quotas(&[
            ("max.connection.creation.rate", "4"),
            ("listener.name.b.max.connection.creation.rate", "2"),
        ]);
        let mut delay_ms = |(listener, second)| quotas.delay(listener, SECOND * second).as_millis();
        let arrivals = [(1, 0), (1, 0), (1, 0), (0, 0), (0, 0), (1, 9)];
        assert_eq!(arrivals.map(&mut delay_ms), [0, 0, 500, 0, 250, 0]);
    }
}
