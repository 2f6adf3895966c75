//! Reads a snapshot and a log into an image.

use std::collections::BTreeMap;
use std::sync::Arc;

use bytes::Bytes;

use super::error::{MetadataError, RecordError};
use super::records::{Entry, EntryError, PartitionRecord, layout};
use super::{MetadataImage, Record, SnapshotId, feature};
use crate::config::Config;
use crate::protocol::{DecodeError, Reader, wire};
use crate::record::Batch;
use crate::types::{Offset, Text, TopicId, Uuid};

/// The types of KRaft's control records.
pub(super) mod control {
    pub const LEADER_CHANGE: i16 = 2;
    pub const SNAPSHOT_HEADER: i16 = 3;
    pub const SNAPSHOT_FOOTER: i16 = 4;
    pub const KRAFT_VERSION: i16 = 5;
    pub const VOTERS: i16 = 6;
}

pub(super) const DECOMPRESSED_MAX_BYTES: usize = 64 << 20;

wire! {
    pub struct LeaderChange {
        version: i16,
        leader_id: i32,
        voters: Vec<LeaderChangeVoter>,
        granting_voters: Vec<LeaderChangeVoter>,
    }

    pub struct LeaderChangeVoter {
        voter_id: i32,
        voter_directory_id: Uuid [since 1],
    }

    pub struct Voters {
        version: i16,
        voters: Vec<Voter>,
    }

    pub struct Voter {
        voter_id: i32,
        voter_directory_id: Uuid,
        endpoints: Vec<VoterEndpoint>,
        kraft_versions: VersionRange,
    }

    pub struct VoterEndpoint {
        name: Text,
        host: Text,
        port: u16,
    }

    pub struct VersionRange {
        min: i16,
        max: i16,
    }
}

pub struct Replay {
    image: MetadataImage,
    /// The image to go back to if the open metadata transaction is aborted.
    before_transaction: Option<MetadataImage>,
    /// Kafka lists a topic's partitions in any order. These wait for the ones before them.
    early_partitions: BTreeMap<(TopicId, i32), PartitionRecord>,
    voters: Vec<i32>,
    bootstrap: Vec<Record>,
    log_bytes: i64,
    /// Whether a record has been applied since `take_image` last gave one.
    has_changed: bool,
}

pub struct Replayed {
    pub image: MetadataImage,
    /// The log ends inside a transaction. The image leaves it out, and the log needs an abort.
    pub has_open_transaction: bool,
    /// The first records, as Kafka's format tool chose them for a log that is still empty.
    pub bootstrap: Vec<Record>,
    /// The size of the log after the snapshot.
    pub log_bytes: i64,
}

impl Replay {
    pub fn new(config: Arc<Config>) -> Self {
        Self {
            image: MetadataImage::new(config),
            before_transaction: None,
            early_partitions: BTreeMap::new(),
            voters: Vec::new(),
            bootstrap: Vec::new(),
            log_bytes: 0,
            has_changed: false,
        }
    }

    /// Must come before the log.
    pub fn snapshot(&mut self, id: SnapshotId, bytes: Bytes) -> Result<(), MetadataError> {
        // Kafka's format tool writes this one. Its records are proposed, not yet in effect.
        let is_bootstrap = id.end_offset == Offset(0);
        self.read_checkpoint(bytes, is_bootstrap)?;
        self.check_no_partition_waits()?;
        self.image.offset = id.end_offset - 1;
        self.image.log_epoch = self.image.log_epoch.max(id.epoch);
        Ok(())
    }

    /// Whether neither the snapshot nor the log has given a `metadata.version`.
    pub fn needs_bootstrap(&self) -> bool {
        let committed = self.before_transaction.as_ref().unwrap_or(&self.image);
        committed.feature_level(feature::METADATA) == 0 && self.bootstrap.is_empty()
    }

    /// Takes the first records from `bootstrap.checkpoint`.
    pub fn bootstrap_checkpoint(&mut self, bytes: Bytes) -> Result<(), MetadataError> {
        self.read_checkpoint(bytes, true)
    }

    /// The first records that either checkpoint proposed, for the controller of a quorum.
    pub fn into_bootstrap(self) -> Vec<Record> {
        self.bootstrap
    }

    fn read_checkpoint(
        &mut self,
        mut bytes: Bytes,
        is_bootstrap: bool,
    ) -> Result<(), MetadataError> {
        let mut last_control = None;
        while !bytes.is_empty() {
            let batch = Batch::split_from(&mut bytes)?;
            batch.verify()?;
            last_control = self.read(&batch, Offset(0), is_bootstrap)?;
        }
        if last_control != Some(control::SNAPSHOT_FOOTER) {
            return Err(MetadataError::NoFooter);
        }
        // A contradiction must be found before the controller writes these records.
        let mut trial = MetadataImage::new(self.image.config.clone());
        for record in &self.bootstrap {
            trial
                .apply(record)
                .map_err(MetadataError::BootstrapRecord)?;
        }
        match self.bootstrap.is_empty() || trial.feature_level(feature::METADATA) > 0 {
            true => Ok(()),
            false => Err(MetadataError::NoMetadataVersion),
        }
    }

    /// Skips what the snapshot already holds.
    pub fn batch(&mut self, batch: &Batch) -> Result<(), MetadataError> {
        let (header, next) = (&batch.header, self.image.offset + 1);
        if header.last_offset() < next {
            return Ok(());
        }
        // Offset 0 is only ever a leader change, which a log can do without.
        if header.base_offset > next.max(Offset(1)) {
            let last = header.base_offset - 1;
            return Err(MetadataError::Gap { first: next, last });
        }
        self.read(batch, next, false)?;
        self.image.offset = header.last_offset();
        self.image.log_epoch = self.image.log_epoch.max(header.leader_epoch);
        self.log_bytes += header.size_bytes as i64;
        Ok(())
    }

    /// Applies the records at `from` and after. Returns the type of the last, if it is a control record.
    fn read(
        &mut self,
        batch: &Batch,
        from: Offset,
        is_bootstrap: bool,
    ) -> Result<Option<i16>, MetadataError> {
        let data = batch.decompress(DECOMPRESSED_MAX_BYTES)?;
        let mut last_control = None;
        for record in data.records() {
            let record = record?;
            let (offset, value) = (record.offset, record.value.unwrap_or_default());
            let result = match record.key {
                _ if offset < from => Ok(()),
                Some(&[_, _, high, low]) if batch.header.is_control() => {
                    let kind = *last_control.insert(i16::from_be_bytes([high, low]));
                    let result = self.control_record(kind, value);
                    result.map_err(|error| EntryError::from(error).into())
                }
                _ => self.data_record(value, is_bootstrap),
            };
            result.map_err(|source| MetadataError::Record { offset, source })?;
        }
        Ok(last_control)
    }

    fn control_record(&mut self, kind: i16, value: &[u8]) -> Result<(), DecodeError> {
        let version = Reader::of_stored(value, layout(0)).read()?;
        let mut reader = Reader::of_stored(value, layout(version));
        if kind == control::LEADER_CHANGE {
            let voters = reader.read::<LeaderChange>()?.voters;
            self.voters = voters.iter().map(|voter| voter.voter_id).collect();
        } else if kind == control::VOTERS {
            let voters = reader.read::<Voters>()?.voters;
            self.voters = voters.iter().map(|voter| voter.voter_id).collect();
        }
        if matches!(kind, control::KRAFT_VERSION | control::VOTERS) {
            let value = Bytes::copy_from_slice(value);
            self.image.quorum_records.insert(kind, value);
            self.has_changed = true;
        }
        Ok(())
    }

    fn data_record(&mut self, value: &[u8], is_bootstrap: bool) -> Result<(), RecordError> {
        let entry = Entry::decode(value)?;
        if let Entry::Record(Record::FeatureLevel(record)) = &entry
            && &*record.name == feature::METADATA
            && record.feature_level > feature::METADATA_LEVEL
        {
            return Err(RecordError::NewerMetadataVersion(record.feature_level));
        }
        match entry {
            Entry::Record(record) if is_bootstrap => self.bootstrap.push(record),
            Entry::Record(Record::AbortTransaction(_)) => self.roll_back(),
            Entry::Record(Record::Partition(record)) => self.partition(record)?,
            Entry::Record(record) => {
                self.image.apply(&record)?;
                self.has_changed = true;
            }
            Entry::BeginTransaction => self.before_transaction = Some(self.image.clone()),
            Entry::EndTransaction => self.before_transaction = None,
            Entry::Transient => {}
        }
        Ok(())
    }

    fn partition(&mut self, record: PartitionRecord) -> Result<(), RecordError> {
        let (id, mut index) = (record.topic_id, record.partition_id);
        if (self.image.topic_by_id(id)).is_some_and(|it| index > it.partition_count()) {
            self.early_partitions.insert((id, index), record);
            return Ok(());
        }
        let mut next = Some(record);
        while let Some(record) = next {
            self.image.apply(&Record::Partition(record))?;
            index += 1;
            next = self.early_partitions.remove(&(id, index));
        }
        self.has_changed = true;
        Ok(())
    }

    fn check_no_partition_waits(&self) -> Result<(), MetadataError> {
        match self.early_partitions.keys().next() {
            Some(&(topic, index)) => Err(MetadataError::PartitionGap { topic, index }),
            None => Ok(()),
        }
    }

    fn roll_back(&mut self) {
        if let Some(before) = self.before_transaction.take() {
            self.early_partitions.clear();
            // The log's position and its quorum are no part of a transaction.
            let aborted = std::mem::replace(&mut self.image, before);
            self.image.offset = aborted.offset;
            self.image.log_epoch = aborted.log_epoch;
            self.image.quorum_records = aborted.quorum_records;
        }
    }

    /// For a log that has no metadata transactions.
    pub fn image(&self) -> &MetadataImage {
        &self.image
    }

    /// The offset of the last record that has been read.
    pub fn offset(&self) -> Offset {
        self.image.offset
    }

    /// The image, unless it is the one given last time, or shows half of a metadata transaction.
    pub fn take_image(&mut self) -> Option<MetadataImage> {
        let is_new = self.before_transaction.is_none() && std::mem::take(&mut self.has_changed);
        is_new.then(|| self.image.clone())
    }

    /// For a lone broker: refuses what one node cannot serve faithfully.
    pub fn finish(mut self) -> Result<Replayed, MetadataError> {
        let has_open_transaction = self.before_transaction.is_some();
        self.roll_back();
        self.check_no_partition_waits()?;
        self.check_alone()?;
        Ok(Replayed {
            image: self.image,
            has_open_transaction,
            bootstrap: self.bootstrap,
            log_bytes: self.log_bytes,
        })
    }

    fn check_alone(&self) -> Result<(), MetadataError> {
        let node_id = self.image.config.node_id;
        let mut nodes = self.image.brokers.keys().chain(&self.voters);
        if let Some(&other) = nodes.find(|id| **id != node_id) {
            return Err(MetadataError::OtherNode { other, node_id });
        }
        for topic in self.image.topics() {
            if let Some(index) = (topic.partitions.iter()).position(|it| it.replicas != [node_id]) {
                return Err(MetadataError::OtherReplica {
                    topic: topic.name.clone(),
                    index,
                    node_id,
                });
            }
        }
        Ok(())
    }
}
