//! Rebuilds the groups from `__consumer_offsets`.
//!
//! Compaction keeps only the last record of each key, so no record may count on an earlier one.

use super::offsets::Sequence;
use super::records::Record;
use super::shard::GroupShard;
use super::state::{Group, Membership};
use crate::coordinator::runtime::ReplayError;
use crate::record::Batch;
use crate::types::ProducerId;

impl GroupShard {
    pub(super) fn replay_batch(&mut self, batch: &Batch) -> Result<(), ReplayError> {
        let (header, sequence) = (&batch.header, self.take_sequence());
        if header.is_control() {
            if let Some((result, _)) = batch.marker() {
                self.apply_marker(header.producer, result, sequence);
            }
            return Ok(());
        }
        let producer_id = header.is_transactional().then_some(header.producer.id);
        let max_bytes = self.config.batch_max_decompressed_bytes as usize;
        let data = batch.decompress(max_bytes)?;
        for record in data.records() {
            let record = record?;
            let decoded = Record::decode(record.key.unwrap_or_default(), record.value);
            let decoded = decoded.map_err(|why| ReplayError::Record(record.offset, why))?;
            let Some((group_id, record)) = decoded else {
                continue;
            };
            if let Some(producer_id) = producer_id {
                let groups = self.transactions.entry(producer_id);
                groups.or_default().insert(group_id.clone());
            }
            let group = self.groups.entry(group_id.clone()).or_default();
            let topic = match &record {
                Record::Offset(partition, _) => Some(partition.topic.clone()),
                _ => None,
            };
            group.replay(record, producer_id, sequence);
            (topic.iter()).for_each(|it| self.by_topic.update(it, &group_id, &group.offsets));
            if group.is_vacant() {
                self.groups.remove(&group_id);
            }
        }
        Ok(())
    }
}

impl Group {
    fn replay(&mut self, record: Record, producer_id: Option<ProducerId>, sequence: Sequence) {
        let is_own = |group_type| self.membership.group_type().0 == group_type;
        match (record.of_membership(), record) {
            (_, Record::Offset(partition, Some(value))) => match producer_id {
                Some(producer_id) => {
                    (self.offsets).propose(producer_id, partition, value, sequence)
                }
                None => self.offsets.commit(partition, value, sequence),
            },
            (_, Record::Offset(partition, None)) => drop(self.offsets.remove(&partition)),
            (Some((of, _)), record) if is_own(of) && record.ends_group() => {
                self.membership = Membership::default()
            }
            (Some((of, _)), record) if is_own(of) => self.membership.replay(record),
            (Some((of, true)), record) => {
                self.membership = Membership::of_type(of);
                self.membership.replay(record);
            }
            // The tombstone of something that compaction has already removed.
            _ => {}
        }
    }
}
