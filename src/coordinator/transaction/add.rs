//! AddPartitionsToTxn: the coordinator learns where markers will be needed, before any data is there.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::state::{Caller, Entry, TxnCoordinator};
use super::state_log::PendingTransition;
use crate::types::{
    ApiResult, ErrorCode, Handle, Producer, Reply, Timestamp, TopicPartition, TxnProtocol,
    TxnState, code_of,
};

#[derive(Clone, Debug, serde::Serialize)]
pub struct AddPartitions {
    #[serde(flatten)]
    pub caller: Caller,
    pub partitions: Vec<TopicPartition>,
    pub protocol: TxnProtocol,
}

impl Handle<AddPartitions> for TxnCoordinator {
    type Output = ();

    fn handle(&mut self, add: AddPartitions, reply: Reply<()>, now: Timestamp) {
        let caller = &add.caller;
        self.serve(caller, reply, now, |shard, context| {
            let entry = shard.entry_of(caller)?;
            let checked =
                (entry.check_no_pending_transition()).and_then(|()| entry.check_writable(caller));
            let entry = shard.entry(&caller.transactional_id);
            let is_held = add.protocol == TxnProtocol::V2 && context.config.transaction_wait_ms > 0;
            if is_held && code_of(&checked) == ErrorCode::CONCURRENT_TRANSACTIONS {
                entry
                    .held_partitions_of(caller.producer)
                    .extend(add.partitions.iter().cloned());
            }
            checked?;

            let mut next = entry.metadata.moved_to(TxnState::Ongoing, now);
            let (mut added, partitions) = (add.partitions, Arc::make_mut(&mut next.partitions));
            added.retain(|partition| partitions.insert(partition.clone()));
            if entry.metadata.state != TxnState::Ongoing {
                (next.started, next.was_forced) = (now, false);
            } else if added.is_empty() {
                if add.protocol == TxnProtocol::V1 {
                    shard.confirm_leadership(&caller.transactional_id, context);
                }
                return Ok(());
            }
            // Each leader asks for its own partitions, and one record serves them all.
            let held = entry
                .held_partitions
                .take()
                .filter(|it| is_held && it.0 == caller.producer);
            added.extend(
                held.into_iter()
                    .flat_map(|it| it.1)
                    .filter(|it| partitions.insert(it.clone())),
            );
            next.protocol = add.protocol;
            let transition = PendingTransition {
                added,
                ..PendingTransition::requested_by(caller, next)
            };
            shard.begin_transition(transition, context);
            Ok(())
        });
    }
}

/// Under protocol V1, asks whether the client has added each partition that it writes to.
/// A write that it has not announced would get no marker, and block readers for good.
#[derive(Clone, Debug, serde::Serialize)]
pub struct VerifyPartitions {
    #[serde(flatten)]
    pub caller: Caller,
    pub partitions: Vec<TopicPartition>,
}

impl Handle<VerifyPartitions> for TxnCoordinator {
    type Output = Vec<ApiResult<()>>;

    fn handle(&mut self, verify: VerifyPartitions, reply: Reply<Self::Output>, now: Timestamp) {
        self.serve(&verify.caller, reply, now, |shard, context| {
            let refuse = |refusal| verify.caller.refuse(refusal, context.events, now);
            let entry = shard.entry_of(&verify.caller)?;
            entry.check_writable(&verify.caller)?;
            let check = |partition| match entry.metadata.partitions.contains(partition) {
                true => Ok(()),
                false => Err(refuse(
                    ErrorCode::TRANSACTION_ABORTABLE
                        .because(format!("{partition} is not part of an open transaction")),
                )),
            };
            Ok(verify.partitions.iter().map(check).collect())
        });
    }
}

impl Entry {
    /// Under V2 an epoch is one transaction, so what was held for another is void.
    fn held_partitions_of(&mut self, producer: Producer) -> &mut BTreeSet<TopicPartition> {
        self.held_partitions.take_if(|(of, _)| *of != producer);
        &mut (self
            .held_partitions
            .get_or_insert((producer, BTreeSet::new())))
        .1
    }

    fn check_writable(&self, caller: &Caller) -> ApiResult<()> {
        let transaction = &self.metadata;
        // A V2 producer learns its new id from the reply to EndTxn, which precedes Complete.
        if caller.producer != transaction.next_producer() || transaction.prepared().is_none() {
            transaction.check_owner(caller.producer)?;
        }
        match transaction.prepared() {
            Some(_) => Err(ErrorCode::CONCURRENT_TRANSACTIONS.into()),
            None => Ok(()),
        }
    }
}
