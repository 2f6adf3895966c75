//! DescribeClientQuotas v0-1.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;

use crate::api::{Api, Context};
use crate::broker::Broker;
use crate::metadata::quotas::{CLIENT_ID, Entity, IP, USER, parts_of};
use crate::protocol::messages::describe_client_quotas::*;
use crate::security::Target;
use crate::types::{ApiError, ApiResult, ErrorCode, Operation};

/// How a component matches. The first is also the only one with a name.
const EXACT: i8 = 0;
const DEFAULT: i8 = 1;
const ANY: i8 = 2;

impl Api for DescribeClientQuotasRequest {
    const VERSIONS: RangeInclusive<i16> = 0..=1;

    fn authorize(&self, context: &Context) -> ApiResult<()> {
        context
            .access
            .require(Operation::DescribeConfigs, Target::Cluster)
    }

    async fn serve(self, broker: &impl Broker, _: &Context) -> Self::Response {
        if let Err(refusal) = check(&self.components) {
            return refused(refusal);
        }
        let image = broker.metadata();
        let entries =
            image
                .quotas
                .0
                .iter()
                .filter(|it| matches(&self, it.0))
                .map(|(entity, values)| Entry {
                    entity: parts_of(entity),
                    values: (values.iter())
                        .map(|(key, &value)| Value {
                            key: key.clone(),
                            value,
                        })
                        .collect(),
                });
        DescribeClientQuotasResponse {
            entries: Some(entries.collect()),
            ..Default::default()
        }
    }

    fn refuse(&self, context: &Context, code: ErrorCode) -> Self::Response {
        refused(context.refusal(code))
    }
}

fn check(components: &[Component]) -> ApiResult<()> {
    let (invalid, mut types) = (
        |reason| Err(ErrorCode::INVALID_REQUEST.because(reason)),
        BTreeSet::new(),
    );
    for Component {
        entity_type,
        match_type,
        match_name,
    } in components
    {
        if entity_type.is_empty() || !types.insert(&**entity_type) {
            return invalid("each component needs an entity type of its own");
        } else if ![USER, CLIENT_ID, IP].contains(&&**entity_type) {
            return Err(ErrorCode::UNSUPPORTED_VERSION
                .because(format!("there is no entity type {entity_type:.100}")));
        } else if !matches!(
            (*match_type, match_name),
            (EXACT, Some(_)) | (DEFAULT | ANY, None)
        ) {
            return invalid(
                "a component matches by a name (0), or else the default (1) or any (2)",
            );
        }
    }
    match types.contains(IP) && types.len() > 1 {
        true => invalid("no entity has both an ip and another type"),
        false => Ok(()),
    }
}

fn matches(request: &DescribeClientQuotasRequest, entity: &Entity) -> bool {
    let fits = |it: &Component| {
        (entity.get(&it.entity_type))
            .is_some_and(|name| it.match_type == ANY || *name == it.match_name)
    };
    request.components.iter().all(fits)
        && (!request.strict || entity.len() == request.components.len())
}

fn refused(refusal: ApiError) -> DescribeClientQuotasResponse {
    DescribeClientQuotasResponse {
        error_code: refusal.code,
        error_message: refusal.reason,
        ..Default::default()
    }
}
