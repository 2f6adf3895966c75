//! Rebuilds a shard from its partition of `__transaction_state`.

use super::metadata::TransactionMetadata;
use super::record;
use super::state::{ACTOR, Entry, TxnContext, TxnShard};
use crate::coordinator::runtime::ReplayError;
use crate::events::{Cause, ClusterEvent, Event};
use crate::record::Batch;
use crate::types::{Text, TopicPartition, TxnState, internal};

impl TxnShard {
    pub(super) fn replay_batch(&mut self, batch: &Batch) -> Result<(), ReplayError> {
        for (id, metadata) in record::decode(batch)? {
            match metadata {
                Some(metadata) => {
                    self.report_replayed(&id, &metadata);
                    self.entries.insert(id, Entry::new(metadata))
                }
                None => self.entries.remove(&id),
            };
        }
        Ok(())
    }

    /// Ends the replay. Transactions that were prepared go on to phase two.
    pub(super) fn resume_transactions(&mut self, context: &mut TxnContext) {
        for id in Vec::from_iter(self.entries.keys().cloned()) {
            report_takeover(&id, context);
            match self.entry(&id).metadata.prepared() {
                Some(_) => self.resume_phase_two(&id, context),
                None => self.start_timer(&id, context),
            }
        }
    }

    /// Tells the timeline what happened before the shard was loaded.
    fn report_replayed(&self, id: &Text, next: &TransactionMetadata) {
        let Some(observer) = self.events.observer() else {
            return;
        };
        let previous = self.entries.get(id).map(|entry| &entry.metadata);
        // Such a record only confirmed a coordinator's leadership.
        if previous == Some(next) {
            return;
        }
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

fn report_takeover(id: &Text, context: &TxnContext) {
    if let (Some(observer), Some(_)) = (context.events.observer(), &context.config.cluster) {
        let event = ClusterEvent::TakenOver {
            transactional_id: id.clone(),
            partition: TopicPartition::new(internal::TRANSACTIONS, context.id.partition.index),
            coordinator_epoch: context.id.epoch.0,
        };
        observer.observe(ACTOR, &Event::Cluster(event), context.now);
    }
}

/// The record names no cause, but most states can be reached in only one way.
fn evident_cause(transaction: &TransactionMetadata) -> Option<Cause> {
    match transaction.state {
        TxnState::Empty => Some(Cause::InitProducerId),
        TxnState::PrepareCommit => Some(Cause::EndTxn),
        TxnState::PrepareAbort if transaction.was_forced => Some(Cause::Timeout),
        TxnState::CompleteCommit | TxnState::CompleteAbort => Some(Cause::MarkersWritten),
        _ => None,
    }
}
