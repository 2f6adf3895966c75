//! Counts one request against its client's quotas.
//!
//! A request that goes over one is still served. Its reply says for how long the client should pause,
//! and its connection starts no other request for that time, so a client that ignores it gains nothing.

use std::cell::Cell;
use std::future::poll_fn;
use std::rc::Rc;
use std::time::Duration;

use futures_util::future::LocalBoxFuture;

use crate::broker::Broker;
use crate::broker::quotas::Limit;
use crate::metadata::quotas::{Allowance, Quota};
use crate::types::{ApiKey, ApiResult, Client, ErrorCode, Principal, Text};

/// Until when a connection starts no request, by `Broker::elapsed`.
pub type Mute = Rc<Cell<Duration>>;

/// The default counts nothing, at the cost of a branch.
#[derive(Clone, Debug, Default)]
pub struct Meter(Option<Rc<Metered>>);

#[derive(Debug)]
struct Metered {
    user: Text,
    client_id: Text,
    /// By `Quota`.
    allowances: Cell<[Option<Allowance>; 5]>,
    /// KIP-599: the client can be refused for its mutations, and so need not be paused for them.
    is_strict: bool,
    mute: Mute,
}

impl Meter {
    pub(super) fn of(
        (key, version): (ApiKey, i16),
        (principal, client): (&Principal, &Client),
        mute: Option<&Mute>,
        broker: &impl Broker,
    ) -> Self {
        use ApiKey::*;
        let image = broker.metadata();
        if image.quotas.0.is_empty() {
            return Self(None);
        }
        let is_metered = match key {
            CreateTopics | DeleteTopics | CreatePartitions => true,
            // Brokers send these to each other.
            AddPartitionsToTxn => version < 4,
            WriteTxnMarkers
            | InitializeShareGroupState
            | ReadShareGroupState
            | WriteShareGroupState
            | DeleteShareGroupState
            | ReadShareGroupStateSummary => false,
            _ => broker.config().is_broker(),
        };
        let (_, user) = principal.as_str().split_once(':').unwrap_or_default();
        Self(is_metered.then(|| {
            Rc::new(Metered {
                user: user.into(),
                client_id: client.id.clone(),
                allowances: image.quotas.of_client(user, &client.id).into(),
                is_strict: matches!(
                    (key, version),
                    (CreateTopics, 6..) | (DeleteTopics, 5..) | (CreatePartitions, 3..)
                ),
                mute: mute.cloned().unwrap_or_default(),
            })
        }))
    }

    /// For a request that turns out to be another broker's.
    pub fn exempt(&self) {
        self.0.iter().for_each(|it| _ = it.allowances.take());
    }

    pub fn count(&self, quota: Quota, amount: usize, broker: &impl Broker) {
        if let Some(metered) = &self.0 {
            let wait = metered.spend(quota, amount as f64, broker);
            if quota != Quota::Mutations || !metered.is_strict {
                metered.pause(wait, broker);
            }
        }
    }

    /// A larger reply would leave the client waiting for longer than a quota's windows.
    pub fn limit_fetch(&self, max_bytes: i32, broker: &impl Broker) -> i32 {
        let allowance = self
            .0
            .as_ref()
            .and_then(|it| it.allowances.get()[Quota::Fetch as usize]);
        let limit = allowance.map(|it| Limit::of(Quota::Fetch, it.rate, broker.config()));
        limit.map_or(max_bytes, |it| max_bytes.min(it.burst as i32))
    }

    pub(super) fn admit(&self, broker: &impl Broker) -> ApiResult<()> {
        let Some(metered) = self.0.as_ref().filter(|it| it.is_strict) else {
            return Ok(());
        };
        let wait = metered.spend(Quota::Mutations, 0.0, broker);
        metered.pause(wait, broker);
        match wait.is_zero() {
            true => Ok(()),
            false => Err(ErrorCode::THROTTLING_QUOTA_EXCEEDED.into()),
        }
    }

    /// Counts the time for which `work` runs, and not its waits. The client's next reply tells of it.
    pub(super) fn time<'a, T: 'a>(
        self,
        mut work: LocalBoxFuture<'a, T>,
        broker: &'a impl Broker,
    ) -> LocalBoxFuture<'a, T> {
        let Some(metered) = self.0 else {
            return work;
        };
        Box::pin(poll_fn(move |context| {
            let (start, poll) = (broker.elapsed(), work.as_mut().poll(context));
            metered.spend(
                Quota::RequestTime,
                (broker.elapsed() - start).as_secs_f64(),
                broker,
            );
            poll
        }))
    }

    pub(super) fn is_on(&self) -> bool {
        self.0.is_some()
    }

    /// `throttle_time_ms` is a reply's field, which the controller may have set already.
    pub(super) fn tell(&self, throttle_time_ms: Option<&mut i32>, broker: &impl Broker) {
        if let Some((metered, field)) = self.0.as_ref().zip(throttle_time_ms) {
            let window = Duration::from_secs(broker.config().quota_window_size_seconds as u64);
            let wait = metered.spend(Quota::RequestTime, 0.0, broker).min(window);
            metered.pause(
                wait.max(Duration::from_millis((*field).max(0) as u64)),
                broker,
            );
            let left = metered.mute.get().saturating_sub(broker.elapsed());
            *field = left
                .as_micros()
                .div_ceil(1000)
                .try_into()
                .unwrap_or(i32::MAX);
        }
    }
}

impl Metered {
    fn spend(&self, quota: Quota, amount: f64, broker: &impl Broker) -> Duration {
        self.allowances.get()[quota as usize].map_or(Duration::ZERO, |it| {
            let user = it.is_per_user.then_some(&self.user);
            let owner = (quota, user, it.is_per_client_id.then_some(&self.client_id));
            Limit::of(quota, it.rate, broker.config()).spend(owner, amount, broker)
        })
    }

    fn pause(&self, wait: Duration, broker: &impl Broker) {
        if !wait.is_zero() {
            self.mute.set(self.mute.get().max(broker.elapsed() + wait));
        }
    }
}
