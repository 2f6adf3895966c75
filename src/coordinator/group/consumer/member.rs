//! One member, and its way from the partitions that it has to those of its target.

use std::collections::{BTreeMap, BTreeSet};

use crate::coordinator::group::records::MemberValue;
use crate::types::{PartitionId, Text, Timestamp};

pub type Partitions = BTreeSet<PartitionId>;

#[derive(Default)]
pub struct Member {
    /// Its topic names are sorted.
    pub details: MemberValue,
    pub current: Current,
    pub expires_at: Timestamp,
    /// When it must have given up `Current::revoking`.
    pub revoke_by: Option<Timestamp>,
}

/// Each partition comes with the epoch at which the member got it.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Current {
    pub epoch: i32,
    pub previous_epoch: i32,
    pub progress: Progress,
    pub assigned: BTreeMap<PartitionId, i32>,
    pub revoking: BTreeMap<PartitionId, i32>,
}

/// The discriminants are the ones that the log stores.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Progress {
    #[default]
    Stable = 0,
    /// It stays at its epoch until it reports that it has let go.
    Revoking = 1,
    /// Some of its target is still held by others.
    Waiting = 2,
}

impl Member {
    pub fn deadline(&self) -> Timestamp {
        self.expires_at
            .min(self.revoke_by.unwrap_or(self.expires_at))
    }

    pub fn names(&self, topic: &str) -> bool {
        let names = &self.details.subscribed_topic_names;
        names.binary_search_by(|name| (**name).cmp(topic)).is_ok()
    }

    pub fn regex(&self) -> Option<&Text> {
        let regex = self.details.subscribed_topic_regex.as_ref();
        regex.filter(|regex| !regex.is_empty())
    }

    pub fn keep_alive(&mut self, now: Timestamp, session_timeout_ms: i32) {
        self.expires_at = now + i64::from(session_timeout_ms);
        let limit = now + i64::from(self.details.rebalance_timeout_ms);
        let is_revoking = self.current.progress == Progress::Revoking;
        self.revoke_by = is_revoking.then(|| self.revoke_by.unwrap_or(limit));
    }
}

impl Current {
    pub fn held(&self) -> impl Iterator<Item = &PartitionId> {
        self.assigned.keys().chain(self.revoking.keys())
    }

    pub fn held_since(&self, partition: &PartitionId) -> Option<i32> {
        let epoch = self.assigned.get(partition);
        epoch.or_else(|| self.revoking.get(partition)).copied()
    }

    /// The next step towards `target`, if one is due. `owned` is what the member reports, if anything.
    pub fn advance(
        &self,
        target_epoch: i32,
        target: &Partitions,
        owned: Option<&Partitions>,
        is_held_by_another: impl Fn(&PartitionId) -> bool,
    ) -> Option<Self> {
        let owns_any = |partitions: &BTreeMap<PartitionId, i32>| {
            (partitions.keys()).any(|partition| owned.is_none_or(|owned| owned.contains(partition)))
        };
        match self.progress {
            Progress::Stable if self.epoch == target_epoch => return None,
            Progress::Revoking if owns_any(&self.revoking) => return None,
            _ => {}
        }
        let (assigned, revoking) = (self.assigned.clone().into_iter())
            .partition(|(partition, _)| target.contains(partition));
        let mut next = Self {
            progress: Progress::Revoking,
            assigned,
            revoking,
            ..*self
        };
        if !owns_any(&next.revoking) {
            next.revoking.clear();
            next.progress = Progress::Stable;
            if self.epoch != target_epoch {
                (next.previous_epoch, next.epoch) = (self.epoch, target_epoch);
            }
            for partition in target.iter().filter(|p| !self.assigned.contains_key(p)) {
                match is_held_by_another(partition) {
                    true => next.progress = Progress::Waiting,
                    false => drop(next.assigned.insert(*partition, target_epoch)),
                }
            }
        }
        (next != *self).then_some(next)
    }
}
