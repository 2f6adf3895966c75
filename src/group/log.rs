//! The writes in flight to each partition of `__consumer_offsets`, and the replies behind them.
//!
//! A partition may refuse a transaction's offsets or its marker, so those take full effect only once
//! written. Any other failed write leaves memory ahead of the log, and ends service for its groups.

use std::collections::VecDeque;
use std::sync::Arc;

use tracing::error;

use super::step::Output;
use super::{ACTOR, GroupCoordinator};
use crate::events::Event;
use crate::partition::Guard;
use crate::record::{Batch, BatchBuilder};
use crate::types::{
    ErrorCode, Handle, Marker, Offset, Outcome, PartitionId, Producer, Refusal, Reply, Text,
    Timestamp, TxnResult, internal,
};

/// Numbers the coordinator's batches in the order in which they enter their logs.
pub type Sequence = u64;

/// Is called with the outcome of the write that it waited for.
pub type HeldReply = Box<dyn FnOnce(Outcome<()>) + Send>;

pub fn hold<T: Send + 'static>(reply: Reply<T>, outcome: Outcome<T>) -> HeldReply {
    Box::new(|written| reply.send(written.and(outcome)))
}

/// Each is answered with [`Written`].
#[derive(Debug)]
pub enum Effect {
    Append {
        log: PartitionId,
        sequence: Sequence,
        batch: Batch,
        guard: Option<Guard>,
    },
    WriteMarker {
        log: PartitionId,
        sequence: Sequence,
        marker: Marker,
    },
}

#[derive(Debug)]
pub struct Written {
    pub log: PartitionId,
    pub sequence: Sequence,
    pub outcome: Outcome<Offset>,
}

/// Writes a marker to a partition of `__consumer_offsets`, and answers once it has been applied.
#[derive(Debug)]
pub struct EndTransaction {
    pub partition: i32,
    pub marker: Marker,
}

#[derive(Default)]
pub struct Log {
    in_flight: VecDeque<Write>,
    has_failed: bool,
}

struct Write {
    sequence: Sequence,
    content: Content,
    /// Known, but waiting for an earlier write.
    outcome: Option<Outcome<Offset>>,
    /// Of later steps that wrote nothing themselves.
    followers: Vec<HeldReply>,
}

enum Content {
    Records(Vec<HeldReply>),
    PendingOffsets {
        group_id: Text,
        producer: Producer,
        replies: Vec<HeldReply>,
    },
    Marker(Marker, Reply<Offset>),
}

impl GroupCoordinator {
    pub(super) fn working_log(&self, index: i32) -> Outcome<PartitionId> {
        let has_failed = self.logs.get(&index).is_some_and(|log| log.has_failed);
        let topic = self.image.topic(internal::OFFSETS);
        let log = topic.and_then(|topic| topic.partition_id(index));
        log.filter(|_| !has_failed).ok_or_else(unavailable)
    }

    pub(super) fn submit(
        &mut self,
        group_id: &Text,
        log: PartitionId,
        output: Output,
        now: Timestamp,
    ) {
        let replies = output.replies;
        if output.records.is_empty() {
            return self.send_when_durable(log.index, replies);
        }
        let mut batch = BatchBuilder::new(now);
        let content = match &output.transaction {
            None => Content::Records(replies),
            Some(transaction) => {
                let (group_id, producer) = (group_id.clone(), transaction.producer);
                batch = batch.producer(producer, 0).transactional();
                let groups = self.transactions.entry((log.index, producer.id));
                groups.or_default().insert(group_id.clone());
                Content::PendingOffsets {
                    group_id,
                    producer,
                    replies,
                }
            }
        };
        for record in &output.records {
            let (key, value) = record.encode(group_id);
            batch.push(Some(&key), value.as_deref());
        }
        let sequence = self.enqueue(log, content);
        self.effects.push_back(Effect::Append {
            log,
            sequence,
            batch: batch.finish(),
            guard: output.transaction.and_then(|transaction| transaction.guard),
        });
    }

    fn send_when_durable(&mut self, index: i32, replies: Vec<HeldReply>) {
        let log = self.logs.get_mut(&index);
        match log.and_then(|log| log.in_flight.back_mut()) {
            Some(last) => last.followers.extend(replies),
            None => release(replies, &Ok(())),
        }
    }

    /// For an answer that draws on every group.
    pub(super) fn send_when_all_durable<T>(&mut self, reply: Reply<T>, answer: T)
    where
        T: Send + Sync + 'static,
    {
        let send = |shared: Arc<(Reply<T>, T)>| {
            if let Some((reply, answer)) = Arc::into_inner(shared) {
                reply.ok(answer);
            }
        };
        let shared = Arc::new((reply, answer));
        let logs = self.logs.values_mut();
        for last in logs.filter_map(|log| log.in_flight.back_mut()) {
            let shared = shared.clone();
            last.followers.push(Box::new(move |_| send(shared)));
        }
        send(shared);
    }

    fn enqueue(&mut self, log: PartitionId, content: Content) -> Sequence {
        let sequence = self.next_sequence;
        self.next_sequence += 1;
        let log = self.logs.entry(log.index).or_default();
        log.in_flight.push_back(Write {
            sequence,
            content,
            outcome: None,
            followers: Vec::new(),
        });
        sequence
    }

    fn take_finished(&mut self, index: i32) -> Option<(Write, Outcome<Offset>)> {
        let log = self.logs.get_mut(&index)?;
        let outcome = log.in_flight.front_mut()?.outcome.take()?;
        Some((log.in_flight.pop_front()?, outcome))
    }

    fn finish(&mut self, index: i32, write: Write, outcome: Outcome<Offset>, now: Timestamp) {
        let written = outcome.clone().map(drop);
        if let Err(refusal) = &written
            && (refusal.code == ErrorCode::KAFKA_STORAGE_ERROR
                || matches!(write.content, Content::Records(_)))
        {
            error!(
                actor = ACTOR,
                event = "group.unavailable",
                partition = index,
                "the groups stored in {}-{index} are unavailable until a restart: {refusal}",
                internal::OFFSETS,
            );
            self.give_up_log(index);
            return write.refuse();
        }
        match write.content {
            Content::Records(replies) => release(replies, &written),
            Content::PendingOffsets {
                group_id,
                producer,
                replies,
            } => {
                self.settle_pending(&group_id, producer, write.sequence, written.is_ok(), now);
                release(replies, &written);
            }
            Content::Marker(marker, reply) => {
                if written.is_ok() {
                    let (producer, result) = (marker.producer, marker.result);
                    for event in self.apply_marker(index, producer, result, write.sequence) {
                        self.events.report(ACTOR, event, now);
                    }
                }
                reply.send(outcome);
            }
        }
        release(write.followers, &Ok(()));
    }

    fn settle_pending(
        &mut self,
        group_id: &Text,
        producer: Producer,
        sequence: Sequence,
        is_written: bool,
        now: Timestamp,
    ) {
        self.maintain(group_id, now, |group, step| {
            if !is_written {
                return group.offsets.withdraw(sequence);
            }
            let event = Event::OffsetsPending {
                group_id: group_id.clone(),
                producer,
                offsets: group.offsets.confirm(sequence),
            };
            step.events.report(ACTOR, event, now);
        });
    }

    /// Commits or drops the offsets that `producer` wrote before its marker.
    pub(super) fn apply_marker(
        &mut self,
        index: i32,
        producer: Producer,
        result: TxnResult,
        sequence: Sequence,
    ) -> Vec<Event> {
        let (key, mut events) = ((index, producer.id), Vec::new());
        for group_id in self.transactions.remove(&key).unwrap_or_default() {
            let Some(group) = self.groups.get_mut(&group_id) else {
                continue;
            };
            let offsets = group.offsets.resolve(producer.id, result, sequence);
            if group.offsets.has_pending_of(producer.id) {
                let groups = self.transactions.entry(key).or_default();
                groups.insert(group_id.clone());
            } else if group.is_vacant() {
                self.groups.remove(&group_id);
            }
            if !offsets.is_empty() {
                events.push(Event::OffsetsResolved {
                    group_id,
                    producer,
                    result,
                    offsets,
                });
            }
        }
        events
    }

    /// Refuses, until the next start, every group in one partition of `__consumer_offsets`.
    pub fn give_up_log(&mut self, index: i32) {
        let log = self.logs.entry(index).or_default();
        log.has_failed = true;
        log.in_flight.drain(..).for_each(Write::refuse);
        for group_id in self.group_ids() {
            if self.log_of(&group_id).is_err() {
                self.groups.remove(&group_id);
            }
        }
    }
}

impl Write {
    fn refuse(self) {
        match self.content {
            Content::Records(replies) | Content::PendingOffsets { replies, .. } => {
                release(replies, &Err(unavailable()));
            }
            Content::Marker(_, reply) => reply.send(Err(unavailable())),
        }
        release(self.followers, &Err(unavailable()));
    }
}

fn release(replies: Vec<HeldReply>, written: &Outcome<()>) {
    replies.into_iter().for_each(|reply| reply(written.clone()));
}

fn unavailable() -> Refusal {
    ErrorCode::COORDINATOR_NOT_AVAILABLE.into()
}

impl Handle<Written> for GroupCoordinator {
    type Output = ();

    fn handle(&mut self, written: Written, reply: Reply<()>, now: Timestamp) {
        let index = written.log.index;
        let in_flight = &mut self.logs.entry(index).or_default().in_flight;
        if let Ok(at) = in_flight.binary_search_by_key(&written.sequence, |write| write.sequence) {
            in_flight[at].outcome = Some(written.outcome);
        }
        while let Some((write, outcome)) = self.take_finished(index) {
            self.finish(index, write, outcome, now);
        }
        reply.ok(());
    }
}

impl Handle<EndTransaction> for GroupCoordinator {
    type Output = Offset;

    fn handle(&mut self, end: EndTransaction, reply: Reply<Offset>, _now: Timestamp) {
        let marker = end.marker;
        match self.working_log(end.partition) {
            Ok(log) => {
                let sequence = self.enqueue(log, Content::Marker(marker, reply));
                self.effects.push_back(Effect::WriteMarker {
                    log,
                    sequence,
                    marker,
                });
            }
            Err(refusal) => reply.send(Err(refusal)),
        }
    }
}
