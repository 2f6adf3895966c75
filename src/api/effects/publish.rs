//! Makes the running partitions and coordinators match a new metadata image.

use std::sync::Arc;
use std::time::Duration;

use crate::api::Broker;
use crate::metadata::{Image, MetadataChanged, Topic};
use crate::partition::{Assignment, Close, Partition, Reconfigure, SHORTAGE_RETRY_MS};
use crate::storage::StorageError;

/// One call must end before the next begins.
pub async fn publish(broker: &impl Broker, image: Arc<Image>) {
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
            let change = Reconfigure {
                leader_epoch: assignment.leader_epoch,
                config: assignment.config,
            };
            broker.ask_partition(assignment.id, change);
        }
    }
    // First, because a new topic may take the name, and so the directory, of one that is gone.
    for topic in old.topics().filter(|it| image.topic_by_id(it.id).is_none()) {
        remove(broker, topic).await;
    }
    let added = open(broker, new_partitions).await;
    broker.install(image.clone(), added);
    broker.ask_groups(MetadataChanged(image.clone()));
    broker.ask_transactions(MetadataChanged(image));
}

/// Waits out a shortage of space or descriptors, since an offline partition needs a restart.
async fn open(broker: &impl Broker, mut assignments: Vec<Assignment>) -> Vec<Partition> {
    let mut partitions = Vec::new();
    while !assignments.is_empty() {
        let environment = broker.environment();
        let (store, config) = (environment.store.clone(), environment.config.clone());
        let (events, wanted) = (environment.events.clone(), assignments.clone());
        let open_all = move || {
            let open = |it| Partition::try_open(it, &store, config.clone(), events.clone());
            let opened = wanted.into_iter().map(open);
            Vec::from_iter(opened.map_while(|it| it.map_err(warn).ok()))
        };
        let opened = broker.offload(open_all).await;
        assignments.drain(..opened.len());
        partitions.extend(opened);
        if !assignments.is_empty() {
            broker
                .sleep(Duration::from_millis(SHORTAGE_RETRY_MS as u64))
                .await;
        }
    }
    partitions
}

async fn remove(broker: &impl Broker, topic: &Topic) {
    let assignments: Vec<_> = Assignment::all_of(topic).collect();
    let close = |assignment: &Assignment| broker.ask_partition(assignment.id, Close);
    for closed in assignments.iter().map(close).collect::<Vec<_>>() {
        let _ = closed.await;
    }
    assignments.iter().for_each(|it| broker.retire(it.id));
    let store = broker.environment().store.clone();
    let remove_all = move || {
        for assignment in assignments {
            store.remove(&assignment.name).unwrap_or_else(warn);
        }
    };
    broker.offload(remove_all).await;
}

fn warn(error: StorageError) {
    tracing::warn!(actor = "storage", event = "storage.failed", "{error}");
}
