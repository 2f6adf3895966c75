//! Rebuilds the groups from `__consumer_offsets`.
//!
//! Compaction keeps only the last record of each key, so no record may count on an earlier one.

use super::classic::Classic;
use super::consumer::Consumer;
use super::offsets::Sequence;
use super::records::Record;
use super::shard::GroupShard;
use super::state::{Group, Membership};
use super::step::Step;
use super::unserved::Unserved;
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
            group.replay(record, producer_id, sequence);
            if group.is_vacant() {
                self.groups.remove(&group_id);
            }
        }
        Ok(())
    }
}

impl Group {
    /// Ends the replay. Every member gets a whole session in which to return.
    pub(super) fn resume(&mut self, step: &mut Step) {
        match &mut self.membership {
            Membership::Classic(classic) => classic.resume(step),
            Membership::Consumer(consumer) => consumer.resume(step),
            Membership::Unserved(unserved) => unserved.resume(step),
        }
    }

    fn replay(&mut self, record: Record, producer_id: Option<ProducerId>, sequence: Sequence) {
        match (record, &mut self.membership) {
            (Record::Offset(partition, Some(value)), _) => match producer_id {
                Some(producer_id) => self
                    .offsets
                    .propose(producer_id, partition, value, sequence),
                None => self.offsets.commit(partition, value, sequence),
            },
            (Record::Offset(partition, None), _) => drop(self.offsets.remove(&partition)),
            (Record::Classic(Some(value)), membership) => {
                *membership = Membership::Classic(Classic::from_record(value));
            }
            (Record::Classic(None), membership @ Membership::Classic(_))
            | (Record::Epoch(None), membership @ Membership::Consumer(_)) => {
                *membership = Membership::default();
            }
            (Record::Unserved(key, value), Membership::Unserved(unserved))
                if unserved.group_type == key.group_type() =>
            {
                match value.is_none() && key.is_group_metadata() {
                    true => self.membership = Membership::default(),
                    false => unserved.replay(key, value.is_some()),
                }
            }
            (Record::Unserved(key, Some(_)), membership) => {
                *membership = Membership::Unserved(Unserved::new(key));
            }
            (record, Membership::Consumer(consumer)) => consumer.replay(record),
            (
                record @ (Record::Epoch(Some(_))
                | Record::Member(_, Some(_))
                | Record::TargetEpoch(Some(_))
                | Record::Target(_, Some(_))
                | Record::Current(_, Some(_))
                | Record::Regex(_, Some(_))),
                membership,
            ) => {
                let mut consumer = Consumer::default();
                consumer.replay(record);
                *membership = Membership::Consumer(consumer);
            }
            // The tombstone of something that compaction has already removed.
            (_, Membership::Classic(_) | Membership::Unserved(_)) => {}
        }
    }
}
