//! Carries out a partition's effects.

use super::cluster::{propose_isr, report_offline};
use super::node::{Broker, Driven};
use super::share_state;
use super::syncs::start_sync;
use crate::partition::{Effect, Partition, TaskStepped};
use crate::types::PartitionId;

impl Driven for Partition {
    fn carry_out(&self, effect: Effect, broker: &impl Broker) {
        carry_out_for_partition(self.id(), effect, broker);
    }
}

pub fn carry_out_for_partition(id: PartitionId, effect: Effect, broker: &impl Broker) {
    match effect {
        Effect::Open(job) => {
            let (store, owner) = (broker.environment().store().clone(), broker.clone());
            let opening = broker.offload(move || job.run(&store));
            broker.spawn(async move {
                owner.ask_partition(id, opening.await);
            });
        }
        Effect::AlterPartition(proposal) => propose_isr(broker, id, proposal),
        Effect::ReportOffline => report_offline(broker, id),
        Effect::Share(effect) => share_state::carry_out(*effect, id, broker),
        Effect::Sync(job) => start_sync(broker, id, job),
        Effect::Task(mut task) => {
            let (store, owner) = (broker.environment().store().clone(), broker.clone());
            let stepping = broker.offload(move || {
                let result = task.run(&store);
                TaskStepped { task, result }
            });
            broker.spawn(async move {
                owner.ask_partition(id, stepping.await);
            });
        }
    }
}
