//! A partition's log: a run of segments, of which the last takes the appends.

use std::path::PathBuf;
use std::sync::Arc;

use super::checkpoint::CheckpointOffsets;
use super::journal::Entry;
use super::segment::Segment;
use super::{Disk, ProducerEntry, Replayer, Result, SyncJob, names, snapshot};
use crate::config::TopicConfig;
use crate::record::Batch;
use crate::types::{LeaderEpoch, Offset, PartitionId, Timestamp};

pub struct Log {
    pub(super) id: PartitionId,
    pub(super) disk: Arc<Disk>,
    pub(super) directory: PathBuf,
    pub(super) log_directory: usize,
    pub(super) progress: Arc<CheckpointOffsets>,
    /// Never empty.
    pub(super) segments: Vec<Segment>,
    pub(super) end_offset: Offset,
    pub(super) durable_offset: Offset,
    /// A copy of the batches since the last sync began, unless they are more than the journal takes.
    pub(super) for_journal: Option<Vec<u8>>,
    pub(super) journal_entry_max_bytes: usize,
    /// The timestamp from which the last segment's age is counted, once it has been needed.
    pub(super) first_timestamp: Option<Timestamp>,
    /// What the next sync must do besides syncing the last segment's file.
    pub(super) owed: SyncJob,
    /// The offsets of the snapshots on disk or owed, in order.
    pub(super) snapshots: Vec<Offset>,
    /// The offset of the newest snapshot that is synced. Only records before it may be destroyed.
    pub(super) synced_snapshot_offset: Offset,
    /// What `synced_snapshot_offset` will be once the running sync is done.
    pub(super) syncing_snapshot_offset: Offset,
    pub(super) bytes_since_snapshot: u64,
    /// Where each leader epoch begins, if the log keeps Kafka's file of them.
    pub(super) epochs: Option<Vec<(LeaderEpoch, Offset)>>,
}

impl Log {
    pub fn start_offset(&self) -> Offset {
        let first = self.segments[0].base_offset;
        self.progress.log_start.get().clamp(first, self.end_offset)
    }

    pub fn end_offset(&self) -> Offset {
        self.end_offset
    }

    /// Everything before this offset is on disk, in the log's own files or in the journal.
    pub fn durable_offset(&self) -> Offset {
        self.durable_offset
    }

    /// Everything before this offset is on disk in the log's own files.
    pub(super) fn synced_offset(&self) -> Offset {
        self.progress.recovery_point.get()
    }

    /// For the store's next checkpoint.
    pub fn note_high_watermark(&mut self, offset: Offset) {
        self.active().forget_writes_before(offset);
        self.progress.high_watermark.set(offset);
    }

    pub fn size_bytes(&self) -> u64 {
        self.segments.iter().map(|it| it.size_bytes).sum()
    }

    pub fn bytes_since_snapshot(&self) -> u64 {
        self.bytes_since_snapshot
    }

    pub(super) fn active(&mut self) -> &mut Segment {
        self.segments.last_mut().expect("a log has a segment")
    }

    /// Writes as many of `batches` as fit into one segment, and returns their count, which is not 0.
    /// Their offsets must rise from the log's end. On failure nothing is written.
    pub fn append(
        &mut self,
        batches: &[Batch],
        config: &TopicConfig,
        producers: &mut impl Replayer,
    ) -> Result<usize> {
        if self.id != PartitionId::METADATA {
            self.check_room()?;
            return self.try_append(batches, config, producers);
        }
        // Its records delete topics, and shorten their retention.
        let disk = self.disk.clone();
        (disk.reserves).release_for(|| self.try_append(batches, config, producers))
    }

    /// Fails while the disk's last space is kept for writes that free more.
    pub fn check_room(&self) -> Result<()> {
        self.disk.reserves.check_room(&self.directory)
    }

    fn try_append(
        &mut self,
        batches: &[Batch],
        config: &TopicConfig,
        producers: &mut impl Replayer,
    ) -> Result<usize> {
        let mut count = self.room_for(batches, config)?;
        if count == 0 {
            self.roll(producers.snapshot())?;
            count = self.room_for(batches, config)?;
        }
        self.active().flush_full_indexes()?;
        self.active().write(&batches[..count])?;
        self.active().note_write(batches[0].header);
        for batch in &batches[..count] {
            let (header, interval_bytes) = (&batch.header, config.index_interval_bytes as u64);
            (self.active()).note(header, producers.follow(batch), interval_bytes);
            // The journal restores no batch across a gap, as the leader's compaction leaves.
            let is_after_gap = header.base_offset > self.end_offset;
            self.end_offset = header.next_offset();
            self.note_epoch(header);
            self.bytes_since_snapshot += header.size_bytes as u64;
            let room = self.journal_entry_max_bytes;
            (self.for_journal)
                .take_if(|copy| is_after_gap || copy.len() + header.size_bytes > room);
            if let Some(copy) = &mut self.for_journal {
                batch.append_to(copy);
            }
        }
        Ok(count)
    }

    /// How many of `batches` the last segment takes. An empty one takes the first, whatever it is.
    fn room_for(&mut self, batches: &[Batch], config: &TopicConfig) -> Result<usize> {
        if self.active().size_bytes == 0 {
            self.first_timestamp = batches.first().map(|it| it.header.max_timestamp);
        } else if self.first_timestamp.is_none() {
            let first = self.active().cursor_at(0).seek(|_, _| true)?;
            self.first_timestamp = first.map(|header| header.max_timestamp);
        }
        let first = self.first_timestamp.filter(|first| first.0 >= 0);
        let (base_offset, mut size_bytes) = (self.active().base_offset, self.active().size_bytes);
        let fits = |Batch { header, .. }: &&Batch| {
            let is_empty = size_bytes == 0;
            size_bytes += header.size_bytes as u64;
            let age_ms = first.map_or(0, |first| header.max_timestamp - first);
            is_empty
                || size_bytes <= config.segment_bytes as u64
                    && age_ms <= config.segment_ms
                    && header.last_offset() - base_offset <= i32::MAX.into()
        };
        Ok(batches.iter().take_while(fits).count())
    }

    /// Closes the last segment, which must hold a batch.
    pub fn roll(&mut self, producers: Vec<ProducerEntry>) -> Result<()> {
        self.track_epochs()?;
        self.take_snapshot(producers)?;
        // An older snapshot may spare it a sync, which the undoing of a failed write still needs.
        // Until then it must not be removed.
        let (file, base_offset) = (self.active().file.clone(), self.active().base_offset);
        self.owed.cover_file(&file);
        self.owed.is_urgent = true;
        self.synced_snapshot_offset = self.synced_snapshot_offset.min(base_offset);
        self.syncing_snapshot_offset = self.syncing_snapshot_offset.min(base_offset);

        let segment = Segment::new(&self.disk, &self.directory, self.end_offset);
        segment.file.truncate(0)?;
        self.segments.push(segment);
        self.first_timestamp = None;
        self.owed.cover_directory(self.directory.clone());
        Ok(())
    }

    /// Has the next sync store the indexes and `producers`, so that recovery can start from here.
    pub fn take_snapshot(&mut self, producers: Vec<ProducerEntry>) -> Result<()> {
        if self.snapshots.last() == Some(&self.end_offset) {
            return Ok(());
        }
        for file in self.active().flush()? {
            self.owed.cover_file(&file);
        }
        let path = |offset| names::path(&self.directory, offset, names::SNAPSHOT);
        let snapshot = (path(self.end_offset), snapshot::encode(producers));
        self.owed.snapshots.push(snapshot);
        self.owed.is_urgent = true;
        self.owed.cover_directory(self.directory.clone());

        // The newest stays until the checkpoint has passed this one; those that begin a segment stay with it.
        let newest = self.snapshots.last().copied();
        let begins_segment = |offset: &Offset| {
            let found = self
                .segments
                .binary_search_by_key(offset, |it| it.base_offset);
            found.is_ok()
        };
        let spare = |offset: &mut Offset| Some(*offset) != newest && !begins_segment(offset);
        let obsolete = self.snapshots.extract_if(.., spare);
        self.owed.obsolete.extend(obsolete.map(path));
        self.snapshots.push(self.end_offset);
        self.bytes_since_snapshot = 0;
        Ok(())
    }

    /// Has the next sync go to the log's own file, if the journal may stand in for some of it.
    pub fn sync_own_files(&mut self) {
        if self.journal_entry_max_bytes > 0 {
            self.sync_all();
        }
    }

    /// The same in any mode.
    pub fn sync_all(&mut self) {
        if self.synced_offset() < self.end_offset {
            let file = self.active().file.clone();
            self.owed.cover_file(&file);
            self.owed.is_urgent = true;
        }
    }

    /// Whether a sync is due even where appends need none.
    pub fn owes_sync(&self) -> bool {
        self.owed.is_urgent
    }

    /// At most one job may be running. Its success must be reported to `synced`.
    pub fn sync_job(&mut self) -> SyncJob {
        let mut job = std::mem::replace(&mut self.owed, SyncJob::new(self.disk.clone()));
        let batches = self.for_journal.replace(Vec::new());
        job.entry = batches
            .filter(|it| job.is_empty() && !it.is_empty())
            .map(|batches| Entry {
                id: self.id,
                batches,
                end_offset: self.end_offset,
                progress: Arc::downgrade(&self.progress),
            });
        job.cover_file(&self.active().file);
        (job.end_offset, job.log_directory) = (self.end_offset, self.log_directory);
        job.replay_bytes = self.bytes_since_snapshot;
        self.syncing_snapshot_offset = self.snapshots.last().copied().unwrap_or_default();
        job
    }

    pub fn synced(&mut self, job: &SyncJob) {
        self.durable_offset = job.end_offset;
        if self.owed.epochs.is_none() {
            self.owed.epochs = job.epochs.clone().filter(|it| !it.is_written());
        }
        if job.entry.is_none() {
            self.progress.recovery_point.set(job.end_offset);
            self.synced_snapshot_offset = self.syncing_snapshot_offset;
        }
    }
}

/// The directory may be renamed next, while replies still hold ranges of its files.
impl Drop for Log {
    fn drop(&mut self) {
        self.owed.files.clear();
        for segment in &self.segments {
            segment.file.pin_if_shared();
        }
    }
}
