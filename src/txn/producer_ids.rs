//! Hands out producer ids from blocks that the controller has durably reserved.

use std::ops::Range;

use super::{Effect, TxnCoordinator};
use crate::types::{ErrorCode, Handle, Outcome, ProducerId, Reply, Timestamp};

#[derive(Default)]
pub(super) struct ProducerIds {
    block: Range<i64>,
    /// Those who wait for the next block, if one has been asked for.
    waiting: Option<Vec<Reply<()>>>,
}

impl TxnCoordinator {
    /// When the block is used up this fails, and the caller should send `AwaitProducerIds` and retry.
    pub(super) fn take_producer_id(&mut self) -> Outcome<ProducerId> {
        let ids = &mut self.producer_ids;
        let id = ids.block.next();
        if id.is_none() && ids.waiting.is_none() {
            ids.waiting = Some(Vec::new());
            self.effects.push_back(Effect::AllocateProducerIds);
        }
        id.map(ProducerId)
            .ok_or(ErrorCode::COORDINATOR_LOAD_IN_PROGRESS.into())
    }
}

/// For a producer that is idempotent but has no transactional id.
#[derive(Clone, Debug)]
pub struct NewProducerId;

impl Handle<NewProducerId> for TxnCoordinator {
    type Output = ProducerId;

    fn handle(&mut self, _: NewProducerId, reply: Reply<ProducerId>, _now: Timestamp) {
        reply.send(self.take_producer_id());
    }
}

#[derive(Debug)]
pub struct AwaitProducerIds;

impl Handle<AwaitProducerIds> for TxnCoordinator {
    type Output = ();

    fn handle(&mut self, _: AwaitProducerIds, reply: Reply<()>, _now: Timestamp) {
        let ids = &mut self.producer_ids;
        match &mut ids.waiting {
            Some(waiting) => waiting.push(reply),
            None if ids.block.is_empty() => reply.send(Err(unavailable())),
            None => reply.ok(()),
        }
    }
}

/// The completion of `Effect::AllocateProducerIds`.
#[derive(Debug)]
pub struct ProducerIdsAllocated(pub Outcome<Range<i64>>);

impl Handle<ProducerIdsAllocated> for TxnCoordinator {
    type Output = ();

    fn handle(&mut self, allocated: ProducerIdsAllocated, reply: Reply<()>, _now: Timestamp) {
        let ids = &mut self.producer_ids;
        let outcome = allocated.0.map(|block| ids.block = block);
        for waiting in ids.waiting.take().into_iter().flatten() {
            waiting.send(outcome.clone().map_err(|_| unavailable()));
        }
        reply.ok(());
    }
}

fn unavailable() -> crate::types::Refusal {
    ErrorCode::COORDINATOR_LOAD_IN_PROGRESS.into()
}
