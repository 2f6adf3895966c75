//! What compaction keeps of each batch.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::Result;
use super::offset_map::OffsetMap;
use crate::config::TopicConfig;
use crate::record::{Batch, BatchError, BatchHeader, Record};
use crate::storage::ProducerEntry;
use crate::storage::task::LogTaskError;
use crate::types::{Offset, ProducerId, Timestamp};

pub struct CleanerConfig {
    pub topic: Arc<TopicConfig>,
    pub now: Timestamp,
    /// Those that the partition remembers.
    pub producers: BTreeMap<ProducerId, ProducerEntry>,
    /// A consumer that has read a transaction's data needs time to reach its marker. False for a
    /// log that is only read whole, at start-up.
    pub delays_marker_removal: bool,
    /// A replica is out of sync. If a tombstone or a marker went before it had them, it would keep
    /// deleted records, show aborted ones, or never end a transaction.
    pub keeps_tombstones_and_markers: bool,
    pub dedupe_buffer_bytes: usize,
    pub decompressed_max_bytes: usize,
}

/// Batches must come in order, from the log's first.
pub struct RecordFilter {
    pub config: CleanerConfig,
    offset_map: OffsetMap,
    /// The keys from here on are not in the map, so their records all stay.
    pub map_end_offset: Offset,
    /// The producers of whose current transaction a batch has been kept.
    with_retained_data: BTreeSet<ProducerId>,
}

impl RecordFilter {
    pub fn new(config: CleanerConfig) -> Self {
        Self {
            offset_map: OffsetMap::new(config.dedupe_buffer_bytes),
            config,
            map_end_offset: Offset(0),
            with_retained_data: BTreeSet::new(),
        }
    }

    /// Notes the keys of the records at or after `from`. False if the map has filled up.
    pub fn map(&mut self, batch: &Batch, from: Offset) -> Result<bool> {
        let unreadable = |error| LogTaskError::Unreadable(batch.header.base_offset, error);
        let data = batch.decompress(self.config.decompressed_max_bytes);
        for record in data.map_err(unreadable)?.records() {
            let Record { offset, key, .. } = record.map_err(unreadable)?;
            if offset >= from && key.is_some_and(|key| !self.offset_map.insert(key, offset)) {
                self.map_end_offset = offset;
                return Ok(false);
            }
        }
        Ok(true)
    }

    pub fn apply(&self, batch: Batch, is_aborted: bool) -> Result<Option<Batch>> {
        let header = batch.header;
        let kept = if header.base_offset >= self.map_end_offset {
            Ok(Some(batch))
        } else if header.is_control() {
            self.filter_marker(batch)
        } else if is_aborted {
            Ok(None)
        } else {
            self.filter_records(batch)
        };
        let kept = kept.map_err(|error| LogTaskError::Unreadable(header.base_offset, error))?;
        Ok(kept.or_else(|| {
            self.is_last_of_producer(&header)
                .then(|| Batch::emptied(header))
        }))
    }

    /// Follows every batch that is kept. Returns whether it is a marker with kept data before it.
    pub fn on_retained(&mut self, batch: &Batch) -> bool {
        let (header, id) = (&batch.header, batch.header.producer.id);
        if header.is_transactional() && !header.is_control() {
            self.with_retained_data.insert(id);
        }
        batch.marker().is_some() && self.with_retained_data.remove(&id)
    }

    /// A marker outlives its data. Once that is gone it is treated like a tombstone.
    fn filter_marker(&self, batch: Batch) -> Retained {
        let header = &batch.header;
        if header.record_count == 0 {
            Ok(None)
        } else if batch.marker().is_none()
            || self.config.keeps_tombstones_and_markers
            || self.with_retained_data.contains(&header.producer.id)
        {
            Ok(Some(batch))
        } else if !self.config.delays_marker_removal || self.is_past_horizon(header) {
            Ok(None)
        } else if header.delete_horizon().is_some() {
            Ok(Some(batch))
        } else {
            let data = batch.decompress(self.config.decompressed_max_bytes)?;
            let records: Vec<_> = data.records().collect::<std::result::Result<_, _>>()?;
            Batch::rewritten(header, records, Some(self.new_horizon())).map(Some)
        }
    }

    /// A tombstone is given a delete horizon by one pass, and removed by the first pass after that.
    fn filter_records(&self, batch: Batch) -> Retained {
        let header = &batch.header;
        let is_kept = |record: &Record<'_>| match record.key {
            _ if record.offset >= self.map_end_offset => true,
            // It was written before the topic was compacted.
            None => false,
            Some(_) if record.value.is_none() && self.is_past_horizon(header) => false,
            Some(key) => !self.offset_map.has_later(key, record.offset),
        };
        let data = batch.decompress(self.config.decompressed_max_bytes)?;
        let (mut kept_count, mut has_tombstone) = (0, false);
        for record in data.records() {
            let record = record?;
            if is_kept(&record) {
                kept_count += 1;
                has_tombstone |= record.value.is_none();
            }
        }
        // An unmapped tombstone has not yet done its work.
        let starts_horizon = has_tombstone
            && header.next_offset() <= self.map_end_offset
            && !self.config.keeps_tombstones_and_markers;
        let horizon = header.delete_horizon();
        let new_horizon = horizon.or(starts_horizon.then(|| self.new_horizon()));
        if kept_count == 0 {
            Ok(None)
        } else if kept_count == header.record_count && new_horizon == horizon {
            Ok(Some(batch))
        } else {
            let kept = data.records().flatten().filter(is_kept);
            Batch::rewritten(header, kept, new_horizon).map(Some)
        }
    }

    fn new_horizon(&self) -> Timestamp {
        self.config.now + self.config.topic.delete_retention_ms
    }

    fn is_past_horizon(&self, header: &BatchHeader) -> bool {
        !self.config.keeps_tombstones_and_markers
            && (header.delete_horizon()).is_some_and(|horizon| horizon <= self.config.now)
    }

    /// Whether a replay needs this header for the producer's sequence or, with no data, its epoch.
    fn is_last_of_producer(&self, header: &BatchHeader) -> bool {
        let producer = self.config.producers.get(&header.producer.id);
        producer.is_some_and(|it| match it.last_offset {
            Offset::NONE => header.is_control() && header.producer.epoch == it.epoch,
            last_offset => header.last_offset() == last_offset,
        })
    }
}

type Retained = std::result::Result<Option<Batch>, BatchError>;
