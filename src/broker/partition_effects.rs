//! Carries out a partition's effects.

use super::node::{Broker, Driven};
use super::syncs::start_sync;
use crate::partition::{ChoreStepped, Effect, Opened, Partition};

impl Driven for Partition {
    fn carry_out(&self, effect: Effect, broker: &impl Broker) {
        let id = self.id();
        match effect {
            Effect::Open(assignment) => {
                let (store, owner) = (broker.environment().store.clone(), broker.clone());
                let opening = broker.offload(move || Opened::if_room(&assignment, &store));
                broker.spawn(async move {
                    owner.ask_partition(id, opening.await);
                });
            }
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
