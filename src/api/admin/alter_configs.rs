//! AlterConfigs v0-2: replaces all the settings of a topic or a broker.

use std::ops::RangeInclusive;

use super::common::{ask_for_each, settings_target, take_repeated};
use crate::api::common::error_fields;
use crate::api::{Api, Context};
use crate::broker::Broker;
use crate::controller::{AlterConfigs, Alteration, Edit};
use crate::metadata::Resource;
use crate::protocol::messages::alter_configs::{
    AlterConfigsRequest, AlterConfigsResourceResponse, AlterConfigsResponse,
};
use crate::security::Target;
use crate::types::{ApiError, ApiResult, ErrorCode, Operation, Text};

/// The numbers of the operations in IncrementalAlterConfigs.
const SET: i8 = 0;
const DELETE: i8 = 1;
const APPEND: i8 = 2;
const SUBTRACT: i8 = 3;

/// A resource, and for each key an operation and a value.
pub(super) type Requested = (Resource, Vec<(Text, i8, Option<Text>)>);

impl Api for AlterConfigsRequest {
    const VERSIONS: RangeInclusive<i16> = 0..=2;
    const IS_FOR_CONTROLLER: bool = true;

    async fn serve(self, broker: &impl Broker, context: &Context) -> AlterConfigsResponse {
        alter(broker, context, requested(&self), true, self.validate_only).await
    }

    fn answer_before_forwarding(
        &self,
        broker: &impl Broker,
        context: &Context,
    ) -> Option<Self::Response> {
        check_broker_settings(broker, context, requested(self), true)
    }

    fn refuse(&self, context: &Context, code: ErrorCode) -> AlterConfigsResponse {
        refuse_all(requested(self), context.refusal(code))
    }
}

fn requested(request: &AlterConfigsRequest) -> Vec<Requested> {
    let resources = request.resources.iter().map(|resource| {
        let configs = resource.configs.iter();
        let edits = configs.map(|config| (config.name.clone(), SET, config.value.clone()));
        (
            Resource::new(resource.resource_type, resource.resource_name.clone()),
            edits.collect(),
        )
    });
    resources.collect()
}

/// Answers in the order of the request.
pub(super) async fn alter(
    broker: &impl Broker,
    context: &Context,
    requested: Vec<Requested>,
    replaces_all: bool,
    validate_only: bool,
) -> AlterConfigsResponse {
    let mut resources: Vec<&Resource> = requested.iter().map(|(resource, _)| resource).collect();
    let repeated = take_repeated(&mut resources, |resource| Resource::clone(resource));
    let mut alterations = Vec::new();
    let mut check = |(resource, configs): Requested| {
        let checked = match repeated.contains(&resource) {
            true => {
                Err(ErrorCode::INVALID_REQUEST.because("the request names this resource twice"))
            }
            false => edits(configs),
        };
        let checked = checked.and_then(|edits| {
            let target = settings_target(resource.kind, &resource.name);
            context.access.require(Operation::AlterConfigs, target)?;
            alterations.push(Alteration {
                resource: resource.clone(),
                replaces_all,
                edits,
            });
            Ok(())
        });
        (resource, checked)
    };
    let mut outcomes: Vec<_> = requested.into_iter().map(&mut check).collect();

    let count = alterations.len();
    let answers = ask_for_each(
        broker,
        count,
        AlterConfigs {
            alterations,
            validate_only,
        },
    )
    .await;
    let asked = outcomes.iter_mut().filter(|(_, outcome)| outcome.is_ok());
    asked
        .zip(answers)
        .for_each(|((_, outcome), answer)| *outcome = answer);
    response(outcomes)
}

/// The controller leaves a broker's settings to that broker to check. If one is refused, the
/// request's other resources are not attempted.
pub(super) fn check_broker_settings(
    broker: &impl Broker,
    context: &Context,
    requested: Vec<Requested>,
    replaces_all: bool,
) -> Option<AlterConfigsResponse> {
    let check = |(resource, configs): Requested| {
        let checked = match resource.kind {
            Resource::BROKER | Resource::BROKER_LOGGER => edits(configs).and_then(|edits| {
                context
                    .access
                    .require(Operation::AlterConfigs, Target::Cluster)?;
                let alteration = Alteration {
                    resource: resource.clone(),
                    replaces_all,
                    edits,
                };
                alteration
                    .check(broker.config(), &broker.metadata())
                    .map(drop)
            }),
            _ => Ok(()),
        };
        (resource, checked)
    };
    let outcomes = Vec::from_iter(requested.into_iter().map(check));
    let skipped =
        || Err(ErrorCode::OPERATION_NOT_ATTEMPTED.because("a broker's setting is refused"));
    outcomes
        .iter()
        .any(|(_, outcome)| outcome.is_err())
        .then(|| {
            response(
                outcomes
                    .into_iter()
                    .map(|(resource, it)| (resource, it.and_then(|()| skipped()))),
            )
        })
}

fn edits(mut configs: Vec<(Text, i8, Option<Text>)>) -> ApiResult<Vec<(Text, Edit)>> {
    let invalid = |reason: String| Err(ErrorCode::INVALID_REQUEST.because(reason));
    if !take_repeated(&mut configs, |(key, ..)| key.clone()).is_empty() {
        return Err(ErrorCode::INVALID_REQUEST.because("the request names one setting twice"));
    }
    let edit = |(key, operation, value)| match (operation, value) {
        (DELETE, _) => Ok((key, Edit::Delete)),
        (SET, Some(value)) => Ok((key, Edit::Set(value))),
        (APPEND, Some(items)) => Ok((key, Edit::Append(items))),
        (SUBTRACT, Some(items)) => Ok((key, Edit::Subtract(items))),
        (_, None) => invalid(format!("the setting {key} has no value")),
        _ => invalid(format!("{operation} is no operation that {key} can take")),
    };
    configs.into_iter().map(edit).collect()
}

pub(super) fn refuse_all(requested: Vec<Requested>, error: ApiError) -> AlterConfigsResponse {
    response(
        requested
            .into_iter()
            .map(|(resource, _)| (resource, Err(error.clone()))),
    )
}

fn response(outcomes: impl IntoIterator<Item = (Resource, ApiResult<()>)>) -> AlterConfigsResponse {
    let result = |(resource, outcome): (Resource, ApiResult<()>)| {
        let (error_code, error_message) = error_fields(&outcome);
        AlterConfigsResourceResponse {
            error_code,
            error_message,
            resource_type: resource.kind,
            resource_name: resource.name,
        }
    };
    AlterConfigsResponse {
        throttle_time_ms: 0,
        responses: outcomes.into_iter().map(result).collect(),
    }
}
