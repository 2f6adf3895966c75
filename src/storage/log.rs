//! A partition's log: a run of segments, of which the last takes the appends.

use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

use super::checkpoint::Progress;
use super::journal::Entry;
use super::segment::{Segment, Slice};
use super::{AbortedTxn, Cursor, Disk, ProducerEntry, Replayer, Result, SyncJob, names, snapshot};
use crate::config::TopicConfig;
use crate::record::{Batch, BatchHeader};
use crate::types::{LeaderEpoch, Offset, PartitionId, Timestamp};

/// A batch's segment, its position there, and its header.
type Located<'a> = (&'a Segment, u64, BatchHeader);

pub struct Log {
    pub(super) id: PartitionId,
    pub(super) disk: Arc<Disk>,
    pub(super) directory: PathBuf,
    pub(super) progress: Arc<Progress>,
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
    /// Their offsets must continue the log. On failure nothing is written.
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
        for batch in &batches[..count] {
            let (header, interval_bytes) = (&batch.header, config.index_interval_bytes as u64);
            (self.active()).note(header, producers.follow(batch), interval_bytes);
            self.end_offset = header.next_offset();
            self.note_epoch(header);
            self.bytes_since_snapshot += header.size_bytes as u64;
            let room = self.journal_entry_max_bytes;
            (self.for_journal).take_if(|copy| copy.len() + header.size_bytes > room);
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
        if self.journal_entry_max_bytes > 0 && self.synced_offset() < self.end_offset {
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
        job.end_offset = self.end_offset;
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

    pub(super) fn segments_from(&self, offset: Offset) -> &[Segment] {
        segments_from(&self.segments, offset)
    }

    /// Compaction leaves gaps, so the batch may begin after `offset`, and in a later segment.
    fn locate(&self, offset: Offset) -> Result<Option<Located<'_>>> {
        for segment in self.segments_from(offset) {
            if let Some((position, header)) = segment.locate(offset)? {
                return Ok(Some((segment, position, header)));
            }
        }
        Ok(None)
    }

    /// KafkaJS and kafka-go fetch from their last record for ever if a reply has only batches that
    /// compaction emptied. So such a read begins at the next batch with records, if there is one.
    fn locate_for_read(
        &self,
        offsets: &Range<Offset>,
        max_bytes: usize,
    ) -> Result<Option<Located<'_>>> {
        let found = self.locate(offsets.start)?;
        let Some((own, start, _)) = found.filter(|it| it.2.record_count == 0) else {
            return Ok(found);
        };
        for (index, segment) in self.segments_from(own.base_offset).iter().enumerate() {
            let mut cursor = segment.cursor_at(if index == 0 { start } else { 0 });
            let Some(next) = cursor.seek(|_, header| header.record_count > 0)? else {
                continue;
            };
            let next_end = cursor.position() + next.size_bytes as u64;
            let is_reached = index == 0 && next_end - start <= max_bytes as u64;
            return Ok(match is_reached || next.base_offset >= offsets.end {
                true => found,
                false => Some((segment, cursor.position(), next)),
            });
        }
        Ok(found)
    }

    /// The header of the first batch that ends at or after `offset`.
    pub fn header_at(&self, offset: Offset) -> Result<Option<BatchHeader>> {
        Ok(self.locate(offset)?.map(|(_, _, header)| header))
    }

    /// Up to `max_bytes` from one segment, or the first batch if that is more. `offsets` must end
    /// between two batches. With `aborted`, also lists the aborted transactions that overlap the slice.
    pub fn read(
        &self,
        offsets: Range<Offset>,
        max_bytes: usize,
        aborted: Option<&mut Vec<AbortedTxn>>,
    ) -> Result<Option<Slice>> {
        if offsets.is_empty() {
            return Ok(None);
        }
        let found = self.locate_for_read(&offsets, max_bytes)?;
        let Some((segment, start, first)) = found.filter(|it| it.2.base_offset < offsets.end)
        else {
            return Ok(None);
        };
        let later = self.segments_from(segment.base_offset).get(1);
        let segment_end = later.map_or(self.end_offset, |later| later.base_offset);
        let mut end = segment.size_bytes;
        if offsets.end < segment_end {
            end = segment.locate(offsets.end)?.map_or(end, |(at, _)| at);
        }
        let size = ((end - start) as usize).min(max_bytes.max(first.size_bytes));

        if let Some(aborted) = aborted
            && self.has_aborts_from(offsets.start)
        {
            let mut read_until = offsets.end.min(segment_end);
            let cut = start + size as u64;
            if cut < end {
                let unread = segment.cursor_near_byte(cut)?.seek(|at, _| at >= cut)?;
                read_until = unread.map_or(read_until, |header| header.base_offset);
            }
            *aborted = aborted_within(&self.segments, offsets.start..read_until)?;
        }
        Ok(Some(segment.slice(start, size, &first)))
    }

    fn has_aborts_from(&self, offset: Offset) -> bool {
        let mut newest_first = self.segments_from(offset).iter().rev();
        let last = newest_first.find_map(|segment| segment.aborts.last());
        last.is_some_and(|aborted| aborted.last_offset >= offset)
    }

    pub fn aborted_within(&self, offsets: Range<Offset>) -> Result<Vec<AbortedTxn>> {
        aborted_within(&self.segments, offsets)
    }

    pub fn max_timestamp(&self) -> Timestamp {
        let segments = self.segments_from(self.start_offset());
        let timestamps = segments.iter().map(Segment::max_timestamp);
        timestamps.max().unwrap_or(Timestamp::NONE)
    }

    /// The first batch that ends at or after `from` and has a record at or after `timestamp`.
    pub fn batch_at_time(&self, timestamp: Timestamp, from: Offset) -> Result<Option<Batch>> {
        let segments = self.segments_from(from).iter();
        for segment in segments.filter(|segment| segment.max_timestamp() >= timestamp) {
            let earlier = segment.times.floor(|entry| entry.timestamp < timestamp)?;
            let start = earlier.map_or(from, |entry| entry.offset.max(from));
            let mut cursor = segment.cursor_near(start)?;
            let found = cursor.seek(|_, header| {
                header.max_timestamp >= timestamp
                    && header.last_offset() >= from
                    && header.record_count > 0
            })?;
            if found.is_some() {
                return cursor.next_batch();
            }
        }
        Ok(None)
    }

    /// A cursor over each segment that has a record after the log's start.
    pub fn cursors(&self) -> Vec<Cursor> {
        let segments = self.segments_from(self.start_offset());
        segments.iter().map(|it| it.cursor_at(0)).collect()
    }

    /// Cursors over the rest of the log, the first at most one index interval before `offset`.
    pub fn cursors_from(&self, offset: Offset) -> Result<Vec<Cursor>> {
        let segments = self.segments_from(offset).iter();
        segments.map(|it| it.cursor_near(offset)).collect()
    }

    /// Cursors over the rest of the log, the first about `distance_bytes` before `offset`.
    pub fn cursors_before(&self, offset: Offset, distance_bytes: u64) -> Result<Vec<Cursor>> {
        let Some((found, position, _)) = self.locate(offset)? else {
            return Ok(Vec::new());
        };
        let mut cursors = Vec::new();
        let mut left = distance_bytes + (found.size_bytes - position);
        let newest_first = self.segments.iter().rev();
        for segment in newest_first.skip_while(|it| it.base_offset > found.base_offset) {
            cursors.push(segment.cursor_near_byte(segment.size_bytes.saturating_sub(left))?);
            left = left.saturating_sub(segment.size_bytes);
            if left == 0 {
                break;
            }
        }
        cursors.reverse();
        Ok(cursors)
    }
}

/// The segments from the one that would hold `offset`.
pub(super) fn segments_from(segments: &[Segment], offset: Offset) -> &[Segment] {
    let after = segments.partition_point(|it| it.base_offset <= offset);
    &segments[after.saturating_sub(1)..]
}

/// The aborted transactions that overlap `offsets`, in the order of their markers.
pub(super) fn aborted_within(
    segments: &[Segment],
    offsets: Range<Offset>,
) -> Result<Vec<AbortedTxn>> {
    let mut found = Vec::new();
    for segment in segments_from(segments, offsets.start) {
        let ends_before = |aborted: &AbortedTxn| aborted.last_offset < offsets.start;
        let may_be_more = segment.aborts.visit_after(ends_before, |aborted| {
            if aborted.first_offset < offsets.end {
                found.push(*aborted);
            }
            aborted.last_stable_offset < offsets.end
        })?;
        if !may_be_more {
            break;
        }
    }
    Ok(found)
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
