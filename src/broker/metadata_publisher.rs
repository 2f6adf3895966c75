//! Makes the running partitions and coordinators match a new metadata image.

use std::sync::Arc;

use super::environment::Publication;
use super::node::{Broker, Message, start_partitions};
use crate::controller::{Controller, Publish};
use crate::metadata::{MetadataChanged, MetadataImage, Topic};
use crate::partition::{Assignment, Close, Flush, Partition, Reconfigure, Trim};
use crate::storage::StorageError;
use crate::types::{ApiResult, ErrorCode, Handle, PartitionId, Reply};

/// A coordinator that takes longer to load a shard says COORDINATOR_LOAD_IN_PROGRESS meanwhile.
const LOAD_WAIT_MS: i64 = 1000;

/// Asks the controller, and returns once this node's handlers see what the answer tells of.
pub async fn change_metadata<M: Message>(
    broker: &impl Broker,
    message: M,
) -> ApiResult<<Controller as Handle<M>>::Output>
where
    Controller: Handle<M>,
{
    let output = broker.ask_controller(message).await?;
    let (reply, published) = Reply::channel(ErrorCode::NOT_CONTROLLER);
    match broker.environment().publishing.lock().0.back_mut() {
        Some(newest) => newest.waiters.push(reply),
        None => reply.ok(()),
    }
    published.await.map(|()| output)
}

/// Images are published one at a time, and one that is overtaken while it waits is skipped.
pub(super) fn publish(broker: &impl Broker, change: Publish) {
    let queue = &mut broker.environment().publishing.lock().0;
    if let Some(waiting) = queue.get_mut(1) {
        waiting.image = change.image;
        waiting.needs_snapshot |= change.needs_snapshot;
        return;
    }
    queue.push_back(Publication {
        image: change.image,
        needs_snapshot: change.needs_snapshot,
        waiters: Vec::new(),
    });
    if queue.len() == 1 {
        broker.spawn_as("metadata-publisher", serve_queue(broker.clone()));
    }
}

async fn serve_queue(broker: impl Broker) {
    let queue = &broker.environment().publishing;
    let first = || (queue.lock().0.front()).map(|it| (it.image.clone(), it.needs_snapshot));
    while let Some((image, needs_snapshot)) = first() {
        apply(&broker, image.clone()).await;
        if needs_snapshot {
            save_snapshot(&broker, image).await;
        }
        let published = queue.lock().0.pop_front();
        (published.into_iter().flat_map(|it| it.waiters)).for_each(|it| it.ok(()));
    }
}

async fn apply(broker: &impl Broker, image: Arc<MetadataImage>) {
    let old = broker.metadata();
    let mut new_partitions = Vec::new();
    for topic in image.topics() {
        let known = old.topic_by_id(topic.id);
        if known.is_some_and(|known| Arc::ptr_eq(known, topic)) {
            continue;
        }
        let known_count = known.map_or(0, |known| known.partition_count());
        for assignment in Assignment::all_of(topic) {
            if assignment.id.index >= known_count {
                new_partitions.push(assignment);
                continue;
            }
            broker.ask_partition(assignment.id, Reconfigure(assignment));
        }
    }
    // First, because a new topic may take the name, and so the directory, of one that is gone.
    for topic in old.topics().filter(|it| image.topic_by_id(it.id).is_none()) {
        remove(broker, topic).await;
    }
    start_partitions(broker, open(broker, new_partitions).await);
    // Before the handlers, so that the first request to a new coordinator finds it loaded.
    let groups = broker.ask_group_coordinator(MetadataChanged(image.clone()));
    let transactions = broker.ask_txn_coordinator(MetadataChanged(image.clone()));
    let loaded = futures_util::future::join(groups, transactions);
    broker.within(LOAD_WAIT_MS, loaded).await;
    broker.node().set_metadata(image);
}

async fn open(broker: &impl Broker, assignments: Vec<Assignment>) -> Vec<Partition> {
    if assignments.is_empty() {
        return Vec::new();
    }
    let environment = broker.environment();
    let (store, config) = (environment.store.clone(), environment.config.clone());
    let (events, now) = (environment.events.clone(), broker.now());
    let create = move |it| Partition::create(it, &store, config.clone(), events.clone(), now);
    (broker.offload(move || assignments.into_iter().map(create).collect())).await
}

async fn remove(broker: &impl Broker, topic: &Topic) {
    let assignments: Vec<_> = Assignment::all_of(topic).collect();
    let close = |assignment: &Assignment| broker.ask_partition(assignment.id, Close);
    for closed in assignments.iter().map(close).collect::<Vec<_>>() {
        let _ = closed.await;
    }
    assignments
        .iter()
        .for_each(|it| broker.node().stop_partition(it.id));
    let store = broker.environment().store.clone();
    let remove_all = move || {
        for assignment in assignments {
            store.remove(&assignment.name).unwrap_or_else(warn);
        }
    };
    broker.offload(remove_all).await;
}

/// A failure loses nothing, since the log still holds every record.
async fn save_snapshot(broker: &impl Broker, image: Arc<MetadataImage>) {
    // Whatever the durability, a snapshot must never be ahead of the log on disk.
    let flushed = broker.ask_partition(PartitionId::METADATA, Flush { replay_bytes: 0 });
    if flushed.await.is_err() {
        return;
    }
    let (files, now) = (broker.environment().store.metadata_log(), broker.now());
    let id = image.snapshot_id();
    let save = move || files.save_snapshot(&id.file_name(), &image.snapshot(now));
    match broker.offload(save).await {
        Ok(()) => drop(broker.ask_partition(PartitionId::METADATA, Trim(id.end_offset))),
        Err(error) => tracing::warn!(
            actor = "controller",
            event = "metadata.snapshot_failed",
            "{error}"
        ),
    }
}

fn warn(error: StorageError) {
    tracing::warn!(actor = "storage", event = "storage.failed", "{error}");
}
