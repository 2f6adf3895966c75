//! Periodic work on all partitions, so that none needs a timer of its own.

use std::time::Duration;

use futures_util::future::join_all;

use crate::api::Broker;
use crate::partition::{ExpireProducers, Flush};
use crate::types::PartitionId;

/// A log is given a snapshot once a restart would replay more than this.
const REPLAY_MAX_BYTES: u64 = 16 << 20;
/// A stop has two seconds in all. What is not flushed in time is replayed by the next start.
const FLUSH_LIMIT_MS: i64 = 1200;
const CHECKPOINT_LIMIT_MS: i64 = 300;

pub fn keep_house<B: Broker>(broker: &B) {
    let config = broker.config();
    let checkpoint_ms = config.log_flush_offset_checkpoint_interval_ms.into();
    every(broker, checkpoint_ms, async |broker: &B| {
        let replay_bytes = REPLAY_MAX_BYTES;
        for id in all_partitions(broker) {
            broker.ask_partition(id, Flush { replay_bytes });
        }
        checkpoint(broker).await;
    });
    let expiry_ms = config.producer_id_expiration_check_interval_ms.into();
    every(broker, expiry_ms, async |broker: &B| {
        for id in all_partitions(broker) {
            broker.ask_partition(id, ExpireProducers);
        }
    });
}

/// Leaves the logs so that the next start replays nothing.
pub async fn shut_down(broker: &impl Broker) {
    let flush = |id| broker.ask_partition(id, Flush { replay_bytes: 0 });
    let flushed = join_all(all_partitions(broker).into_iter().map(flush));
    broker.within(FLUSH_LIMIT_MS, flushed).await;
    broker.within(CHECKPOINT_LIMIT_MS, checkpoint(broker)).await;
}

fn every<B: Broker>(broker: &B, period_ms: i64, chore: impl AsyncFn(&B) + 'static) {
    let period = Duration::from_millis(period_ms.max(1) as u64);
    let owner = broker.clone();
    broker.spawn(async move {
        loop {
            owner.sleep(period).await;
            chore(&owner).await;
        }
    });
}

fn all_partitions(broker: &impl Broker) -> Vec<PartitionId> {
    let mut ids = vec![PartitionId::METADATA];
    for topic in broker.metadata().topics() {
        ids.extend((0..).map_while(|index| topic.partition_id(index)));
    }
    ids
}

async fn checkpoint(broker: &impl Broker) {
    let store = broker.environment().store.clone();
    if let Err(error) = broker.offload(move || store.checkpoint()).await {
        tracing::warn!(actor = "storage", event = "storage.failed", "{error}");
    }
}
