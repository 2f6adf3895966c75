//! Finds the aborted transactions that overlap a range of offsets.
//!
//! The index is in the order of the markers. A search ends at the first entry whose last stable
//! offset is past the range, and one long transaction can put that any number of entries away.

use std::ops::Range;
use std::sync::Arc;

use parking_lot::Mutex;

use super::Result;
use super::index::{AbortedTxn, BLOCK_ENTRIES, Index};
use crate::types::Offset;

/// What searches have learnt of the blocks of one segment's index, by which later ones skip them.
#[derive(Clone, Default)]
pub struct AbortBlocks(Arc<Mutex<Vec<Block>>>);

#[derive(Clone, Copy, Default)]
struct Block {
    /// The last block grows.
    entry_count: usize,
    earliest_first_offset: Offset,
    last_stable_offset: Offset,
}

impl AbortBlocks {
    fn get(&self, number: usize) -> Block {
        self.0.lock().get(number).copied().unwrap_or_default()
    }

    fn learn(&self, number: usize, entries: &[AbortedTxn]) -> Block {
        let (firsts, stable) = (entries.iter().map(|it| it.first_offset), entries.last());
        let block = Block {
            entry_count: entries.len(),
            earliest_first_offset: firsts.min().unwrap_or_default(),
            last_stable_offset: stable.map(|it| it.last_stable_offset).unwrap_or_default(),
        };
        let mut blocks = self.0.lock();
        let count = blocks.len().max(number + 1);
        blocks.resize(count, Block::default());
        blocks[number] = block;
        block
    }

    /// Adds what the entries from `next` on have, and says whether a later segment may have more.
    pub fn search(
        &self,
        (index, mut next): (&Index<AbortedTxn>, usize),
        offsets: &Range<Offset>,
        found: &mut Vec<AbortedTxn>,
    ) -> Result<bool> {
        let overlaps =
            |it: &AbortedTxn| it.last_offset >= offsets.start && it.first_offset < offsets.end;
        while next < index.len() {
            let number = next / BLOCK_ENTRIES;
            let positions = number * BLOCK_ENTRIES..index.len().min((number + 1) * BLOCK_ENTRIES);
            let mut block = self.get(number);
            next = positions.end;
            if block.entry_count != positions.len() || block.earliest_first_offset < offsets.end {
                let entries = index.entries(positions)?;
                block = self.learn(number, &entries);
                found.extend(entries.into_iter().filter(overlaps));
            }
            if block.last_stable_offset >= offsets.end {
                return Ok(false);
            }
        }
        Ok(true)
    }
}
