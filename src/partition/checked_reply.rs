//! What a follower stores of its leader's answer: at once, or after its log was reopened.

use super::info::Assignment;
use super::unified_log::UnifiedLog;
use crate::record::Batch;
use crate::storage::StorageError;
use crate::types::Offset;

pub(super) struct CheckedReply {
    pub batches: Vec<Batch>,
    pub high_watermark: Offset,
    pub log_start_offset: Offset,
}

impl CheckedReply {
    pub fn store(&self, log: &mut UnifiedLog, assignment: &Assignment) -> Result<(), StorageError> {
        log.append_as_follower(&self.batches, assignment)?;
        log.advance_high_watermark(self.high_watermark.min(log.local.end_offset()));
        (log.local).move_start(self.log_start_offset.min(log.high_watermark()));
        Ok(())
    }
}
