//! Where a partition's replicas are, and which of them lead and are in sync.

use std::sync::Arc;

use super::records::{PartitionChangeRecord, PartitionRecord, RECOVERING, SAME_LEADER};
use crate::types::{ErrorCode, LeaderEpoch, TopicId, Uuid};

/// A partition's record, with all later changes applied to it.
pub type PartitionRegistration = PartitionRecord;

impl PartitionRegistration {
    /// A new partition, which `node_id` alone holds and leads.
    pub fn on_node(topic_id: TopicId, partition_id: i32, node_id: i32) -> Self {
        Self {
            partition_id,
            topic_id,
            replicas: vec![node_id],
            isr: vec![node_id],
            leader: node_id,
            ..Self::default()
        }
    }

    /// The record carries no epochs: they are counted here.
    pub(super) fn apply(&mut self, change: &PartitionChangeRecord) {
        fn update<T: Clone>(field: &mut T, new: &Option<T>) {
            new.iter().for_each(|new| field.clone_from(new));
        }

        self.partition_epoch = self.partition_epoch.saturating_add(1);
        if change.leader != SAME_LEADER {
            self.leader = change.leader;
            self.leader_epoch.0 = self.leader_epoch.0.saturating_add(1);
        }
        if change.leader_recovery_state >= 0 {
            self.leader_recovery_state = change.leader_recovery_state;
        }
        update(&mut self.isr, &change.isr);
        update(&mut self.replicas, &change.replicas);
        update(&mut self.removing_replicas, &change.removing_replicas);
        update(&mut self.adding_replicas, &change.adding_replicas);
        update(&mut self.directories, &change.directories);
        for (field, new) in [
            (
                &mut self.eligible_leader_replicas,
                &change.eligible_leader_replicas,
            ),
            (&mut self.last_known_elr, &change.last_known_elr),
        ] {
            if let Some(new) = new {
                // One form for an empty list, so that a snapshot gives an equal image.
                *field = Some(new.clone()).filter(|it| !it.is_empty());
            }
        }
    }

    /// As in Kafka, this is a change like any other, and so raises the partition epoch.
    pub(super) fn clear_eligible_leaders(partition: &mut Arc<Self>) {
        let lists = [
            &partition.eligible_leader_replicas,
            &partition.last_known_elr,
        ];
        if lists.into_iter().flatten().any(|it| !it.is_empty()) {
            Arc::make_mut(partition).apply(&PartitionChangeRecord {
                eligible_leader_replicas: Some(Vec::new()),
                last_known_elr: Some(Vec::new()),
                ..Default::default()
            });
        }
    }

    /// `believed` is the leader epoch that a request expects, or `LeaderEpoch::NONE`.
    pub fn check_epoch(&self, believed: LeaderEpoch) -> Result<(), ErrorCode> {
        match self.leader_epoch {
            epoch if believed == LeaderEpoch::NONE || believed == epoch => Ok(()),
            epoch if believed < epoch => Err(ErrorCode::FENCED_LEADER_EPOCH),
            _ => Err(ErrorCode::UNKNOWN_LEADER_EPOCH),
        }
    }

    pub fn is_recovering(&self) -> bool {
        self.leader_recovery_state == RECOVERING
    }

    pub fn is_under_replicated(&self) -> bool {
        self.replicas.iter().any(|it| !self.isr.contains(it))
    }

    /// As in Kafka, no more are asked for than there are replicas.
    pub fn min_isr(&self, min_insync_replicas: i32) -> usize {
        (min_insync_replicas as usize).min(self.replicas.len())
    }

    pub fn is_reassigning(&self) -> bool {
        !(self.adding_replicas.is_empty() && self.removing_replicas.is_empty())
    }

    /// The replicas outside the ISR that still have every committed record.
    pub fn eligible_leaders(&self) -> impl Iterator<Item = i32> {
        self.eligible_leader_replicas.iter().flatten().copied()
    }

    /// The replicas that the controller may elect with no loss of committed records.
    pub fn electable(&self) -> impl Iterator<Item = i32> {
        self.isr.iter().copied().chain(self.eligible_leaders())
    }

    /// Whether no other node's replica may be elected. Once all have stopped uncleanly, the last leader's is.
    pub fn depends_on(&self, node_id: i32) -> bool {
        match self.electable().next() {
            Some(_) => self.electable().all(|id| id == node_id),
            None => (self.last_known_elr.iter().flatten()).all(|id| *id == node_id),
        }
    }

    /// The log directory in which the controller believes a node's replica to be.
    pub fn directory_on(&self, node_id: i32) -> Uuid {
        let position = self.replicas.iter().position(|it| *it == node_id);
        (position.and_then(|it| self.directories.get(it).copied())).unwrap_or_default()
    }
}
