//! The limit that a quota sets, and the use of it.

use std::hash::Hash;
use std::net::IpAddr;
use std::time::Duration;

pub use super::buckets::Limit;
use super::node::Broker;
use crate::config::Config;
use crate::metadata::quotas::Quota;

impl Limit {
    pub fn of(quota: Quota, rate: f64, config: &Config) -> Self {
        let (count, seconds) = (
            config.quota_window_num - 1,
            config.quota_window_size_seconds,
        );
        match quota {
            Quota::Mutations => Self::new(
                rate,
                config.controller_quota_window_num,
                config.controller_quota_window_size_seconds,
            ),
            Quota::RequestTime => Self::new(rate / 100.0, count, seconds),
            _ => Self::new(rate, count, seconds),
        }
    }

    /// Returns how long `owner` must wait after it has used `amount`.
    pub fn spend(self, owner: impl Hash, amount: f64, broker: &impl Broker) -> Duration {
        (broker.environment().quotas.lock()).spend(owner, self, amount, broker.elapsed())
    }
}

/// `Some` if this address is over its `connection_creation_rate`: the time after which to close.
pub fn refuses_connection(broker: &impl Broker, address: IpAddr) -> Option<Duration> {
    let rate = broker.metadata().quotas.connection_rate(address)?;
    let limit = Limit::of(Quota::Connections, rate, broker.config());
    let wait = Some(limit.spend(address, 1.0, broker)).filter(|it| !it.is_zero())?;
    limit.spend(address, -1.0, broker);
    Some(wait.min(Duration::from_secs(1)))
}
