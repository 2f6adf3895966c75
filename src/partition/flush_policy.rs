//! `flush.messages` and `flush.ms`: the syncs that a topic asks for under `klamm.durability=process`.

use std::ops::Range;

use crate::config::TopicConfig;
use crate::types::{Offset, Timestamp};

#[derive(Default)]
pub struct FlushPolicy {
    /// A sync has been called for up to here.
    called_until: Offset,
    /// When the first record after that was written.
    uncalled_since: Option<Timestamp>,
}

impl FlushPolicy {
    /// Whether the high watermark must wait for a sync. To be asked after every write and sync.
    pub fn is_due(
        &mut self,
        unsynced: Range<Offset>,
        config: &TopicConfig,
        now: Timestamp,
    ) -> bool {
        let uncalled = unsynced.end - unsynced.start.max(self.called_until);
        self.uncalled_since = (uncalled > 0).then(|| self.uncalled_since.unwrap_or(now));
        if uncalled >= config.flush_messages || self.deadline(config).is_some_and(|it| it <= now) {
            (self.called_until, self.uncalled_since) = (unsynced.end, None);
        }
        unsynced.start < self.called_until
    }

    pub fn deadline(&self, config: &TopicConfig) -> Option<Timestamp> {
        let since = self.uncalled_since.filter(|_| config.flush_ms < i64::MAX)?;
        Some(since + config.flush_ms)
    }
}
