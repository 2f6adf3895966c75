//! A cleaned segment while it is being written.

use std::io::IoSlice;

use super::CleanerConfig;
use crate::record::Batch;
use crate::storage::segment::Segment;
use crate::storage::task::CoveringSnapshot;
use crate::storage::{AbortedTxn, Result, names};
use crate::types::Offset;

const WRITE_BYTES: usize = 256 << 10;

/// Its files are removed if it is dropped unfinished.
pub struct CleanedSegment {
    segment: Segment,
    /// The segment's last bytes, which are not in its file yet.
    unwritten: Vec<u8>,
    end_offset: Offset,
    size_max_bytes: u64,
    index_interval_bytes: u64,
    is_finished: bool,
}

impl CleanedSegment {
    pub fn new(
        place: &CoveringSnapshot,
        base_offset: Offset,
        config: &CleanerConfig,
    ) -> Result<Self> {
        let segment_bytes = config.topic.segment_bytes as u64;
        let cleaned = Self {
            segment: Segment::with_suffix(
                &place.disk,
                &place.directory,
                base_offset,
                names::CLEANED,
            ),
            unwritten: Vec::new(),
            end_offset: base_offset,
            // With no slack, the little that is left of one full segment could not take in the next.
            size_max_bytes: (segment_bytes + segment_bytes / 8).min(i32::MAX as u64),
            index_interval_bytes: config.topic.index_interval_bytes as u64,
            is_finished: false,
        };
        (cleaned.segment.files().into_iter()).try_for_each(|file| file.truncate(0))?;
        Ok(cleaned)
    }

    /// Whether a segment of this size and end would fit, even if all of it were kept.
    pub fn has_room(&self, size_bytes: u64, end: Offset) -> bool {
        self.segment.size_bytes + size_bytes <= self.size_max_bytes
            && end - self.segment.base_offset <= i32::MAX.into()
    }

    pub fn push(&mut self, batch: &Batch, aborted: Option<AbortedTxn>) -> Result<()> {
        batch.append_to(&mut self.unwritten);
        self.end_offset = batch.header.next_offset();
        (self.segment).note(&batch.header, aborted, self.index_interval_bytes);
        if self.unwritten.len() >= WRITE_BYTES {
            self.write()?;
        }
        self.segment.flush_full_indexes()
    }

    fn write(&mut self) -> Result<()> {
        let end = self.segment.size_bytes - self.unwritten.len() as u64;
        (self.segment.file).append(end, &mut [IoSlice::new(&self.unwritten)])?;
        self.unwritten.clear();
        Ok(())
    }

    /// Syncs the segment's files. Also returns the offset after its last batch.
    pub fn finish(mut self) -> Result<(Segment, Offset)> {
        self.write()?;
        self.segment.flush()?.iter().try_for_each(|it| it.sync())?;
        self.is_finished = true;
        Ok((self.segment.clone(), self.end_offset))
    }
}

impl Drop for CleanedSegment {
    fn drop(&mut self) {
        if !self.is_finished {
            // Recovery removes what this cannot.
            (self.segment.files().into_iter()).for_each(|file| _ = file.remove());
        }
    }
}
