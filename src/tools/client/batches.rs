//! What a consumer makes of one partition's part of a reply to Fetch.

use std::collections::HashSet;

use bytes::Bytes;

use crate::protocol::messages::fetch::PartitionData;
use crate::record::{Batch, BatchError, RecordData};
use crate::types::{Offset, ProducerId, TxnResult};

const DECOMPRESSED_MAX_BYTES: usize = 256 << 20;

/// The broker sends aborted records too, and a list by which the consumer drops them. Returns the
/// other batches, markers among them, and the offset that follows all.
pub fn visible_batches(data: PartitionData) -> Result<(Vec<Batch>, Option<Offset>), BatchError> {
    let mut upcoming = data.aborted_transactions.unwrap_or_default();
    upcoming.sort_by_key(|aborted| aborted.first_offset);
    let mut upcoming = upcoming.into_iter().peekable();
    let mut aborting: HashSet<ProducerId> = HashSet::new();
    let (mut batches, mut next) = (Vec::new(), None);
    for batch in whole_batches(data.records.into_received())? {
        let header = batch.header;
        while let Some(begun) = upcoming.next_if(|it| it.first_offset <= header.last_offset()) {
            aborting.insert(begun.producer_id);
        }
        if let Some((TxnResult::Abort, _)) = batch.marker() {
            aborting.remove(&header.producer.id);
        }
        let is_aborted = header.is_transactional() && aborting.contains(&header.producer.id);
        if header.is_control() || !is_aborted {
            batches.push(batch);
        }
        next = Some(header.next_offset());
    }
    Ok((batches, next))
}

/// A reply may end within a batch.
pub fn whole_batches(mut bytes: Bytes) -> Result<Vec<Batch>, BatchError> {
    let mut batches = Vec::new();
    loop {
        let batch = match Batch::split_from(&mut bytes) {
            Err(BatchError::Truncated) => return Ok(batches),
            batch => batch?,
        };
        batch.verify()?;
        batches.push(batch);
    }
}

pub fn records_of(batch: &Batch) -> Result<RecordData, BatchError> {
    batch.decompress(DECOMPRESSED_MAX_BYTES)
}
