//! What the group coordinator writes: a step's records, and the markers of transactions.

use super::offsets::Sequence;
use super::shard::{GroupContext, GroupCoordinator, GroupShard};
use super::state::Group;
use super::step::{ACTOR, Output};
use crate::coordinator::runtime::{DeferredReply, Records};
use crate::events::Event;
use crate::record::BatchBuilder;
use crate::types::{
    Answer, ErrorCode, Handle, Marker, Producer, Reply, Text, Timestamp, TxnResult,
};

pub enum PendingWrite {
    /// They have taken effect already.
    Records,
    /// The partition may refuse them, as from a producer that is fenced.
    TransactionalOffsets {
        group_id: Text,
        producer: Producer,
        sequence: Sequence,
    },
    Marker(Marker, Sequence),
}

/// The effect for a step that answers a whole large group. Each reply wakes a connection, and other
/// clients would wait behind them all, so they leave in turns.
pub struct ManyReplies {
    /// What each of them is to be called with.
    pub written: Answer<()>,
    pub replies: Vec<DeferredReply>,
}

impl ManyReplies {
    pub const PER_TURN: usize = 128;
}

/// Writes a marker to a partition of `__consumer_offsets`, and answers once it has been applied.
#[derive(Debug, serde::Serialize)]
pub struct EndTransaction {
    pub partition: i32,
    pub marker: Marker,
}

impl Handle<EndTransaction> for GroupCoordinator {
    type Output = ();

    fn handle(&mut self, end: EndTransaction, reply: Reply<()>, now: Timestamp) {
        self.execute(end.partition, reply, now, |shard, context| {
            let pending = PendingWrite::Marker(end.marker, shard.take_sequence());
            context.write(Records::Marker(end.marker).into(), pending);
            Ok(())
        });
    }
}

impl GroupShard {
    pub(super) fn take_sequence(&mut self) -> Sequence {
        self.next_sequence += 1;
        self.next_sequence - 1
    }

    pub(super) fn write(&mut self, group_id: &Text, output: Output, context: &mut GroupContext) {
        if !output.records.is_empty() {
            let (mut batch, sequence) = (BatchBuilder::new(context.now), self.take_sequence());
            let mut pending = PendingWrite::Records;
            if let Some(transaction) = &output.transaction {
                let (group_id, producer) = (group_id.clone(), transaction.producer);
                batch = batch.producer(producer, 0).transactional();
                let groups = self.transactions.entry(producer.id);
                groups.or_default().insert(group_id.clone());
                pending = PendingWrite::TransactionalOffsets {
                    group_id,
                    producer,
                    sequence,
                };
            }
            for record in &output.records {
                let (key, value) = record.encode(group_id);
                batch.push(Some(&key), value.as_deref());
            }
            let mut append = context.append_of(batch.finish());
            append.guard = output.transaction.and_then(|transaction| transaction.guard);
            context.write(Records::Append(append).into(), pending);
        }
        let mut replies = output.replies;
        if replies.len() > ManyReplies::PER_TURN {
            let (reply, written) = Reply::channel(ErrorCode::NOT_COORDINATOR);
            context.reply(reply, Ok(()));
            let replies = replies.split_off(ManyReplies::PER_TURN);
            context.request(ManyReplies { written, replies });
        }
        (replies.into_iter()).for_each(|reply| context.reply_with(reply));
    }

    pub(super) fn end_write(
        &mut self,
        write: PendingWrite,
        is_written: bool,
        context: &mut GroupContext,
    ) {
        match write {
            PendingWrite::TransactionalOffsets {
                group_id, sequence, ..
            } if !is_written => {
                if let Some(Group { offsets, .. }) = self.groups.get_mut(&group_id) {
                    for partition in offsets.withdraw(sequence) {
                        self.by_topic.update(&partition.topic, &group_id, offsets);
                    }
                }
                // It may be vacant now.
                self.step(&group_id, context, |_, _| {});
            }
            PendingWrite::TransactionalOffsets {
                group_id,
                producer,
                sequence,
            } => self.step(&group_id, context, |group, step| {
                let event = Event::OffsetsPending {
                    group_id: group_id.clone(),
                    producer,
                    offsets: group.offsets.confirm(sequence),
                };
                step.events.report(ACTOR, event, step.now);
            }),
            PendingWrite::Marker(marker, sequence) if is_written => {
                for event in self.apply_marker(marker.producer, marker.result, sequence) {
                    context.events.report(ACTOR, event, context.now);
                }
            }
            PendingWrite::Marker(..) | PendingWrite::Records => {}
        }
    }

    /// Commits or drops the offsets that `producer` wrote before its marker.
    pub(super) fn apply_marker(
        &mut self,
        producer: Producer,
        result: TxnResult,
        sequence: Sequence,
    ) -> Vec<Event> {
        let mut events = Vec::new();
        for group_id in self.transactions.remove(&producer.id).unwrap_or_default() {
            let Some(group) = self.groups.get_mut(&group_id) else {
                continue;
            };
            let offsets = group.offsets.resolve(producer.id, result, sequence);
            for (partition, _) in &offsets {
                (self.by_topic).update(&partition.topic, &group_id, &group.offsets);
            }
            if group.offsets.has_pending_of(producer.id) {
                let groups = self.transactions.entry(producer.id).or_default();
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
}
