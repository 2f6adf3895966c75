//! How the scripted controller changes a partition: by Kafka's rules, with eligible leader replicas.

use super::ScriptedController;
use crate::metadata::PartitionRegistration;
use crate::metadata::records::*;
use crate::sim::client::At;

impl ScriptedController {
    pub(super) fn is_active(&self, id: i32) -> bool {
        (self.image.borrow().brokers.get(&id)).is_some_and(|it| it.is_active())
    }

    /// Begins a new leader epoch, even under the same leader. It is unclean if `id` is not electable.
    pub fn elect(&self, at: At<'_>, id: i32) {
        self.change(&self.partition(at), Some(id), |_| {});
    }

    /// In one step: new replicas start outside the ISR, and old ones leave at once.
    pub fn reassign(&self, at: At<'_>, replicas: &[i32]) {
        let old = self.partition(at);
        // As in Kafka, the loss of a replica begins a new leader epoch.
        let has_lost_one = old.replicas.iter().any(|it| !replicas.contains(it));
        let leader = Some(old.leader).filter(|it| has_lost_one && replicas.contains(it));
        self.change(&old, leader, |new| {
            new.directories = replicas.iter().map(|it| old.directory_on(*it)).collect();
            new.replicas = replicas.into();
            new.isr.retain(|it| replicas.contains(it));
        });
    }

    /// As when its session runs out. If it lives, its next heartbeat unfences it.
    pub fn fence(&self, id: i32) {
        self.change_broker(id, |change| change.fenced = 1);
    }

    /// As when its heartbeat first asks to shut down.
    pub fn begin_shutdown(&self, id: i32) {
        self.change_broker(id, |change| change.in_controlled_shutdown = 1);
    }

    pub(super) fn change_broker(
        &self,
        id: i32,
        edit: impl FnOnce(&mut BrokerRegistrationChangeRecord),
    ) {
        let mut change = BrokerRegistrationChangeRecord {
            broker_id: id,
            broker_epoch: self.broker_epoch(id),
            ..Default::default()
        };
        edit(&mut change);
        self.append(&[Record::BrokerChange(change)]);
        self.change_all(|partition| partition.isr.retain(|it| self.is_active(*it)));
    }

    pub(super) fn change_all(&self, edit: impl Fn(&mut PartitionRegistration)) {
        for partition in self.image().topics().flat_map(|it| &it.partitions) {
            self.change(partition, None, &edit);
        }
    }

    /// Makes the leader and the eligible replicas fit what `edit` has done, and records any change.
    pub(super) fn change(
        &self,
        old: &PartitionRegistration,
        chosen: Option<i32>,
        edit: impl FnOnce(&mut PartitionRegistration),
    ) {
        let mut new = old.clone();
        edit(&mut new);
        let mut eligible = new.eligible_leader_replicas.take().unwrap_or_default();
        eligible.extend(&old.isr);
        eligible.retain(|it| !new.isr.contains(it) && new.replicas.contains(it));
        let last_leader = match old.leader {
            NO_LEADER => old.last_known_elr.clone().unwrap_or_default(),
            leader => vec![leader],
        };
        let in_sync = [old.leader].into_iter().chain(new.replicas.clone());
        let in_sync = in_sync.filter(|it| new.isr.contains(it));
        let last_resort = last_leader.iter().filter(|_| eligible.is_empty());
        let mut candidates = in_sync.chain(eligible.iter().chain(last_resort).copied());
        let leader = chosen.or_else(|| candidates.find(|it| self.is_active(*it)));
        new.leader = leader.unwrap_or(NO_LEADER);
        if let Some(leader) = leader.filter(|it| !new.isr.contains(it)) {
            if !eligible.contains(&leader) {
                (new.leader_recovery_state, eligible) = (RECOVERING, Vec::new());
                new.isr.clear();
            }
            new.isr.push(leader);
            eligible.retain(|it| *it != leader);
        }
        let topic = self.image().topic_by_id(old.topic_id).unwrap().clone();
        if new.isr.len() >= new.min_isr(topic.config.min_insync_replicas) {
            eligible.clear();
        }
        new.eligible_leader_replicas = Some(eligible);
        new.last_known_elr = Some(if leader.is_none() {
            last_leader
        } else {
            Vec::new()
        });
        let keeps_epoch = chosen.is_none() && new.leader == old.leader;
        let unchanged = record_of(old.clone(), SAME_LEADER);
        let leader = if keeps_epoch { SAME_LEADER } else { new.leader };
        let record = record_of(new, leader);
        if record != unchanged {
            self.append(&[Record::PartitionChange(record)]);
        }
    }
}

fn record_of(partition: PartitionRegistration, leader: i32) -> PartitionChangeRecord {
    PartitionChangeRecord {
        partition_id: partition.partition_id,
        topic_id: partition.topic_id,
        isr: Some(partition.isr),
        leader,
        replicas: Some(partition.replicas),
        leader_recovery_state: partition.leader_recovery_state,
        eligible_leader_replicas: Some(partition.eligible_leader_replicas.unwrap_or_default()),
        last_known_elr: Some(partition.last_known_elr.unwrap_or_default()),
        directories: Some(partition.directories),
        ..Default::default()
    }
}
