//! A batch: its fixed header, its checksum, and its records as opaque bytes.

use std::fmt;

use bytes::{Buf, BufMut, Bytes};
use crc_fast::{CrcAlgorithm, Digest};

use super::records::Source;
use super::{Compression, RecordData};
use crate::types::{
    LeaderEpoch, Offset, Producer, ProducerEpoch, ProducerId, Timestamp, TxnResult,
};

pub const HEADER_BYTES: usize = 61;
/// The base offset and the length field, which the length does not count.
pub(super) const PREFIX_BYTES: usize = 12;
const MAGIC_POSITION: usize = 16;
/// The checksum leaves out what the broker assigns: the base offset and the leader epoch.
const CHECKED_FROM: usize = 21;
const MAGIC: u8 = 2;

pub(super) mod attribute {
    pub const COMPRESSION: i16 = 0x07;
    pub const LOG_APPEND_TIME: i16 = 0x08;
    pub const TRANSACTIONAL: i16 = 0x10;
    pub const CONTROL: i16 = 0x20;
    pub const DELETE_HORIZON: i16 = 0x40;
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum BatchError {
    #[error("the batch is cut short")]
    Truncated,
    #[error("the batch's length field is {0}, less than a batch header")]
    Length(i32),
    #[error("the batch has message format {0}, and only format 2 is supported")]
    Magic(u8),
    #[error("the batch's checksum is {stored}, but its bytes give {computed}")]
    Checksum { stored: u32, computed: u32 },
    #[error("the batch names the unknown compression type {0}")]
    UnknownCompression(i16),
    #[error("the batch cannot be decompressed: {0}")]
    Decompression(String),
    #[error("Kafka's consumers cannot read the batch, since it uses {0}")]
    Unsupported(&'static str),
    #[error("the batch decompresses to more than {0} bytes (klamm.batch.max.decompressed.bytes)")]
    Oversized(usize),
    #[error("a record in the batch is malformed: {0}")]
    Record(&'static str),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BatchHeader {
    pub base_offset: Offset,
    /// Of the whole batch, header included.
    pub size_bytes: usize,
    pub leader_epoch: LeaderEpoch,
    pub crc: u32,
    pub attributes: i16,
    pub last_offset_delta: i32,
    pub base_timestamp: Timestamp,
    pub max_timestamp: Timestamp,
    pub producer: Producer,
    pub base_sequence: i32,
    pub record_count: i32,
}

impl BatchHeader {
    /// Reads the header at the start of `bytes`; the rest of the batch need not follow.
    pub fn parse(bytes: &[u8]) -> Result<Self, BatchError> {
        let magic = *bytes.get(MAGIC_POSITION).ok_or(BatchError::Truncated)?;
        if magic != MAGIC {
            return Err(BatchError::Magic(magic));
        }
        let mut bytes = bytes.get(..HEADER_BYTES).ok_or(BatchError::Truncated)?;
        let base_offset = Offset(bytes.get_i64());
        let length = bytes.get_i32();
        if length < (HEADER_BYTES - PREFIX_BYTES) as i32 {
            return Err(BatchError::Length(length));
        }
        let leader_epoch = LeaderEpoch(bytes.get_i32());
        bytes.advance(1);
        Ok(Self {
            base_offset,
            size_bytes: PREFIX_BYTES + length as usize,
            leader_epoch,
            crc: bytes.get_u32(),
            attributes: bytes.get_i16(),
            last_offset_delta: bytes.get_i32(),
            base_timestamp: Timestamp(bytes.get_i64()),
            max_timestamp: Timestamp(bytes.get_i64()),
            producer: Producer::new(ProducerId(bytes.get_i64()), ProducerEpoch(bytes.get_i16())),
            base_sequence: bytes.get_i32(),
            record_count: bytes.get_i32(),
        })
    }

    pub fn encode(&self) -> [u8; HEADER_BYTES] {
        let mut header = [0; HEADER_BYTES];
        let mut out = &mut header[..];
        out.put_i64(self.base_offset.0);
        out.put_i32((self.size_bytes - PREFIX_BYTES) as i32);
        out.put_i32(self.leader_epoch.0);
        out.put_u8(MAGIC);
        out.put_u32(self.crc);
        out.put_i16(self.attributes);
        out.put_i32(self.last_offset_delta);
        out.put_i64(self.base_timestamp.0);
        out.put_i64(self.max_timestamp.0);
        out.put_i64(self.producer.id.0);
        out.put_i16(self.producer.epoch.0);
        out.put_i32(self.base_sequence);
        out.put_i32(self.record_count);
        header
    }

    pub fn last_offset(&self) -> Offset {
        self.base_offset + i64::from(self.last_offset_delta)
    }

    pub fn next_offset(&self) -> Offset {
        self.last_offset() + 1
    }

    /// Sequences wrap from `i32::MAX` to 0.
    pub fn last_sequence(&self) -> i32 {
        match self.base_sequence {
            ..0 => -1,
            base => base.wrapping_add(self.last_offset_delta) & i32::MAX,
        }
    }

    pub fn has_producer(&self) -> bool {
        self.producer.id > ProducerId::NONE
    }

    pub fn compression(&self) -> Result<Compression, BatchError> {
        Compression::from_id(self.attributes & attribute::COMPRESSION)
    }

    pub fn is_transactional(&self) -> bool {
        self.attributes & attribute::TRANSACTIONAL != 0
    }

    pub fn is_control(&self) -> bool {
        self.attributes & attribute::CONTROL != 0
    }

    /// When compaction may remove the batch's tombstones, or the marker that it is.
    pub fn delete_horizon(&self) -> Option<Timestamp> {
        (self.attributes & attribute::DELETE_HORIZON != 0).then_some(self.base_timestamp)
    }

    pub fn has_log_append_time(&self) -> bool {
        self.attributes & attribute::LOG_APPEND_TIME != 0
    }
}

#[derive(Clone, PartialEq, Eq)]
pub struct Batch {
    pub header: BatchHeader,
    /// The records as they were sent, compressed or not.
    pub body: Bytes,
}

impl Batch {
    /// Takes the first batch off `bytes`, without checking its checksum.
    pub fn split_from(bytes: &mut Bytes) -> Result<Self, BatchError> {
        let header = BatchHeader::parse(bytes)?;
        if bytes.len() < header.size_bytes {
            return Err(BatchError::Truncated);
        }
        let mut body = bytes.split_to(header.size_bytes);
        body.advance(HEADER_BYTES);
        Ok(Self { header, body })
    }

    pub fn to_bytes(&self) -> Bytes {
        [&self.header.encode()[..], &self.body].concat().into()
    }

    pub fn append_to(&self, bytes: &mut Vec<u8>) {
        bytes.reserve(self.header.size_bytes);
        bytes.extend_from_slice(&self.header.encode());
        bytes.extend_from_slice(&self.body);
    }

    pub fn verify(&self) -> Result<(), BatchError> {
        let (stored, computed) = (self.header.crc, self.checksum());
        match stored == computed {
            true => Ok(()),
            false => Err(BatchError::Checksum { stored, computed }),
        }
    }

    /// Makes the size and the checksum agree with a changed header or body.
    pub fn seal(&mut self) {
        self.header.size_bytes = HEADER_BYTES + self.body.len();
        self.header.crc = self.checksum();
    }

    fn checksum(&self) -> u32 {
        let mut digest = Digest::new(CrcAlgorithm::Crc32Iscsi);
        digest.update(&self.header.encode()[CHECKED_FROM..]);
        digest.update(&self.body);
        digest.finalize() as u32
    }

    pub fn decompress(&self, max_bytes: usize) -> Result<RecordData, BatchError> {
        self.decompress_from(Source::Log, max_bytes)
    }

    pub(super) fn decompress_from(
        &self,
        source: Source,
        max_bytes: usize,
    ) -> Result<RecordData, BatchError> {
        let compression = self.header.compression()?;
        let bytes = compression.decompress(&self.body, source, max_bytes)?;
        Ok(RecordData::new(self.header, bytes, source))
    }

    /// The result and the coordinator epoch, if this batch is a transaction marker.
    pub fn marker(&self) -> Option<(TxnResult, i32)> {
        if !self.header.is_control() {
            return None;
        }
        let data = RecordData::new(self.header, self.body.clone(), Source::Log);
        let record = data.records().next()?.ok()?;
        // Key and value each start with a version.
        let result = match record.key?.get(2..4)? {
            [0, 0] => TxnResult::Abort,
            [0, 1] => TxnResult::Commit,
            _ => return None,
        };
        Some((result, record.value?.get(2..6)?.get_i32()))
    }
}

/// Only the header, since users' data stays out of the log.
impl serde::Serialize for Batch {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let (header, has_producer) = (&self.header, self.header.has_producer());
        let fields = serde_json::json!({
            "records": header.record_count,
            "bytes": header.size_bytes,
            "producer": has_producer.then_some(header.producer),
            "sequence": has_producer.then_some(header.base_sequence),
        });
        fields.serialize(serializer)
    }
}

/// Users' data stays out of the log.
impl fmt::Debug for Batch {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let header = &self.header;
        write!(
            formatter,
            "<{} records, {} bytes",
            header.record_count, header.size_bytes
        )?;
        if header.has_producer() {
            let (producer, sequence) = (header.producer, header.base_sequence);
            write!(formatter, ", {producer} sequence {sequence}")?;
        }
        formatter.write_str(">")
    }
}
