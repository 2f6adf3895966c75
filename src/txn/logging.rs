//! The one way in which state changes: a record is logged, and then it is applied.

use super::{ACTOR, Caller, Effect, Entry, Transaction, TxnCoordinator, record, transitions};
use crate::events::{Cause, Event, Transition};
use crate::record::Batch;
use crate::types::{
    Client, ErrorCode, Handle, Outcome, Producer, Reply, Text, Timestamp, TopicPartition, TxnState,
    internal,
};

pub(super) struct Proposal {
    pub next: Transaction,
    pub cause: Cause,
    pub client: Option<Client>,
    pub added: Vec<TopicPartition>,
    pub then: Then,
}

/// What the request behind a proposal is told once it is logged.
pub(super) enum Then {
    Nothing,
    Acknowledge(Reply<()>),
    SendProducer(Reply<Producer>),
    /// The request has only cleared its own way.
    AskToRetry(Reply<Producer>),
}

impl Proposal {
    pub fn of(caller: &Caller, next: Transaction, then: Then) -> Self {
        Self {
            client: Some(caller.client.clone()),
            then,
            ..Self::unasked(next, caller.request)
        }
    }

    pub fn unasked(next: Transaction, cause: Cause) -> Self {
        Self {
            next,
            cause,
            client: None,
            added: Vec::new(),
            then: Then::Nothing,
        }
    }
}

impl Then {
    fn answer(self, logged: Outcome<Producer>) {
        match self {
            Self::Nothing => {}
            Self::Acknowledge(reply) => reply.send(logged.map(drop)),
            Self::SendProducer(reply) => reply.send(logged),
            Self::AskToRetry(reply) => {
                reply.send(logged.and(Err(ErrorCode::CONCURRENT_TRANSACTIONS.into())));
            }
        }
    }
}

impl TxnCoordinator {
    pub(super) fn propose(&mut self, id: &Text, proposal: Proposal, now: Timestamp) {
        let partition = match self.home_of(id) {
            Ok((partition, _)) => partition,
            Err(refusal) => return proposal.then.answer(Err(refusal)),
        };
        let entry = self.entries.entry(id.clone());
        let entry = entry.or_insert_with(|| Entry::new(Transaction::unused()));
        let (from, to, cause) = (entry.transaction.state, proposal.next.state, proposal.cause);
        assert!(
            entry.proposal.is_none() && transitions::is_allowed(from, to, cause),
            "{id:?} cannot go from {from} to {to} by {cause:?}"
        );
        self.effects.push_back(Effect::Log {
            transactional_id: id.clone(),
            state: to,
            partition,
            batch: record::encode(id, &proposal.next, now),
        });
        entry.proposal = Some(proposal);
        self.set_deadline(id, None);
    }

    /// Applies a logged proposal. Every transition passes through here, and is reported here.
    fn apply(&mut self, id: &Text, proposal: Proposal, now: Timestamp) {
        let Proposal { next, then, .. } = proposal;
        let Some(entry) = self.entries.get_mut(id) else {
            return;
        };
        let transition = Transition {
            transactional_id: id.clone(),
            producer: next.producer,
            from: entry.transaction.state,
            to: next.state,
            cause: proposal.cause,
            client: proposal.client,
            added: proposal.added,
            timeout_ms: next.timeout_ms,
        };
        self.events
            .report(ACTOR, Event::Transition(transition), now);
        then.answer(Ok(next.next_producer()));
        entry.transaction = next;
        self.carry_on(id, false, now);
    }

    /// Starts whatever the id's logged state calls for.
    fn carry_on(&mut self, id: &Text, resumed: bool, now: Timestamp) {
        match self.entries.get(id).map(|entry| entry.transaction.state) {
            Some(TxnState::PrepareCommit | TxnState::PrepareAbort) => {
                self.begin_phase_two(id, resumed, now);
            }
            _ => self.start_timer(id),
        }
    }

    /// Applies a batch of `__transaction_state` at start-up.
    pub fn replay(&mut self, batch: &Batch) -> Result<(), String> {
        for (id, transaction) in record::decode(batch)? {
            match transaction {
                Some(transaction) => {
                    self.recall(&id, &transaction);
                    self.entries.insert(id, Entry::new(transaction))
                }
                None => self.entries.remove(&id),
            };
        }
        Ok(())
    }

    /// Gives up on a partition of `__transaction_state`, and on what was replayed of it.
    pub fn mark_unreadable(&mut self, index: i32) {
        let count = self.log_topic.as_ref().map_or(1, |it| it.partition_count());
        (self.entries).retain(|id, _| internal::partition_for(id, count) != index);
        self.unreadable.insert(index);
    }

    /// Ends the replay. Transactions that were prepared go on to phase two.
    pub fn finish_replay(&mut self, now: Timestamp) {
        for id in self.entries.keys().cloned().collect::<Vec<_>>() {
            self.carry_on(&id, true, now);
        }
    }
}

/// The completion of `Effect::Log`.
#[derive(Debug)]
pub struct Logged {
    pub transactional_id: Text,
    pub outcome: Outcome<()>,
}

impl Handle<Logged> for TxnCoordinator {
    type Output = ();

    fn handle(&mut self, logged: Logged, reply: Reply<()>, now: Timestamp) {
        reply.ok(());
        let id = &logged.transactional_id;
        let Some(proposal) = self.entries.get_mut(id).and_then(|it| it.proposal.take()) else {
            return;
        };
        match logged.outcome {
            Ok(()) => self.apply(id, proposal, now),
            Err(failure) => {
                let reason = format!("{} took no write: {failure}", internal::TRANSACTIONS);
                let refusal = ErrorCode::COORDINATOR_NOT_AVAILABLE.because(reason);
                proposal.then.answer(Err(refusal));
                self.retry_later(id, now);
            }
        }
        if let Some(entry) = self.entries.get_mut(id).filter(|it| it.is_settled()) {
            entry.held.drain(..).for_each(|held| held.ok(()));
            let Transaction {
                state, producer, ..
            } = entry.transaction;
            if state == TxnState::Dead || producer == Producer::NONE {
                self.set_deadline(id, None);
                self.entries.remove(id);
            }
        }
    }
}

/// Answered once the id is neither writing a record nor in phase two.
#[derive(Debug)]
pub struct AwaitSettled(pub Text);

impl Handle<AwaitSettled> for TxnCoordinator {
    type Output = ();

    fn handle(&mut self, AwaitSettled(id): AwaitSettled, reply: Reply<()>, _now: Timestamp) {
        match self.entries.get_mut(&id).filter(|it| !it.is_settled()) {
            Some(entry) => {
                entry.held.retain(|held| !held.is_abandoned());
                entry.held.push(reply);
            }
            None => reply.ok(()),
        }
    }
}

impl Entry {
    fn is_settled(&self) -> bool {
        self.proposal.is_none() && self.transaction.prepared().is_none()
    }
}
