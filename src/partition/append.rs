//! The messages that write: batches from producers and coordinators, and transaction markers.

use super::commit::Waiting;
use super::producers::SentBatch;
use super::{Guard, Partition};
use crate::events::Event;
use crate::record::{Batch, BatchHeader};
use crate::storage::{Log, Replayer, StorageError};
use crate::types::{
    ErrorCode, Handle, Marker, Offset, Outcome, Producer, Refusal, Reply, Timestamp, TxnProtocol,
};

/// How far back to look for the batches that a producer snapshot leaves out.
const DUPLICATE_SEARCH_BYTES: u64 = 16 << 20;

/// When an append is answered.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Acks {
    Written,
    /// As `Written`, and its sync waits a moment for a later write to share it with.
    Unhurried,
    /// Once the high watermark has passed it.
    Committed,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    Client,
    /// Its batches have no sequence numbers.
    Coordinator,
}

#[derive(Clone, Debug)]
pub struct Append {
    pub batch: Batch,
    pub origin: Origin,
    pub acks: Acks,
    /// Needed by the first batch of a transaction.
    pub guard: Option<Guard>,
}

impl Append {
    pub fn of_coordinator(batch: Batch) -> Self {
        Self {
            batch,
            origin: Origin::Coordinator,
            acks: Acks::Committed,
            guard: None,
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Appended {
    pub base_offset: Offset,
    pub log_start_offset: Offset,
    /// The time that the broker gave the batch. For a duplicate, Kafka gives the original's whoever set it.
    pub append_time: Timestamp,
}

impl Handle<Append> for Partition {
    type Output = Appended;

    fn handle(&mut self, append: Append, reply: Reply<Appended>, now: Timestamp) {
        // A commit must never reach the disk before its data, whatever the client asks for.
        let waits = append.acks == Acks::Committed || append.batch.header.is_transactional();
        let is_unhurried = append.acks == Acks::Unhurried;
        let outcome = self.append(append, now);
        if is_unhurried && let Ok((appended, last_offset)) = &outcome {
            self.put_off_sync(appended.base_offset..*last_offset + 1, now);
        }
        match outcome {
            Ok((appended, last_offset)) if waits => self.wait(Waiting::Append {
                last_offset,
                appended,
                reply,
            }),
            outcome => reply.send(outcome.map(|(appended, _)| appended)),
        }
        self.commit(now);
    }
}

/// Asked before the coordinator is. The answer is `None` if the transaction is open here already.
#[derive(Debug)]
pub struct BeginVerification {
    pub producer: Producer,
    pub sequence: i32,
    pub protocol: TxnProtocol,
}

impl Handle<BeginVerification> for Partition {
    type Output = Option<Guard>;

    fn handle(&mut self, begin: BeginVerification, reply: Reply<Option<Guard>>, now: Timestamp) {
        let BeginVerification {
            producer,
            sequence,
            protocol,
        } = begin;
        let limit = self.broker_config.max_partition_producers;
        if let Err(refusal) = self.producers.check_room_for(producer.id, limit) {
            return reply.send(Err(self.refuse(producer, refusal, now)));
        }
        let is_needed = !self.producers.has_open_transaction(producer);
        let guard = is_needed
            .then(|| (self.producers).begin_verification(producer, sequence, protocol, now));
        reply.send(self.log().map(|_| guard));
    }
}

/// Phase two of EndTxn, for one partition. The answer is the marker's offset, once it is committed.
#[derive(Debug)]
pub struct WriteTxnMarker(pub Marker);

impl Handle<WriteTxnMarker> for Partition {
    type Output = Offset;

    fn handle(&mut self, message: WriteTxnMarker, reply: Reply<Offset>, now: Timestamp) {
        let WriteTxnMarker(marker) = message;
        match self.write_marker(&marker, now) {
            Ok(header) => self.wait(Waiting::Marker {
                offset: header.base_offset,
                marker,
                reply,
            }),
            Err(refusal) => reply.send(Err(refusal)),
        }
        self.commit(now);
    }
}

impl Partition {
    pub(super) fn write_marker(&mut self, marker: &Marker, now: Timestamp) -> Outcome<BatchHeader> {
        let checked = self.producers.check_marker(marker);
        checked.map_err(|refusal| self.refuse(marker.producer, refusal, now))?;
        self.producers.void_guard(marker);
        self.write(Batch::of_marker(marker, now))
    }

    /// Also returns the batch's last offset.
    pub(super) fn append(&mut self, append: Append, now: Timestamp) -> Outcome<(Appended, Offset)> {
        let log_start_offset = self.log()?.start_offset();
        let appended = |base_offset, append_time| Appended {
            base_offset,
            log_start_offset,
            append_time,
        };
        let sent = append.batch.header;
        let (partition, producer) = (self.assignment.name.clone(), sent.producer);

        if append.origin == Origin::Client
            && let Some(original) = self.find_duplicate(&sent)?
        {
            let offset = original.first_offset();
            let event = Event::Duplicate {
                partition,
                producer,
                sequence: sent.base_sequence,
                offset,
            };
            self.events.report(&self.actor_name, event, now);
            return Ok((appended(offset, original.timestamp), original.last_offset));
        }
        if sent.has_producer() {
            let checked = self.check_producer(&append);
            checked.map_err(|refusal| self.refuse(producer, refusal, now))?;
        }
        let segment_bytes = self.assignment.config.segment_bytes;
        // A coordinator has changed its state already, so its batch gets a segment of its own.
        if append.origin == Origin::Client && sent.size_bytes > segment_bytes as usize {
            let reason = format!("the batch is larger than segment.bytes ({segment_bytes})");
            return Err(ErrorCode::RECORD_LIST_TOO_LARGE.because(reason));
        }

        let stored = self.write(append.batch)?;
        if stored.is_transactional() {
            let event = Event::Appended {
                partition,
                producer,
                first_offset: stored.base_offset,
                last_offset: stored.last_offset(),
            };
            self.events.report(&self.actor_name, event, now);
        }
        let append_time = match stored.has_log_append_time() {
            true => stored.max_timestamp,
            false => Timestamp::NONE,
        };
        Ok((
            appended(stored.base_offset, append_time),
            stored.last_offset(),
        ))
    }

    /// The epoch comes first, so that a fenced producer learns that it is fenced.
    fn check_producer(&self, append: &Append) -> Outcome<()> {
        let header = &append.batch.header;
        let verifies = self.broker_config.transaction_partition_verification_enable;
        let limit = self.broker_config.max_partition_producers;
        self.producers.check_room_for(header.producer.id, limit)?;
        self.producers.check_epoch(header.producer)?;
        (self.producers).check_transaction(header, verifies.then_some(append.guard))?;
        match append.origin {
            Origin::Client => (self.producers).check_sequence(header, self.log()?.end_offset()),
            Origin::Coordinator => Ok(()),
        }
    }

    fn find_duplicate(&mut self, header: &BatchHeader) -> Outcome<Option<SentBatch>> {
        if let Some(before) = self.producers.earlier_batches_needed(header) {
            let earlier = batches_of(header.producer, self.log()?, before);
            let earlier = earlier.map_err(|error| self.storage_failure(&error))?;
            (self.producers).add_earlier_batches(header.producer.id, &earlier);
        }
        Ok(self.producers.find_duplicate(header))
    }

    /// The one path into the log.
    fn write(&mut self, mut batch: Batch) -> Outcome<BatchHeader> {
        let log = self.log.as_mut().map_err(|offline| offline.clone())?;
        batch.header.base_offset = log.end_offset();
        batch.header.leader_epoch = self.assignment.leader_epoch;
        let aborted = self.producers.aborted_by(&batch);
        let snapshot = || self.producers.snapshot();
        let written = log.append(&batch, aborted, &self.assignment.config, snapshot);
        written.map_err(|error| self.storage_failure(&error))?;
        self.producers.apply(&batch);
        Ok(batch.header)
    }

    fn refuse(&self, producer: Producer, refusal: Refusal, now: Timestamp) -> Refusal {
        let event = Event::WriteRefused {
            partition: self.assignment.name.clone(),
            producer,
            refusal: refusal.clone(),
        };
        self.events.report(&self.actor_name, event, now);
        refusal
    }
}

/// The producer's data batches in the stretch of log that precedes `before`.
fn batches_of(
    producer: Producer,
    log: &Log,
    before: Offset,
) -> Result<Vec<BatchHeader>, StorageError> {
    let mut found = Vec::new();
    for mut cursor in log.cursors_before(before, DUPLICATE_SEARCH_BYTES)? {
        cursor.seek(|_, header| {
            let is_past = header.base_offset >= before;
            if !is_past && header.producer == producer && !header.is_control() {
                found.push(*header);
            }
            is_past
        })?;
    }
    Ok(found)
}
