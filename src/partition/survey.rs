//! Hands out all that is needed to tell each record's fate, so that the reading is done elsewhere.

use std::ops::Range;

use super::Partition;
use crate::storage::{AbortedTxn, Cursor, ProducerEntry, Replayer, StorageError};
use crate::types::{Handle, Offset, Reply, Timestamp};

#[derive(Clone, Copy, Debug)]
pub enum Survey {
    From(Offset),
    /// This many offsets before the high watermark.
    Last(i64),
}

/// One consistent view of a partition.
pub struct Surveyed {
    pub log_start_offset: Offset,
    pub last_stable_offset: Offset,
    /// What was asked for, as far as the log holds it. It ends at the high watermark.
    pub offsets: Range<Offset>,
    pub cursors: Vec<Cursor>,
    pub aborted: Vec<AbortedTxn>,
    /// The producers that have a transaction open here, oldest first.
    pub open: Vec<ProducerEntry>,
}

impl Handle<Survey> for Partition {
    type Output = Surveyed;

    fn handle(&mut self, survey: Survey, reply: Reply<Surveyed>, _now: Timestamp) {
        let end = self.high_watermark;
        let first = match survey {
            Survey::From(offset) => offset,
            Survey::Last(count) => end - count,
        };
        let mut open = self.producers.snapshot();
        open.retain(|it| it.current_txn_first_offset != Offset::NONE);
        open.sort_by_key(|it| it.current_txn_first_offset);
        let last_stable_offset = self.last_stable_offset();
        reply.send(self.read(|log| -> Result<_, StorageError> {
            let offsets = first.max(log.start_offset()).min(end)..end;
            let (cursors, aborted) = match offsets.is_empty() {
                true => Default::default(),
                false => (
                    log.cursors_from(offsets.start)?,
                    log.aborted_within(offsets.clone())?,
                ),
            };
            Ok(Surveyed {
                log_start_offset: log.start_offset(),
                last_stable_offset,
                offsets,
                cursors,
                aborted,
                open,
            })
        }));
    }
}
