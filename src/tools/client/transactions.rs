//! What any broker tells of a transaction.

use std::time::Duration;

use super::{Client, Target, by_topic};
use crate::network::ClientError;
use crate::protocol::messages::describe_producers::{DescribeProducersRequest, TopicRequest};
use crate::protocol::messages::describe_transactions::{
    DescribeTransactionsRequest, TransactionState,
};
use crate::types::{Offset, ProducerId, Text, TopicPartition};

const LOOK_EVERY: Duration = Duration::from_millis(5);

impl Client {
    /// Does not retry.
    pub async fn describe_transaction(&self, id: &Text) -> Result<TransactionState, ClientError> {
        let request = DescribeTransactionsRequest {
            transactional_ids: vec![id.clone()],
        };
        let reply = self
            .call_once(&Target::TxnCoordinator(id.clone()), &request)
            .await;
        let mut reply = reply.inspect_err(|_| self.routes.borrow_mut().clear())?;
        Ok(reply.transaction_states.pop().unwrap_or_default())
    }

    /// EndTxn is answered before the markers are written, and until then readers see nothing.
    /// Returns early if the broker does not tell.
    pub async fn await_markers(&self, id: &Text) {
        let is_ending = |it: TransactionState| it.transaction_state.starts_with("Prepare");
        while self.describe_transaction(id).await.is_ok_and(is_ending) {
            tokio::time::sleep(LOOK_EVERY).await;
        }
    }

    /// The producer whose transaction has been open for longest in the partition.
    pub async fn holder_of(
        &self,
        partition: &TopicPartition,
    ) -> Result<Option<ProducerId>, ClientError> {
        let topics = by_topic([(partition, partition.index)].into_iter());
        let topics = topics.map(|(name, partition_indexes)| TopicRequest {
            name,
            partition_indexes,
        });
        let request = DescribeProducersRequest {
            topics: topics.collect(),
        };
        let reply = self
            .call(&Target::Leader(partition.clone()), &request)
            .await?;
        let partitions = reply.topics.into_iter().flat_map(|it| it.partitions);
        let producers = partitions.flat_map(|it| it.active_producers);
        let open = producers.filter(|it| it.current_txn_start_offset > Offset::NONE);
        Ok(open
            .min_by_key(|it| it.current_txn_start_offset)
            .map(|it| it.producer_id))
    }
}
