//! DescribeTransactions: the state and the partitions of some transactional ids.

use std::ops::RangeInclusive;

use crate::api::{Api, Context};
use crate::broker::Broker;
use crate::coordinator::transaction::{DescribeTransaction, TxnDescription};
use crate::protocol::messages::describe_transactions::*;
use crate::security::{Access, Target};
use crate::types::{ApiResult, ErrorCode, Operation, Text, TopicPartition};

impl Api for DescribeTransactionsRequest {
    const VERSIONS: RangeInclusive<i16> = 0..=0;

    async fn serve(self, broker: &impl Broker, context: &Context) -> DescribeTransactionsResponse {
        let mut response = self.refuse(context, ErrorCode::NONE);
        for result in &mut response.transaction_states {
            match describe(&result.transactional_id, broker, &context.access).await {
                Ok(described) => *result = state_of(described),
                Err(refusal) => result.error_code = refusal.code,
            }
        }
        response
    }

    fn refuse(&self, _: &Context, error_code: ErrorCode) -> DescribeTransactionsResponse {
        let of_id = |id: &Text| TransactionState {
            error_code,
            transactional_id: id.clone(),
            ..Default::default()
        };
        DescribeTransactionsResponse {
            throttle_time_ms: 0,
            transaction_states: self.transactional_ids.iter().map(of_id).collect(),
        }
    }
}

/// Leaves out the topics that the client may not describe.
async fn describe(id: &Text, broker: &impl Broker, access: &Access) -> ApiResult<TxnDescription> {
    access.require(Operation::Describe, Target::TransactionalId(id))?;
    let mut described = broker
        .ask_txn_coordinator(DescribeTransaction(id.clone()))
        .await?;
    // As in Kafka, a prepared transaction lists only the partitions that lack their marker.
    described.partitions = described.unmarked.take().unwrap_or(described.partitions);
    (described.partitions)
        .retain(|it| access.allows(Operation::Describe, Target::Topic(&it.topic)));
    Ok(described)
}

fn state_of(described: TxnDescription) -> TransactionState {
    let by_topic = described.partitions.chunk_by(|a, b| a.topic == b.topic);
    let topic = |partitions: &[TopicPartition]| TopicData {
        topic: partitions[0].topic.clone(),
        partitions: partitions.iter().map(|it| it.index).collect(),
    };
    TransactionState {
        error_code: ErrorCode::NONE,
        transactional_id: described.transactional_id,
        transaction_state: described.state.name().into(),
        transaction_timeout_ms: described.timeout_ms,
        transaction_start_time_ms: described.started,
        producer_id: described.producer.id,
        producer_epoch: described.producer.epoch,
        topics: by_topic.map(topic).collect(),
    }
}
