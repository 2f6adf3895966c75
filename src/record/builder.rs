//! Builds the batches that the broker and its own clients write.

use bytes::Bytes;

use super::batch::attribute;
use super::{Batch, BatchError, BatchHeader, Compression, HEADER_BYTES, Levels, Record};
use crate::types::{LeaderEpoch, Marker, Offset, Producer, Timestamp, TxnResult};

pub struct BatchBuilder {
    header: BatchHeader,
    records: Vec<u8>,
    compression: Compression,
}

impl BatchBuilder {
    /// An uncompressed batch with no producer, whose records all carry `timestamp`.
    pub fn new(timestamp: Timestamp) -> Self {
        Self {
            header: BatchHeader {
                base_offset: Offset(0),
                size_bytes: HEADER_BYTES,
                leader_epoch: LeaderEpoch::NONE,
                crc: 0,
                attributes: 0,
                last_offset_delta: -1,
                base_timestamp: timestamp,
                max_timestamp: timestamp,
                producer: Producer::NONE,
                base_sequence: -1,
                record_count: 0,
            },
            records: Vec::with_capacity(128),
            compression: Compression::None,
        }
    }

    pub fn producer(mut self, producer: Producer, base_sequence: i32) -> Self {
        self.header.producer = producer;
        self.header.base_sequence = base_sequence;
        self
    }

    pub fn transactional(mut self) -> Self {
        self.header.attributes |= attribute::TRANSACTIONAL;
        self
    }

    pub fn control(mut self) -> Self {
        self.header.attributes |= attribute::CONTROL;
        self
    }

    pub fn compression(mut self, compression: Compression) -> Self {
        self.compression = compression;
        self
    }

    pub fn push(&mut self, key: Option<&[u8]>, value: Option<&[u8]>) {
        self.push_with_headers(key, value, &[0]);
    }

    /// `headers` are as `encode_headers` gives them.
    pub fn push_with_headers(&mut self, key: Option<&[u8]>, value: Option<&[u8]>, headers: &[u8]) {
        self.push_record(&Record {
            offset: self.header.next_offset(),
            timestamp: self.header.base_timestamp,
            key,
            value,
            headers,
        });
    }

    /// Adds a record with its own offset, timestamp and headers.
    pub fn push_record(&mut self, record: &Record<'_>) {
        let header = &mut self.header;
        let offset_delta = record.offset - header.base_offset;
        let timestamp_delta = record.timestamp.0.wrapping_sub(header.base_timestamp.0);
        header.record_count += 1;
        header.last_offset_delta = header.last_offset_delta.max(offset_delta as i32);
        header.max_timestamp = header.max_timestamp.max(record.timestamp);

        let length_of = |bytes: Option<&[u8]>| bytes.map_or(-1, |bytes| bytes.len() as i64);
        let (key_length, value_length) = (length_of(record.key), length_of(record.value));
        let [key, value] = [record.key, record.value].map(Option::unwrap_or_default);
        let numbers = [timestamp_delta, offset_delta, key_length, value_length];
        let number_bytes: usize = numbers.into_iter().map(varint_size).sum();
        let size = 1 + number_bytes + key.len() + value.len() + record.headers.len();

        let out = &mut self.records;
        put_varint(out, size as i64);
        out.push(0);
        put_varint(out, timestamp_delta);
        put_varint(out, offset_delta);
        put_varint(out, key_length);
        out.extend_from_slice(key);
        put_varint(out, value_length);
        out.extend_from_slice(value);
        out.extend_from_slice(record.headers);
    }

    pub fn finish(self) -> Batch {
        let mut batch = Batch {
            header: self.header,
            body: self.records.into(),
        };
        if self.compression != Compression::None {
            batch.set_records(&batch.body.clone(), self.compression, Levels::default());
        }
        batch.seal();
        batch
    }
}

impl Batch {
    pub fn of_marker(marker: &Marker, now: Timestamp) -> Self {
        let builder = BatchBuilder::new(now).producer(marker.producer, -1);
        let mut builder = builder.transactional().control();
        let key = [0, 0, 0, u8::from(marker.result == TxnResult::Commit)];
        let mut value = [0; 6];
        value[2..].copy_from_slice(&marker.coordinator_epoch.to_be_bytes());
        builder.push(Some(&key), Some(&value));
        builder.finish()
    }

    /// What compaction makes of the batch with `header`: its offsets and producer, and only `records`.
    pub fn rewritten<'a>(
        header: &BatchHeader,
        records: impl IntoIterator<Item = Record<'a>>,
        delete_horizon: Option<Timestamp>,
    ) -> Result<Self, BatchError> {
        let mut records = records.into_iter().peekable();
        let first_timestamp = records.peek().map(|first| first.timestamp);
        let mut builder = BatchBuilder::new(Timestamp::NONE).compression(header.compression()?);
        builder.header = BatchHeader {
            base_timestamp: (delete_horizon.or(first_timestamp)).unwrap_or(Timestamp::NONE),
            max_timestamp: Timestamp::NONE,
            record_count: 0,
            ..*header
        };
        if delete_horizon.is_some() {
            builder.header.attributes |= attribute::DELETE_HORIZON;
        }
        records.for_each(|record| builder.push_record(&record));
        Ok(builder.finish())
    }

    /// The header alone, which still tells the batch's offsets and its producer's sequence.
    pub fn emptied(mut header: BatchHeader) -> Self {
        header.attributes &= !(attribute::COMPRESSION | attribute::DELETE_HORIZON);
        (header.record_count, header.base_timestamp) = (0, Timestamp::NONE);
        let body = Bytes::new();
        let mut batch = Self { header, body };
        batch.seal();
        batch
    }

    /// The batch must be sealed afterwards.
    pub(super) fn set_records(&mut self, records: &[u8], compression: Compression, levels: Levels) {
        self.header.attributes &= !attribute::COMPRESSION;
        self.header.attributes |= compression as i16;
        self.body = Bytes::from(compression.compress(records, levels));
    }
}

/// What a `Record` has as its `headers`.
pub fn encode_headers<'a>(
    headers: impl ExactSizeIterator<Item = (&'a str, Option<&'a [u8]>)>,
) -> Vec<u8> {
    let mut out = Vec::new();
    put_varint(&mut out, headers.len() as i64);
    for part in headers.flat_map(|(key, value)| [Some(key.as_bytes()), value]) {
        put_varint(&mut out, part.map_or(-1, |it| it.len() as i64));
        out.extend_from_slice(part.unwrap_or_default());
    }
    out
}

fn zigzag(value: i64) -> u64 {
    ((value << 1) ^ (value >> 63)) as u64
}

fn varint_size(value: i64) -> usize {
    (zigzag(value) | 1).ilog2() as usize / 7 + 1
}

fn put_varint(out: &mut Vec<u8>, value: i64) {
    let mut rest = zigzag(value);
    while rest >= 0x80 {
        out.push(rest as u8 | 0x80);
        rest >>= 7;
    }
    out.push(rest as u8);
}
