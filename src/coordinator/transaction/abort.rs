//! `klamm txn abort`: an operator ends a transaction that its producer has left open.

use super::end::forced_abort;
use super::state::TxnCoordinator;
use super::state_log::PendingTransition;
use crate::events::Cause;
use crate::types::{ErrorCode, Handle, Reply, Text, Timestamp, TxnState};

/// Answered once PrepareAbort is durable. As after a timeout, the producer is fenced.
#[derive(Clone, Debug, serde::Serialize)]
pub struct AbortTransaction(pub Text);

impl Handle<AbortTransaction> for TxnCoordinator {
    type Output = ();

    fn handle(&mut self, AbortTransaction(id): AbortTransaction, reply: Reply<()>, now: Timestamp) {
        self.execute(self.partition_for(&id), reply, now, |shard, context| {
            let entry = shard.entries.get(&id);
            let entry = entry.ok_or(ErrorCode::TRANSACTIONAL_ID_NOT_FOUND)?;
            entry.check_no_pending_transition()?;
            let state = entry.metadata.state;
            if state != TxnState::Ongoing {
                let reason = match entry.metadata.prepared() {
                    Some(_) => {
                        format!("it is in {state}, so its outcome is decided and cannot change")
                    }
                    None => format!("it is in {state}, so no transaction is open"),
                };
                return Err(ErrorCode::INVALID_TXN_STATE.because(reason));
            }
            let abort = forced_abort(&entry.metadata, context)?;
            shard.begin_transition(PendingTransition::new(&id, abort, Cause::Operator), context);
            Ok(())
        });
    }
}
