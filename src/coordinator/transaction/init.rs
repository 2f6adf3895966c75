//! InitProducerId: a producer claims a transactional id, and fences whoever held it.

use super::end::forced_abort;
use super::metadata::TransactionMetadata;
use super::producer_ids::take_producer_id;
use super::state::{Caller, TxnContext, TxnCoordinator, TxnShard};
use super::state_log::PendingTransition;
use crate::events::Cause;
use crate::types::{
    ApiResult, ErrorCode, Handle, Producer, ProducerEpoch, ProducerId, Reply, Timestamp, TxnState,
};

/// The caller's producer is `Producer::NONE`, unless it wants to bump its own epoch (KIP-360).
#[derive(Clone, Debug, serde::Serialize)]
pub struct InitProducerId {
    #[serde(flatten)]
    pub caller: Caller,
    pub timeout_ms: i32,
}

impl Handle<InitProducerId> for TxnCoordinator {
    type Output = Producer;

    fn handle(&mut self, init: InitProducerId, reply: Reply<Producer>, now: Timestamp) {
        self.serve(&init.caller, reply, now, |shard, context| {
            let next = shard.check_init(&init, context)?;
            let mut transition = PendingTransition::requested_by(&init.caller, next);
            let mut outcome = Ok(transition.next.producer);
            if transition.next.state == TxnState::PrepareAbort {
                // The request has only cleared its own way, and is tried again after the abort.
                transition.cause = Cause::Fenced;
                outcome = Err(ErrorCode::CONCURRENT_TRANSACTIONS.into());
            }
            shard.begin_transition(transition, context);
            outcome
        });
    }
}

impl TxnShard {
    /// The new incarnation's state or, if a transaction is open, the abort that must come first.
    fn check_init(
        &self,
        init: &InitProducerId,
        context: &mut TxnContext,
    ) -> ApiResult<TransactionMetadata> {
        let entry = self.entries.get(&init.caller.transactional_id);
        let (timeout_ms, max_ms) = (init.timeout_ms, context.config.transaction_max_timeout_ms);
        if !(1..=max_ms).contains(&timeout_ms) {
            return Err(ErrorCode::INVALID_TRANSACTION_TIMEOUT.because(format!(
                "the client's transaction.timeout.ms is {timeout_ms}, and must be from 1 to the \
                 broker's transaction.max.timeout.ms, {max_ms}"
            )));
        }
        entry.map_or_else(
            || self.check_room_for_id(context),
            |entry| entry.check_no_pending_transition(),
        )?;
        let current =
            entry.map_or_else(TransactionMetadata::unused, |entry| entry.metadata.clone());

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
            TxnState::Ongoing => forced_abort(&current, context),
            _ if current.prepared().is_some() => Err(ErrorCode::CONCURRENT_TRANSACTIONS.into()),
            _ => Ok(TransactionMetadata {
                timeout_ms,
                ..next_incarnation(&current, claim, context)?
            }),
        }
    }

    fn check_room_for_id(&self, context: &TxnContext) -> ApiResult<()> {
        let limit = context.config.max_transactional_ids;
        match context.other_key_count + self.entries.len() < limit as usize {
            true => Ok(()),
            false => Err(ErrorCode::POLICY_VIOLATION.because(format!(
                "klamm.max.transactional.ids ({limit}) is reached; an unused id expires after \
                 transactional.id.expiration.ms"
            ))),
        }
    }
}

fn next_incarnation(
    current: &TransactionMetadata,
    claim: Option<Producer>,
    context: &mut TxnContext,
) -> ApiResult<TransactionMetadata> {
    let mut next = current.moved_to(TxnState::Empty, context.now);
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
        next.producer = Producer::new(take_producer_id(context)?, ProducerEpoch(0));
    }
    Ok(next)
}
