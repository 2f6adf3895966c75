//! AddOffsetsToTxn: adds the group's partition of `__consumer_offsets` to a transaction.

use std::ops::RangeInclusive;

use super::common::{caller, code_for};
use crate::api::{Api, Context};
use crate::broker::{Broker, ask_txn_coordinator_with_retry};
use crate::coordinator::transaction::AddPartitions;
use crate::events::Cause;
use crate::protocol::messages::add_offsets_to_txn::*;
use crate::security::Target;
use crate::types::{
    ApiResult, ErrorCode, Operation, Producer, Text, TopicPartition, TxnProtocol, internal,
};

impl Api for AddOffsetsToTxnRequest {
    const VERSIONS: RangeInclusive<i16> = 0..=4;

    fn authorize(&self, context: &Context) -> ApiResult<()> {
        context.access.require(
            Operation::Write,
            Target::TransactionalId(&self.transactional_id),
        )?;
        context
            .access
            .require(Operation::Read, Target::Group(&self.group_id))
    }

    async fn serve(self, broker: &impl Broker, context: &Context) -> AddOffsetsToTxnResponse {
        // The client looks for the group's coordinator afterwards, so the topic may not exist yet.
        let partition_count = match broker.metadata().topic(internal::OFFSETS) {
            Some(topic) => topic.partition_count(),
            None => broker.config().offsets_topic_num_partitions,
        };
        let index = internal::partition_for(&self.group_id, partition_count);
        let (id, producer) = (
            &self.transactional_id,
            Producer::new(self.producer_id, self.producer_epoch),
        );
        let add = AddPartitions {
            caller: caller(context, Cause::AddOffsetsToTxn, id, producer),
            partitions: vec![TopicPartition::new(internal::OFFSETS, index)],
            protocol: TxnProtocol::V1,
        };
        let outcome = ask_txn_coordinator_with_retry(broker, Some(id), add).await;
        self.refuse(context, code_for(&outcome, context, 2))
    }

    fn refuse(&self, _: &Context, error_code: ErrorCode) -> AddOffsetsToTxnResponse {
        AddOffsetsToTxnResponse {
            throttle_time_ms: 0,
            error_code,
        }
    }

    fn transactional_id(&self) -> Option<&Text> {
        Some(&self.transactional_id)
    }

    fn first_error(response: &AddOffsetsToTxnResponse) -> ErrorCode {
        response.error_code
    }
}
