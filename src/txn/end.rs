//! EndTxn, in two phases.
//!
//! Phase one logs the decision as PrepareCommit or PrepareAbort, and answers the client.
//! Phase two sends WriteTxnMarkers to every partition, for as long as it takes, and logs Complete.

use super::logging::{Proposal, Then};
use super::{ACTOR, Caller, Effect, Transaction, TxnCoordinator};
use crate::events::{Cause, Event};
use crate::types::TxnResult::{Abort, Commit};
use crate::types::TxnState::{CompleteAbort, CompleteCommit, Ongoing, PrepareAbort, PrepareCommit};
use crate::types::{
    ErrorCode, Handle, Marker, Outcome, Producer, ProducerEpoch, ProducerId, Reply, Text,
    Timestamp, TopicPartition, TxnProtocol, TxnResult,
};

/// The answer is the producer's identity for its next transaction.
#[derive(Clone, Debug)]
pub struct EndTxn {
    pub caller: Caller,
    pub result: TxnResult,
    pub protocol: TxnProtocol,
}

enum Verdict {
    Prepare,
    /// A retry of a request whose transaction is complete.
    AlreadyDone,
}

impl Handle<EndTxn> for TxnCoordinator {
    type Output = Producer;

    fn handle(&mut self, end: EndTxn, reply: Reply<Producer>, now: Timestamp) {
        let caller = &end.caller;
        let judged = self.entry_of(caller).and_then(|entry| {
            let is_retry = check_sender(&entry.transaction, &end)?;
            entry.check_no_proposal()?;
            let verdict = judge(&entry.transaction, &end, is_retry)?;
            Ok((verdict, entry.transaction.clone()))
        });
        let prepared = match judged {
            Ok((Verdict::AlreadyDone, current)) => return reply.ok(current.producer),
            Ok((Verdict::Prepare, current)) => {
                self.prepare(&current, end.result, end.protocol, now)
            }
            Err(refusal) => Err(refusal),
        };
        match prepared {
            Ok(next) => {
                let proposal = Proposal::of(caller, next, Then::SendProducer(reply));
                self.propose(&caller.transactional_id, proposal, now);
            }
            Err(refusal) => reply.send(Err(self.refuse(caller, refusal, now))),
        }
    }
}

/// Returns whether the request is about the transaction that ended last.
///
/// V2 can tell, because ending a transaction bumps the epoch. V1 has to assume so when none is
/// open, and takes a late EndTxn for the open one's.
fn check_sender(current: &Transaction, end: &EndTxn) -> Outcome<bool> {
    let sender = end.caller.producer;
    let has_ended = current.prepared().is_some() || is_complete(current);
    if end.protocol == TxnProtocol::V1 {
        return current.check_owner(sender).map(|()| has_ended);
    }
    let is_one_behind = match current.producer {
        Producer { id, epoch } if id == sender.id => epoch.0 > 0 && epoch.0 - 1 == sender.epoch.0,
        Producer { epoch, .. } => epoch.0 == 0 && current.was_before_rotation(sender),
    };
    if has_ended && is_one_behind {
        return match current.was_forced && end.result == Commit {
            true => Err(current.fence(sender)),
            false => Ok(true),
        };
    }
    if current.prepared().is_some() && sender == current.next_producer() {
        return Err(ErrorCode::CONCURRENT_TRANSACTIONS.into());
    }
    current.check_owner(sender).map(|()| false)
}

fn is_complete(transaction: &Transaction) -> bool {
    matches!(transaction.state, CompleteCommit | CompleteAbort)
}

fn judge(current: &Transaction, end: &EndTxn, is_retry: bool) -> Outcome<Verdict> {
    match (current.state, end.result, is_retry) {
        (Ongoing, _, _) => Ok(Verdict::Prepare),
        (CompleteCommit, Commit, true) | (CompleteAbort, Abort, true) => Ok(Verdict::AlreadyDone),
        (PrepareCommit, Commit, _) | (PrepareAbort, Abort, _) => {
            Err(ErrorCode::CONCURRENT_TRANSACTIONS.into())
        }
        (_, Abort, false) if end.protocol == TxnProtocol::V2 => Ok(Verdict::Prepare),
        (state, result, _) => Err(ErrorCode::INVALID_TXN_STATE.because(format!(
            "there is no open transaction to end with {result}: the state is {state}"
        ))),
    }
}

impl TxnCoordinator {
    /// Phase one.
    fn prepare(
        &mut self,
        current: &Transaction,
        result: TxnResult,
        protocol: TxnProtocol,
        now: Timestamp,
    ) -> Outcome<Transaction> {
        let state = match result {
            Commit => PrepareCommit,
            Abort => PrepareAbort,
        };
        let mut next = current.moved_to(state, now);
        (next.protocol, next.was_forced) = (protocol, false);
        if current.state != Ongoing {
            next.started = now;
        }
        if protocol == TxnProtocol::V2 {
            next.last_epoch = current.producer.epoch;
            next.producer.epoch = current.producer.epoch.next();
            if next.producer.epoch > ProducerEpoch::LAST {
                next.next_producer_id = self.take_producer_id()?;
            }
        }
        Ok(next)
    }

    /// Phase one of an abort that the producer did not ask for. The markers carry a higher epoch
    /// under either protocol, so that each partition refuses what the producer still sends.
    pub(super) fn forced_abort(
        &mut self,
        current: &Transaction,
        now: Timestamp,
    ) -> Outcome<Transaction> {
        let protocol = TxnProtocol::from_level(self.config.transaction_version);
        let mut next = self.prepare(current, Abort, protocol, now)?;
        next.last_epoch = current.producer.epoch;
        next.producer.epoch = current.producer.epoch.next();
        next.was_forced = true;
        Ok(next)
    }

    /// Phase two begins when Prepare is durable, and again after a restart.
    pub(super) fn begin_phase_two(&mut self, id: &Text, resumed: bool, now: Timestamp) {
        let Some(entry) = self.entries.get_mut(id) else {
            return;
        };
        let Some(result) = entry.transaction.prepared() else {
            return;
        };
        entry.markers_due = entry.transaction.partitions.iter().cloned().collect();
        let event = Event::WriteTxnMarkers {
            transactional_id: id.clone(),
            producer: entry.transaction.producer,
            result,
            partitions: entry.markers_due.clone(),
            resumed,
        };
        self.events.report(ACTOR, event, now);
        self.continue_phase_two(id, !resumed, now);
    }

    /// Sends the markers that are due or, if none is, completes the transaction.
    pub(super) fn continue_phase_two(&mut self, id: &Text, follows_prepare: bool, now: Timestamp) {
        let (Some(entry), Ok((_, coordinator_epoch))) = (self.entries.get(id), self.home_of(id))
        else {
            return;
        };
        let prepared = &entry.transaction;
        let Some(result) = prepared.prepared() else {
            return;
        };
        if entry.markers_due.is_empty() {
            let complete = completed(prepared, result, now);
            return self.propose(id, Proposal::unasked(complete, Cause::MarkersWritten), now);
        }
        self.effects.push_back(Effect::WriteTxnMarkers {
            transactional_id: id.clone(),
            marker: Marker {
                producer: prepared.producer,
                result,
                coordinator_epoch,
                protocol: prepared.protocol,
            },
            partitions: entry.markers_due.clone(),
            follows_prepare,
        });
    }
}

fn completed(prepared: &Transaction, result: TxnResult, now: Timestamp) -> Transaction {
    let state = match result {
        Commit => CompleteCommit,
        Abort => CompleteAbort,
    };
    let mut next = prepared.moved_to(state, now);
    next.partitions = Default::default();
    if prepared.next_producer_id != ProducerId::NONE {
        next.previous_producer_id = prepared.producer.id;
        (next.producer, next.next_producer_id) = (prepared.next_producer(), ProducerId::NONE);
    }
    next
}

/// The completion of `Effect::WriteTxnMarkers`.
#[derive(Debug)]
pub struct MarkersWritten {
    pub transactional_id: Text,
    /// The partitions that exist but could not take their marker.
    pub failed: Vec<TopicPartition>,
}

impl Handle<MarkersWritten> for TxnCoordinator {
    type Output = ();

    fn handle(&mut self, written: MarkersWritten, reply: Reply<()>, now: Timestamp) {
        let id = &written.transactional_id;
        if let Some(entry) = self.entries.get_mut(id) {
            entry.markers_due = written.failed;
            match entry.markers_due.is_empty() {
                true => self.continue_phase_two(id, false, now),
                // The outcome stands: a failed marker is sent again, never rolled back.
                false => self.retry_later(id, now),
            }
        }
        reply.ok(());
    }
}
