//! Walks the batches of a segment file.

use std::ops::Range;
use std::sync::Arc;

use bytes::{Buf, Bytes};

use super::disk::SharedFile;
use super::{Result, StorageError};
use crate::record::{Batch, BatchError, BatchHeader, HEADER_BYTES};

/// Covers the default distance between index entries, so that a lookup takes one read.
const HEADER_READ_BYTES: usize = 4096 + 512;
const BATCH_READ_BYTES: usize = 256 << 10;

/// It borrows nothing from its log, so it can be moved to another thread.
#[derive(serde::Serialize)]
pub struct Cursor {
    #[serde(skip)]
    file: Arc<SharedFile>,
    position: u64,
    end: u64,
    /// The bytes at `position` that have been read already.
    #[serde(skip)]
    ahead: Bytes,
}

impl Cursor {
    /// `bytes` must start at a batch.
    pub(super) fn new(file: Arc<SharedFile>, bytes: Range<u64>) -> Self {
        Self {
            file,
            position: bytes.start,
            end: bytes.end,
            ahead: Bytes::new(),
        }
    }

    pub fn position(&self) -> u64 {
        self.position
    }

    /// Moves to the first batch whose header is `wanted`, and stays before it.
    pub fn seek(
        &mut self,
        mut wanted: impl FnMut(u64, &BatchHeader) -> bool,
    ) -> Result<Option<BatchHeader>> {
        let (start, mut read_bytes) = (self.position, HEADER_READ_BYTES);
        while let Some(header) = self.header(read_bytes)? {
            if wanted(self.position, &header) {
                return Ok(Some(header));
            }
            self.ahead.advance(header.size_bytes.min(self.ahead.len()));
            self.position += header.size_bytes as u64;
            // A long walk over small batches reads ever more at once.
            read_bytes = match header.size_bytes < HEADER_READ_BYTES {
                true => {
                    ((self.position - start) as usize).clamp(HEADER_READ_BYTES, BATCH_READ_BYTES)
                }
                false => HEADER_READ_BYTES,
            };
        }
        Ok(None)
    }

    /// Reads a batch and verifies its checksum. After an error the cursor is before the bad batch.
    pub fn next_batch(&mut self) -> Result<Option<Batch>> {
        let Some(header) = self.header(BATCH_READ_BYTES)? else {
            return Ok(None);
        };
        self.fill(header.size_bytes, BATCH_READ_BYTES)?;
        let body = self.ahead.slice(HEADER_BYTES..header.size_bytes);
        let batch = Batch { header, body };
        batch.verify().map_err(|error| self.damage(error))?;
        self.ahead.advance(header.size_bytes);
        self.position += header.size_bytes as u64;
        Ok(Some(batch))
    }

    fn header(&mut self, read_bytes: usize) -> Result<Option<BatchHeader>> {
        if self.position >= self.end {
            return Ok(None);
        }
        self.fill(HEADER_BYTES, read_bytes)?;
        let header = BatchHeader::parse(&self.ahead).map_err(|error| self.damage(error))?;
        match header.size_bytes as u64 <= self.end - self.position {
            true => Ok(Some(header)),
            false => Err(self.damage(BatchError::Truncated)),
        }
    }

    fn fill(&mut self, needed_bytes: usize, read_bytes: usize) -> Result<()> {
        if self.ahead.len() < needed_bytes {
            let left = (self.end - self.position) as usize;
            let size = needed_bytes.max(read_bytes).min(left);
            self.ahead = self.file.read(self.position, size)?.into();
        }
        Ok(())
    }

    pub(super) fn damage(&self, cause: impl ToString) -> StorageError {
        StorageError::Damaged {
            path: self.file.path().to_owned(),
            position: self.position,
            cause: cause.to_string(),
        }
    }
}
