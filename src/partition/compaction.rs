//! The messages by which the one cleaner picks a log and compacts it.

use super::info::PartitionInfo;
use super::machine::Partition;
use super::maintenance::Maintenance;
use super::unified_log::UnifiedLog;
use crate::storage::{CleanerConfig, LogToClean, Replayer, StorageError};
use crate::types::{Handle, Reply, Timestamp, internal};

/// The answer is the log's dirty ratio, if it is due for compaction.
#[derive(Debug, serde::Serialize)]
pub struct GetCleanableRatio;

impl Handle<GetCleanableRatio> for Partition {
    type Output = Option<f64>;

    fn handle(&mut self, _: GetCleanableRatio, reply: Reply<Option<f64>>, now: Timestamp) {
        reply.send(self.maintain(now, |maintenance, log, info| {
            let config = &info.assignment.config;
            if config.cleanup_policy.compact && log.local.is_active_overdue(config, now)? {
                log.roll()?;
            }
            Ok(cleanable(maintenance, log, info, now)?.map(|it| it.cleanable_ratio))
        }));
    }
}

/// Runs one pass if one is due. The answer comes at its end, and says whether a pass was completed.
#[derive(Debug, serde::Serialize)]
pub struct Compact;

impl Handle<Compact> for Partition {
    type Output = bool;

    fn handle(&mut self, _: Compact, reply: Reply<bool>, now: Timestamp) {
        let _ = self.maintain(now, |maintenance, log, info| {
            let Some(part) = cleanable(maintenance, log, info, now)? else {
                reply.ok(false);
                return Ok(());
            };
            let producers = log.producers.snapshot().into_iter();
            let registration = &info.assignment.registration;
            let config = CleanerConfig {
                topic: info.assignment.config.clone(),
                now,
                producers: producers.map(|it| (it.producer_id, it)).collect(),
                // Otherwise this log, and the time to replay it, would grow with a day's transactions.
                delays_marker_removal: &*info.assignment.name.topic != internal::OFFSETS
                    || registration.replicas.len() > 1,
                keeps_tombstones_and_markers: registration.is_under_replicated(),
                dedupe_buffer_bytes: info.broker_config.log_cleaner_dedupe_buffer_size as usize,
                decompressed_max_bytes: info.broker_config.batch_max_decompressed_bytes as usize,
            };
            let begin = |wanted| log.local.begin_cleaning(&part, config, wanted);
            maintenance.start_cleaning(begin, reply);
            Ok(())
        });
    }
}

fn cleanable(
    maintenance: &Maintenance,
    log: &UnifiedLog,
    info: &PartitionInfo,
    now: Timestamp,
) -> Result<Option<LogToClean>, StorageError> {
    let config = &info.assignment.config;
    match config.cleanup_policy.compact && maintenance.may_clean() {
        true => log.local.cleanable(config, log.last_stable_offset(), now),
        false => Ok(None),
    }
}
