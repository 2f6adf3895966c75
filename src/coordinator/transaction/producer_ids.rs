//! Hands out producer ids from blocks that the controller has durably reserved.

use super::state::{Shared, TxnContext, TxnCoordinator, TxnEffect};
use crate::types::{ApiError, ApiResult, ErrorCode, Handle, ProducerId, Reply, Text, Timestamp};

impl Shared {
    /// Also returns the effect that gets the next block, when that is first needed.
    fn take_producer_id(&mut self) -> (ApiResult<ProducerId>, Option<TxnEffect>) {
        let id = self.producer_ids.next();
        let is_needed = id.is_none() && self.producer_id_waiters.is_none();
        if is_needed {
            self.producer_id_waiters = Some(Vec::new());
        }
        let effect = is_needed.then_some(TxnEffect::AllocateProducerIds);
        (id.map(ProducerId).ok_or_else(unavailable), effect)
    }
}

/// When the block is used up this fails, and the caller should send `AwaitProducerIds` and retry.
pub(super) fn take_producer_id(context: &mut TxnContext) -> ApiResult<ProducerId> {
    let (id, effect) = context.shared.take_producer_id();
    effect.into_iter().for_each(|it| context.request(it));
    id
}

/// For a producer that is idempotent but has no transactional id.
#[derive(Clone, Debug, serde::Serialize)]
pub struct NewProducerId;

impl Handle<NewProducerId> for TxnCoordinator {
    type Output = ProducerId;

    fn handle(&mut self, _: NewProducerId, reply: Reply<ProducerId>, _now: Timestamp) {
        let (id, effect) = self.shared.take_producer_id();
        effect.into_iter().for_each(|it| self.request(it));
        reply.send(id);
    }
}

/// Succeeds once a request with this transactional id, or with none, is worth another try.
#[derive(Debug, serde::Serialize)]
pub struct AwaitProducerIds(pub Option<Text>);

impl Handle<AwaitProducerIds> for TxnCoordinator {
    type Output = ();

    fn handle(&mut self, AwaitProducerIds(id): AwaitProducerIds, reply: Reply<()>, _: Timestamp) {
        if let Some(Err(refusal)) = id.map(|id| self.partition_of(&id)) {
            return reply.send(Err(refusal));
        }
        match &mut self.shared.producer_id_waiters {
            Some(waiters) => waiters.push(reply),
            None if self.shared.producer_ids.is_empty() => reply.send(Err(unavailable())),
            None => reply.ok(()),
        }
    }
}

/// The completion of `TxnEffect::AllocateProducerIds`.
#[derive(Debug, serde::Serialize)]
pub struct ProducerIdsAllocated(pub ApiResult<std::ops::Range<i64>>);

impl Handle<ProducerIdsAllocated> for TxnCoordinator {
    type Output = ();

    fn handle(&mut self, allocated: ProducerIdsAllocated, reply: Reply<()>, _now: Timestamp) {
        let outcome = allocated.0.map(|block| self.shared.producer_ids = block);
        for waiter in self.shared.producer_id_waiters.take().into_iter().flatten() {
            waiter.send(outcome.clone().map_err(|_| unavailable()));
        }
        reply.ok(());
    }
}

fn unavailable() -> ApiError {
    ErrorCode::COORDINATOR_LOAD_IN_PROGRESS.into()
}
