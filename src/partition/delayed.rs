//! Replies that leave when the leader, or every in-sync replica, has got as far as an offset.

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

#[derive(Default)]
pub(super) struct DelayedOperations {
    /// Each with the last offset that the high watermark must pass, oldest first.
    until_committed: VecDeque<(Offset, DelayedOperation)>,
    /// For `acks=1`, each with the offset after its batch.
    until_stored: VecDeque<(Offset, Appended, Reply<Appended>)>,
    /// For DeleteRecords, each with the offset at which every log is to start.
    until_deleted: Vec<(Offset, Reply<Offset>)>,
}

impl DelayedOperations {
    pub fn push(&mut self, last_offset: Offset, operation: DelayedOperation) {
        self.until_committed.push_back((last_offset, operation));
    }

    pub fn push_until_stored(&mut self, end: Offset, appended: Appended, reply: Reply<Appended>) {
        self.until_stored.push_back((end, appended, reply));
    }

    pub fn push_until_deleted(&mut self, start: Offset, reply: Reply<Offset>) {
        self.until_deleted.retain(|(_, it)| !it.is_abandoned());
        self.until_deleted.push((start, reply));
    }

    pub fn complete_stored(&mut self, stored: Offset) {
        while (self.until_stored.front()).is_some_and(|(end, ..)| *end <= stored)
            && let Some((_, appended, reply)) = self.until_stored.pop_front()
        {
            reply.ok(appended);
        }
    }

    /// The low watermark is the earliest start of any replica's log.
    pub fn complete_deleted(&mut self, low_watermark: impl FnOnce() -> Offset) {
        if !self.until_deleted.is_empty() {
            let low_watermark = low_watermark();
            let done = (self.until_deleted).extract_if(.., |(start, _)| *start <= low_watermark);
            done.for_each(|(_, reply)| reply.ok(low_watermark));
        }
    }

    pub fn complete_committed(&mut self, log: &UnifiedLog, info: &PartitionInfo, now: Timestamp) {
        while (self.until_committed.front()).is_some_and(|(last, _)| *last < log.high_watermark())
            && let Some((offset, operation)) = self.until_committed.pop_front()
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
                        leader_epoch: info.assignment.leader_epoch,
                        coordinator_epoch: marker.coordinator_epoch,
                    };
                    info.report(event, now);
                    reply.ok(());
                }
            }
        }
    }

    pub fn refuse_all(&mut self, refusal: &ApiError) {
        (self.until_stored.drain(..)).for_each(|(.., it)| it.send(Err(refusal.clone())));
        (self.until_deleted.drain(..)).for_each(|(_, it)| it.send(Err(refusal.clone())));
        for (_, operation) in self.until_committed.drain(..) {
            match operation {
                DelayedOperation::Produce(_, reply) => reply.send(Err(refusal.clone())),
                DelayedOperation::Marker(_, reply) => reply.send(Err(refusal.clone())),
                DelayedOperation::ReadLog(_, reply) => reply.send(Err(refusal.clone())),
            }
        }
    }
}
