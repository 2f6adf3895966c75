//! Walks the batches of one file, and finds its way past damage.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

use super::source::Segment;
use crate::record::{Batch, BatchError, BatchHeader, HEADER_BYTES};

const WINDOW_BYTES: u64 = 1 << 20;
/// Every transaction marker has this size.
const MARKER_BYTES: u64 = 78;

pub enum Found {
    Batch(Batch),
    Damage(Damage),
}

pub struct Damage {
    pub size: u64,
    pub problem: String,
    pub may_hide_marker: bool,
}

/// Yields what it finds, with its position.
pub struct Scan<'a> {
    segment: &'a Segment,
    /// A write in progress, or cut off by a crash, can only be at the end of the last segment.
    is_last: bool,
    file: Option<File>,
    position: u64,
}

impl<'a> Scan<'a> {
    pub fn new(segment: &'a Segment, is_last: bool) -> Self {
        Self {
            segment,
            is_last,
            file: None,
            position: 0,
        }
    }

    /// Reads less at the end of the segment.
    fn read(&mut self, position: u64, size: u64) -> io::Result<Vec<u8>> {
        let file = match &self.file {
            Some(file) => file,
            None => self.file.insert(File::open(&self.segment.path)?),
        };
        let mut bytes = vec![0; size.min(self.segment.size.saturating_sub(position)) as usize];
        file.read_exact_at(&mut bytes, position).map(|()| bytes)
    }

    fn header_at(&mut self, position: u64) -> io::Result<Result<BatchHeader, BatchError>> {
        Ok(BatchHeader::parse(
            &self.read(position, HEADER_BYTES as u64)?,
        ))
    }

    fn batch_at(&mut self, position: u64) -> io::Result<Result<Batch, BatchError>> {
        let size = match self.header_at(position)? {
            Ok(header) => header.size_bytes as u64,
            Err(error) => return Ok(Err(error)),
        };
        if position + size > self.segment.size {
            return Ok(Err(BatchError::Truncated));
        }
        let batch = Batch::split_from(&mut self.read(position, size)?.into());
        Ok(batch.and_then(|batch| batch.verify().map(|()| batch)))
    }

    /// `None` where only zeros are left, as in a preallocated file.
    fn step(&mut self) -> io::Result<Option<Found>> {
        let (start, size) = (self.position, self.segment.size);
        let error = match self.batch_at(start)? {
            Ok(batch) => return Ok(Some(Found::Batch(batch))),
            Err(error) => error,
        };
        let header = self.header_at(start)?.ok();
        // If a sound batch follows where this one says that it ends, only this one is lost.
        let claimed_end = header.map(|header| start + header.size_bytes as u64);
        let sound_end = match claimed_end {
            Some(end) if end == size || self.batch_at(end)?.is_ok() => Some(end),
            _ => None,
        };
        let end = match sound_end {
            Some(end) => end,
            None if self.is_last && self.is_blank_from(start)? => return Ok(None),
            None => self.next_batch_after(start)?,
        };
        let is_unfinished = self.is_last && end == size && error == BatchError::Truncated;
        let problem = match header {
            _ if is_unfinished => format!("{error}, as by a crash or a write in progress"),
            Some(it) => format!(
                "{error}; its header names offsets {} to {}",
                it.base_offset,
                it.last_offset()
            ),
            None => error.to_string(),
        };
        let is_data_alone = sound_end.is_some() && end - start != MARKER_BYTES;
        Ok(Some(Found::Damage(Damage {
            size: end - start,
            problem,
            may_hide_marker: !is_unfinished && !is_data_alone,
        })))
    }

    fn is_blank_from(&mut self, start: u64) -> io::Result<bool> {
        for position in (start..self.segment.size).step_by(WINDOW_BYTES as usize) {
            if self.read(position, WINDOW_BYTES)?.iter().any(|it| *it != 0) {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// The position of the next batch whose checksum is right, or the end.
    fn next_batch_after(&mut self, start: u64) -> io::Result<u64> {
        for base in (start + 1..self.segment.size).step_by(WINDOW_BYTES as usize) {
            let window = self.read(base, WINDOW_BYTES + HEADER_BYTES as u64 - 1)?;
            for (position, bytes) in (base..).zip(window.windows(HEADER_BYTES)) {
                let header = BatchHeader::parse(bytes);
                if header.is_ok_and(is_plausible) && self.batch_at(position)?.is_ok() {
                    return Ok(position);
                }
            }
        }
        Ok(self.segment.size)
    }
}

/// Rules out chance matches cheaply, before a checksum is computed.
fn is_plausible(header: BatchHeader) -> bool {
    (0..0x80).contains(&header.attributes)
        && header.base_offset.0 >= 0
        && header.producer.id.0 >= -1
        && (0..=header.last_offset_delta.saturating_add(1)).contains(&header.record_count)
}

impl Iterator for Scan<'_> {
    type Item = (u64, Found);

    fn next(&mut self) -> Option<Self::Item> {
        let position = self.position;
        let left = self
            .segment
            .size
            .checked_sub(position)
            .filter(|it| *it > 0)?;
        let found = self.step().unwrap_or_else(|error| {
            Some(Found::Damage(Damage {
                size: left,
                problem: format!("cannot read it: {error}"),
                may_hide_marker: true,
            }))
        })?;
        self.position += match &found {
            Found::Batch(batch) => batch.header.size_bytes as u64,
            Found::Damage(damage) => damage.size,
        };
        Some((position, found))
    }
}
