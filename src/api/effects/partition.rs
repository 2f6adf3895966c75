//! Carries out a partition's effects.

use super::Driven;
use super::syncs::start_sync;
use crate::api::Broker;
use crate::partition::{ChoreStepped, Effect, Partition};

impl Driven for Partition {
    fn carry_out(&self, effect: Effect, broker: &impl Broker) {
        let id = self.id();
        match effect {
            Effect::Sync(job) => start_sync(broker, id, job),
            Effect::Chore(mut chore) => {
                let (store, owner) = (broker.environment().store.clone(), broker.clone());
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
