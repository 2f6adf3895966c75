//! DescribeConfigs v1-4: the settings of topics, groups and this broker, with sources and synonyms.

use std::ops::RangeInclusive;

use super::common::settings_target;
use crate::api::common::error_fields;
use crate::api::{Api, Context, Listeners};
use crate::broker::Broker;
use crate::broker::config_describer::Describer;
use crate::metadata::{MetadataImage, Resource, check_topic_name};
use crate::protocol::messages::describe_configs::{
    DescribeConfigsRequest, DescribeConfigsResource, DescribeConfigsResourceResult as Described,
    DescribeConfigsResponse, DescribeConfigsResult,
};
use crate::types::{ApiResult, ErrorCode, Operation};

/// A request may name one resource any number of times, and each answer is far larger than that
/// name. This is room for about 25,000 topics.
const REPLY_MAX_BYTES: usize = 128 << 20;

impl Api for DescribeConfigsRequest {
    const VERSIONS: RangeInclusive<i16> = 1..=4;
    const LISTENERS: Listeners = Listeners::Both;

    async fn serve(self, broker: &impl Broker, context: &Context) -> DescribeConfigsResponse {
        let (image, config) = (broker.metadata(), broker.config());
        let describer = Describer::new(config, &image);
        let mut response = DescribeConfigsResponse::default();
        let (mut size_bytes, mut denied) = (0, Vec::new());
        for resource in &self.resources {
            let target = settings_target(resource.resource_type, &resource.resource_name);
            if let Err(denial) = context.access.require(Operation::DescribeConfigs, target) {
                denied.push(result(resource, Err(denial)));
                continue;
            }
            let mut outcome = describe(resource, &describer, &image, config.node_id);
            if let Ok(settings) = &mut outcome {
                size_bytes += settings.iter().map(memory_bytes).sum::<usize>();
                trim(settings, resource, &self);
            }
            if size_bytes > REPLY_MAX_BYTES {
                return self.refuse(context, ErrorCode::POLICY_VIOLATION);
            }
            response.results.push(result(resource, outcome));
        }
        response.results.extend(denied);
        response
    }

    fn refuse(&self, _: &Context, code: ErrorCode) -> DescribeConfigsResponse {
        let resources = self.resources.iter();
        DescribeConfigsResponse {
            throttle_time_ms: 0,
            results: resources
                .map(|resource| result(resource, Err(code.into())))
                .collect(),
        }
    }
}

fn describe(
    resource: &DescribeConfigsResource,
    describer: &Describer,
    image: &MetadataImage,
    node_id: i32,
) -> ApiResult<Vec<Described>> {
    let name = &*resource.resource_name;
    let is_this_broker = name.parse() == Ok(node_id);
    let reason = match resource.resource_type {
        Resource::TOPIC => {
            check_topic_name(name)?;
            let topic = image.topic(name);
            return Ok(describer.topic(topic.ok_or(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION)?));
        }
        Resource::BROKER if name.is_empty() => return Ok(describer.every_broker()),
        Resource::BROKER if is_this_broker => return Ok(describer.broker()),
        Resource::BROKER_LOGGER if is_this_broker => return Ok(Vec::new()),
        Resource::BROKER | Resource::BROKER_LOGGER => {
            format!("this is node {node_id}, not node {name}")
        }
        Resource::GROUP if !name.is_empty() => return Ok(describer.group(&resource.resource_name)),
        Resource::CLIENT_METRICS if !name.is_empty() => return Ok(Vec::new()),
        Resource::GROUP | Resource::CLIENT_METRICS => "the resource needs a name".into(),
        kind => format!("there is no resource of type {kind}"),
    };
    Err(ErrorCode::INVALID_REQUEST.because(reason))
}

fn memory_bytes(setting: &Described) -> usize {
    let value_bytes = setting.value.as_deref().map_or(0, str::len);
    size_of::<Described>() + (setting.name.len() + value_bytes) * (1 + setting.synonyms.len())
}

/// Leaves only what was asked for. An empty list of keys asks for all.
fn trim(
    settings: &mut Vec<Described>,
    resource: &DescribeConfigsResource,
    request: &DescribeConfigsRequest,
) {
    let keys = resource.configuration_keys.as_deref().unwrap_or_default();
    settings.retain(|setting| keys.is_empty() || keys.contains(&setting.name));
    for setting in settings {
        if !request.include_synonyms {
            setting.synonyms = Vec::new();
        }
        if !request.include_documentation {
            setting.documentation = None;
        }
    }
}

fn result(
    resource: &DescribeConfigsResource,
    outcome: ApiResult<Vec<Described>>,
) -> DescribeConfigsResult {
    let (error_code, error_message) = error_fields(&outcome);
    DescribeConfigsResult {
        error_code,
        error_message: Some(error_message.unwrap_or_default()),
        resource_type: resource.resource_type,
        resource_name: resource.resource_name.clone(),
        configs: outcome.unwrap_or_default(),
    }
}
