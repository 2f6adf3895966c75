//! The messages by which the one cleaner picks a log and compacts it.

use super::Partition;
use crate::storage::{CleanerConfig, LogToClean, Replayer};
use crate::types::{Handle, Reply, Timestamp, internal};

/// The answer is the log's dirty ratio, if it is due for compaction.
#[derive(Debug)]
pub struct GetCleanableRatio;

impl Handle<GetCleanableRatio> for Partition {
    type Output = Option<f64>;

    fn handle(&mut self, _: GetCleanableRatio, reply: Reply<Option<f64>>, now: Timestamp) {
        let config = self.assignment.config.clone();
        if config.cleanup_policy.compact
            && let Ok(true) = self.read(|log| log.is_active_overdue(&config, now))
        {
            self.roll(now);
        }
        reply.ok(self.cleanable(now).map(|it| it.cleanable_ratio));
    }
}

/// Runs one pass if one is due. The answer comes at its end, and says whether a pass was completed.
#[derive(Debug)]
pub struct Compact;

impl Handle<Compact> for Partition {
    type Output = bool;

    fn handle(&mut self, _: Compact, reply: Reply<bool>, now: Timestamp) {
        let (Some(part), Ok(log)) = (self.cleanable(now), &mut self.log) else {
            return reply.ok(false);
        };
        let producers = self.producers.snapshot().into_iter();
        let cleaner_config = CleanerConfig {
            topic: self.assignment.config.clone(),
            now,
            producers: producers.map(|it| (it.producer_id, it)).collect(),
            // Otherwise this log, and the time to replay it, would grow with a day's transactions.
            delays_marker_removal: &*self.assignment.name.topic != internal::OFFSETS,
            dedupe_buffer_bytes: self.broker_config.log_cleaner_dedupe_buffer_size as usize,
            decompressed_max_bytes: self.broker_config.batch_max_decompressed_bytes as usize,
        };
        let begin = |wanted| log.begin_cleaning(&part, cleaner_config, wanted);
        self.upkeep.start_cleaning(begin, reply);
    }
}

impl Partition {
    fn cleanable(&mut self, now: Timestamp) -> Option<LogToClean> {
        let (config, stable) = (self.assignment.config.clone(), self.last_stable_offset());
        if !config.cleanup_policy.compact || !self.upkeep.may_clean() {
            return None;
        }
        self.read(|log| log.cleanable(&config, stable, now)).ok()?
    }
}
