//! The latest messages between actors that belong to a transaction, within a fixed amount of memory.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Instant;

use super::views::Step;
use crate::events::{ActorMessage, worded};
use crate::types::Timestamp;

/// They have memory of their own, so that they never cost a timeline its place.
const MEMORY_MAX_BYTES: usize = 16 << 20;
/// The fields that tell nothing new within one transaction's diagram.
const UNWORDED: [&str; 5] = [
    "transactional_id",
    "client",
    "request",
    "shard",
    "throttle_time_ms",
];

pub struct Kept {
    /// Counted together with the entries of the timeline.
    pub sequence: u64,
    pub time: Timestamp,
    pub instant: Instant,
    pub message: ActorMessage,
}

#[derive(Default)]
pub struct RecentMessages {
    oldest_first: VecDeque<Arc<Kept>>,
    size_bytes: usize,
}

impl RecentMessages {
    pub fn push(&mut self, kept: Kept) {
        self.size_bytes += kept.size_bytes();
        self.oldest_first.push_back(Arc::new(kept));
        while self.size_bytes > MEMORY_MAX_BYTES
            && let Some(oldest) = self.oldest_first.pop_front()
        {
            self.size_bytes -= oldest.size_bytes();
        }
    }

    /// Those of one id, or of all, that follow a sequence, in order.
    pub fn after(&self, sequence: u64, id: Option<&str>) -> Vec<Arc<Kept>> {
        let start = (self.oldest_first).partition_point(|it| it.sequence <= sequence);
        let newer = self.oldest_first.range(start..);
        let is_wanted =
            |it: &&Arc<Kept>| id.is_none() || it.message.transactional_id.as_deref() == id;
        newer.filter(is_wanted).cloned().collect()
    }
}

impl Kept {
    fn size_bytes(&self) -> usize {
        const OVERHEAD_BYTES: usize = 128;
        let id_bytes = (self.message.transactional_id.as_ref()).map_or(0, |it| it.len());
        size_of::<Self>() + OVERHEAD_BYTES + self.message.json.capacity() + id_bytes
    }

    pub fn step(&self) -> Step {
        let (message, fields) = (&self.message, self.message.fields());
        let telling = fields
            .iter()
            .filter(|(key, _)| !UNWORDED.contains(&key.as_str()));
        Step {
            sequence: self.sequence,
            time_ms: self.time.0,
            transactional_id: message.transactional_id.as_deref().unwrap_or("").into(),
            kind: message.duration.map_or("message", |_| "answer").into(),
            from: vec![message.from.to_string()],
            to: vec![message.to.to_string()],
            label: message.title(),
            detail: worded(telling),
            duration_ms: message.duration_ms(),
            error: message.error.clone(),
            request: message.request.map(|it| it.to_string()),
            fields: fields.into(),
            ..Step::default()
        }
    }
}
