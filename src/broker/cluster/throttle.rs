//! The throttles that a reassignment sets, so that new replicas leave bandwidth for clients.
//!
//! As in Kafka, all bytes of a listed replica count, but only a follower outside the ISR is held back.

use std::time::Duration;

use crate::broker::node::Broker;
use crate::broker::quotas::Limit;
use crate::config::{FOLLOWER_RATE, LEADER_RATE};
use crate::types::PartitionId;

/// This broker's part in a fetch.
#[derive(Clone, Copy)]
pub enum Throttle {
    /// Of this follower.
    Leader(i32),
    Follower,
}

impl Throttle {
    /// Counts `bytes` of the partition, and returns for how long its follower is to get no more.
    pub fn spend(self, id: PartitionId, bytes: usize, broker: &impl Broker) -> Option<Duration> {
        let (image, config) = (broker.metadata(), broker.config());
        let topic = &image.topic_by_id(id.topic)?.config;
        let (replicas, key, follower) = match self {
            Self::Leader(it) => (
                &topic.leader_replication_throttled_replicas,
                LEADER_RATE,
                it,
            ),
            Self::Follower => (
                &topic.follower_replication_throttled_replicas,
                FOLLOWER_RATE,
                config.node_id,
            ),
        };
        if !replicas.contains(id.index, config.node_id) {
            return None;
        }
        let rate = image
            .broker_settings()
            .into_iter()
            .find_map(|it| it.get(key))?;
        let limit = Limit::new(
            rate.trim().parse().ok()?,
            config.replication_quota_window_num - 1,
            config.replication_quota_window_size_seconds,
        );
        let wait = limit.spend(key, bytes as f64, broker);
        (!wait.is_zero() && !image.partition(id)?.isr.contains(&follower)).then_some(wait)
    }
}
