//! Carries out a partition's effects.

use super::Driven;
use crate::api::Broker;
use crate::partition::{Effect, Partition, Synced};

impl Driven for Partition {
    fn carry_out(&self, Effect::Sync(job): Effect, broker: &impl Broker) {
        let (id, syncing, broker) = (self.id(), broker.sync(job), broker.clone());
        broker.clone().spawn(async move {
            let (job, result) = syncing.await;
            broker.ask_partition(id, Synced { job, result });
        });
    }
}
