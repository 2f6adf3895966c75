//! The journal's format: a run of frames, one for each write. `docs/storage.md` has the layout.

use bytes::{Buf, BufMut, Bytes};

use crate::record::Batch;
use crate::types::{PartitionId, TopicId, Uuid};

const VERSION: u16 = 1;
const CHECKSUM_BYTES: usize = 4;
/// The checksum, the size of the entries, the stamp and the version.
const HEADER_BYTES: usize = 18;

/// A frame in the making. Each entry is a partition with some whole batches.
pub struct Frame(Vec<u8>);

impl Default for Frame {
    fn default() -> Self {
        Self(vec![0; HEADER_BYTES])
    }
}

impl Frame {
    pub fn push(&mut self, id: PartitionId, batches: &[u8]) {
        self.0.put_u128(id.topic.0.0);
        self.0.put_i32(id.index);
        self.0.put_u32(batches.len() as u32);
        self.0.put_slice(batches);
    }

    /// Fills in the header for the entries so far, and returns the whole.
    pub fn seal(&mut self, stamp: u64) -> &[u8] {
        let size = self.0.len() - HEADER_BYTES;
        let mut header = &mut self.0[CHECKSUM_BYTES..];
        header.put_u32(size as u32);
        header.put_u64(stamp);
        header.put_u16(VERSION);
        let checksum = crc_fast::crc32_iscsi(&self.0[CHECKSUM_BYTES..]);
        self.0[..CHECKSUM_BYTES].copy_from_slice(&checksum.to_be_bytes());
        &self.0
    }
}

/// Visits the entries of a file, up to the first frame that is torn or left from the file's last use.
pub fn decode(
    mut file: Bytes,
    mut visit: impl FnMut(PartitionId, Vec<Batch>),
) -> Result<(), &'static str> {
    let mut first_stamp = None;
    while let Some(mut header) = file.get(..HEADER_BYTES) {
        let (checksum, size) = (header.get_u32(), HEADER_BYTES + header.get_u32() as usize);
        let (stamp, version) = (header.get_u64(), header.get_u16());
        let covered = file.get(CHECKSUM_BYTES..size);
        if *first_stamp.get_or_insert(stamp) != stamp
            || covered.is_none_or(|it| crc_fast::crc32_iscsi(it) != checksum)
        {
            break;
        }
        if version != VERSION {
            return Err("a newer release wrote it; start that one and stop it cleanly");
        }
        let entries = file.split_to(size).slice(HEADER_BYTES..);
        decode_entries(entries, &mut visit).ok_or("a frame's entries are malformed")?;
    }
    Ok(())
}

fn decode_entries(
    mut entries: Bytes,
    visit: &mut impl FnMut(PartitionId, Vec<Batch>),
) -> Option<()> {
    while !entries.is_empty() {
        let id = PartitionId {
            topic: TopicId(Uuid(entries.try_get_u128().ok()?)),
            index: entries.try_get_i32().ok()?,
        };
        let size = entries.try_get_u32().ok()? as usize;
        let mut batches = (size <= entries.len()).then(|| entries.split_to(size))?;
        let mut decoded = Vec::new();
        while !batches.is_empty() {
            decoded.push(Batch::split_from(&mut batches).ok()?);
        }
        visit(id, decoded);
    }
    Some(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::record::BatchBuilder;
    use crate::types::Timestamp;

    fn frame(stamp: u64, index: i32) -> Vec<u8> {
        let mut builder = BatchBuilder::new(Timestamp(1));
        builder.push(None, Some(b"value"));
        let (topic, mut frame) = (TopicId(Uuid(7)), Frame::default());
        frame.push(PartitionId { topic, index }, &builder.finish().to_bytes());
        frame.seal(stamp).to_vec()
    }

    fn partitions_in(file: &[u8]) -> Result<Vec<i32>, &'static str> {
        let mut found = Vec::new();
        decode(file.to_vec().into(), |id, _| found.push(id.index)).map(|()| found)
    }

    #[test]
    fn a_file_ends_at_a_torn_frame_at_zeros_and_at_an_earlier_use() {
        let whole = [frame(5, 0), frame(5, 1)].concat();
        let mut torn = frame(5, 2);
        torn[40] ^= 1;
        for rest in [&torn[..], &torn[..30], &[0; 100], &frame(4, 2)] {
            let file = [&whole, rest, &frame(5, 3)].concat();
            assert_eq!(partitions_in(&file), Ok(vec![0, 1]));
        }
        assert_eq!(partitions_in(&[0; 100]), Ok(vec![]));
    }

    #[test]
    fn a_newer_version_is_not_taken_for_a_torn_frame() {
        let mut newer = frame(5, 0);
        newer[HEADER_BYTES - 1] += 1;
        let checksum = crc_fast::crc32_iscsi(&newer[CHECKSUM_BYTES..]);
        newer[..CHECKSUM_BYTES].copy_from_slice(&checksum.to_be_bytes());
        assert!(partitions_in(&newer).unwrap_err().contains("newer release"));
    }
}
