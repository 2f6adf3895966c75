//! Replies that leave when the high watermark passes an offset.

use std::collections::VecDeque;

use super::info::PartitionInfo;
use super::unified_log::UnifiedLog;
use crate::events::Event;
use crate::storage::Cursor;
use crate::types::{ApiError, Marker, Offset, Reply, Timestamp};

#[derive(Clone, Copy, Debug, serde::Serialize)]
pub struct Appended {
    pub base_offset: Offset,
    pub log_start_offset: Offset,
    /// The time that the broker gave the batch. For a duplicate, Kafka gives the original's whoever set it.
    pub append_time: Timestamp,
}

pub(super) enum DelayedOperation {
    Produce(Appended, Reply<Appended>),
    Marker(Marker, Reply<()>),
    ReadLog(Vec<Cursor>, Reply<Vec<Cursor>>),
}

/// Each with the last offset that it depends on, oldest first.
#[derive(Default)]
pub(super) struct DelayedOperations(VecDeque<(Offset, DelayedOperation)>);

impl DelayedOperations {
    pub fn push(&mut self, last_offset: Offset, operation: DelayedOperation) {
        self.0.push_back((last_offset, operation));
    }

    pub fn complete_committed(&mut self, log: &UnifiedLog, info: &PartitionInfo, now: Timestamp) {
        while (self.0.front()).is_some_and(|(last, _)| *last < log.high_watermark())
            && let Some((offset, operation)) = self.0.pop_front()
        {
            match operation {
                DelayedOperation::Produce(appended, reply) => reply.ok(appended),
                DelayedOperation::ReadLog(cursors, reply) => reply.ok(cursors),
                DelayedOperation::Marker(marker, reply) => {
                    let event = Event::Marker {
                        partition: info.name(),
                        producer: marker.producer,
                        result: marker.result,
                        offset,
                        last_stable_offset: log.last_stable_offset(),
                    };
                    info.report(event, now);
                    reply.ok(());
                }
            }
        }
    }

    pub fn refuse_all(&mut self, refusal: &ApiError) {
        for (_, operation) in self.0.drain(..) {
            match operation {
                DelayedOperation::Produce(_, reply) => reply.send(Err(refusal.clone())),
                DelayedOperation::Marker(_, reply) => reply.send(Err(refusal.clone())),
                DelayedOperation::ReadLog(_, reply) => reply.send(Err(refusal.clone())),
            }
        }
    }
}
