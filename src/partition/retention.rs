//! The messages that move the log's start. Producer state outlives the records that go.

use super::machine::Partition;
use crate::types::{ErrorCode, Handle, Offset, Reply, Timestamp};

/// Hides the records before an offset, or with `None` before the high watermark.
///
/// The answer is the log's start, which is durable after the store's next checkpoint. The files go
/// with the next `ApplyRetention`.
#[derive(Debug, serde::Serialize)]
pub struct DeleteRecords(pub Option<Offset>);

impl Handle<DeleteRecords> for Partition {
    type Output = Offset;

    fn handle(&mut self, delete: DeleteRecords, reply: Reply<Offset>, now: Timestamp) {
        reply.send(self.as_leader(now, |_, log, info| {
            let policy = &info.assignment.config.cleanup_policy;
            if policy.compact && !policy.delete {
                return Err(ErrorCode::POLICY_VIOLATION.into());
            }
            let before = delete.0.unwrap_or(log.high_watermark());
            if !(Offset(0)..=log.high_watermark()).contains(&before) {
                return Err(ErrorCode::OFFSET_OUT_OF_RANGE.into());
            }
            log.local.move_start(before);
            Ok(log.local.start_offset())
        }));
    }
}

/// Answered with the earliest start of an in-sync replica's log, once that is at or past this offset.
#[derive(Debug, serde::Serialize)]
pub struct AwaitLowWatermark(pub Offset);

impl Handle<AwaitLowWatermark> for Partition {
    type Output = Offset;

    fn handle(&mut self, wanted: AwaitLowWatermark, reply: Reply<Offset>, now: Timestamp) {
        let refuse = |reply: Reply<Offset>, refusal| reply.send(Err(refusal));
        self.with_leader(reply, refuse, now, |leader, reply, _, _, _| {
            leader.delayed.push_until_deleted(wanted.0, reply);
            Ok(())
        });
    }
}

/// Applies `retention.ms` and `retention.bytes`, and is answered once the files are gone.
#[derive(Debug, serde::Serialize)]
pub struct ApplyRetention;

impl Handle<ApplyRetention> for Partition {
    type Output = ();

    fn handle(&mut self, _: ApplyRetention, reply: Reply<()>, now: Timestamp) {
        let _ = self.maintain(now, |maintenance, log, info| {
            let config = &info.assignment.config;
            if config.cleanup_policy.delete {
                let start = log.local.retained_from(config, log.high_watermark(), now);
                log.local.move_start(start);
            }
            let rolled = match log.local.is_active_deleted() {
                true => log.roll(),
                false => Ok(()),
            };
            maintenance.remove_deleted_segments(&log.local, reply);
            Ok(rolled?)
        });
    }
}

/// Removes the whole segments before an offset, whatever the log's settings: for the metadata log,
/// once a snapshot that ends there is durable. It is answered once the files are gone.
#[derive(Debug, serde::Serialize)]
pub struct Trim(pub Offset);

impl Handle<Trim> for Partition {
    type Output = ();

    fn handle(&mut self, Trim(offset): Trim, reply: Reply<()>, now: Timestamp) {
        let _ = self.maintain(now, |maintenance, log, _| {
            let start = log.local.segment_start(offset.min(log.high_watermark()));
            log.local.move_start(start);
            maintenance.remove_deleted_segments(&log.local, reply);
            Ok(())
        });
    }
}
