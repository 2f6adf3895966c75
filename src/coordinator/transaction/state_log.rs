//! The one way in which a transactional id changes: its next state is written to
//! `__transaction_state`, and applied once the high watermark has passed that record. Complete,
//! which can be done again, is applied as soon as it is written.

use super::metadata::TransactionMetadata;
use super::state::{ACTOR, Caller, Entry, TxnContext, TxnCoordinator, TxnEffect, TxnShard};
use super::{record, transitions};
use crate::coordinator::runtime::{Effect, Records, Write};
use crate::events::{Cause, Event, Transition};
use crate::faults::{Point, Subject};
use crate::partition::Acks;
use crate::types::TxnState::{CompleteAbort, CompleteCommit, Dead, PrepareAbort, PrepareCommit};
use crate::types::{
    ApiResult, Client, Handle, Producer, Reply, Text, Timestamp, TopicPartition, internal,
};

/// A next state whose record is being written.
pub struct PendingTransition {
    pub(super) transactional_id: Text,
    pub(super) next: TransactionMetadata,
    pub(super) cause: Cause,
    pub(super) client: Option<Client>,
    pub(super) added: Vec<TopicPartition>,
}

impl PendingTransition {
    pub(super) fn new(transactional_id: &Text, next: TransactionMetadata, cause: Cause) -> Self {
        Self {
            transactional_id: transactional_id.clone(),
            next,
            cause,
            client: None,
            added: Vec::new(),
        }
    }

    pub(super) fn requested_by(caller: &Caller, next: TransactionMetadata) -> Self {
        Self {
            client: Some(caller.client.clone()),
            ..Self::new(&caller.transactional_id, next, caller.request)
        }
    }
}

impl TxnShard {
    /// Writes the next state. The runtime defers the reply to the request, and calls
    /// `end_transition` when the write has ended.
    pub(super) fn begin_transition(
        &mut self,
        transition: PendingTransition,
        context: &mut TxnContext,
    ) {
        let id = &transition.transactional_id;
        let entry = self.entries.entry(id.clone());
        let entry = entry.or_insert_with(|| Entry::new(TransactionMetadata::unused()));
        let (from, to, cause) = (
            entry.metadata.state,
            transition.next.state,
            transition.cause,
        );
        assert!(
            !entry.has_pending_transition && transitions::is_allowed(from, to, cause),
            "{id:?} cannot go from {from} to {to} by {cause:?}"
        );
        entry.has_pending_transition = true;

        let mut append = context.append_of(record::encode(id, &transition.next, context.now));
        if matches!(to, CompleteCommit | CompleteAbort) {
            // If a crash loses Complete, the markers are written again. They cannot land in the next
            // transaction, since syncing that one's Ongoing record also syncs this record.
            (append.acks, append.defers_sync) = (Acks::Written, true);
        }
        let point = match to {
            _ if !context.shared.faults.is_armed() => None,
            PrepareCommit | PrepareAbort => Some(Point::BeforePrepare),
            CompleteCommit | CompleteAbort => Some(Point::BeforeComplete),
            _ => None,
        };
        let subject = || Subject::of_transaction(id, entry.metadata.partitions.iter());
        let write = Write {
            records: Records::Append(append),
            fault_point: point.map(|point| Box::new((point, subject()))),
        };
        self.set_deadline(id, None);
        context.write(write, Some(transition));
    }

    /// For a request that seems to be a retry. Under V1 one epoch has many transactions, so a
    /// coordinator that has been replaced without knowing it could take a request about a later one
    /// for that. The state is written again, which defers the reply, and only a leader can commit it.
    pub(super) fn confirm_leadership(&self, id: &Text, context: &mut TxnContext) {
        let partition = context.image.partition_for(internal::TRANSACTIONS, id);
        if partition.is_some_and(|it| it.replicas.len() > 1) {
            let unchanged = record::encode(id, &self.entries[id].metadata, context.now);
            context.append(unchanged, None);
        }
    }

    pub(super) fn end_transition(
        &mut self,
        transition: PendingTransition,
        written: &ApiResult<()>,
        context: &mut TxnContext,
    ) {
        let id = &transition.transactional_id.clone();
        match written {
            Ok(()) => self.apply(transition, context),
            Err(_) => {
                self.entry(id).has_pending_transition = false;
                self.retry_later(id, context.now);
            }
        }
        let entry = self.entry(id);
        if !entry.is_busy() {
            entry.waiting.drain(..).for_each(|it| it.ok(()));
            // It has expired, or its first record could not be written.
            if entry.metadata.state == Dead || entry.metadata.producer == Producer::NONE {
                self.set_deadline(id, None);
                self.entries.remove(id);
            }
        }
    }

    /// Every transition passes through here, and is reported here.
    fn apply(&mut self, transition: PendingTransition, context: &mut TxnContext) {
        let (id, next) = (&transition.transactional_id, transition.next);
        let entry = self.entry(id);
        let event = Event::Transition(Transition {
            transactional_id: id.clone(),
            producer: next.producer,
            from: entry.metadata.state,
            to: next.state,
            cause: transition.cause,
            client: transition.client,
            added: transition.added,
            timeout_ms: next.timeout_ms,
            updated: next.updated,
        });
        context.events.report(ACTOR, event, context.now);
        (entry.metadata, entry.has_pending_transition) = (next, false);
        match entry.metadata.prepared() {
            Some(_) => self.begin_phase_two(id, context),
            None => self.start_timer(id, context),
        }
    }

    /// Of an id that has a write, an effect or a timer under way, and so cannot have been removed.
    pub(super) fn entry(&mut self, id: &Text) -> &mut Entry {
        self.entries.get_mut(id).expect("a busy id is kept")
    }
}

/// The id that an effect is for, by which its messages are found.
pub fn transactional_id_of(effect: &Effect<TxnShard>) -> Option<Text> {
    match effect {
        Effect::Other(TxnEffect::WriteTxnMarkers(key, ..) | TxnEffect::PassFaultPoint(key, ..)) => {
            Some(key.transactional_id.clone())
        }
        Effect::Write(_, _, write) => match &write.records {
            Records::Append(append) => Some(record::decode(&append.batch).ok()?.pop()?.0),
            Records::Marker(_) => None,
        },
        _ => None,
    }
}

/// Answered once the id is neither writing a record nor in phase two.
#[derive(Debug, serde::Serialize)]
pub struct AwaitCompletion(pub Text);

impl Handle<AwaitCompletion> for TxnCoordinator {
    type Output = ();

    fn handle(&mut self, AwaitCompletion(id): AwaitCompletion, reply: Reply<()>, now: Timestamp) {
        self.execute_with_reply(
            self.partition_for(&id),
            reply,
            now,
            |shard, _, reply| match shard.entries.get_mut(&id).filter(|it| it.is_busy()) {
                Some(entry) => {
                    entry.waiting.retain(|it| !it.is_abandoned());
                    entry.waiting.push(reply);
                }
                None => reply.ok(()),
            },
        );
    }
}

impl Entry {
    fn is_busy(&self) -> bool {
        self.has_pending_transition || self.metadata.prepared().is_some()
    }
}
