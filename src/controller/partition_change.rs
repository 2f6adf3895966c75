//! What follows from an edit of a partition: the end of its reassignment, its eligible leader
//! replicas and its leader. Every change of a partition takes this way.

use std::collections::BTreeMap;

use crate::metadata::records::{NO_LEADER, PartitionChangeRecord, RECOVERING, SAME_LEADER};
use crate::metadata::{BrokerRegistration, MetadataImage, PartitionRegistration, feature};

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
pub enum Election {
    /// The leader stays if it can.
    Online,
    /// The first replica leads if it can.
    Preferred,
    /// As `Online`, but any replica is better than none.
    Unclean,
}

/// By what right the leader leads.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Choice {
    InSync,
    Eligible,
    /// It led last, and no replica is known to have every committed record.
    LastKnown,
    OutOfSync,
    Nobody,
}

impl Choice {
    pub fn is_unclean(self) -> bool {
        matches!(self, Self::LastKnown | Self::OutOfSync)
    }
}

pub(super) struct PartitionChangeBuilder<'a> {
    pub image: &'a MetadataImage,
    pub brokers: &'a BTreeMap<i32, BrokerRegistration>,
    pub min_insync_replicas: i32,
    pub election: Election,
    /// A broker that may have lost records, and so is no eligible leader.
    pub distrusted: Option<i32>,
    pub old: &'a PartitionRegistration,
}

/// Whether a replica may lead, or stay in the ISR.
pub(super) fn is_online(
    brokers: &BTreeMap<i32, BrokerRegistration>,
    partition: &PartitionRegistration,
    id: i32,
) -> bool {
    let broker = brokers.get(&id).filter(|it| it.is_active());
    broker.is_some_and(|it| it.has_online_directory(partition.directory_on(id)))
}

/// Each replica keeps its directory, and a new one gets its broker's default.
pub(super) fn set_replicas(
    partition: &mut PartitionRegistration,
    replicas: Vec<i32>,
    brokers: &BTreeMap<i32, BrokerRegistration>,
) {
    let directory = |id: &i32| match brokers.get(id) {
        Some(broker) if !partition.replicas.contains(id) => broker.default_directory(),
        _ => partition.directory_on(*id),
    };
    partition.directories = replicas.iter().map(directory).collect();
    partition.isr.retain(|it| replicas.contains(it));
    partition.replicas = replicas;
}

pub(super) fn without(ids: &[i32], unwanted: &[i32]) -> Vec<i32> {
    (ids.iter().copied().filter(|it| !unwanted.contains(it))).collect()
}

impl PartitionChangeBuilder<'_> {
    /// `new` is the edited partition. `None` if nothing changes.
    pub fn build(&self, mut new: PartitionRegistration) -> Option<(PartitionChangeRecord, Choice)> {
        self.complete_reassignment(&mut new);
        let mut eligible = self.eligible_leaders(&new, self.old.electable());
        let (leader, choice) = self.elect(&new, &eligible);
        if choice.is_unclean() {
            (new.isr, new.leader_recovery_state) = (vec![leader], RECOVERING);
            eligible.clear();
        } else if choice == Choice::Eligible {
            new.isr = vec![leader];
            eligible = self.eligible_leaders(&new, eligible.into_iter());
        } else if new.isr.is_empty() && !self.has_eligible_leaders(&new) {
            // Then only the ISR can remember who has all records.
            let kept = self.old.isr.iter().filter(|it| new.replicas.contains(it));
            new.isr = kept.copied().collect();
        }
        new.leader = leader;
        let record = self.difference(new, eligible);
        let unchanged = PartitionChangeRecord {
            partition_id: record.partition_id,
            topic_id: record.topic_id,
            ..Default::default()
        };
        (record != unchanged).then_some((record, choice))
    }

    /// A partition that has no ISR when the feature is switched off keeps them until it has one.
    fn has_eligible_leaders(&self, new: &PartitionRegistration) -> bool {
        self.image.feature_level(feature::ELIGIBLE_LEADERS) > 0
            || self.old.isr.is_empty() && new.isr.is_empty() && self.old.last_known_elr.is_some()
    }

    /// It ends once the new replicas are in sync. If the partition is to have fewer, all must be.
    fn complete_reassignment(&self, new: &mut PartitionRegistration) {
        if !new.is_reassigning() {
            return;
        }
        let kept = without(&new.replicas, &new.removing_replicas);
        let awaited = match new.adding_replicas.len() < new.removing_replicas.len() {
            true => &kept,
            false => &new.adding_replicas,
        };
        if !kept.is_empty() && awaited.iter().all(|it| new.isr.contains(it)) {
            (new.adding_replicas, new.removing_replicas) = Default::default();
            set_replicas(new, kept, self.brokers);
        }
    }

    /// The high watermark stands still below the minimum ISR, so a replica that leaves then misses
    /// nothing that is committed (KIP-966).
    fn eligible_leaders(
        &self,
        new: &PartitionRegistration,
        complete: impl Iterator<Item = i32>,
    ) -> Vec<i32> {
        if !self.has_eligible_leaders(new) || new.isr.len() >= new.min_isr(self.min_insync_replicas)
        {
            return Vec::new();
        }
        let outside = complete.filter(|it| !new.isr.contains(it) && new.replicas.contains(it));
        let mut eligible = Vec::from_iter(outside.filter(|it| Some(*it) != self.distrusted));
        eligible.sort_unstable();
        eligible
    }

    fn elect(&self, new: &PartitionRegistration, eligible: &[i32]) -> (i32, Choice) {
        let preferred = new.replicas.first();
        let preferred = preferred.filter(|_| self.election == Election::Preferred);
        let in_order = preferred.into_iter().chain([&self.old.leader]);
        let in_order = in_order.chain(&new.replicas).copied();
        let first_of = |allowed: &[i32], choice| {
            let mut online = in_order.clone().filter(|it| allowed.contains(it));
            let leader = online.find(|it| is_online(self.brokers, new, *it));
            leader.map(|it| (it, choice))
        };
        let clean = match new.isr.is_empty() {
            true => first_of(eligible, Choice::Eligible),
            false => first_of(&new.isr, Choice::InSync),
        };
        let last_known = || match self.old.last_known_elr.as_deref() {
            _ if !(new.isr.is_empty() && eligible.is_empty()) => None,
            _ if new.replicas.len() == 1 && self.old.replicas.len() == 1 => {
                first_of(&new.replicas, Choice::LastKnown)
            }
            Some(&[last]) => first_of(&[last], Choice::LastKnown),
            _ => None,
        };
        let any = || match self.election {
            Election::Unclean => first_of(&new.replicas, Choice::OutOfSync),
            _ => None,
        };
        (clean.or_else(last_known).or_else(any)).unwrap_or((NO_LEADER, Choice::Nobody))
    }

    fn difference(&self, new: PartitionRegistration, eligible: Vec<i32>) -> PartitionChangeRecord {
        fn changed<T: PartialEq>(old: &[T], new: Vec<T>) -> Option<Vec<T>> {
            (old != new).then_some(new)
        }

        let (old, level) = (self.old, self.image.feature_level(feature::METADATA));
        let has_lost = |old: &[i32], new: &[i32]| old.iter().any(|it| !new.contains(it));
        // A record that names a leader begins a leader epoch.
        let begins_epoch = new.leader != old.leader
            || has_lost(&old.replicas, &new.replicas)
            || level < feature::SHRINK_KEEPS_EPOCH_LEVEL && has_lost(&old.isr, &new.isr);
        let was_last = old.last_known_elr.as_deref().unwrap_or_default();
        let last_leader = match (old.leader, new.leader) {
            _ if !self.has_eligible_leaders(&new) => Vec::new(),
            (NO_LEADER, NO_LEADER) => was_last.to_vec(),
            (last, NO_LEADER) => vec![last],
            _ => Vec::new(),
        };
        let is_recovery_changed = new.leader_recovery_state != old.leader_recovery_state;
        PartitionChangeRecord {
            partition_id: old.partition_id,
            topic_id: old.topic_id,
            isr: changed(&old.isr, new.isr),
            leader: if begins_epoch {
                new.leader
            } else {
                SAME_LEADER
            },
            directories: changed(&old.directories, new.directories)
                .filter(|_| level >= feature::DIRECTORIES_LEVEL),
            replicas: changed(&old.replicas, new.replicas),
            removing_replicas: changed(&old.removing_replicas, new.removing_replicas),
            adding_replicas: changed(&old.adding_replicas, new.adding_replicas),
            leader_recovery_state: match is_recovery_changed {
                true => new.leader_recovery_state,
                false => -1,
            },
            eligible_leader_replicas: changed(&Vec::from_iter(old.eligible_leaders()), eligible),
            last_known_elr: changed(was_last, last_leader),
        }
    }
}
