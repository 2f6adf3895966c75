//! Tells which batches belong to aborted transactions, without holding a whole log's in memory.

use std::collections::BTreeMap;
use std::ops::Range;

use crate::record::BatchHeader;
use crate::storage::reading::aborted_within;
use crate::storage::segment::Segment;
use crate::storage::{AbortedTxn, Result};
use crate::types::{Offset, ProducerId};

const WINDOW_OFFSETS: i64 = 1 << 16;

#[derive(Default)]
pub struct AbortedTransactions {
    window: Range<Offset>,
    /// Those that overlap the window, by their marker's offset.
    loaded: BTreeMap<(ProducerId, Offset), AbortedTxn>,
}

impl AbortedTransactions {
    /// The aborted transaction of which this batch is data or the marker. `segments` must reach
    /// from the batch to the last stable offset's markers.
    pub fn covering(
        &mut self,
        header: &BatchHeader,
        segments: &[Segment],
    ) -> Result<Option<AbortedTxn>> {
        if !header.is_transactional() {
            return Ok(None);
        }
        let (id, offset) = (header.producer.id, header.base_offset);
        if !self.window.contains(&offset) {
            let window = offset..offset + WINDOW_OFFSETS;
            let found = aborted_within(segments, window.clone())?.into_iter();
            self.loaded = (found.map(|it| ((it.producer_id, it.last_offset), it))).collect();
            self.window = window;
        }
        let next = self.loaded.range((id, offset)..).next().map(|(_, it)| *it);
        Ok(next.filter(|it| it.producer_id == id && it.first_offset <= offset))
    }
}
