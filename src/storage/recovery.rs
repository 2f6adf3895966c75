//! Opens a log: trusts what a snapshot covers, replays the rest, cuts a torn tail, and adds what
//! only the journal has.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::atomic::Ordering::Relaxed;

use super::journal::Journaled;
use super::segment::Segment;
use super::store::Location;
use super::{
    AbortedTxn, Cursor, Log, ProducerEntry, Result, StorageError, SyncJob, names, snapshot, swap,
};
use crate::config::TopicConfig;
use crate::record::Batch;
use crate::types::Offset;

/// A log this small is verified whole at start-up, because that takes one read.
const VERIFIED_AT_START_BYTES: u64 = 64 << 10;

/// Keeps producer state, from which the transaction index follows.
pub trait Replayer {
    fn restore(&mut self, snapshot: Vec<ProducerEntry>);

    /// Takes in a batch that is now in the log, and returns the transaction that it aborts, if any.
    fn follow(&mut self, batch: &Batch) -> Option<AbortedTxn>;

    /// As `follow`, for a batch that is committed already.
    fn replay(&mut self, batch: &Batch) -> Option<AbortedTxn>;

    fn snapshot(&self) -> Vec<ProducerEntry>;
}

impl Log {
    /// Damage before the recovery point is an error, and leaves every `.log` file as it was.
    /// Whatever is replayed has been synced when this returns.
    pub fn open(
        location: Location,
        config: &TopicConfig,
        replayer: &mut impl Replayer,
    ) -> Result<Self> {
        let listing = swap::recover(&location.disk, &location.directory)?;
        let parsed = listing.iter().filter_map(|name| names::parse(name));
        let log = Self {
            id: location.id,
            owed: SyncJob::new(location.disk.clone()),
            disk: location.disk,
            directory: location.directory,
            log_directory: location.log_directory,
            progress: location.progress,
            segments: Vec::new(),
            end_offset: Offset(0),
            durable_offset: Offset(0),
            for_journal: Some(Vec::new()),
            journal_entry_max_bytes: location.journal_entry_max_bytes,
            first_timestamp: None,
            snapshots: Vec::new(),
            synced_snapshot_offset: Offset(0),
            syncing_snapshot_offset: Offset(0),
            bytes_since_snapshot: 0,
            epochs: None,
        };
        let snapshots = parsed.clone().filter(|(_, kind)| *kind == names::SNAPSHOT);
        let recovery = Recovery {
            surely_synced: (snapshots.map(|it| it.0)).fold(log.synced_offset(), Offset::max),
            files: parsed.collect(),
            index_interval_bytes: config.index_interval_bytes as u64,
            journaled: location.journaled,
            may_have_gaps: config.cleanup_policy.compact && log.progress.is_unknown.load(Relaxed),
            log,
        };
        let mut log = recovery.run(replayer)?;
        if location.is_member
            || log.segments.len() > 1
            || listing.iter().any(|name| name == names::LEADER_EPOCHS)
        {
            log.track_epochs()?;
        }
        // Most logs are idle, and most indexes are not read again.
        (log.segments.iter().flat_map(Segment::files)).for_each(|file| file.close());
        Ok(log)
    }
}

struct Recovery<'a> {
    log: Log,
    files: BTreeSet<(Offset, &'a str)>,
    index_interval_bytes: u64,
    journaled: Journaled,
    /// The log is compacted, and the checkpoint that said how far is lost.
    may_have_gaps: bool,
    /// The recovery point or the newest snapshot, which is written only after a sync.
    surely_synced: Offset,
}

impl Recovery<'_> {
    fn run(mut self, replayer: &mut impl Replayer) -> Result<Log> {
        let mut bases = self.offsets_of(names::LOG);
        if bases.is_empty() {
            let start = self.log.progress.log_start.get();
            self.log.progress.recovery_point.set(Offset(0));
            self.log.disk.write(&self.path(start, names::LOG), &[])?;
            bases.push(start);
        }
        let indexed_until = self.load_closed_segments(&bases)?;
        let resume_at = self.restore_snapshot(bases[0], indexed_until, replayer)?;
        let first_replayed = bases.partition_point(|base| *base <= resume_at) - 1;
        self.log.segments.truncate(first_replayed);
        self.remove_stale_caches(&bases[..=first_replayed], resume_at)?;

        self.log.end_offset = resume_at;
        if resume_at == bases[first_replayed] && self.is_past_recovery_point() {
            self.log.finish_roll()?;
        }
        for (index, base) in bases.iter().enumerate().skip(first_replayed) {
            if index > first_replayed {
                self.log.end_offset = *base;
                self.log.take_snapshot(replayer.snapshot())?;
            }
            let later = &bases[index + 1..];
            let mut cursor = self.begin_segment(*base)?;
            let replayed = self.replay(&mut cursor, later.first().copied(), replayer);
            let is_whole = later.first() == Some(&self.log.end_offset);
            match replayed {
                Err(damage @ StorageError::Damaged { .. }) if is_whole => {
                    self.log.cut(&damage, &[])?;
                }
                Err(damage @ StorageError::Damaged { .. }) if self.is_past_recovery_point() => {
                    self.log.cut(&damage, later)?;
                    break;
                }
                replayed => replayed?,
            }
            if self.has_lost_tail(later.first()) {
                self.log
                    .cut(&cursor.damage("the segment lacks its last batches"), later)?;
                break;
            }
        }
        self.restore_from_journal(replayer)?;
        self.finish(resume_at)
    }

    /// No batch is journaled after a roll until the roll is durable, so these belong in the last segment.
    fn restore_from_journal(&mut self, replayer: &mut impl Replayer) -> Result<()> {
        let (from, log) = (self.log.end_offset, &mut self.log);
        while let Some(batch) = self.journaled.remove(&log.end_offset) {
            let aborted = replayer.replay(&batch);
            log.active().flush_full_indexes()?;
            log.active().write(std::slice::from_ref(&batch))?;
            (log.active()).note(&batch.header, aborted, self.index_interval_bytes);
            log.end_offset = batch.header.next_offset();
            log.bytes_since_snapshot += batch.header.size_bytes as u64;
        }
        if log.end_offset > from {
            tracing::info!(
                actor = "recovery",
                event = "log.restored",
                offset = from.0,
                "{}: restored offsets {from} to {} from the journal",
                log.directory.display(),
                log.end_offset - 1,
            );
        }
        Ok(())
    }

    fn offsets_of(&self, wanted: &str) -> Vec<Offset> {
        let files = self.files.iter().filter(|(_, kind)| *kind == wanted);
        files.map(|(offset, _)| *offset).collect()
    }

    fn path(&self, offset: Offset, extension: &str) -> PathBuf {
        names::path(&self.log.directory, offset, extension)
    }

    fn size(&self, offset: Offset, extension: &str) -> Result<u64> {
        self.log.disk.size(&self.path(offset, extension))
    }

    fn is_past_recovery_point(&self) -> bool {
        self.log.end_offset >= self.log.synced_offset()
    }

    /// A power cut can shorten a segment by whole batches and keep the next one. Compaction leaves
    /// such gaps too, but only in what was synced: before the recovery point
    /// or, since Kafka records that late, before the cleaner's checkpoint.
    fn has_lost_tail(&self, next_base: Option<&Offset>) -> bool {
        let end = self.log.end_offset;
        self.is_past_recovery_point()
            && !self.may_have_gaps
            && end >= self.log.progress.cleaned.get()
            && next_base.is_some_and(|next| *next > end)
    }

    /// Loads segments for as long as their indexes look whole. Returns the offset up to which they do.
    fn load_closed_segments(&mut self, bases: &[Offset]) -> Result<Offset> {
        for (index, &base) in bases.iter().enumerate() {
            let exists = |extension| self.files.contains(&(base, extension));
            if !names::INDEXES.into_iter().all(exists) {
                return Ok(base);
            }
            let Some(&end) = bases.get(index + 1) else {
                break;
            };
            let mut segment = Segment::new(&self.log.disk, &self.log.directory, base);
            let size = |extension| self.size(base, extension);
            let size_bytes = size(names::LOG)?;
            let is_whole = segment.offsets.load(size(names::OFFSET_INDEX)?, end)?
                && segment.times.load(size(names::TIME_INDEX)?, end)?
                && segment.aborts.load(size(names::TXN_INDEX)?, end)?
                && (segment.offsets.last()).is_none_or(|last| last.position < size_bytes);
            if !is_whole {
                return Ok(base);
            }
            segment.adopt(size_bytes);
            self.log.segments.push(segment);
        }
        Ok(Offset(i64::MAX))
    }

    /// Restores the newest snapshot that can be trusted, and returns the offset to replay from.
    fn restore_snapshot(
        &self,
        first_base: Offset,
        indexed_until: Offset,
        replayer: &mut impl Replayer,
    ) -> Result<Offset> {
        // Kafka writes a snapshot before it syncs the log, so the recovery point must agree.
        let trusted = first_base..=indexed_until.min(self.log.synced_offset().max(first_base));
        for offset in self.offsets_of(names::SNAPSHOT).into_iter().rev() {
            if trusted.contains(&offset)
                && let Some(bytes) = self.log.disk.read(&self.path(offset, names::SNAPSHOT))?
                && let Some(entries) = snapshot::decode(&bytes)
                && !self.is_outdated(offset, &entries)
            {
                replayer.restore(entries);
                return Ok(offset);
            }
        }
        Ok(first_base)
    }

    /// Kafka keeps snapshots within the compacted part of a log. The batch at which one was taken
    /// may be gone, or the marker of a transaction that is open in it.
    fn is_outdated(&self, snapshot: Offset, entries: &[ProducerEntry]) -> bool {
        let is_open = |entry: &ProducerEntry| entry.current_txn_first_offset != Offset::NONE;
        let begins_segment = self.files.contains(&(snapshot, names::LOG));
        snapshot < self.log.progress.cleaned.get()
            && (!begins_segment || entries.iter().any(is_open))
    }

    /// Snapshots go first and durably, since they would cover indexes that are half rebuilt.
    fn remove_stale_caches(&mut self, kept_bases: &[Offset], resume_at: Offset) -> Result<()> {
        let disk = &self.log.disk;
        let (kept, stale): (Vec<_>, _) =
            (self.offsets_of(names::SNAPSHOT).into_iter()).partition(|offset| *offset <= resume_at);
        for offset in &stale {
            disk.remove_file(&self.path(*offset, names::SNAPSHOT))?;
        }
        if !stale.is_empty() {
            disk.sync(&self.log.directory)?;
        }
        for &(base, extension) in &self.files {
            let is_kept = base < resume_at && kept_bases.binary_search(&base).is_ok();
            if names::INDEXES.contains(&extension) && !is_kept || extension.ends_with(names::DRAFT)
            {
                disk.remove_file(&self.path(base, extension))?;
            }
        }
        self.log.snapshots = kept;
        Ok(())
    }

    /// Makes `base` the last segment, up to the log's end, and returns a cursor over the rest of its file.
    fn begin_segment(&mut self, base: Offset) -> Result<Cursor> {
        let (end, file_bytes) = (self.log.end_offset, self.size(base, names::LOG)?);
        let mut segment = Segment::new(&self.log.disk, &self.log.directory, base);
        let mut cursor = Cursor::new(segment.file.clone(), 0..file_bytes);
        if base < end {
            let size = |extension| self.size(base, extension);
            (segment.offsets).load_before(size(names::OFFSET_INDEX)?, end)?;
            segment.times.load_before(size(names::TIME_INDEX)?, end)?;
            segment.aborts.load_before(size(names::TXN_INDEX)?, end)?;
            let indexed = segment.offsets.last().map_or(0, |entry| entry.position);
            cursor = Cursor::new(segment.file.clone(), indexed..file_bytes);
            let last = cursor.seek(|_, header| header.next_offset() >= end)?;
            let Some(last) = last.filter(|header| header.next_offset() == end) else {
                return Err(cursor.damage(format!("it should reach offset {end}, but does not")));
            };
            segment.adopt(cursor.position() + last.size_bytes as u64);
            cursor = Cursor::new(segment.file.clone(), segment.size_bytes..file_bytes);
        }
        self.log.segments.push(segment);
        Ok(cursor)
    }

    /// Writes again what no sync is known to have covered, as far as it is sound.
    fn replay(
        &mut self,
        cursor: &mut Cursor,
        next_base: Option<Offset>,
        replayer: &mut impl Replayer,
    ) -> Result<()> {
        let mut doubtful_from = cursor.position();
        let replayed = self.replay_batches(cursor, next_base, replayer, &mut doubtful_from);
        let active = self.log.active();
        active.file.write_again(doubtful_from..active.size_bytes)?;
        replayed
    }

    fn replay_batches(
        &mut self,
        cursor: &mut Cursor,
        next_base: Option<Offset>,
        replayer: &mut impl Replayer,
        doubtful_from: &mut u64,
    ) -> Result<()> {
        while let Some(batch) = cursor.next_batch()? {
            // The checksum does not cover the base offset.
            let (header, active) = (&batch.header, self.log.active());
            let limit = next_base.unwrap_or(active.base_offset + (1 << 31));
            let before = active.cursor_at(active.size_bytes);
            let fits = self.log.end_offset <= header.base_offset && header.last_offset() < limit;
            if !fits || header.last_offset_delta < 0 {
                return Err(before.damage(format!("offset {} is out of order", header.base_offset)));
            }
            let (aborted, active) = (replayer.replay(&batch), self.log.active());
            active.note(header, aborted, self.index_interval_bytes);
            active.flush_full_indexes()?;
            self.log.end_offset = header.next_offset();
            self.log.bytes_since_snapshot += header.size_bytes as u64;
            if self.log.end_offset <= self.surely_synced {
                *doubtful_from = cursor.position();
            }
        }
        Ok(())
    }

    fn finish(mut self, resume_at: Offset) -> Result<Log> {
        let log = &mut self.log;
        let (end, synced) = (log.end_offset, log.synced_offset());
        if end < synced {
            let active = log.active();
            let cause = format!("it ends at offset {end}, but was synced up to offset {synced}");
            return Err(active.cursor_at(active.size_bytes).damage(cause));
        }
        if log.size_bytes() <= VERIFIED_AT_START_BYTES {
            (log.segments.iter_mut()).try_for_each(Segment::verify_adopted)?;
        }
        if synced <= log.segments[0].base_offset {
            // Nothing shows that the directory itself ever reached the disk.
            let identity = log.disk.file(log.directory.join(names::PARTITION_METADATA));
            log.owed.cover_file(&identity);
            log.owed.doubtful = Some(identity);
            let parent = log.directory.parent().map(PathBuf::from);
            log.owed.directories.extend(parent);
        }
        if end > synced || end == log.active().base_offset {
            log.owed.cover_directory(log.directory.clone());
        }
        // A checkpoint that outlived an unsynced tail must not apply to the records that follow.
        let progress = &log.progress;
        for offset in [
            &progress.log_start,
            &progress.cleaned,
            &progress.high_watermark,
        ] {
            offset.set(offset.get().min(end));
        }
        log.synced_snapshot_offset = log.snapshots.last().copied().unwrap_or_default();
        log.durable_offset = synced;
        // An empty log that begins after 0 is synced too, since a follower reports its end as stored.
        if end > synced || end > resume_at && log.owes_sync() {
            let job = log.sync_job();
            job.run()?;
            log.synced(&job);
        }
        Ok(self.log)
    }
}
