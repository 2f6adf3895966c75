//! The leader's one path into the log: an append is validated, waits for others to share a write
//! with, is written, and only then takes effect.

use std::collections::VecDeque;
use std::ops::Range;

use super::delayed::{Appended, DelayedOperation, DelayedOperations};
use super::info::PartitionInfo;
use super::isr::Isr;
use super::pending_appends::{Acks, AppendSource, PendingAppend, PendingAppends};
use super::syncs::SHORTAGE_RETRY_MS;
use super::unified_log::{LogError, UnifiedLog};
use super::validation::validate;
use crate::config::Durability;
use crate::events::Event;
use crate::storage::StorageError;
use crate::types::{ApiError, ErrorCode, Offset, ProducerId, Timestamp};

const DEFERRED_SYNC_MS: i64 = 5;
/// Beyond this many, an append that would wait for space is refused after all.
const BLOCKED_MAX: usize = 100_000;

/// What a partition has only while this node leads it.
#[derive(Default)]
pub(super) struct Leader {
    pub isr: Isr,
    pending: PendingAppends,
    /// Coordinators' appends that wait out a shortage of space or descriptors, in order.
    blocked: VecDeque<PendingAppend>,
    retry_blocked_at: Option<Timestamp>,
    pub delayed: DelayedOperations,
    deferred_sync: Option<DeferredSync>,
}

/// The log's last batch, while it calls for no sync and wakes no follower.
struct DeferredSync {
    offsets: Range<Offset>,
    until: Timestamp,
}

/// Each method answers the appends that it fails, and leaves the storage error to its caller.
impl Leader {
    pub fn new(isr: Isr) -> Box<Self> {
        Box::new(Self {
            isr,
            ..Self::default()
        })
    }

    /// Moves the high watermark, given how far this replica has `stored` its log.
    pub fn advance(
        &mut self,
        stored: Offset,
        log: &mut UnifiedLog,
        info: &PartitionInfo,
        now: Timestamp,
    ) {
        // First, so that the high watermark cannot run ahead of a follower that may now join.
        (self.isr).review(log.local.end_offset(), log.high_watermark(), info, now);
        if let Some(committed) = self.isr.high_watermark(stored, info, now) {
            log.advance_high_watermark(committed);
        }
        self.delayed.complete_stored(stored);
        self.delayed.complete_committed(log, info, now);
        let low_watermark = || (self.isr).low_watermark(log.local.start_offset(), info, now);
        self.delayed.complete_deleted(low_watermark);
    }

    /// Only queues it. `Handle::receive` calls `write_pending` as soon as the mailbox is empty.
    pub fn append(
        &mut self,
        append: PendingAppend,
        log: &mut UnifiedLog,
        info: &PartitionInfo,
        now: Timestamp,
    ) -> Result<(), StorageError> {
        if append.needs_all_replicas()
            && let Some((count, min)) = self.isr.shortfall(info)
        {
            let reason =
                format!("the ISR has {count} of the {min} that min.insync.replicas asks for");
            return refuse(
                append,
                ErrorCode::NOT_ENOUGH_REPLICAS.because(reason).into(),
            );
        }
        let written = match self.pending.has_room_for(&append.batch) {
            true => self.write_pending_of(append.batch.header.producer.id, log, info, now),
            false => self.write_pending(log, info, now),
        };
        let validated = written.map_err(LogError::Storage);
        match validated.and_then(|()| validate(&append, log, info, now)) {
            Ok(None) => self.pending.push(append),
            Ok(Some(original)) => {
                let offsets = original.first_offset()..original.last_offset + 1;
                self.answer(append.source, offsets, original.timestamp, log, info, now);
            }
            Err(error) => return refuse(append, error),
        }
        Ok(())
    }

    /// Must precede a look at a producer's state, since no check may depend on an append that is
    /// only pending. The checks on a newcomer also depend on the count of producers.
    pub fn write_pending_of(
        &mut self,
        id: ProducerId,
        log: &mut UnifiedLog,
        info: &PartitionInfo,
        now: Timestamp,
    ) -> Result<(), StorageError> {
        let is_needed = id > ProducerId::NONE
            && !self.pending.is_empty()
            && (self.pending.has_batch_of(id) || !log.producers.has_written(id));
        match is_needed {
            true => self.write_pending(log, info, now),
            false => Ok(()),
        }
    }

    pub fn has_pending(&self) -> bool {
        !self.pending.is_empty()
    }

    pub fn write_pending(
        &mut self,
        log: &mut UnifiedLog,
        info: &PartitionInfo,
        now: Timestamp,
    ) -> Result<(), StorageError> {
        let written = self.try_write_pending(log, info, now);
        written.inspect_err(|error| self.pending.refuse_all(&error.into()))
    }

    /// What cannot be written stays pending.
    fn try_write_pending(
        &mut self,
        log: &mut UnifiedLog,
        info: &PartitionInfo,
        now: Timestamp,
    ) -> Result<(), StorageError> {
        while !self.pending.is_empty() {
            for _ in 0..log.append_as_leader(self.pending.batches(), &info.assignment)? {
                let PendingAppend { batch, source } = self.pending.pop().expect("it was written");
                let stored = &batch.header;
                if stored.is_transactional() && !stored.is_control() {
                    let event = Event::Appended {
                        partition: info.name(),
                        producer: stored.producer,
                        first_offset: stored.base_offset,
                        last_offset: stored.last_offset(),
                        leader_epoch: stored.leader_epoch,
                    };
                    info.report(event, now);
                }
                let append_time = match stored.has_log_append_time() {
                    true => stored.max_timestamp,
                    false => Timestamp::NONE,
                };
                let offsets = stored.base_offset..stored.next_offset();
                self.answer(source, offsets, append_time, log, info, now);
            }
        }
        Ok(())
    }

    /// Now, or once `offsets` are committed.
    fn answer(
        &mut self,
        source: AppendSource,
        offsets: Range<Offset>,
        append_time: Timestamp,
        log: &UnifiedLog,
        info: &PartitionInfo,
        now: Timestamp,
    ) {
        let appended = || Appended {
            base_offset: offsets.start,
            log_start_offset: log.local.start_offset(),
            append_time,
        };
        let operation = match source {
            AppendSource::Marker(marker, reply) => DelayedOperation::Marker(marker, reply),
            AppendSource::Records {
                acks: Acks::All,
                reply,
                ..
            } => DelayedOperation::Produce(appended(), reply),
            AppendSource::Records {
                acks: Acks::Leader,
                reply,
                ..
            } => {
                return self
                    .delayed
                    .push_until_stored(offsets.end, appended(), reply);
            }
            AppendSource::Records {
                defers_sync, reply, ..
            } => {
                reply.ok(appended());
                let is_costly = info.broker_config.durability == Durability::Sync
                    || !self.isr.followers.is_empty();
                if defers_sync && is_costly {
                    let until = now + DEFERRED_SYNC_MS;
                    self.deferred_sync = Some(DeferredSync { offsets, until });
                }
                return;
            }
        };
        self.delayed.push(offsets.end - 1, operation);
    }

    /// As `append`, for one that neither a shortage nor too small an ISR must fail. No other append
    /// may be pending.
    pub fn append_or_block(
        &mut self,
        append: PendingAppend,
        log: &mut UnifiedLog,
        info: &PartitionInfo,
        now: Timestamp,
    ) -> Result<(), StorageError> {
        if self.blocked.len() >= BLOCKED_MAX {
            let reason = "too many writes wait for disk space or descriptors";
            return refuse(
                append,
                ErrorCode::KAFKA_STORAGE_ERROR.because(reason).into(),
            );
        }
        self.blocked.push_back(append);
        self.write_blocked(log, info, now)
    }

    pub fn write_blocked(
        &mut self,
        log: &mut UnifiedLog,
        info: &PartitionInfo,
        now: Timestamp,
    ) -> Result<(), StorageError> {
        self.retry_blocked_at.take_if(|time| *time <= now);
        while self.retry_blocked_at.is_none()
            && let Some(append) = self.blocked.pop_front()
        {
            // A coordinator's batch has no sequence, so it is never a duplicate.
            if let Err(error) = validate(&append, log, info, now) {
                refuse(append, error)?;
                continue;
            }
            self.pending.push(append);
            if let Err(error) = self.try_write_pending(log, info, now) {
                // Any error but a shortage takes the partition offline, which refuses them all.
                (self.blocked).push_front(self.pending.pop().expect("it stays pending"));
                self.retry_blocked_at = Some(now + SHORTAGE_RETRY_MS);
                return Err(error);
            }
        }
        Ok(())
    }

    pub fn has_blocked(&self) -> bool {
        !self.blocked.is_empty()
    }

    /// How far the log should be synced and replicated, given its end.
    pub fn sync_target(&mut self, end: Offset, now: Timestamp) -> Offset {
        (self.deferred_sync).take_if(|it| it.until <= now || it.offsets.end < end);
        self.deferred_sync
            .as_ref()
            .map_or(end, |it| it.offsets.start)
    }

    pub fn next_deadline(&self) -> Option<Timestamp> {
        let sync_at = self.deferred_sync.as_ref().map(|it| it.until);
        let deadlines = [sync_at, self.retry_blocked_at, self.isr.next_deadline()];
        deadlines.into_iter().flatten().min()
    }

    /// What has been written stays in the log, so the outcome of a delayed append is unknown.
    pub fn refuse_all(&mut self, refusal: &ApiError) {
        self.pending.refuse_all(refusal);
        (self.blocked.drain(..)).for_each(|it| it.refuse(refusal.clone()));
        self.delayed.refuse_all(refusal);
        (self.retry_blocked_at, self.deferred_sync) = (None, None);
    }
}

fn refuse(append: PendingAppend, error: LogError) -> Result<(), StorageError> {
    match error {
        LogError::Refused(refusal) => append.refuse(refusal),
        LogError::Storage(error) => {
            append.refuse((&error).into());
            return Err(error);
        }
    }
    Ok(())
}
