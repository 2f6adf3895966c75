//! EndTxn: answered once the decision is durable, before the markers are written.

use std::ops::RangeInclusive;

use super::common::{caller, code_for};
use crate::api::{Api, Context};
use crate::broker::{Broker, ask_txn_coordinator_with_retry};
use crate::coordinator::transaction::EndTxn;
use crate::events::Cause;
use crate::protocol::messages::end_txn::*;
use crate::security::Target;
use crate::types::{ApiResult, ErrorCode, Operation, Producer, Text, TxnProtocol, TxnResult};

const PRODUCER_FENCED_SINCE: i16 = 2;
/// Of transaction protocol V2 (KIP-890).
const V2_SINCE: i16 = 5;

impl Api for EndTxnRequest {
    const VERSIONS: RangeInclusive<i16> = 0..=5;

    fn authorize(&self, context: &Context) -> ApiResult<()> {
        context.access.require(
            Operation::Write,
            Target::TransactionalId(&self.transactional_id),
        )
    }

    async fn serve(self, broker: &impl Broker, context: &Context) -> EndTxnResponse {
        let producer = Producer::new(self.producer_id, self.producer_epoch);
        let end = EndTxn {
            caller: caller(context, Cause::EndTxn, &self.transactional_id, producer),
            result: TxnResult::from_committed(self.committed),
            protocol: TxnProtocol::of_request(context.version, V2_SINCE),
        };
        match ask_txn_coordinator_with_retry(broker, Some(&self.transactional_id), end).await {
            Ok(next) => EndTxnResponse {
                producer_id: next.id,
                producer_epoch: next.epoch,
                ..Default::default()
            },
            refused => self.refuse(context, code_for(&refused, context, PRODUCER_FENCED_SINCE)),
        }
    }

    fn refuse(&self, _: &Context, error_code: ErrorCode) -> EndTxnResponse {
        EndTxnResponse {
            error_code,
            ..Default::default()
        }
    }

    fn transactional_id(&self) -> Option<&Text> {
        Some(&self.transactional_id)
    }

    fn txn_result(&self) -> Option<TxnResult> {
        Some(TxnResult::from_committed(self.committed))
    }

    fn first_error(response: &EndTxnResponse) -> ErrorCode {
        response.error_code
    }
}
