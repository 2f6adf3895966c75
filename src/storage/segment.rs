//! One `.log` file with its indexes.

use std::collections::VecDeque;
use std::io::IoSlice;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::abort_blocks::AbortBlocks;
use super::disk::{Disk, SharedFile};
use super::index::{AbortedTxn, Index, OffsetEntry, TimeEntry};
use super::{Cursor, Result, names};
use crate::protocol::FileRange;
use crate::record::{Batch, BatchHeader};
use crate::types::{Offset, Timestamp};

const RECENT_WRITES_MAX: usize = 32;

/// A clone shares the files, and shows the segment as it was then.
#[derive(Clone)]
pub struct Segment {
    pub base_offset: Offset,
    pub size_bytes: u64,
    pub file: Arc<SharedFile>,
    pub offsets: Index<OffsetEntry>,
    pub times: Index<TimeEntry>,
    pub aborts: Index<AbortedTxn>,
    pub abort_blocks: AbortBlocks,
    /// The largest timestamp, which the time index may not have yet.
    pub newest: Option<TimeEntry>,
    /// The position and first header of each write that is not yet committed. Followers fetch from
    /// there, and so need no search.
    recent_writes: VecDeque<(u64, BatchHeader)>,
    /// What start-up did not read. Its checksums are verified when it is first fetched.
    unchecked: Option<Arc<UncheckedBytes>>,
}

struct UncheckedBytes {
    start: AtomicU64,
    end: u64,
}

/// Batches on their way to a reader. The last one may be cut short, as in Kafka.
#[derive(Debug, serde::Serialize)]
pub struct Slice {
    pub range: FileRange,
    pub first_batch_bytes: usize,
    pub first_batch_offset: Offset,
    #[serde(skip)]
    pub unchecked: Option<Unchecked>,
}

/// A check that must pass before a slice is sent. It reads the disk, so it belongs on a pool.
pub struct Unchecked {
    cursor: Cursor,
    segment: Arc<UncheckedBytes>,
}

impl Unchecked {
    /// Verifies the batches that the first `size_bytes` of the slice touch.
    pub fn verify(mut self, size_bytes: usize) -> Result<()> {
        let start = self.cursor.position();
        let end = self.segment.end.min(start + size_bytes as u64);
        while self.cursor.position() < end && self.cursor.next_batch()?.is_some() {}
        if start <= self.segment.start.load(Relaxed) {
            let checked = self.cursor.position();
            self.segment.start.fetch_max(checked, Relaxed);
        }
        Ok(())
    }
}

impl std::fmt::Debug for Unchecked {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str("unchecked")
    }
}

impl Segment {
    /// An empty segment, whose files are neither read nor created.
    pub fn new(disk: &Arc<Disk>, directory: &Path, base_offset: Offset) -> Self {
        Self::with_suffix(disk, directory, base_offset, "")
    }

    pub fn with_suffix(
        disk: &Arc<Disk>,
        directory: &Path,
        base_offset: Offset,
        suffix: &'static str,
    ) -> Self {
        let file = |kind| disk.file_with_suffix(names::path(directory, base_offset, kind), suffix);
        Self {
            base_offset,
            size_bytes: 0,
            file: file(names::LOG),
            offsets: Index::empty(file(names::OFFSET_INDEX), base_offset),
            times: Index::empty(file(names::TIME_INDEX), base_offset),
            aborts: Index::empty(file(names::TXN_INDEX), base_offset),
            abort_blocks: AbortBlocks::default(),
            newest: None,
            recent_writes: VecDeque::new(),
            unchecked: None,
        }
    }

    /// Takes on the file's first `size_bytes`, which the loaded indexes describe, without reading them.
    pub fn adopt(&mut self, size_bytes: u64) {
        self.size_bytes = size_bytes;
        self.newest = self.times.last();
        self.unchecked = Some(Arc::new(UncheckedBytes {
            start: AtomicU64::new(0),
            end: size_bytes,
        }));
    }

    /// Takes one system call. Each batch must then be given to `note`. On failure the segment is as it was.
    pub fn write(&mut self, batches: &[Batch]) -> Result<()> {
        if let [batch] = batches {
            // Only a batch on its own can be too large to copy.
            let header = batch.header.encode();
            let parts = &mut [IoSlice::new(&header), IoSlice::new(&batch.body)];
            return self.file.append(self.size_bytes, parts);
        }
        let mut bytes = Vec::with_capacity(batches.iter().map(|it| it.header.size_bytes).sum());
        batches.iter().for_each(|it| it.append_to(&mut bytes));
        (self.file).append(self.size_bytes, &mut [IoSlice::new(&bytes)])
    }

    /// Between a `write` and the `note` of its first batch.
    pub fn note_write(&mut self, first: BatchHeader) {
        if self.recent_writes.len() < RECENT_WRITES_MAX {
            self.recent_writes.push_back((self.size_bytes, first));
        }
    }

    pub fn forget_writes_before(&mut self, offset: Offset) {
        let count = (self.recent_writes).partition_point(|(_, it)| it.base_offset < offset);
        self.recent_writes.drain(..count);
    }

    /// Indexes a batch that the file holds at the segment's end.
    pub fn note(
        &mut self,
        header: &BatchHeader,
        aborted: Option<AbortedTxn>,
        index_interval_bytes: u64,
    ) {
        let (offset, position) = (header.last_offset(), self.size_bytes);
        let timestamp = header.max_timestamp;
        if timestamp > self.max_timestamp() {
            self.newest = Some(TimeEntry { timestamp, offset });
        }
        let indexed = self.offsets.last().map_or(0, |entry| entry.position);
        if position - indexed > index_interval_bytes {
            self.offsets.push(OffsetEntry { offset, position });
            self.index_newest();
        }
        if let Some(aborted) = aborted {
            self.aborts.push(aborted);
        }
        self.size_bytes += header.size_bytes as u64;
    }

    fn index_newest(&mut self) {
        let indexed = self.times.last().map(|entry| entry.timestamp);
        if let Some(newest) = self.newest.filter(|it| Some(it.timestamp) > indexed) {
            self.times.push(newest);
        }
    }

    pub fn flush_full_indexes(&mut self) -> Result<()> {
        self.offsets.flush_if_full()?;
        self.times.flush_if_full()?;
        self.aborts.flush_if_full()
    }

    /// Writes the indexes out, and returns the files that a sync of the whole segment must cover.
    pub fn flush(&mut self) -> Result<[Arc<SharedFile>; 4]> {
        self.index_newest();
        self.offsets.flush()?;
        self.times.flush()?;
        self.aborts.flush()?;
        Ok(self.files().map(Arc::clone))
    }

    pub fn files(&self) -> [&Arc<SharedFile>; 4] {
        let [offsets, times, aborts] = self.index_files();
        [&self.file, offsets, times, aborts]
    }

    pub fn index_files(&self) -> [&Arc<SharedFile>; 3] {
        [self.offsets.file(), self.times.file(), self.aborts.file()]
    }

    /// What the segment's age is counted from: its newest record, or else its file's last change.
    pub fn last_written(&self) -> Option<Timestamp> {
        match self.newest {
            _ if self.size_bytes == 0 => Some(Timestamp(0)),
            Some(newest) => Some(newest.timestamp),
            None => self.file.modified(),
        }
    }

    pub fn max_timestamp(&self) -> Timestamp {
        self.newest.map_or(Timestamp::NONE, |entry| entry.timestamp)
    }

    pub fn cursor_at(&self, position: u64) -> Cursor {
        Cursor::new(self.file.clone(), position..self.size_bytes)
    }

    /// A cursor that is at most one index interval before `offset`.
    pub fn cursor_near(&self, offset: Offset) -> Result<Cursor> {
        let entry = self.offsets.floor(|entry| entry.offset <= offset)?;
        Ok(self.cursor_at(entry.map_or(0, |entry| entry.position)))
    }

    /// A cursor that is at most one index interval before the byte at `position`.
    pub fn cursor_near_byte(&self, position: u64) -> Result<Cursor> {
        let entry = self.offsets.floor(|entry| entry.position <= position)?;
        Ok(self.cursor_at(entry.map_or(0, |entry| entry.position)))
    }

    /// The position and header of the first batch that ends at or after `offset`.
    pub fn locate(&self, offset: Offset) -> Result<Option<(u64, BatchHeader)>> {
        if let Some(found) = (self.recent_writes.iter()).find(|(_, it)| it.base_offset == offset) {
            return Ok(Some(*found));
        }
        let mut cursor = self.cursor_near(offset)?;
        let header = cursor.seek(|_, header| header.last_offset() >= offset)?;
        Ok(header.map(|header| (cursor.position(), header)))
    }

    pub fn slice(&self, position: u64, size: usize, first: &BatchHeader) -> Slice {
        let is_unchecked = |bytes: &&Arc<UncheckedBytes>| {
            let start = bytes.start.load(Relaxed).max(position);
            start < bytes.end.min(position + size as u64)
        };
        let unchecked = self.unchecked.as_ref().filter(is_unchecked);
        Slice {
            range: FileRange {
                file: self.file.clone(),
                position,
                size,
            },
            first_batch_bytes: first.size_bytes,
            first_batch_offset: first.base_offset,
            unchecked: unchecked.map(|segment| Unchecked {
                cursor: self.cursor_at(position),
                segment: segment.clone(),
            }),
        }
    }

    /// Verifies now what would otherwise be verified when first fetched.
    pub fn verify_adopted(&mut self) -> Result<()> {
        let Some(segment) = self.unchecked.take() else {
            return Ok(());
        };
        let cursor = self.cursor_at(0);
        Unchecked { cursor, segment }.verify(self.size_bytes as usize)
    }
}
