//! Compaction: of the records with one key, only the last is kept.
//!
//! A pass first maps each key of the *dirty* part of the log to its last offset. It then copies the
//! log from its start, without what `sieve.rs` rejects, and swaps in each new segment as it is done.

mod aborts;
mod draft;
mod keys;
mod sieve;

use std::sync::Weak;

use self::aborts::Aborts;
use self::draft::Draft;
pub use self::sieve::CleaningRules;
use self::sieve::Sieve;
use super::chore::{Cover, Setback};
use super::segment::Segment;
use super::{Chore, Log, Store, swap};
use crate::config::TopicConfig;
use crate::record::Batch;
use crate::types::{Offset, Timestamp};

type Result<T> = std::result::Result<T, Setback>;

/// The part of a log that may be compacted now.
pub struct Cleanable {
    /// The base offset of the first segment that may not.
    end: Offset,
    pub dirty_ratio: f64,
}

impl Log {
    /// `None` unless a compaction is due. Nothing at or past `last_stable_offset` is cleanable.
    pub fn cleanable(
        &self,
        config: &TopicConfig,
        last_stable_offset: Offset,
        now: Timestamp,
    ) -> super::Result<Option<Cleanable>> {
        let (first_dirty, limit) = (self.first_dirty(), last_stable_offset.min(self.vouched));
        let lag_ms = config.min_compaction_lag_ms;
        let (mut end, mut total_bytes, mut dirty_bytes) = (first_dirty, 0, 0);
        for (segment, next) in self.segments.iter().zip(&self.segments[1..]) {
            let is_dirty = next.base_offset > first_dirty;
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
        let dirty_ratio = dirty_bytes as f64 / total_bytes as f64;
        let is_due = dirty_ratio > config.min_cleanable_dirty_ratio
            || self.is_overdue(first_dirty, config, now)?;
        Ok(is_due.then_some(Cleanable { end, dirty_ratio }))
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

    fn first_dirty(&self) -> Offset {
        self.progress.cleaned.get().max(self.start_offset())
    }

    /// The pass stops soon after `wanted` is dropped.
    pub fn begin_cleaning(
        &mut self,
        part: &Cleanable,
        rules: CleaningRules,
        wanted: Weak<()>,
    ) -> Chore {
        Chore::Clean(Box::new(Cleaning {
            // An older snapshot could hold a transaction as open whose marker is about to go.
            cover: self.cover(part.end),
            segments: self.segments.clone(),
            stage: Stage::Mapping(self.first_dirty()..part.end),
            sieve: Sieve::new(rules),
            aborts: Aborts::default(),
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
            self.progress.cleaned.set(cleaning.sieve.mapped_until);
        }
        !is_done
    }
}

/// One pass over one log. Each step makes one new segment.
pub struct Cleaning {
    cover: Cover,
    /// The log as it was when the pass began, from the first segment that is still to be copied.
    segments: Vec<Segment>,
    stage: Stage,
    sieve: Sieve,
    aborts: Aborts,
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
    Copying,
    Done,
}

impl Cleaning {
    pub(super) fn run(&mut self, store: &Store) -> Result<()> {
        if let Stage::Mapping(dirty) = &self.stage {
            let dirty = dirty.clone();
            // Recovery must resume after the segments that change.
            store.checkpoint()?;
            self.cover.secure()?;
            for path in self.cover.obsolete_files()? {
                self.cover.disk.remove_file(&path)?;
            }
            self.map_keys(dirty)?;
            self.stage = Stage::Copying;
        }
        for segment in std::mem::take(&mut self.replaced) {
            segment.files().into_iter().try_for_each(|it| it.remove())?;
        }
        if self.segments[0].base_offset >= self.sieve.mapped_until {
            self.stage = Stage::Done;
            return Ok(());
        }
        let mut draft = Draft::new(&self.cover, self.segments[0].base_offset, &self.sieve.rules)?;
        let count = self.copy_into(&mut draft)?;
        let directory = self.cover.disk.directory(&self.cover.directory)?;
        let (new, end) = draft.finish()?;
        swap::swap(&new, end, &self.segments[..count], &directory).map_err(Setback::Halfway)?;
        self.replaced = self.segments.drain(..count).collect();
        self.read_bytes += self.replaced.iter().map(|it| it.size_bytes).sum::<u64>();
        self.written_bytes += new.size_bytes;
        self.swapped = Some(new);
        Ok(())
    }

    /// Stops early if the map fills up, and leaves the rest to another pass.
    fn map_keys(&mut self, dirty: std::ops::Range<Offset>) -> Result<()> {
        let segments = super::log::segments_from(&self.segments, dirty.start);
        for segment in segments.iter().take_while(|it| it.base_offset < dirty.end) {
            let mut cursor = segment.cursor_near(dirty.start)?;
            while let Some(batch) = cursor.next_batch()? {
                self.check_wanted()?;
                let header = &batch.header;
                let counts = header.last_offset() >= dirty.start
                    && !header.is_control()
                    && self.aborts.covering(header, &self.segments)?.is_none();
                if counts && !self.sieve.map(&batch, dirty.start)? {
                    return Ok(());
                }
            }
        }
        self.sieve.mapped_until = dirty.end;
        Ok(())
    }

    /// Copies as many segments as the draft has room for, and returns their number.
    ///
    /// The last batch of a pass stays, if only as a header, so that a reader's position reaches the
    /// end of the log. That of a segment does not: some clients cannot get past such a header.
    fn copy_into(&mut self, draft: &mut Draft) -> Result<usize> {
        let (mut count, mut dropped_last) = (0, None);
        while let [segment, next, ..] = &self.segments[count..]
            && segment.base_offset < self.sieve.mapped_until
            && (count == 0 || draft.has_room(segment.size_bytes, next.base_offset))
        {
            let mut cursor = segment.cursor_at(0);
            while let Some(batch) = cursor.next_batch()? {
                self.check_wanted()?;
                let header = batch.header;
                let aborted = self.aborts.covering(&header, &self.segments)?;
                let kept = self.sieve.sift(batch, aborted.is_some())?;
                dropped_last = kept.is_none().then_some(header);
                if let Some(kept) = kept {
                    let ends_kept_data = self.sieve.note_kept(&kept);
                    draft.push(&kept, aborted.filter(|_| ends_kept_data))?;
                }
            }
            count += 1;
        }
        let ends_pass = self.segments[count].base_offset >= self.sieve.mapped_until;
        if let Some(emptied) = dropped_last.filter(|_| ends_pass).map(Batch::emptied) {
            self.sieve.note_kept(&emptied);
            draft.push(&emptied, None)?;
        }
        Ok(count)
    }

    fn check_wanted(&self) -> Result<()> {
        match self.wanted.strong_count() {
            0 => Err(Setback::Cancelled),
            _ => Ok(()),
        }
    }
}
