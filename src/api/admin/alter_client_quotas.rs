//! AlterClientQuotas v0-1. The reply comes once the quotas are in effect.

use std::ops::RangeInclusive;

use super::common::{ask_for_each, take_repeated};
use crate::api::common::error_fields;
use crate::api::{Api, Context};
use crate::broker::Broker;
use crate::controller::AlterClientQuotas;
use crate::metadata::quotas::{Entity, entity_of, parts_of};
use crate::protocol::messages::alter_client_quotas::{
    AlterClientQuotasRequest, AlterClientQuotasResponse, EntryResult,
};
use crate::security::Target;
use crate::types::{ApiResult, ErrorCode, Operation};

impl Api for AlterClientQuotasRequest {
    const VERSIONS: RangeInclusive<i16> = 0..=1;
    const IS_FOR_CONTROLLER: bool = true;

    fn authorize(&self, context: &Context) -> ApiResult<()> {
        context
            .access
            .require(Operation::AlterConfigs, Target::Cluster)
    }

    async fn serve(self, broker: &impl Broker, _: &Context) -> Self::Response {
        let Self {
            mut entries,
            validate_only,
        } = self;
        let repeated = take_repeated(&mut entries, |it| entity_of(&it.entity));
        let twice = Err(ErrorCode::INVALID_REQUEST.because("the request names this entity twice"));
        let entities = Vec::from_iter(entries.iter().map(|it| entity_of(&it.entity)));
        let outcomes = ask_for_each(
            broker,
            entities.len(),
            AlterClientQuotas {
                entries,
                validate_only,
            },
        )
        .await;
        let repeated = repeated.into_iter().map(|it| (it, twice.clone()));
        response(entities.into_iter().zip(outcomes).chain(repeated))
    }

    fn refuse(&self, context: &Context, code: ErrorCode) -> Self::Response {
        response(
            self.entries
                .iter()
                .map(|it| (entity_of(&it.entity), Err(context.refusal(code)))),
        )
    }
}

fn response(outcomes: impl Iterator<Item = (Entity, ApiResult<()>)>) -> AlterClientQuotasResponse {
    let entries = outcomes.map(|(entity, outcome)| {
        let (error_code, error_message) = error_fields(&outcome);
        EntryResult {
            error_code,
            error_message,
            entity: parts_of(&entity),
        }
    });
    AlterClientQuotasResponse {
        throttle_time_ms: 0,
        entries: entries.collect(),
    }
}
