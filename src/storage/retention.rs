//! Deletes the oldest records: first the log's start moves, then whole segments before it go.

use std::collections::VecDeque;
use std::path::PathBuf;

use super::disk::Directory;
use super::segment::Segment;
use super::task::{CoveringSnapshot, LogTaskError};
use super::{Log, LogTask, Replayer, Result, Store};
use crate::config::TopicConfig;
use crate::types::{Offset, Timestamp};

impl Log {
    /// Hides the records before `offset`. That is durable with the store's next checkpoint.
    pub fn move_start(&mut self, offset: Offset) {
        let start = offset.clamp(self.start_offset(), self.end_offset);
        self.progress.log_start.set(start);
    }

    pub fn is_start_stored(&self) -> bool {
        self.progress.stored_log_start.get() >= self.start_offset()
    }

    /// The base offset of the segment that holds `offset`.
    pub fn segment_start(&self, offset: Offset) -> Offset {
        self.segments_from(offset)[0].base_offset
    }

    /// Where the log would start without the segments that are too old or make it too large.
    /// The last segment counts too, but none that reaches past `high_watermark`.
    pub fn retained_from(
        &self,
        config: &TopicConfig,
        high_watermark: Offset,
        now: Timestamp,
    ) -> Offset {
        let mut start = self.start_offset();
        let segments = self.segments_from(start);
        let mut left_bytes: u64 = segments.iter().map(|it| it.size_bytes).sum();
        let ends = segments.iter().skip(1).map(|next| next.base_offset);
        for (segment, end) in segments.iter().zip(ends.chain([self.end_offset])) {
            left_bytes -= segment.size_bytes;
            let is_surplus = u64::try_from(config.retention_bytes).is_ok_and(|it| left_bytes >= it);
            let is_expired = || {
                config.retention_ms >= 0
                    && (segment.last_written()).is_some_and(|it| now - it > config.retention_ms)
            };
            if end > high_watermark || !(is_surplus || is_expired()) {
                break;
            }
            start = end;
        }
        start
    }

    /// Whether the last segment holds records, all of them before the log's start.
    pub fn is_active_deleted(&self) -> bool {
        let start = self.start_offset();
        start == self.end_offset && self.segment_start(start) < start
    }

    /// Closes the last segment so that it can be removed or compacted, also on a full disk.
    pub fn roll_to_free(&mut self, producers: &impl Replayer) -> Result<()> {
        let disk = self.disk.clone();
        disk.reserves
            .release_for(|| self.roll(producers.snapshot()))
    }

    pub fn has_deleted_segments(&self) -> bool {
        self.segment_start(self.start_offset()) > self.segments[0].base_offset
    }

    /// Gives up the segments before the log's start, as far as a synced snapshot covers them.
    pub fn begin_removal(&mut self) -> Option<LogTask> {
        let until = self.segment_start(self.start_offset().min(self.synced_snapshot_offset));
        let count = self.segments.partition_point(|it| it.base_offset < until);
        if count == 0 {
            return None;
        }
        let has_snapshot = |it: &Segment| self.snapshots.binary_search(&it.base_offset).is_ok();
        Some(LogTask::Remove(Removal {
            needs_checkpoint: !self.segments[1..=count].iter().all(has_snapshot),
            cover: self.cover(until),
            segments: self.segments.drain(..count).collect(),
        }))
    }
}

pub struct Removal {
    cover: CoveringSnapshot,
    /// Recovery trusts a snapshot at the first segment's base, and a later one only up to the
    /// checkpointed recovery point. Usually nothing need be written, so a full disk is no obstacle.
    needs_checkpoint: bool,
    segments: VecDeque<Segment>,
}

impl Removal {
    pub(super) fn run(&mut self, store: &Store) -> std::result::Result<(), LogTaskError> {
        if self.needs_checkpoint {
            store.checkpoint()?;
        }
        let obsolete = self.cover.obsolete_files()?;
        let directory = self.cover.make_durable()?;
        self.remove_segments(&directory)
            .map_err(LogTaskError::PartlyDone)?;
        let remove = |path: &PathBuf| self.cover.disk.remove_file(path);
        Ok(obsolete.iter().try_for_each(remove)?)
    }

    /// Oldest first and each durably, so that a power cut leaves no hole in the log.
    fn remove_segments(&mut self, directory: &Directory) -> Result<()> {
        while let Some(segment) = self.segments.pop_front() {
            segment.file.remove()?;
            directory.sync()?;
            segment
                .index_files()
                .into_iter()
                .try_for_each(|it| it.remove())?;
        }
        Ok(())
    }

    pub(super) fn take_remaining(&mut self) -> VecDeque<Segment> {
        std::mem::take(&mut self.segments)
    }
}
