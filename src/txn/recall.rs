//! Tells the timeline what `__transaction_state` remembers from before the restart.

use super::{ACTOR, Transaction, TxnCoordinator};
use crate::events::{Cause, Event};
use crate::types::{Text, TxnState};

impl TxnCoordinator {
    /// Precedes the replay of the record that holds `next`.
    pub(super) fn recall(&self, id: &Text, next: &Transaction) {
        let Some(observer) = self.events.observer() else {
            return;
        };
        let previous = self.entries.get(id).map(|entry| &entry.transaction);
        let is_new = |it: &&_| previous.is_none_or(|previous| !previous.partitions.contains(*it));
        let event = Event::Replayed {
            transactional_id: id.clone(),
            producer: next.producer,
            from: previous.map(|it| it.state),
            to: next.state,
            cause: evident_cause(next),
            added: next.partitions.iter().filter(is_new).cloned().collect(),
        };
        observer.observe(ACTOR, &event, next.updated);
    }
}

/// The record names no cause, but most states can be reached in only one way.
fn evident_cause(transaction: &Transaction) -> Option<Cause> {
    match transaction.state {
        TxnState::Empty => Some(Cause::InitProducerId),
        TxnState::PrepareCommit => Some(Cause::EndTxn),
        TxnState::PrepareAbort if transaction.was_forced => Some(Cause::Timeout),
        TxnState::CompleteCommit | TxnState::CompleteAbort => Some(Cause::MarkersWritten),
        _ => None,
    }
}
