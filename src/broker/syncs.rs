//! Group commit across partitions: the syncs that are asked for together share one.

use super::node::Broker;
use crate::partition::{Flush, Synced};
use crate::storage::SyncJob;
use crate::types::PartitionId;

/// Bounds the journal's frames, whose entries are small.
const GROUP_MAX: usize = 512;
/// A log that is being synced does not wait for the next checkpoint to get a snapshot, once a start
/// would replay more than this. Bulk writes then pay for one about five times a second.
const SYNCED_REPLAY_MAX_BYTES: u64 = 64 << 20;

/// The partition is sent `Synced` afterwards.
pub fn start_sync(broker: &impl Broker, id: PartitionId, job: SyncJob) {
    if !job.can_be_shared() {
        return sync_in_place(broker, id, job);
    }
    let directory = job.log_directory;
    let mut queue = broker.environment().syncs[directory].shared.lock();
    queue.jobs.push_back((id, job));
    if !std::mem::replace(&mut queue.is_being_served, true) {
        // A new task runs after those that are ready, so the rest of a request's partitions join in.
        broker.spawn_as("disk", serve_queue(broker.clone(), directory));
    }
}

fn sync_in_place(broker: &impl Broker, id: PartitionId, job: SyncJob) {
    let (job, owner) = (job.unshared(), broker.clone());
    broker.spawn_as("disk", async move {
        let environment = owner.environment();
        let _turn = environment.syncs[job.log_directory].turns.acquire().await;
        let has_snapshots = job.has_snapshots();
        let replay_bytes = SYNCED_REPLAY_MAX_BYTES;
        if job.replay_bytes > replay_bytes {
            owner.ask_partition(id, Flush { replay_bytes });
        }
        let run = move || {
            let result = job.run();
            Synced { job, result }
        };
        let told = owner.ask_partition(id, owner.sync(run).await);
        if has_snapshots && told.await.is_ok() {
            environment.checkpoint_wanted.notify_one();
        }
    });
}

async fn serve_queue(broker: impl Broker, directory: usize) {
    while let Some(group) = next_group(&broker, directory) {
        let store = broker.environment().store().clone();
        let commit = move || {
            let committed = store.sync_together(directory, group.iter().map(|(_, job)| job));
            (group, committed)
        };
        let (group, committed) = broker.sync(commit).await;
        if !committed.to_flush.is_empty() {
            broker.spawn(flush_in_turn(broker.clone(), committed.to_flush));
        }
        let mut last_told = None;
        for (id, job) in group {
            let result = Ok(());
            match committed.is_durable {
                true => last_told = Some(broker.ask_partition(id, Synced { job, result })),
                false => sync_in_place(&broker, id, job),
            }
        }
        // By then these partitions have asked for what they wrote meanwhile.
        if let Some(answer) = last_told {
            let _ = answer.await;
        }
    }
}

fn next_group(broker: &impl Broker, directory: usize) -> Option<Vec<(PartitionId, SyncJob)>> {
    let mut queue = broker.environment().syncs[directory].shared.lock();
    let count = queue.jobs.len().min(GROUP_MAX);
    queue.is_being_served = count > 0;
    (count > 0).then(|| queue.jobs.drain(..count).collect())
}

/// One log at a time, which leaves the disk to the journal.
async fn flush_in_turn(broker: impl Broker, partitions: Vec<PartitionId>) {
    for id in partitions {
        let replay_bytes = u64::MAX;
        let _ = broker.ask_partition(id, Flush { replay_bytes }).await;
    }
}
