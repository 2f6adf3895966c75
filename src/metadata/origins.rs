//! When each partition was created, and which directory Kafka gave it.

use std::collections::BTreeMap;

use super::Record;
use super::records::Entry;
use super::replay::DECOMPRESSED_MAX_BYTES;
use crate::record::Batch;
use crate::types::{Offset, PartitionId, Uuid};

#[derive(Default)]
pub struct Origins(BTreeMap<PartitionId, (Offset, Option<Uuid>)>);

impl Origins {
    /// Takes in a batch that has passed a replay. The partitions that it creates count as created `at`.
    pub fn read(&mut self, batch: &Batch, at: Offset) {
        let data = batch.decompress(DECOMPRESSED_MAX_BYTES).ok();
        let data = data.filter(|_| !batch.header.is_control());
        let chosen = |ids: &[Uuid]| ids.first().copied().filter(|it| it.is_directory());
        for record in data.iter().flat_map(|it| it.records()).flatten() {
            match Entry::decode(record.value.unwrap_or_default()) {
                Ok(Entry::Record(Record::Partition(it))) => {
                    let (topic, index) = (it.topic_id, it.partition_id);
                    (self.0).insert(PartitionId { topic, index }, (at, chosen(&it.directories)));
                }
                Ok(Entry::Record(Record::PartitionChange(it))) => {
                    let (topic, index) = (it.topic_id, it.partition_id);
                    let origin = self.0.get_mut(&PartitionId { topic, index });
                    if let (Some((_, directory)), Some(ids)) = (origin, it.directories) {
                        *directory = chosen(&ids);
                    }
                }
                _ => {}
            }
        }
    }

    /// When it was created, and the id of its directory.
    pub fn of(&self, partition: PartitionId) -> (Offset, Option<Uuid>) {
        (self.0.get(&partition).copied()).unwrap_or((Offset::NONE, None))
    }
}
