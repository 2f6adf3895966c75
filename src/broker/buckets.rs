//! How much of its quota each client, address and side of replication has used.
//!
//! Use is a debt that is paid off at the quota's rate. A debt of up to the burst is free, and whoever
//! owes more must wait until it is down to that.

use std::collections::HashMap;
use std::hash::{BuildHasher, Hash, RandomState};
use std::time::Duration;

/// Clients choose their ids, so those beyond this many share one bucket for each rate.
const BUCKETS_MAX: usize = 100_000;
const SWEEP_INTERVAL: Duration = Duration::from_secs(1);
const WAIT_MAX: Duration = Duration::from_millis(i32::MAX as u64);

#[derive(Clone, Copy, Debug)]
pub struct Limit {
    /// By the second.
    pub rate: f64,
    pub burst: f64,
}

impl Limit {
    pub fn new(rate: f64, window_count: i32, window_seconds: i32) -> Self {
        let burst = rate * f64::from(window_count.max(1)) * f64::from(window_seconds);
        Self { rate, burst }
    }
}

#[derive(Default)]
pub struct Buckets {
    /// By a hash of the owner, whose name may be long.
    buckets: HashMap<u64, Bucket>,
    hasher: RandomState,
    next_sweep: Duration,
}

#[derive(Default)]
struct Bucket {
    debt: f64,
    rate: f64,
    updated_at: Duration,
}

impl Bucket {
    fn debt_at(&self, now: Duration) -> f64 {
        (self.debt - self.rate * now.saturating_sub(self.updated_at).as_secs_f64()).max(0.0)
    }
}

impl Buckets {
    pub(super) fn spend(
        &mut self,
        owner: impl Hash,
        limit: Limit,
        amount: f64,
        now: Duration,
    ) -> Duration {
        if self.buckets.len() >= BUCKETS_MAX && now >= self.next_sweep {
            self.buckets.retain(|_, it| it.debt_at(now) > 0.0);
            self.next_sweep = now + SWEEP_INTERVAL;
        }
        let mut key = self.hasher.hash_one(owner);
        if self.buckets.len() >= BUCKETS_MAX && !self.buckets.contains_key(&key) {
            key = limit.rate.to_bits();
        }
        let bucket = self.buckets.entry(key).or_default();
        *bucket = Bucket {
            debt: bucket.debt_at(now) + amount,
            rate: limit.rate,
            updated_at: now,
        };
        let seconds = ((bucket.debt - limit.burst) / limit.rate).max(0.0);
        Duration::try_from_secs_f64(seconds).map_or(WAIT_MAX, |it| it.min(WAIT_MAX))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_debt_beyond_the_burst_is_waited_off_at_the_rate_that_holds_now() {
        let mut buckets = Buckets::default();
        let mut wait = |owner, rate, amount, second| {
            let (limit, now) = (Limit::new(rate, 10, 1), Duration::from_secs(second));
            buckets.spend(owner, limit, amount, now).as_secs()
        };
        assert_eq!(wait("a", 100.0, 1000.0, 0), 0);
        assert_eq!(wait("a", 100.0, 500.0, 0), 5);
        assert_eq!(wait("b", 100.0, 500.0, 0), 0);
        assert_eq!(wait("a", 100.0, 0.0, 2), 3);
        assert_eq!(wait("a", 200.0, 0.0, 2), 0);
        // Silence earns no more than the burst.
        assert_eq!(wait("a", 100.0, 1100.0, 9999), 1);
        assert_eq!(wait("a", 0.0, 1.0, 9999), WAIT_MAX.as_secs());
    }

    #[test]
    fn new_names_neither_grow_the_table_nor_escape_it() {
        let (mut buckets, limit) = (Buckets::default(), Limit::new(1.0, 10, 1));
        let waits = (0..BUCKETS_MAX + 20).map(|it| buckets.spend(it, limit, 1.0, Duration::ZERO));
        assert_eq!(waits.max(), Some(Duration::from_secs(10)));
        assert_eq!(buckets.buckets.len(), BUCKETS_MAX + 1);
        buckets.spend("later", limit, 1.0, Duration::from_secs(30));
        assert_eq!(buckets.buckets.len(), 1);
    }
}
