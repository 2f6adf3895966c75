//! The records inside a batch.

use bytes::Bytes;

use super::{BatchError, BatchHeader};
use crate::types::{Offset, Timestamp};

/// Java reads no longer varint, for any field but the timestamp.
const INT_MAX_BYTES: usize = 5;
const LONG_MAX_BYTES: usize = 10;

/// Where a batch comes from.
#[derive(Clone, Copy)]
pub(super) enum Source {
    /// It must be one that Kafka takes.
    Client,
    /// It may also be one that Klamm 0.1.0 took.
    Log,
}

/// A batch's records after decompression.
pub struct RecordData {
    header: BatchHeader,
    bytes: Bytes,
    int_max_bytes: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Record<'a> {
    pub offset: Offset,
    pub timestamp: Timestamp,
    pub key: Option<&'a [u8]>,
    pub value: Option<&'a [u8]>,
    /// The count and the headers, still encoded: few readers look inside.
    pub headers: &'a [u8],
}

impl RecordData {
    pub(super) fn new(header: BatchHeader, bytes: Bytes, source: Source) -> Self {
        let int_max_bytes = match source {
            Source::Client => INT_MAX_BYTES,
            Source::Log => LONG_MAX_BYTES,
        };
        Self {
            header,
            bytes,
            int_max_bytes,
        }
    }

    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    pub(super) fn has_record_larger_than(&self, limit_bytes: usize) -> bool {
        let mut input = Input::new(&self.bytes, self.int_max_bytes);
        let mut records = std::iter::from_fn(|| input.sized().ok().flatten());
        self.bytes.len() > limit_bytes && records.any(|record| record.len() > limit_bytes)
    }

    /// Ends after the first error. Too few or too many records for the header's count are one.
    pub fn records(&self) -> impl Iterator<Item = Result<Record<'_>, BatchError>> {
        let mut input = Input::new(&self.bytes, self.int_max_bytes);
        let mut left = self.header.record_count;
        std::iter::from_fn(move || {
            let record = match (left > 0, input.rest.is_empty()) {
                (false, true) => return None,
                (true, false) => input.record(&self.header),
                _ => Err("the header's record count is wrong"),
            };
            left = left.saturating_sub(1);
            if record.is_err() {
                (left, input.rest) = (0, &[]);
            }
            Some(record.map_err(BatchError::Record))
        })
    }
}

impl<'a> Record<'a> {
    /// Each header's key and value, as far as they are well formed.
    pub fn header_pairs(&self) -> impl Iterator<Item = [Option<&'a [u8]>; 2]> {
        let mut input = Input::new(self.headers, LONG_MAX_BYTES);
        let count = input.varint().unwrap_or(0);
        (0..count).map_while(move |_| Some([input.sized().ok()?, input.sized().ok()?]))
    }

    pub(super) fn check_headers(&self) -> Result<(), BatchError> {
        let mut input = Input::new(self.headers, INT_MAX_BYTES);
        let mut check = || {
            let count = u64::try_from(input.varint()?).or(Err("its header count is negative"))?;
            for _ in 0..count {
                input.sized()?.ok_or("a header has a null key")?;
                input.sized()?;
            }
            match input.rest {
                [] => Ok(()),
                _ => Err("it is longer than its fields"),
            }
        };
        check().map_err(BatchError::Record)
    }
}

struct Input<'a> {
    rest: &'a [u8],
    int_max_bytes: usize,
}

type Parsed<T> = Result<T, &'static str>;

impl<'a> Input<'a> {
    fn new(rest: &'a [u8], int_max_bytes: usize) -> Self {
        Self {
            rest,
            int_max_bytes,
        }
    }

    #[inline]
    fn record(&mut self, header: &BatchHeader) -> Parsed<Record<'a>> {
        let body = self.sized()?.ok_or("its length is negative")?;
        let mut record = Input::new(body, self.int_max_bytes);
        let _attributes = record.take(1)?;
        let created = Timestamp(header.base_timestamp.0.wrapping_add(record.varlong()?));
        Ok(Record {
            timestamp: match header.has_log_append_time() {
                true => header.max_timestamp,
                false => created,
            },
            offset: header.base_offset + record.varint()?,
            key: record.sized()?,
            value: record.sized()?,
            headers: record.rest,
        })
    }

    #[inline]
    fn take(&mut self, length: usize) -> Parsed<&'a [u8]> {
        self.rest.split_off(..length).ok_or("it is cut short")
    }

    #[inline]
    fn sized(&mut self) -> Parsed<Option<&'a [u8]>> {
        let length = usize::try_from(self.varint()?).ok();
        length.map(|length| self.take(length)).transpose()
    }

    /// As in Java, the bits beyond 32 are dropped.
    #[inline]
    fn varint(&mut self) -> Parsed<i64> {
        let value = self.unsigned(self.int_max_bytes)?;
        Ok(unzigzag(value & u64::from(u32::MAX)))
    }

    #[inline]
    fn varlong(&mut self) -> Parsed<i64> {
        self.unsigned(LONG_MAX_BYTES).map(unzigzag)
    }

    #[inline]
    fn unsigned(&mut self, max_bytes: usize) -> Parsed<u64> {
        let mut value = 0;
        for (index, byte) in self.rest.iter().take(max_bytes).enumerate() {
            value |= u64::from(byte & 0x7f) << (7 * index);
            if *byte < 0x80 {
                self.rest = &self.rest[index + 1..];
                return Ok(value);
            }
        }
        Err("a varint does not end")
    }
}

#[inline]
fn unzigzag(value: u64) -> i64 {
    (value >> 1) as i64 ^ -((value & 1) as i64)
}
