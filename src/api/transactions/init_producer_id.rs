//! InitProducerId: a producer id and epoch, for a transactional id or for idempotence alone.

use std::ops::RangeInclusive;

use super::common::{caller, code_for};
use crate::api::{Api, Context};
use crate::broker::topic_creation::ensure_internal_topic;
use crate::broker::{Broker, ask_txn_coordinator_with_retry};
use crate::coordinator::transaction::{InitProducerId, NewProducerId};
use crate::events::Cause;
use crate::protocol::messages::init_producer_id::*;
use crate::security::Target;
use crate::types::{
    ApiResult, ErrorCode, Operation, Producer, ProducerEpoch, ProducerId, Text, internal,
};

impl Api for InitProducerIdRequest {
    const VERSIONS: RangeInclusive<i16> = 0..=5;

    fn authorize(&self, context: &Context) -> ApiResult<()> {
        let access = &context.access;
        match &self.transactional_id {
            Some(id) => access.require(Operation::Write, Target::TransactionalId(id)),
            None if access.may_write_somewhere() => Ok(()),
            None => access.require(Operation::IdempotentWrite, Target::Cluster),
        }
    }

    async fn serve(self, broker: &impl Broker, context: &Context) -> InitProducerIdResponse {
        let outcome = init(&self, broker, context).await;
        reply(
            code_for(&outcome, context, 4),
            outcome.unwrap_or(Producer::NONE),
        )
    }

    fn refuse(&self, _: &Context, code: ErrorCode) -> InitProducerIdResponse {
        reply(code, Producer::NONE)
    }

    fn transactional_id(&self) -> Option<&Text> {
        self.transactional_id.as_ref()
    }

    fn first_error(response: &InitProducerIdResponse) -> ErrorCode {
        response.error_code
    }
}

async fn init(
    request: &InitProducerIdRequest,
    broker: &impl Broker,
    context: &Context,
) -> ApiResult<Producer> {
    let claim = Producer::new(request.producer_id, request.producer_epoch);
    if (claim.id == ProducerId::NONE) != (claim.epoch == ProducerEpoch::NONE) {
        return Err(ErrorCode::INVALID_REQUEST.into());
    }
    let Some(id) = &request.transactional_id else {
        let id = ask_txn_coordinator_with_retry(broker, None, NewProducerId).await?;
        return Ok(Producer::new(id, ProducerEpoch(0)));
    };
    ensure_internal_topic(broker, internal::TRANSACTIONS).await?;
    let init = InitProducerId {
        caller: caller(context, Cause::InitProducerId, id, claim),
        timeout_ms: request.transaction_timeout_ms,
    };
    ask_txn_coordinator_with_retry(broker, Some(id), init).await
}

fn reply(error_code: ErrorCode, producer: Producer) -> InitProducerIdResponse {
    InitProducerIdResponse {
        throttle_time_ms: 0,
        error_code,
        producer_id: producer.id,
        producer_epoch: producer.epoch,
    }
}
