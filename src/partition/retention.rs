//! The messages that move the log's start. Producer state outlives the records that go.

use super::Partition;
use crate::types::{ErrorCode, Handle, Offset, Outcome, Reply, Timestamp};

/// Hides the records before an offset, or with `None` before the high watermark.
///
/// The answer is the log's start, which is durable after the store's next checkpoint. The files go
/// with the next `ApplyRetention`.
#[derive(Debug)]
pub struct DeleteRecords(pub Option<Offset>);

impl Handle<DeleteRecords> for Partition {
    type Output = Offset;

    fn handle(&mut self, delete: DeleteRecords, reply: Reply<Offset>, _now: Timestamp) {
        reply.send(self.delete_records(delete.0.unwrap_or(self.high_watermark)));
    }
}

/// Applies `retention.ms` and `retention.bytes`, and is answered once the files are gone.
#[derive(Debug)]
pub struct ApplyRetention;

impl Handle<ApplyRetention> for Partition {
    type Output = ();

    fn handle(&mut self, _: ApplyRetention, reply: Reply<()>, now: Timestamp) {
        let config = &self.assignment.config;
        if let Ok(log) = &mut self.log {
            if config.cleanup_policy.delete {
                log.move_start(log.retained_from(config, self.high_watermark, now));
            }
            if log.is_active_deleted() {
                self.roll(now);
            }
        }
        self.remove_deleted_segments(reply);
    }
}

/// Removes the whole segments before an offset, whatever the log's settings: for the metadata log,
/// once a snapshot that ends there is durable. It is answered once the files are gone.
#[derive(Debug)]
pub struct Trim(pub Offset);

impl Handle<Trim> for Partition {
    type Output = ();

    fn handle(&mut self, Trim(offset): Trim, reply: Reply<()>, _now: Timestamp) {
        if let Ok(log) = &mut self.log {
            log.move_start(log.segment_start(offset.min(self.high_watermark)));
        }
        self.remove_deleted_segments(reply);
    }
}

impl Partition {
    fn delete_records(&mut self, before: Offset) -> Outcome<Offset> {
        self.write_tail()?;
        let log = self.log.as_mut().map_err(|offline| offline.clone())?;
        let policy = &self.assignment.config.cleanup_policy;
        if policy.compact && !policy.delete {
            return Err(ErrorCode::POLICY_VIOLATION.into());
        }
        if !(Offset(0)..=self.high_watermark).contains(&before) {
            return Err(ErrorCode::OFFSET_OUT_OF_RANGE.into());
        }
        log.move_start(before);
        Ok(log.start_offset())
    }

    /// Closes the last segment, which must hold a batch.
    pub(super) fn roll(&mut self, now: Timestamp) {
        if let Ok(log) = &mut self.log
            && let Err(error) = log.roll_to_free(&self.producers)
        {
            self.storage_failure(&error);
        }
        self.commit(now);
    }
}
