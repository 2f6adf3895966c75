//! Compaction: of the records with one key, only the last is kept.
//!
//! A pass first maps each key of the *dirty* part of the log to its last offset. It then copies the
//! log from its start, without what `filter.rs` rejects, and swaps in each new segment as it is done.

mod aborted;
mod cleaned_segment;
mod filter;
mod offset_map;

use std::sync::Weak;

use self::aborted::AbortedTransactions;
use self::cleaned_segment::CleanedSegment;
pub use self::filter::CleanerConfig;
use self::filter::RecordFilter;
use super::segment::Segment;
use super::task::{CoveringSnapshot, LogTaskError};
use super::{Log, LogTask, Store, swap};
use crate::config::TopicConfig;
use crate::record::Batch;
use crate::types::{Offset, Timestamp};

type Result<T> = std::result::Result<T, LogTaskError>;

/// The part of a log that may be compacted now.
pub struct LogToClean {
    /// The base offset of the first segment that may not.
    first_uncleanable_offset: Offset,
    pub cleanable_ratio: f64,
}

impl Log {
    /// `None` unless a compaction is due. Nothing at or past `last_stable_offset` is cleanable.
    pub fn cleanable(
        &self,
        config: &TopicConfig,
        last_stable_offset: Offset,
        now: Timestamp,
    ) -> super::Result<Option<LogToClean>> {
        let (first_dirty_offset, limit) = (
            self.first_dirty_offset(),
            last_stable_offset.min(self.synced_snapshot_offset),
        );
        let lag_ms = config.min_compaction_lag_ms;
        let (mut end, mut total_bytes, mut dirty_bytes) = (first_dirty_offset, 0, 0);
        for (segment, next) in self.segments.iter().zip(&self.segments[1..]) {
            let is_dirty = next.base_offset > first_dirty_offset;
            let is_young = || lag_ms > 0 && segment.last_written() > Some(now - lag_ms);
            if next.base_offset > limit || is_dirty && is_young() {
                break;
            }
            end = next.base_offset;
            total_bytes += segment.size_bytes;
            dirty_bytes += if is_dirty { segment.size_bytes } else { 0 };
        }
        if dirty_bytes == 0 {
            return Ok(None);
        }
        let cleanable_ratio = dirty_bytes as f64 / total_bytes as f64;
        let is_due = cleanable_ratio > config.min_cleanable_dirty_ratio
            || self.is_overdue(first_dirty_offset, config, now)?;
        Ok(is_due.then_some(LogToClean {
            first_uncleanable_offset: end,
            cleanable_ratio,
        }))
    }

    /// Whether the last segment must be closed for `max.compaction.lag.ms` to hold.
    pub fn is_active_overdue(&self, config: &TopicConfig, now: Timestamp) -> super::Result<bool> {
        self.is_overdue(self.segment_start(self.end_offset), config, now)
    }

    fn is_overdue(&self, at: Offset, config: &TopicConfig, now: Timestamp) -> super::Result<bool> {
        let cutoff = now - config.max_compaction_lag_ms;
        if cutoff <= Timestamp(0) {
            return Ok(false);
        }
        let first = self.header_at(at)?;
        Ok(first.is_some_and(|it| (Timestamp(0)..cutoff).contains(&it.max_timestamp)))
    }

    fn first_dirty_offset(&self) -> Offset {
        self.progress.cleaned.get().max(self.start_offset())
    }

    /// The pass stops soon after `wanted` is dropped.
    pub fn begin_cleaning(
        &mut self,
        part: &LogToClean,
        config: CleanerConfig,
        wanted: Weak<()>,
    ) -> LogTask {
        LogTask::Clean(Box::new(Cleaning {
            // An older snapshot could hold a transaction as open whose marker is about to go.
            cover: self.cover(part.first_uncleanable_offset),
            segments: self.segments.clone(),
            stage: Stage::Mapping(self.first_dirty_offset()..part.first_uncleanable_offset),
            filter: RecordFilter::new(config),
            transactions: AbortedTransactions::default(),
            swapped: None,
            replaced: Vec::new(),
            wanted,
            read_bytes: 0,
            written_bytes: 0,
        }))
    }

    /// Returns whether the pass has more to do.
    pub(super) fn take_cleaned(&mut self, cleaning: &mut Cleaning) -> bool {
        if let Some(new) = cleaning.swapped.take() {
            let first = (self.segments).partition_point(|it| it.base_offset < new.base_offset);
            self.segments
                .splice(first..first + cleaning.replaced.len(), [new]);
        }
        let is_done = matches!(cleaning.stage, Stage::Done);
        if is_done {
            self.progress.cleaned.set(cleaning.filter.map_end_offset);
        }
        !is_done
    }
}

/// One pass over one log. Each step makes one new segment.
pub struct Cleaning {
    cover: CoveringSnapshot,
    /// The log as it was when the pass began, from the first segment that is still to be copied.
    segments: Vec<Segment>,
    stage: Stage,
    filter: RecordFilter,
    transactions: AbortedTransactions,
    /// In place on disk, but not yet in the log.
    swapped: Option<Segment>,
    /// What it replaces. Their files are removed by the next step, when the log has let go of them.
    replaced: Vec<Segment>,
    wanted: Weak<()>,
    pub read_bytes: u64,
    pub written_bytes: u64,
}

enum Stage {
    Mapping(std::ops::Range<Offset>),
    Cleaning,
    Done,
}

impl Cleaning {
    pub(super) fn run(&mut self, store: &Store) -> Result<()> {
        if let Stage::Mapping(dirty) = &self.stage {
            let dirty = dirty.clone();
            // Recovery must resume after the segments that change.
            store.checkpoint()?;
            self.cover.make_durable()?;
            for path in self.cover.obsolete_files()? {
                self.cover.disk.remove_file(&path)?;
            }
            self.build_offset_map(dirty)?;
            self.stage = Stage::Cleaning;
        }
        for segment in std::mem::take(&mut self.replaced) {
            segment.files().into_iter().try_for_each(|it| it.remove())?;
        }
        if self.segments[0].base_offset >= self.filter.map_end_offset {
            self.stage = Stage::Done;
            return Ok(());
        }
        let mut cleaned = CleanedSegment::new(
            &self.cover,
            self.segments[0].base_offset,
            &self.filter.config,
        )?;
        let count = self.clean_into(&mut cleaned)?;
        let directory = self.cover.disk.directory(&self.cover.directory)?;
        let (new, end) = cleaned.finish()?;
        swap::swap(&new, end, &self.segments[..count], &directory)
            .map_err(LogTaskError::PartlyDone)?;
        self.replaced = self.segments.drain(..count).collect();
        self.read_bytes += self.replaced.iter().map(|it| it.size_bytes).sum::<u64>();
        self.written_bytes += new.size_bytes;
        self.swapped = Some(new);
        Ok(())
    }

    /// Stops early if the map fills up, and leaves the rest to another pass.
    fn build_offset_map(&mut self, dirty: std::ops::Range<Offset>) -> Result<()> {
        let segments = super::reading::segments_from(&self.segments, dirty.start);
        for segment in segments.iter().take_while(|it| it.base_offset < dirty.end) {
            let mut cursor = segment.cursor_near(dirty.start)?;
            while let Some(batch) = cursor.next_batch()? {
                self.check_cancelled()?;
                let header = &batch.header;
                let counts = header.last_offset() >= dirty.start
                    && !header.is_control()
                    && self
                        .transactions
                        .covering(header, &self.segments)?
                        .is_none();
                if counts && !self.filter.map(&batch, dirty.start)? {
                    return Ok(());
                }
            }
        }
        self.filter.map_end_offset = dirty.end;
        Ok(())
    }

    /// Copies as many segments as the cleaned segment has room for, and returns their number.
    ///
    /// The last batch of a pass stays, if only as a header, so that a reader's position reaches the
    /// end of the log. That of a segment does not: some clients cannot get past such a header.
    fn clean_into(&mut self, cleaned: &mut CleanedSegment) -> Result<usize> {
        let (mut count, mut dropped_last) = (0, None);
        while let [segment, next, ..] = &self.segments[count..]
            && segment.base_offset < self.filter.map_end_offset
            && (count == 0 || cleaned.has_room(segment.size_bytes, next.base_offset))
        {
            let mut cursor = segment.cursor_at(0);
            while let Some(batch) = cursor.next_batch()? {
                self.check_cancelled()?;
                let header = batch.header;
                let aborted = self.transactions.covering(&header, &self.segments)?;
                let kept = self.filter.apply(batch, aborted.is_some())?;
                dropped_last = kept.is_none().then_some(header);
                if let Some(kept) = kept {
                    let ends_kept_data = self.filter.on_retained(&kept);
                    cleaned.push(&kept, aborted.filter(|_| ends_kept_data))?;
                }
            }
            count += 1;
        }
        let ends_pass = self.segments[count].base_offset >= self.filter.map_end_offset;
        if let Some(emptied) = dropped_last.filter(|_| ends_pass).map(Batch::emptied) {
            self.filter.on_retained(&emptied);
            cleaned.push(&emptied, None)?;
        }
        Ok(count)
    }

    fn check_cancelled(&self) -> Result<()> {
        match self.wanted.strong_count() {
            0 => Err(LogTaskError::Cancelled),
            _ => Ok(()),
        }
    }
}
