//! Makes the running partitions and coordinators match a new metadata image.

use std::sync::Arc;

use crate::api::Broker;
use crate::metadata::{Image, MetadataChanged, Topic};
use crate::partition::{Assignment, Close, Partition, Reconfigure};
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
