//! InitProducerId: a producer claims a transactional id, and fences whoever held it.

use super::logging::{Proposal, Then};
use super::{Caller, Transaction, TxnCoordinator};
use crate::events::Cause;
use crate::types::{
    ErrorCode, Handle, Outcome, Producer, ProducerEpoch, ProducerId, Reply, Timestamp, TxnState,
};

/// The caller's producer is `Producer::NONE`, unless it wants to bump its own epoch (KIP-360).
#[derive(Clone, Debug)]
pub struct InitProducerId {
    pub caller: Caller,
    pub timeout_ms: i32,
}

impl Handle<InitProducerId> for TxnCoordinator {
    type Output = Producer;

    fn handle(&mut self, init: InitProducerId, reply: Reply<Producer>, now: Timestamp) {
        let caller = &init.caller;
        let proposal = match self.check_init(&init, now) {
            Ok(next) if next.state == TxnState::Empty => {
                Proposal::of(caller, next, Then::SendProducer(reply))
            }
            Ok(abort) => Proposal {
                cause: Cause::Fenced,
                ..Proposal::of(caller, abort, Then::AskToRetry(reply))
            },
            Err(refusal) => return reply.send(Err(self.refuse(caller, refusal, now))),
        };
        self.propose(&caller.transactional_id, proposal, now);
    }
}

impl TxnCoordinator {
    /// The new incarnation's state or, if a transaction is open, the abort that must come first.
    fn check_init(&mut self, init: &InitProducerId, now: Timestamp) -> Outcome<Transaction> {
        let entry = self.find(&init.caller.transactional_id)?;
        let (timeout_ms, max_ms) = (init.timeout_ms, self.config.transaction_max_timeout_ms);
        if !(1..=max_ms).contains(&timeout_ms) {
            return Err(ErrorCode::INVALID_TRANSACTION_TIMEOUT.because(format!(
                "the client's transaction.timeout.ms is {timeout_ms}, and must be from 1 to the \
                 broker's transaction.max.timeout.ms, {max_ms}"
            )));
        }
        entry.map_or_else(
            || self.check_room_for_id(),
            |entry| entry.check_no_proposal(),
        )?;
        let current = entry.map_or_else(Transaction::unused, |entry| entry.transaction.clone());

        // With nothing known of the id, as after its expiry, any claim is as good as none.
        let is_new = current.producer == Producer::NONE;
        let claim = Some(init.caller.producer).filter(|it| it.id != ProducerId::NONE && !is_new);
        if let Some(claim) = claim
            && claim.id != current.producer.id
            && !current.was_before_rotation(claim)
        {
            return Err(current.fence(claim));
        }
        match current.state {
            TxnState::Ongoing => self.forced_abort(&current, now),
            _ if current.prepared().is_some() => Err(ErrorCode::CONCURRENT_TRANSACTIONS.into()),
            _ => Ok(Transaction {
                timeout_ms,
                ..self.next_incarnation(&current, claim, now)?
            }),
        }
    }

    fn check_room_for_id(&self) -> Outcome<()> {
        let limit = self.config.max_transactional_ids;
        match self.entries.len() < limit as usize {
            true => Ok(()),
            false => Err(ErrorCode::POLICY_VIOLATION.because(format!(
                "klamm.max.transactional.ids ({limit}) is reached; an unused id expires after \
                 transactional.id.expiration.ms"
            ))),
        }
    }

    fn next_incarnation(
        &mut self,
        current: &Transaction,
        claim: Option<Producer>,
        now: Timestamp,
    ) -> Outcome<Transaction> {
        let mut next = current.moved_to(TxnState::Empty, now);
        (next.started, next.was_forced) = (Timestamp::NONE, false);
        next.last_epoch = claim.map_or(ProducerEpoch::NONE, |claim| claim.epoch);

        let is_bumped_already = match claim {
            Some(claim) if claim == current.producer => false,
            Some(claim) if claim.epoch == current.last_epoch => true,
            Some(claim) => return Err(current.fence(claim)),
            None => false,
        };
        if !is_bumped_already {
            next.producer.epoch = current.producer.epoch.next();
        }
        if current.producer == Producer::NONE || next.producer.epoch > ProducerEpoch::LAST {
            next.previous_producer_id = current.producer.id;
            next.producer = Producer::new(self.take_producer_id()?, ProducerEpoch(0));
        }
        Ok(next)
    }
}
