//! The `.snapshot` file: every producer's state as of one offset.

use bytes::Bytes;

use crate::protocol::{Layout, NEVER_FLEXIBLE, Reader, Writer, wire};
use crate::types::{Offset, ProducerEpoch, ProducerId, Timestamp};

const VERSION: i16 = 1;
/// The version and the checksum.
const PREFIX_BYTES: usize = 6;

wire! {
    /// It describes the producer's last batch only.
    pub struct ProducerEntry {
        producer_id: ProducerId,
        epoch: ProducerEpoch,
        last_sequence: i32,
        last_offset: Offset,
        offset_delta: i32,
        timestamp: Timestamp,
        coordinator_epoch: i32,
        current_txn_first_offset: Offset,
    }
}

fn layout() -> Layout {
    Layout::new(VERSION, NEVER_FLEXIBLE)
}

fn prefix(body: &[u8]) -> Vec<u8> {
    let checksum = crc_fast::crc32_iscsi(body);
    [&VERSION.to_be_bytes()[..], &checksum.to_be_bytes()].concat()
}

pub fn encode(entries: Vec<ProducerEntry>) -> Bytes {
    let mut writer = Writer::new(layout());
    writer.write(&entries);
    let body = writer.into_plain_bytes();
    [&prefix(&body)[..], &body].concat().into()
}

/// `None` for a file that is torn or of another version.
pub fn decode(bytes: &[u8]) -> Option<Vec<ProducerEntry>> {
    let (found, body) = bytes.split_at_checked(PREFIX_BYTES)?;
    (found == prefix(body)).then(|| Reader::of_stored(body, layout()).read().ok())?
}
