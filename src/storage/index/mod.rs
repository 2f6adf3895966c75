//! A segment's three indexes: files of sorted, fixed-size entries.

use std::io::IoSlice;
use std::ops::Range;
use std::sync::Arc;

use bytes::{Buf, BufMut};

use super::Result;
use super::disk::SharedFile;
use crate::types::{Offset, ProducerId, Timestamp};

/// Entries wait in memory until there are this many, which spares appends a write each.
const BUFFERED_MAX: usize = 256;
/// A search reads this many entries at once.
pub const BLOCK_ENTRIES: usize = 256;

pub trait Entry: Copy {
    const SIZE: usize;

    /// `base` is the segment's base offset.
    fn decode(bytes: &[u8], base: Offset) -> Self;

    fn encode(&self, out: &mut Vec<u8>, base: Offset);

    /// The offset that the entry describes. It rises from each entry to the next.
    fn offset(&self) -> Offset;

    /// False for what a power cut leaves of an entry, where that could do harm.
    fn is_plausible(&self) -> bool {
        true
    }
}

/// A batch's last offset, and the position of its first byte.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct OffsetEntry {
    pub offset: Offset,
    pub position: u64,
}

impl Entry for OffsetEntry {
    const SIZE: usize = 8;

    fn decode(mut bytes: &[u8], base: Offset) -> Self {
        let offset = base + bytes.get_i32().into();
        let position = bytes.get_u32().into();
        Self { offset, position }
    }

    fn encode(&self, out: &mut Vec<u8>, base: Offset) {
        out.put_i32((self.offset - base) as i32);
        out.put_u32(self.position as u32);
    }

    fn offset(&self) -> Offset {
        self.offset
    }
}

/// The largest timestamp so far, and the last offset of the first batch that has it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TimeEntry {
    pub timestamp: Timestamp,
    pub offset: Offset,
}

impl Entry for TimeEntry {
    const SIZE: usize = 12;

    fn decode(mut bytes: &[u8], base: Offset) -> Self {
        let timestamp = Timestamp(bytes.get_i64());
        let offset = base + bytes.get_i32().into();
        Self { timestamp, offset }
    }

    fn encode(&self, out: &mut Vec<u8>, base: Offset) {
        out.put_i64(self.timestamp.0);
        out.put_i32((self.offset - base) as i32);
    }

    fn offset(&self) -> Offset {
        self.offset
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
pub struct AbortedTxn {
    pub producer_id: ProducerId,
    pub first_offset: Offset,
    /// Of the abort marker.
    pub last_offset: Offset,
    /// Every transaction that ends later begins at or after this offset.
    pub last_stable_offset: Offset,
}

impl Entry for AbortedTxn {
    const SIZE: usize = 34;

    fn decode(mut bytes: &[u8], _base: Offset) -> Self {
        let _version = bytes.get_i16();
        Self {
            producer_id: ProducerId(bytes.get_i64()),
            first_offset: Offset(bytes.get_i64()),
            last_offset: Offset(bytes.get_i64()),
            last_stable_offset: Offset(bytes.get_i64()),
        }
    }

    fn encode(&self, out: &mut Vec<u8>, _base: Offset) {
        out.put_i16(0);
        out.put_i64(self.producer_id.0);
        out.put_i64(self.first_offset.0);
        out.put_i64(self.last_offset.0);
        out.put_i64(self.last_stable_offset.0);
    }

    fn offset(&self) -> Offset {
        self.last_offset
    }

    /// Zeros would abort the first transaction of producer 0.
    fn is_plausible(&self) -> bool {
        self.first_offset < self.last_offset && self.last_stable_offset <= self.last_offset + 1
    }
}

#[derive(Clone)]
pub struct Index<E> {
    file: Arc<SharedFile>,
    base: Offset,
    /// How many entries the file holds.
    stored: usize,
    /// The entries after those.
    buffered: Vec<E>,
    last: Option<E>,
}

impl<E: Entry> Index<E> {
    pub fn empty(file: Arc<SharedFile>, base: Offset) -> Self {
        Self {
            file,
            base,
            stored: 0,
            buffered: Vec::new(),
            last: None,
        }
    }

    /// Adopts the whole file of a segment that ends at `end`. False if it cannot be such an index.
    pub fn load(&mut self, size_bytes: u64, end: Offset) -> Result<bool> {
        self.stored = size_bytes as usize / E::SIZE;
        let last_two = self.read(self.stored.saturating_sub(2), self.stored)?;
        self.last = last_two.last().copied();
        let whole = size_bytes == (self.stored * E::SIZE) as u64;
        Ok(whole && self.rising_before(&last_two, end) == last_two.len())
    }

    /// Adopts the file's entries before `end`, and cuts off the rest: a crash may have left anything there.
    pub fn load_before(&mut self, size_bytes: u64, end: Offset) -> Result<()> {
        let entries = self.read(0, size_bytes as usize / E::SIZE)?;
        self.stored = self.rising_before(&entries, end);
        self.last = entries[..self.stored].last().copied();
        let kept_bytes = (self.stored * E::SIZE) as u64;
        if kept_bytes < size_bytes {
            self.file.truncate(kept_bytes)?;
            // A snapshot covers the kept entries, so no later start would notice if a power cut tore them.
            self.file.sync()?;
        }
        Ok(())
    }

    fn rising_before(&self, entries: &[E], end: Offset) -> usize {
        let mut lowest = self.base;
        let rises = |entry: &&E| {
            let allowed = std::mem::replace(&mut lowest, entry.offset() + 1)..end;
            allowed.contains(&entry.offset()) && entry.is_plausible()
        };
        entries.iter().take_while(rises).count()
    }

    pub fn file(&self) -> &Arc<SharedFile> {
        &self.file
    }

    pub fn last(&self) -> Option<E> {
        self.last
    }

    pub fn push(&mut self, entry: E) {
        self.buffered.push(entry);
        self.last = Some(entry);
    }

    pub fn flush_if_full(&mut self) -> Result<()> {
        if self.buffered.len() >= BUFFERED_MAX {
            self.flush()?;
        }
        Ok(())
    }

    /// Creates the file even with nothing to write: only then does a missing one mean a lost one.
    pub fn flush(&mut self) -> Result<()> {
        let mut bytes = Vec::with_capacity(self.buffered.len() * E::SIZE);
        for entry in &self.buffered {
            entry.encode(&mut bytes, self.base);
        }
        let end = (self.stored * E::SIZE) as u64;
        self.file.append(end, &mut [IoSlice::new(&bytes)])?;
        self.stored += std::mem::take(&mut self.buffered).len();
        Ok(())
    }

    /// The last entry of the leading run for which `is_before` holds.
    pub fn floor(&self, is_before: impl Fn(&E) -> bool) -> Result<Option<E>> {
        match self.last {
            Some(last) if !is_before(&last) => Ok(self.search(is_before)?.1),
            last => Ok(last),
        }
    }

    pub fn len(&self) -> usize {
        self.stored + self.buffered.len()
    }

    /// The length of the leading run for which `is_before` holds.
    pub fn count_before(&self, is_before: impl Fn(&E) -> bool) -> Result<usize> {
        match self.last {
            Some(last) if !is_before(&last) => Ok(self.search(is_before)?.0),
            _ => Ok(self.len()),
        }
    }

    pub fn entries(&self, Range { start, end }: Range<usize>) -> Result<Vec<E>> {
        let mut entries = self.read(start.min(self.stored), end.min(self.stored))?;
        let [start, end] = [start, end].map(|it| it.saturating_sub(self.stored));
        entries.extend(&self.buffered[start..end]);
        Ok(entries)
    }

    /// The length of the leading run for which `is_before` holds, and its last entry.
    fn search(&self, is_before: impl Fn(&E) -> bool) -> Result<(usize, Option<E>)> {
        let within = |start: usize, entries: &[E]| {
            let count = entries.partition_point(&is_before);
            (start + count, entries[..count].last().copied())
        };
        if self.buffered.first().is_some_and(&is_before) {
            return Ok(within(self.stored, &self.buffered));
        }
        let (mut low, mut high) = (0, self.stored);
        while high - low > BLOCK_ENTRIES {
            let middle = low.midpoint(high);
            match self.read(middle, middle + 1)?.iter().all(&is_before) {
                true => low = middle,
                false => high = middle,
            }
        }
        Ok(within(low, &self.read(low, high)?))
    }

    fn read(&self, start: usize, end: usize) -> Result<Vec<E>> {
        if start == end {
            return Ok(Vec::new());
        }
        let position = (start * E::SIZE) as u64;
        let bytes = self.file.read(position, (end - start) * E::SIZE)?;
        let decode = |entry| E::decode(entry, self.base);
        Ok(bytes.chunks_exact(E::SIZE).map(decode).collect())
    }
}

#[cfg(test)]
mod tests;
