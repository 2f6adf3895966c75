//! The messages that write, and their checks: batches from producers and coordinators, and markers.

use super::producers::SentBatch;
use super::writing::{Asker, Write};
use super::{Guard, Partition};
use crate::events::Event;
use crate::record::{Batch, BatchHeader};
use crate::storage::{Log, StorageError, WriteMode};
use crate::types::{
    ErrorCode, Handle, LeaderEpoch, Marker, Offset, Outcome, Producer, Refusal, Reply, Timestamp,
    TxnProtocol,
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
    /// Of this leader epoch. Its batches have no sequence numbers.
    Coordinator(LeaderEpoch),
}

#[derive(Clone, Debug)]
pub struct Append {
    pub batch: Batch,
    pub origin: Origin,
    pub acks: Acks,
    pub mode: WriteMode,
    /// Needed by the first batch of a transaction.
    pub guard: Option<Guard>,
}

impl Append {
    pub fn of_coordinator(batch: Batch, epoch: LeaderEpoch) -> Self {
        Self {
            batch,
            origin: Origin::Coordinator(epoch),
            acks: Acks::Committed,
            mode: WriteMode::Through,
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
    const MAY_GATHER: bool = true;

    fn handle(&mut self, append: Append, reply: Reply<Appended>, now: Timestamp) {
        self.take(Write::of_append(append, reply), now);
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
    const MAY_GATHER: bool = true;

    fn handle(&mut self, begin: BeginVerification, reply: Reply<Option<Guard>>, now: Timestamp) {
        let BeginVerification {
            producer,
            sequence,
            protocol,
        } = begin;
        self.make_way_for(producer.id, now);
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

/// Phase two of EndTxn, for one partition. It is answered once the marker is committed.
#[derive(Debug)]
pub struct WriteTxnMarker {
    pub marker: Marker,
    pub mode: WriteMode,
}

impl Handle<WriteTxnMarker> for Partition {
    type Output = ();
    const MAY_GATHER: bool = true;

    fn handle(&mut self, message: WriteTxnMarker, reply: Reply<()>, now: Timestamp) {
        self.take(Write::of_marker(message, reply, now), now);
    }
}

impl Partition {
    /// Whether `write` may go into the log. If it is there already, returns the original.
    pub(super) fn check(&mut self, write: &Write, now: Timestamp) -> Outcome<Option<SentBatch>> {
        let sent = &write.batch.header;
        let (origin, guard) = match &write.asker {
            Asker::Append { origin, guard, .. } => (*origin, *guard),
            Asker::Marker(marker, _) => {
                let checked = self.producers.check_marker(marker);
                checked.map_err(|refusal| self.refuse(marker.producer, refusal, now))?;
                self.producers.void_guard(marker);
                return Ok(None);
            }
        };
        self.log()?;
        if let Origin::Coordinator(epoch) = origin {
            self.check_leader(epoch)?;
        }
        if origin == Origin::Client
            && let Some(original) = self.find_duplicate(sent)?
        {
            self.write_tail()?;
            let event = Event::Duplicate {
                partition: self.assignment.name.clone(),
                producer: sent.producer,
                sequence: sent.base_sequence,
                offset: original.first_offset(),
            };
            self.events.report(&self.actor_name, event, now);
            return Ok(Some(original));
        }
        if sent.has_producer() {
            let checked = self.check_producer(sent, origin, guard);
            checked.map_err(|refusal| self.refuse(sent.producer, refusal, now))?;
        }
        let segment_bytes = self.assignment.config.segment_bytes;
        // A coordinator has changed its state already, so its batch gets a segment of its own.
        if origin == Origin::Client && sent.size_bytes > segment_bytes as usize {
            let reason = format!("the batch is larger than segment.bytes ({segment_bytes})");
            return Err(ErrorCode::RECORD_LIST_TOO_LARGE.because(reason));
        }
        Ok(None)
    }

    /// The epoch comes first, so that a fenced producer learns that it is fenced.
    fn check_producer(
        &self,
        header: &BatchHeader,
        origin: Origin,
        guard: Option<Guard>,
    ) -> Outcome<()> {
        let verifies = self.broker_config.transaction_partition_verification_enable;
        let limit = self.broker_config.max_partition_producers;
        self.producers.check_room_for(header.producer.id, limit)?;
        self.producers.check_epoch(header.producer)?;
        (self.producers).check_transaction(header, verifies.then_some(guard))?;
        match origin {
            Origin::Client => self.producers.check_sequence(header),
            Origin::Coordinator(_) => Ok(()),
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
