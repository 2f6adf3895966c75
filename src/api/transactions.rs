//! What the handlers that talk to the transaction coordinator share.

use super::{Broker, Context, Message};
use crate::events::Cause;
use crate::txn::{AwaitProducerIds, AwaitSettled, Caller, TxnCoordinator};
use crate::types::{ErrorCode, Handle, Outcome, Producer, Text, code_of};

pub fn caller(context: &Context, request: Cause, id: &Text, producer: Producer) -> Caller {
    Caller {
        transactional_id: id.clone(),
        producer,
        request,
        client: context.client.clone(),
    }
}

/// Asks the coordinator, and asks again where Kafka would make the client sleep and retry.
///
/// A request that meets its producer's previous transaction still ending is held until that is
/// complete, for at most `klamm.transaction.wait.ms`.
pub async fn ask_patiently<M: Message + Clone>(
    broker: &impl Broker,
    transactional_id: &Text,
    message: M,
) -> Outcome<<TxnCoordinator as Handle<M>>::Output>
where
    TxnCoordinator: Handle<M>,
{
    let deadline = broker.now() + broker.config().transaction_wait_ms.into();
    loop {
        let outcome = broker.ask_transactions(message.clone()).await;
        match code_of(&outcome) {
            ErrorCode::COORDINATOR_LOAD_IN_PROGRESS => {
                broker
                    .ask_transactions::<AwaitProducerIds>(AwaitProducerIds)
                    .await?;
            }
            ErrorCode::CONCURRENT_TRANSACTIONS if broker.now() < deadline => {
                let settled =
                    broker.ask_transactions::<AwaitSettled>(AwaitSettled(transactional_id.clone()));
                let left_ms = deadline - broker.now();
                if !matches!(broker.within(left_ms, settled).await, Some(Ok(()))) {
                    return outcome;
                }
            }
            _ => return outcome,
        }
    }
}

/// The code for `outcome`, for an API whose clients know PRODUCER_FENCED from `fenced_since` on.
pub fn code_for<T>(outcome: &Outcome<T>, context: &Context, fenced_since: i16) -> ErrorCode {
    match code_of(outcome) {
        ErrorCode::PRODUCER_FENCED if context.version < fenced_since => {
            ErrorCode::INVALID_PRODUCER_EPOCH
        }
        code => code,
    }
}
