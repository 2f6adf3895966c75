//! ListConfigResources v0-1: what DescribeConfigs can be asked about. Version 0 lists only
//! subscriptions to client metrics, and Klamm has none.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;

use crate::api::{Api, Context};
use crate::broker::Broker;
use crate::metadata::Resource;
use crate::protocol::messages::list_config_resources::{
    ConfigResource, ListConfigResourcesRequest, ListConfigResourcesResponse,
};
use crate::security::Target;
use crate::types::{ApiResult, ErrorCode, Operation, Text};

impl Api for ListConfigResourcesRequest {
    const VERSIONS: RangeInclusive<i16> = 0..=1;

    fn authorize(&self, context: &Context) -> ApiResult<()> {
        context
            .access
            .require(Operation::DescribeConfigs, Target::Cluster)
    }

    async fn serve(self, broker: &impl Broker, context: &Context) -> Self::Response {
        let kinds: BTreeSet<i8> = match &self.resource_types[..] {
            _ if context.version == 0 => [Resource::CLIENT_METRICS].into(),
            [] => [
                Resource::TOPIC,
                Resource::BROKER,
                Resource::BROKER_LOGGER,
                Resource::GROUP,
            ]
            .into(),
            kinds => kinds.iter().copied().collect(),
        };
        let image = broker.metadata();
        let mut response = ListConfigResourcesResponse::default();
        for resource_type in kinds {
            let names: Vec<Text> = match resource_type {
                Resource::TOPIC => image.topics().map(|topic| topic.name.clone()).collect(),
                Resource::BROKER | Resource::BROKER_LOGGER => {
                    vec![broker.config().node_id.to_string().into()]
                }
                Resource::GROUP => image.groups_with_settings().cloned().collect(),
                Resource::CLIENT_METRICS => Vec::new(),
                _ => return self.refuse(context, ErrorCode::UNSUPPORTED_VERSION),
            };
            let resource = |resource_name| ConfigResource {
                resource_name,
                resource_type,
            };
            response
                .config_resources
                .extend(names.into_iter().map(resource));
        }
        response
    }

    fn refuse(&self, _: &Context, error_code: ErrorCode) -> Self::Response {
        ListConfigResourcesResponse {
            error_code,
            ..ListConfigResourcesResponse::default()
        }
    }
}
