//! The one path into the log: a write is checked, gathered, written, and only then takes effect.
//!
//! Writes that stand in the mailbox together share a system call. No check may depend on a write
//! that is only gathered, so a producer has at most one among them.

use std::collections::VecDeque;
use std::ops::Range;

use super::commit::Waiting;
use super::{Acks, Append, Appended, Guard, Origin, Partition, WriteTxnMarker};
use crate::events::Event;
use crate::record::{Batch, BatchHeader};
use crate::storage::{Log, WriteMode};
use crate::types::{Marker, Offset, Outcome, ProducerId, Refusal, Reply, Timestamp};

const GATHERED_MAX: usize = 64;
/// Gathered batches are copied, which for more than this costs more than a system call.
const GATHERED_MAX_BYTES: usize = 64 << 10;

pub(super) struct Write {
    pub batch: Batch,
    pub mode: WriteMode,
    pub asker: Asker,
}

pub(super) enum Asker {
    Append {
        origin: Origin,
        acks: Acks,
        guard: Option<Guard>,
        reply: Reply<Appended>,
    },
    Marker(Marker, Reply<()>),
}

impl Write {
    pub fn of_append(append: Append, reply: Reply<Appended>) -> Self {
        let asker = Asker::Append {
            origin: append.origin,
            // A commit must never reach the disk before its data, whatever the client asks for.
            acks: match append.batch.header.is_transactional() {
                true => Acks::Committed,
                false => append.acks,
            },
            guard: append.guard,
            reply,
        };
        let (batch, mode) = (append.batch, append.mode);
        Self { batch, mode, asker }
    }

    pub fn of_marker(message: WriteTxnMarker, reply: Reply<()>, now: Timestamp) -> Self {
        let WriteTxnMarker { marker, mode } = message;
        Self {
            batch: Batch::of_marker(&marker, now),
            mode,
            asker: Asker::Marker(marker, reply),
        }
    }

    pub fn refuse(self, refusal: Refusal) {
        match self.asker {
            Asker::Append { reply, .. } => reply.send(Err(refusal)),
            Asker::Marker(_, reply) => reply.send(Err(refusal)),
        }
    }
}

/// Writes that have passed their checks, oldest first.
#[derive(Default)]
pub(super) struct Gathered {
    batches: VecDeque<Batch>,
    askers: VecDeque<Asker>,
    /// `Behind` only if each of them is.
    mode: WriteMode,
}

impl Gathered {
    pub fn pop(&mut self) -> Option<Write> {
        let (batch, asker) = self.batches.pop_front().zip(self.askers.pop_front())?;
        let mode = self.mode;
        Some(Write { batch, mode, asker })
    }

    pub fn push(&mut self, write: Write) {
        if self.batches.is_empty() || write.mode == WriteMode::Through {
            self.mode = write.mode;
        }
        self.batches.push_back(write.batch);
        self.askers.push_back(write.asker);
    }

    fn has_room_for(&self, next: &Batch) -> bool {
        let sizes = self
            .batches
            .iter()
            .chain([next])
            .map(|it| it.header.size_bytes);
        self.batches.len() < GATHERED_MAX && sizes.sum::<usize>() <= GATHERED_MAX_BYTES
    }
}

impl Partition {
    pub(super) fn take(&mut self, write: Write, now: Timestamp) {
        self.make_way_for(write.batch.header.producer.id, now);
        if !self.gathered.has_room_for(&write.batch) {
            self.write_gathered(now);
        }
        match self.check(&write, now) {
            Ok(None) => self.gathered.push(write),
            Ok(Some(original)) => {
                let offsets = original.first_offset()..original.last_offset + 1;
                self.answer(write.asker, offsets, original.timestamp, now);
                self.commit(now);
            }
            Err(refusal) => write.refuse(refusal),
        }
    }

    /// Must precede a look at the producer's state. The checks on a newcomer also depend on the
    /// count of producers, and on whether the log is empty.
    pub(super) fn make_way_for(&mut self, id: ProducerId, now: Timestamp) {
        let batches = &self.gathered.batches;
        if id > ProducerId::NONE
            && !batches.is_empty()
            && (batches.iter().any(|it| it.header.producer.id == id)
                || !self.producers.has_written(id))
        {
            self.write_gathered(now);
        }
    }

    pub(super) fn write_gathered(&mut self, now: Timestamp) {
        if self.gathered.batches.is_empty() {
            return;
        }
        if let Err(refusal) = self.try_write_gathered(now) {
            while let Some(write) = self.gathered.pop() {
                write.refuse(refusal.clone());
            }
        }
        self.commit(now);
    }

    /// What cannot be written stays gathered.
    pub(super) fn try_write_gathered(&mut self, now: Timestamp) -> Outcome<()> {
        while !self.gathered.batches.is_empty() {
            let log = self.log.as_mut().map_err(|offline| offline.clone())?;
            let batches = self.gathered.batches.make_contiguous();
            let mut offset = log.end_offset();
            for Batch { header, .. } in batches.iter_mut() {
                (header.base_offset, header.leader_epoch) = (offset, self.assignment.leader_epoch);
                offset = header.next_offset();
            }
            let (mode, config) = (self.gathered.mode, &self.assignment.config);
            let written = log.append(batches, mode, config, &mut self.producers);
            for _ in 0..written.map_err(|error| self.storage_failure(&error))? {
                let Write { batch, asker, .. } = self.gathered.pop().expect("it was written");
                self.written(&batch.header, asker, now);
            }
        }
        Ok(())
    }

    fn written(&mut self, stored: &BatchHeader, asker: Asker, now: Timestamp) {
        if stored.is_transactional() && !stored.is_control() {
            let event = Event::Appended {
                partition: self.assignment.name.clone(),
                producer: stored.producer,
                first_offset: stored.base_offset,
                last_offset: stored.last_offset(),
            };
            self.events.report(&self.actor_name, event, now);
        }
        let append_time = match stored.has_log_append_time() {
            true => stored.max_timestamp,
            false => Timestamp::NONE,
        };
        self.answer(
            asker,
            stored.base_offset..stored.next_offset(),
            append_time,
            now,
        );
    }

    /// Now, or once `offsets` are committed.
    fn answer(
        &mut self,
        asker: Asker,
        offsets: Range<Offset>,
        append_time: Timestamp,
        now: Timestamp,
    ) {
        let (acks, reply) = match asker {
            Asker::Append { acks, reply, .. } => (acks, reply),
            Asker::Marker(marker, reply) => {
                return self.wait(Waiting::Marker {
                    offset: offsets.start,
                    marker,
                    reply,
                });
            }
        };
        let appended = Appended {
            base_offset: offsets.start,
            log_start_offset: self.log.as_ref().map_or(Offset::NONE, Log::start_offset),
            append_time,
        };
        match acks {
            Acks::Written => reply.ok(appended),
            Acks::Unhurried => {
                self.put_off_sync(offsets, now);
                reply.ok(appended);
            }
            Acks::Committed => self.wait(Waiting::Append {
                last_offset: offsets.end - 1,
                appended,
                reply,
            }),
        }
    }
}
