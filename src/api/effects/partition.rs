//! Carries out a partition's effects.

use super::Driven;
use crate::api::Broker;
use crate::partition::{ChoreStepped, Effect, Partition, Synced};

impl Driven for Partition {
    fn carry_out(&self, effect: Effect, broker: &impl Broker) {
        let (id, owner) = (self.id(), broker.clone());
        match effect {
            Effect::Sync(job) => {
                let syncing = broker.sync(job);
                broker.spawn(async move {
                    let (job, result) = syncing.await;
                    owner.ask_partition(id, Synced { job, result });
                });
            }
            Effect::Chore(mut chore) => {
                let store = broker.environment().store.clone();
                let stepping = broker.offload(move || {
                    let result = chore.run(&store);
                    ChoreStepped { chore, result }
                });
                broker.spawn(async move {
                    owner.ask_partition(id, stepping.await);
                });
            }
        }
    }
}
