//! Asks the transaction coordinator, and asks again where Kafka would make the client sleep and retry.

use super::node::{Broker, Message};
use crate::coordinator::transaction::{AwaitCompletion, AwaitProducerIds, TxnCoordinator};
use crate::types::{ApiResult, ErrorCode, Handle, Text, code_of};

/// A request that meets its producer's previous transaction still ending is held until that is
/// complete, for at most `klamm.transaction.wait.ms`.
pub async fn ask_txn_coordinator_with_retry<M: Message + Clone>(
    broker: &impl Broker,
    transactional_id: Option<&Text>,
    message: M,
) -> ApiResult<<TxnCoordinator as Handle<M>>::Output>
where
    TxnCoordinator: Handle<M>,
{
    let deadline = broker.now() + broker.config().transaction_wait_ms.into();
    loop {
        let outcome = broker.ask_txn_coordinator(message.clone()).await;
        match (code_of(&outcome), transactional_id) {
            // As in Kafka, this code also means that the block of producer ids is used up.
            (ErrorCode::COORDINATOR_LOAD_IN_PROGRESS, id) => {
                let wait = AwaitProducerIds(id.cloned());
                broker.ask_txn_coordinator::<AwaitProducerIds>(wait).await?;
            }
            (ErrorCode::CONCURRENT_TRANSACTIONS, Some(id)) if broker.now() < deadline => {
                let wait =
                    broker.ask_txn_coordinator::<AwaitCompletion>(AwaitCompletion(id.clone()));
                let left_ms = deadline - broker.now();
                if !matches!(broker.within(left_ms, wait).await, Some(Ok(()))) {
                    return outcome;
                }
            }
            _ => return outcome,
        }
    }
}
