//! Makes the running partitions and coordinators match a new metadata image.

use std::sync::Arc;

use super::cluster::{assign_directories, follow_leader, tell_of_change};
use super::environment::Publication;
use super::node::{Broker, Message, start_partitions};
use crate::controller::{Controller, Publish};
use crate::metadata::{MetadataChanged, MetadataImage, PartitionRegistration, Topic};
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

/// How an image differs from the last, for the replicas on this node.
#[derive(Default)]
struct Changes {
    added: Vec<Assignment>,
    /// Each with what it was.
    changed: Vec<(Assignment, Arc<PartitionRegistration>)>,
    /// As they were.
    removed: Vec<Assignment>,
}

impl Changes {
    fn between<'a>(old: &'a MetadataImage, new: &'a MetadataImage, node_id: i32) -> Self {
        let mut changes = Self::default();
        let is_here = |it: &&Arc<PartitionRegistration>| it.replicas.contains(&node_id);
        let replicas = |topic: Option<&'a Arc<Topic>>| {
            (topic.into_iter()).flat_map(move |it| Assignment::all_of(it, node_id))
        };
        for topic in new.topic_changes_since(old) {
            let has_settings = (topic.old.zip(topic.new))
                .is_some_and(|(old, new)| Arc::ptr_eq(&old.config, &new.config));
            for replica in replicas(topic.new) {
                match old.partition(replica.id).filter(is_here) {
                    None => changes.added.push(replica),
                    Some(was) if has_settings && Arc::ptr_eq(was, &replica.registration) => {}
                    Some(was) => changes.changed.push((replica, was.clone())),
                }
            }
            let is_gone = |it: &Assignment| new.partition(it.id).filter(is_here).is_none();
            changes.removed.extend(replicas(topic.old).filter(is_gone));
        }
        changes
    }
}

async fn apply(broker: &impl Broker, image: Arc<MetadataImage>) {
    let changes = Changes::between(&broker.metadata(), &image, broker.config().node_id);
    for (replica, _) in &changes.changed {
        broker.ask_partition(replica.id, Reconfigure(replica.clone()));
    }
    // First, because a new topic may take the name, and so the directory, of one that is gone.
    remove(broker, &changes.removed, &image).await;
    start_partitions(broker, open(broker, changes.added.clone()).await);
    let groups = broker.ask_group_coordinator(MetadataChanged(image.clone()));
    let transactions = broker.ask_txn_coordinator(MetadataChanged(image.clone()));
    let shares = broker.ask_share_coordinator(MetadataChanged(image.clone()));
    if broker.member().is_some() {
        replicate(broker, &changes, &image);
    } else {
        // So that the first request to a new coordinator finds it loaded. In a cluster a load waits
        // for the followers, whose fetches need this image.
        let loaded = futures_util::future::join3(groups, transactions, shares);
        broker.within(LOAD_WAIT_MS, loaded).await;
    }
    broker.node().set_metadata(image);
}

fn replicate(broker: &impl Broker, changes: &Changes, image: &MetadataImage) {
    for was in &changes.removed {
        if let Some(now) = image.partition(was.id) {
            tell_of_change(broker, &was.name, Some(&was.registration), now, image);
        }
        follow_leader(broker, was.id, Some(was.registration.leader), None);
    }
    for (now, was) in &changes.changed {
        tell_of_change(broker, &now.name, Some(was), &now.registration, image);
        if now.leader_epoch != was.leader_epoch {
            follow_leader(broker, now.id, Some(was.leader), Some(now));
        }
    }
    for now in &changes.added {
        tell_of_change(broker, &now.name, None, &now.registration, image);
        follow_leader(broker, now.id, None, Some(now));
    }
    assign_directories(broker, &changes.added);
}

async fn open(broker: &impl Broker, assignments: Vec<Assignment>) -> Vec<Partition> {
    if assignments.is_empty() {
        return Vec::new();
    }
    let environment = broker.environment();
    let (store, config) = (environment.store().clone(), environment.config.clone());
    let (events, now) = (environment.events.clone(), broker.now());
    let create = move |it| Partition::create(it, &store, config.clone(), events.clone(), now);
    (broker.offload(move || assignments.into_iter().map(create).collect())).await
}

async fn remove(broker: &impl Broker, replicas: &[Assignment], image: &MetadataImage) {
    if replicas.is_empty() {
        return;
    }
    let close = |replica: &Assignment| broker.ask_partition(replica.id, Close);
    for closed in replicas.iter().map(close).collect::<Vec<_>>() {
        let _ = closed.await;
    }
    (replicas.iter()).for_each(|it| broker.node().stop_partition(it.id));
    let ids = replicas.iter().map(|it| it.id);
    let moved = Vec::from_iter(ids.filter(|it| image.partition(*it).is_some()));
    let (store, replicas) = (broker.environment().store().clone(), replicas.to_vec());
    let remove_all = move || {
        let is_forgotten = moved.is_empty() || store.forget_journaled(&moved).map_err(warn).is_ok();
        for replica in replicas {
            if is_forgotten || !moved.contains(&replica.id) {
                store.remove(&replica.name).unwrap_or_else(warn);
            }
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
    let (files, now) = (broker.environment().store().metadata_log(), broker.now());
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
