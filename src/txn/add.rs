//! AddPartitionsToTxn: the coordinator learns where markers will be needed, before any data is there.

use std::sync::Arc;

use super::logging::{Proposal, Then};
use super::{Caller, Entry, TxnCoordinator};
use crate::types::{
    ErrorCode, Handle, Outcome, Reply, Timestamp, TopicPartition, TxnProtocol, TxnState,
};

#[derive(Clone, Debug)]
pub struct AddPartitions {
    pub caller: Caller,
    pub partitions: Vec<TopicPartition>,
    pub protocol: TxnProtocol,
}

impl Handle<AddPartitions> for TxnCoordinator {
    type Output = ();

    fn handle(&mut self, add: AddPartitions, reply: Reply<()>, now: Timestamp) {
        let caller = &add.caller;
        let checked = self.entry_of(caller).and_then(|entry| {
            entry.check_no_proposal()?;
            entry.check_writable(caller)?;
            Ok(&entry.transaction)
        });
        let current = match checked {
            Ok(current) => current,
            Err(refusal) => return reply.send(Err(self.refuse(caller, refusal, now))),
        };

        let mut next = current.moved_to(TxnState::Ongoing, now);
        let (mut added, partitions) = (add.partitions, Arc::make_mut(&mut next.partitions));
        added.retain(|partition| partitions.insert(partition.clone()));
        if current.state != TxnState::Ongoing {
            (next.started, next.was_forced) = (now, false);
        } else if added.is_empty() {
            return reply.ok(());
        }
        next.protocol = add.protocol;
        let proposal = Proposal {
            added,
            ..Proposal::of(caller, next, Then::Acknowledge(reply))
        };
        self.propose(&caller.transactional_id, proposal, now);
    }
}

/// Under protocol V1, asks whether the client has added each partition that it writes to.
/// A write that it has not announced would get no marker, and block readers for good.
#[derive(Clone, Debug)]
pub struct VerifyPartitions {
    pub caller: Caller,
    pub partitions: Vec<TopicPartition>,
}

impl Handle<VerifyPartitions> for TxnCoordinator {
    type Output = Vec<Outcome<()>>;

    fn handle(&mut self, verify: VerifyPartitions, reply: Reply<Self::Output>, now: Timestamp) {
        let refuse = |refusal| self.refuse(&verify.caller, refusal, now);
        let verified = self.entry_of(&verify.caller).and_then(|entry| {
            entry.check_writable(&verify.caller)?;
            let check = |partition| match entry.transaction.partitions.contains(partition) {
                true => Ok(()),
                false => Err(refuse(
                    ErrorCode::TRANSACTION_ABORTABLE
                        .because(format!("{partition} is not part of an open transaction")),
                )),
            };
            Ok(verify.partitions.iter().map(check).collect())
        });
        reply.send(verified.map_err(refuse));
    }
}

impl Entry {
    fn check_writable(&self, caller: &Caller) -> Outcome<()> {
        let transaction = &self.transaction;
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
