//! IncrementalAlterConfigs v0-1: sets and removes single settings, and edits lists.

use std::ops::RangeInclusive;

use super::alter_configs::{Requested, alter, check_broker_settings, refuse_all};
use crate::api::{Api, Context};
use crate::broker::Broker;
use crate::metadata::Resource;
use crate::protocol::messages::incremental_alter_configs::IncrementalAlterConfigsRequest;
use crate::types::ErrorCode;

impl Api for IncrementalAlterConfigsRequest {
    const VERSIONS: RangeInclusive<i16> = 0..=1;
    const IS_FOR_CONTROLLER: bool = true;

    async fn serve(self, broker: &impl Broker, context: &Context) -> Self::Response {
        alter(broker, context, requested(&self), false, self.validate_only).await
    }

    fn answer_before_forwarding(
        &self,
        broker: &impl Broker,
        context: &Context,
    ) -> Option<Self::Response> {
        check_broker_settings(broker, context, requested(self), false)
    }

    fn refuse(&self, context: &Context, code: ErrorCode) -> Self::Response {
        refuse_all(requested(self), context.refusal(code))
    }
}

fn requested(request: &IncrementalAlterConfigsRequest) -> Vec<Requested> {
    let resources = request.resources.iter().map(|resource| {
        let configs = resource.configs.iter().cloned();
        let edits = configs.map(|config| (config.name, config.config_operation, config.value));
        (
            Resource::new(resource.resource_type, resource.resource_name.clone()),
            edits.collect(),
        )
    });
    resources.collect()
}
