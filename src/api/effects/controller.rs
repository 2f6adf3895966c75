//! Carries out the controller's effects.

use std::sync::Arc;

use futures_util::future::try_join_all;

use super::Driven;
use super::publish::publish;
use crate::api::Broker;
use crate::controller::{Committed, Controller, Effect};
use crate::metadata::Image;
use crate::partition::{Append, Flush, Patiently, Trim};
use crate::types::PartitionId;

impl Driven for Controller {
    fn carry_out(&self, effect: Effect, broker: &impl Broker) {
        let Effect::Commit {
            batches,
            image,
            snapshot,
        } = effect;
        let append = |batch| {
            broker.ask_partition(
                PartitionId::METADATA,
                Patiently(Append::of_coordinator(batch)),
            )
        };
        let appends: Vec<_> = batches.into_iter().map(append).collect();
        let owner = broker.clone();
        broker.spawn(async move {
            let outcome = try_join_all(appends).await.map(drop);
            if outcome.is_ok() {
                publish(&owner, image.clone()).await;
                if snapshot {
                    save_snapshot(&owner, image).await;
                }
            }
            owner.ask_controller(Committed(outcome));
        });
    }
}

/// A failure loses nothing, since the log still holds every record.
async fn save_snapshot(broker: &impl Broker, image: Arc<Image>) {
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
