//! A group's committed offsets, and those that wait for a transaction's marker.

use std::collections::BTreeMap;

use super::values::OffsetValue;
use crate::types::{Offset, ProducerId, Text, TopicPartition, TxnResult};

/// Numbers a shard's batches in the order in which they enter its log.
pub type Sequence = u64;

#[derive(Default)]
pub struct Offsets {
    committed: BTreeMap<TopicPartition, (Sequence, OffsetValue)>,
    /// By batch, since a partition may refuse one batch of a transaction. None is empty.
    pending: BTreeMap<Sequence, PendingBatch>,
}

struct PendingBatch {
    producer_id: ProducerId,
    offsets: BTreeMap<TopicPartition, OffsetValue>,
}

/// A durable view of a group's offsets.
#[derive(Debug, Default, PartialEq, serde::Serialize)]
pub struct GroupOffsets {
    pub committed: BTreeMap<TopicPartition, OffsetValue>,
    /// What each open transaction would commit.
    pub pending: BTreeMap<TopicPartition, BTreeMap<ProducerId, Offset>>,
}

impl Offsets {
    pub fn is_empty(&self) -> bool {
        self.committed.is_empty() && self.pending.is_empty()
    }

    pub fn committed(&self) -> impl Iterator<Item = (&TopicPartition, &OffsetValue)> {
        let entries = self.committed.iter();
        entries.map(|(partition, (_, value))| (partition, value))
    }

    pub fn committed_and_pending(&self) -> impl Iterator<Item = (&TopicPartition, &OffsetValue)> {
        let pending = self.pending.values().flat_map(|batch| &batch.offsets);
        self.committed().chain(pending)
    }

    pub fn has_topic(&self, topic: &Text) -> bool {
        let partitions = || {
            TopicPartition::new(topic.clone(), i32::MIN)
                ..=TopicPartition::new(topic.clone(), i32::MAX)
        };
        self.committed.range(partitions()).next().is_some()
            || (self.pending.values()).any(|it| it.offsets.range(partitions()).next().is_some())
    }

    pub fn is_pending(&self, partition: &TopicPartition) -> bool {
        let mut batches = self.pending.values();
        batches.any(|batch| batch.offsets.contains_key(partition))
    }

    pub fn has_pending_of(&self, producer_id: ProducerId) -> bool {
        let mut batches = self.pending.values();
        batches.any(|batch| batch.producer_id == producer_id)
    }

    /// Of the `wanted` partitions, or of all.
    pub fn view(&self, wanted: Option<&[TopicPartition]>) -> GroupOffsets {
        let mut view = GroupOffsets::default();
        let mut add = |partition: &TopicPartition| {
            if let Some((_, value)) = self.committed.get(partition) {
                view.committed.insert(partition.clone(), value.clone());
            }
            for batch in self.pending.values() {
                if let Some(value) = batch.offsets.get(partition) {
                    let producers = view.pending.entry(partition.clone()).or_default();
                    producers.insert(batch.producer_id, value.offset);
                }
            }
        };
        match wanted {
            Some(partitions) => partitions.iter().for_each(add),
            None => (self.committed_and_pending()).for_each(|(partition, _)| add(partition)),
        }
        view
    }

    /// The offset that is later in the log wins, whichever takes effect first.
    pub fn commit(&mut self, partition: TopicPartition, value: OffsetValue, sequence: Sequence) {
        let current = self.committed.get(&partition);
        if current.is_none_or(|(written, _)| *written <= sequence) {
            self.committed.insert(partition, (sequence, value));
        }
    }

    /// A tombstone also cancels what transactions wrote before it. Says whether anything was there.
    pub fn remove(&mut self, partition: &TopicPartition) -> bool {
        let mut found = self.committed.remove(partition).is_some();
        self.pending.retain(|_, batch| {
            found |= batch.offsets.remove(partition).is_some();
            !batch.offsets.is_empty()
        });
        found
    }

    pub fn propose(
        &mut self,
        producer_id: ProducerId,
        partition: TopicPartition,
        value: OffsetValue,
        sequence: Sequence,
    ) {
        let offsets = BTreeMap::new();
        let batch = self.pending.entry(sequence).or_insert(PendingBatch {
            producer_id,
            offsets,
        });
        batch.offsets.insert(partition, value);
    }

    /// Returns the partitions that the batch was about.
    pub fn withdraw(&mut self, sequence: Sequence) -> Vec<TopicPartition> {
        let batch = self.pending.remove(&sequence);
        batch
            .into_iter()
            .flat_map(|it| it.offsets.into_keys())
            .collect()
    }

    /// Returns the offsets of a batch that is now in the log, and forgets those that it replaces.
    pub fn confirm(&mut self, sequence: Sequence) -> Vec<(TopicPartition, Offset)> {
        let Some(confirmed) = self.pending.remove(&sequence) else {
            return Vec::new();
        };
        self.pending.retain(|written, batch| {
            if *written < sequence && batch.producer_id == confirmed.producer_id {
                let offsets = &mut batch.offsets;
                offsets.retain(|partition, _| !confirmed.offsets.contains_key(partition));
            }
            !batch.offsets.is_empty()
        });
        let offsets = confirmed.offsets.iter();
        let offsets = offsets.map(|(partition, value)| (partition.clone(), value.offset));
        let offsets = offsets.collect();
        self.pending.insert(sequence, confirmed);
        offsets
    }

    /// Applies the marker written at `marker`, and returns the offsets that it ended.
    pub fn resolve(
        &mut self,
        producer_id: ProducerId,
        result: TxnResult,
        marker: Sequence,
    ) -> Vec<(TopicPartition, Offset)> {
        let (ended, open): (BTreeMap<_, _>, _) = std::mem::take(&mut self.pending)
            .into_iter()
            .partition(|(written, batch)| *written < marker && batch.producer_id == producer_id);
        self.pending = open;
        let mut offsets = Vec::new();
        for (sequence, batch) in ended {
            for (partition, value) in batch.offsets {
                offsets.push((partition.clone(), value.offset));
                if result == TxnResult::Commit {
                    self.commit(partition, value, sequence);
                }
            }
        }
        offsets
    }
}
