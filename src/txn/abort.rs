//! `klamm txn abort`: an operator ends a transaction that its producer has left open.

use super::TxnCoordinator;
use super::logging::{Proposal, Then};
use crate::events::Cause;
use crate::types::{ErrorCode, Handle, Reply, Text, Timestamp, TxnState};

/// Answered once PrepareAbort is durable. As after a timeout, the producer is fenced.
#[derive(Clone, Debug)]
pub struct AbortTransaction(pub Text);

impl Handle<AbortTransaction> for TxnCoordinator {
    type Output = ();

    fn handle(&mut self, AbortTransaction(id): AbortTransaction, reply: Reply<()>, now: Timestamp) {
        let open = self.find(&id).and_then(|entry| {
            let entry = entry.ok_or(ErrorCode::TRANSACTIONAL_ID_NOT_FOUND)?;
            entry.check_no_proposal()?;
            let state = entry.transaction.state;
            let reason = match entry.transaction.prepared() {
                _ if state == TxnState::Ongoing => return Ok(entry.transaction.clone()),
                Some(_) => format!("it is in {state}, so its outcome is decided and cannot change"),
                None => format!("it is in {state}, so no transaction is open"),
            };
            Err(ErrorCode::INVALID_TXN_STATE.because(reason))
        });
        match open.and_then(|open| self.forced_abort(&open, now)) {
            Ok(abort) => {
                let proposal = Proposal {
                    then: Then::Acknowledge(reply),
                    ..Proposal::unasked(abort, Cause::Operator)
                };
                self.propose(&id, proposal, now);
            }
            Err(refusal) => reply.send(Err(refusal)),
        }
    }
}
