//! Carries out the controller's effects.

use futures_util::future::try_join_all;

use super::Driven;
use super::publish::publish;
use crate::api::Broker;
use crate::controller::{Committed, Controller, Effect};
use crate::partition::Append;
use crate::types::PartitionId;

impl Driven for Controller {
    fn carry_out(&self, effect: Effect, broker: &impl Broker) {
        let Effect::Commit { batches, image, .. } = effect;
        let append =
            |batch| broker.ask_partition(PartitionId::METADATA, Append::of_coordinator(batch));
        let appends: Vec<_> = batches.into_iter().map(append).collect();
        let task = |broker| async move {
            let outcome = try_join_all(appends).await.map(drop);
            if outcome.is_ok() {
                publish(&broker, image).await;
            }
            Broker::ask_controller(&broker, Committed(outcome));
        };
        broker.spawn(task(broker.clone()));
    }
}
