//! Periodic work on all partitions, so that none needs a timer of its own.

use std::time::Duration;

use futures_util::{StreamExt, stream};

use super::node::Broker;
use super::share_state;
use crate::metadata::Topic;
use crate::partition::{
    ApplyRetention, Assignment, Compact, ExpireProducers, FinalFlush, Flush, GetCleanableRatio,
};
use crate::storage::{StorageError, Store};
use crate::types::{PartitionId, internal};

/// A log is given a snapshot once a restart would replay more than this.
const REPLAY_MAX_BYTES: u64 = 16 << 20;
/// A snapshot makes four files and takes five more syncs. With so many partitions a stop leaves it out
/// where the next start can replay in one read.
const MANY_PARTITIONS: usize = 500;
const SMALL_REPLAY_BYTES: u64 = 64 << 10;
/// A stop gives up on a disk that has finished no log for this long. The next start replays the rest.
const FLUSH_LIMIT_MS: i64 = 1200;
/// A log's flush begins on the actors' thread, so no more are begun than the pool can take.
const FLUSHING_MAX: usize = 64;
const CHECKPOINT_LIMIT_MS: i64 = 300;
/// About fifty times what a partition costs a checkpoint in CPU time.
const CHECKPOINT_PAUSE_PER_PARTITION: Duration = Duration::from_micros(50);
const CHECKPOINT_PAUSE_MIN: Duration = Duration::from_millis(100);
/// Retention moves on to the next log after this long. One that waits for disk space must not hold
/// up those that would free some.
const REMOVAL_LIMIT_MS: i64 = 1000;

pub fn start_housekeeping<B: Broker>(broker: &B) {
    let config = broker.config();
    let checkpoint_ms = config.log_flush_offset_checkpoint_interval_ms.into();
    every(broker, checkpoint_ms, checkpoint_ms, async |broker: &B| {
        let replay_bytes = REPLAY_MAX_BYTES;
        for id in all_partitions(broker) {
            let _ = broker.ask_partition(id, Flush { replay_bytes }).await;
        }
        checkpoint(broker).await;
    });
    broker.spawn_as("housekeeping", checkpoint_snapshots(broker.clone()));
    if broker.member().is_some() {
        let period_ms = config.replica_high_watermark_checkpoint_interval_ms;
        every(broker, period_ms, period_ms, async |broker: &B| {
            checkpoint(broker).await
        });
    }
    let expiry_ms = config.producer_id_expiration_check_interval_ms.into();
    every(broker, expiry_ms, expiry_ms, async |broker: &B| {
        for id in all_partitions(broker) {
            broker.ask_partition(id, ExpireProducers);
        }
    });
    let (delay_ms, retention_ms) = (
        config.log_initial_task_delay_ms,
        config.log_retention_check_interval_ms,
    );
    every(broker, delay_ms, retention_ms, apply_retention);
    let prune_ms = config.share_state_prune_interval_ms.into();
    every(broker, prune_ms, prune_ms, async |broker: &B| {
        for id in partitions_of(broker, |it| &*it.name == internal::SHARE_STATE) {
            // The next round tries again.
            let _ = share_state::prune(broker, id).await;
        }
    });
    if config.log_cleaner_enable {
        let backoff_ms = config.log_cleaner_backoff_ms;
        every(broker, backoff_ms, backoff_ms, async |broker: &B| {
            while compact_due_logs(broker).await {}
        });
    }
}

/// Otherwise a start after a kill would replay every segment that has rolled since the last period.
async fn checkpoint_snapshots(broker: impl Broker) {
    loop {
        broker.environment().checkpoint_wanted.notified().await;
        checkpoint(&broker).await;
        // Not by the time that it took: it waits longest for the disk when most is being written.
        let pause = CHECKPOINT_PAUSE_PER_PARTITION * broker.metadata().partition_count() as u32;
        broker.sleep(pause.max(CHECKPOINT_PAUSE_MIN)).await;
    }
}

/// One log at a time, which leaves the pool to the syncs.
async fn apply_retention<B: Broker>(broker: &B) {
    for id in partitions_of(broker, |_| true) {
        let applied = broker.ask_partition(id, ApplyRetention);
        broker.within(REMOVAL_LIMIT_MS, applied).await;
    }
}

/// One log at a time, the dirtiest first. Returns whether any was compacted.
async fn compact_due_logs(broker: &impl Broker) -> bool {
    let mut due = Vec::new();
    for id in partitions_of(broker, |topic| topic.config.cleanup_policy.compact) {
        if let Ok(Some(cleanable_ratio)) = broker.ask_partition(id, GetCleanableRatio).await {
            due.push((cleanable_ratio, id));
        }
    }
    due.sort_by(|a, b| b.0.total_cmp(&a.0));
    let mut has_compacted = false;
    for (_, id) in due {
        has_compacted |= broker.ask_partition(id, Compact).await.unwrap_or(false);
    }
    if has_compacted {
        checkpoint(broker).await;
    }
    has_compacted
}

/// Leaves the logs so that the next start replays next to nothing, and no journal.
pub async fn shut_down(broker: &impl Broker) {
    // A hand-over may have been cut short, and no fetcher may write to a log that has been flushed.
    broker.member().inspect(|it| it.leave());
    let partitions = all_partitions(broker);
    let replay_bytes = if partitions.len() > MANY_PARTITIONS {
        SMALL_REPLAY_BYTES
    } else {
        0
    };
    let flush = |id| broker.ask_partition(id, FinalFlush(Flush { replay_bytes }));
    let mut unflushed_count = partitions.len();
    let mut flushes = stream::iter(partitions)
        .map(flush)
        .buffer_unordered(FLUSHING_MAX);
    while let Some(Some(flushed)) = broker.within(FLUSH_LIMIT_MS, flushes.next()).await {
        unflushed_count -= usize::from(flushed.is_ok());
    }
    // The controller goes on trusting the logs of a broker that stopped cleanly.
    let clean_epoch = (broker.member().map(|it| it.broker_epoch)).filter(|_| unflushed_count == 0);
    let close = on_store(broker, move |store| {
        store.close()?;
        clean_epoch.map_or(Ok(()), |epoch| store.record_clean_shutdown(epoch))
    });
    broker.within(CHECKPOINT_LIMIT_MS, close).await;
}

fn every<B: Broker>(broker: &B, delay_ms: i64, period_ms: i64, task: impl AsyncFn(&B) + 'static) {
    let [delay, period] = [delay_ms, period_ms].map(|it| Duration::from_millis(it.max(1) as u64));
    let owner = broker.clone();
    broker.spawn_as("housekeeping", async move {
        owner.sleep(delay).await;
        loop {
            task(&owner).await;
            owner.sleep(period).await;
        }
    });
}

fn all_partitions(broker: &impl Broker) -> Vec<PartitionId> {
    let metadata_log = broker.member().is_none().then_some(PartitionId::METADATA);
    (metadata_log
        .into_iter()
        .chain(partitions_of(broker, |_| true)))
    .collect()
}

/// The metadata log belongs to no topic.
fn partitions_of(broker: &impl Broker, is_wanted: fn(&Topic) -> bool) -> Vec<PartitionId> {
    let mut ids = Vec::new();
    for topic in broker.metadata().topics().filter(|it| is_wanted(it)) {
        ids.extend(Assignment::all_of(topic, broker.config().node_id).map(|it| it.id));
    }
    ids
}

async fn checkpoint(broker: &impl Broker) {
    on_store(broker, Store::checkpoint).await;
}

async fn on_store(
    broker: &impl Broker,
    work: impl FnOnce(&Store) -> Result<(), StorageError> + Send + 'static,
) {
    let store = broker.environment().store().clone();
    if let Err(error) = broker.offload(move || work(&store)).await {
        tracing::warn!(actor = "storage", event = "storage.failed", "{error}");
    }
}
