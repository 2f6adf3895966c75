//! Phase one of EndTxn: the decision is written as PrepareCommit or PrepareAbort, and the client is
//! answered once the high watermark has passed that record. `markers.rs` has phase two.

use super::metadata::TransactionMetadata;
use super::producer_ids::take_producer_id;
use super::state::{Caller, TxnContext, TxnCoordinator};
use super::state_log::PendingTransition;
use crate::metadata::feature;
use crate::types::TxnResult::{Abort, Commit};
use crate::types::TxnState::{CompleteAbort, CompleteCommit, Ongoing, PrepareAbort, PrepareCommit};
use crate::types::{
    ApiResult, ErrorCode, Handle, Producer, ProducerEpoch, Reply, Timestamp, TxnProtocol, TxnResult,
};

/// The answer is the producer's identity for its next transaction.
#[derive(Clone, Debug, serde::Serialize)]
pub struct EndTxn {
    #[serde(flatten)]
    pub caller: Caller,
    pub result: TxnResult,
    pub protocol: TxnProtocol,
}

enum Action {
    Prepare,
    /// A retry of a request whose transaction is complete.
    AlreadyDone,
}

impl Handle<EndTxn> for TxnCoordinator {
    type Output = Producer;

    fn handle(&mut self, end: EndTxn, reply: Reply<Producer>, now: Timestamp) {
        self.serve(&end.caller, reply, now, |shard, context| {
            let entry = shard.entry_of(&end.caller)?;
            let current = &entry.metadata;
            let is_retry = check_epoch_and_detect_retry(current, &end)?;
            entry.check_no_pending_transition()?;
            if let Action::AlreadyDone = check_state(current, &end, is_retry)? {
                if end.protocol == TxnProtocol::V1 {
                    shard.confirm_leadership(&end.caller.transactional_id, context);
                }
                return Ok(current.producer);
            }
            let next = prepare(current, end.result, end.protocol, context)?;
            let next_producer = next.next_producer();
            shard.begin_transition(PendingTransition::requested_by(&end.caller, next), context);
            // The runtime holds this reply until the transition is applied.
            Ok(next_producer)
        });
    }
}

/// Returns whether the request is about the transaction that ended last.
///
/// V2 can tell, because ending a transaction bumps the epoch. V1 has to assume so when none is
/// open, and applies a delayed EndTxn to the current transaction.
fn check_epoch_and_detect_retry(current: &TransactionMetadata, end: &EndTxn) -> ApiResult<bool> {
    let sender = end.caller.producer;
    let has_ended = current.prepared().is_some() || is_complete(current);
    if end.protocol == TxnProtocol::V1 {
        return current.check_owner(sender).map(|()| has_ended);
    }
    let is_one_behind = match current.producer {
        Producer { id, epoch } if id == sender.id => epoch.0 > 0 && epoch.0 - 1 == sender.epoch.0,
        Producer { epoch, .. } => epoch.0 == 0 && current.was_before_rotation(sender),
    };
    // An end under V1 leaves the epoch, so a sender that is one behind it was fenced before it began.
    let end_bumped_epoch = current.protocol == TxnProtocol::V2 || current.was_forced;
    if has_ended && end_bumped_epoch && is_one_behind {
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

fn is_complete(transaction: &TransactionMetadata) -> bool {
    matches!(transaction.state, CompleteCommit | CompleteAbort)
}

fn check_state(current: &TransactionMetadata, end: &EndTxn, is_retry: bool) -> ApiResult<Action> {
    match (current.state, end.result, is_retry) {
        (Ongoing, _, _) => Ok(Action::Prepare),
        (CompleteCommit, Commit, true) | (CompleteAbort, Abort, true) => Ok(Action::AlreadyDone),
        (PrepareCommit, Commit, _) | (PrepareAbort, Abort, _) => {
            Err(ErrorCode::CONCURRENT_TRANSACTIONS.into())
        }
        (_, Abort, false) if end.protocol == TxnProtocol::V2 => Ok(Action::Prepare),
        (state, result, _) => Err(ErrorCode::INVALID_TXN_STATE.because(format!(
            "there is no open transaction to end with {result}: the state is {state}"
        ))),
    }
}

fn prepare(
    current: &TransactionMetadata,
    result: TxnResult,
    protocol: TxnProtocol,
    context: &mut TxnContext,
) -> ApiResult<TransactionMetadata> {
    let state = match result {
        Commit => PrepareCommit,
        Abort => PrepareAbort,
    };
    let mut next = current.moved_to(state, context.now);
    (next.protocol, next.was_forced) = (protocol, false);
    if current.state != Ongoing {
        next.started = context.now;
    }
    if protocol == TxnProtocol::V2 {
        next.last_epoch = current.producer.epoch;
        next.producer.epoch = current.producer.epoch.next();
        if next.producer.epoch > ProducerEpoch::LAST {
            next.next_producer_id = take_producer_id(context)?;
        }
    }
    Ok(next)
}

/// Phase one of an abort that the producer did not ask for. The markers carry a higher epoch
/// under either protocol, so that each partition refuses what the producer still sends.
pub(super) fn forced_abort(
    current: &TransactionMetadata,
    context: &mut TxnContext,
) -> ApiResult<TransactionMetadata> {
    let finalized = context.image.feature_level(feature::TRANSACTIONS);
    let protocol = match current.protocol {
        // Its producer goes on in the marker's epoch, where only a V2 marker is known to be late.
        TxnProtocol::V2 => TxnProtocol::V2,
        TxnProtocol::V1 => {
            TxnProtocol::from_level(finalized.min(context.config.transaction_version))
        }
    };
    let mut next = prepare(current, Abort, protocol, context)?;
    next.last_epoch = current.producer.epoch;
    next.producer.epoch = current.producer.epoch.next();
    next.was_forced = true;
    Ok(next)
}
