//! ShareGroupHeartbeat v1: all of a share group's membership protocol.

use std::ops::RangeInclusive;
use std::sync::Arc;

use super::members::check_member_id;
use super::states::initialize;
use crate::api::common::require_feature;
use crate::api::groups::common::{ask, asked, authorize_member};
use crate::api::{Api, Context};
use crate::broker::Broker;
use crate::metadata::feature;
use crate::protocol::messages::share_group_heartbeat::*;
use crate::types::{ApiError, ApiResult, ErrorCode};

impl Api for ShareGroupHeartbeatRequest {
    const VERSIONS: RangeInclusive<i16> = 1..=1;

    fn authorize(&self, context: &Context) -> ApiResult<()> {
        authorize_member(
            &self.group_id,
            self.subscribed_topic_names.iter().flatten(),
            context,
        )
    }

    async fn serve(self, broker: &impl Broker, context: &Context) -> Self::Response {
        respond(self, broker, context).await.unwrap_or_else(refused)
    }

    fn refuse(&self, context: &Context, code: ErrorCode) -> Self::Response {
        refused(context.refusal(code))
    }
}

async fn respond(
    request: ShareGroupHeartbeatRequest,
    broker: &impl Broker,
    context: &Context,
) -> ApiResult<ShareGroupHeartbeatResponse> {
    require_feature(broker, feature::SHARE_GROUPS)?;
    check_member_id(&request.member_id)?;
    let group_id = request.group_id.clone();
    let answer = ask(broker, asked(Arc::new(request), context)).await?;
    // The member gets these partitions with a later heartbeat, which also tries again after a failure.
    if !answer.initialization.partitions.is_empty() {
        let owner = broker.clone();
        broker.spawn_as("share-state", async move {
            _ = initialize(&group_id, answer.initialization, false, &owner).await
        });
    }
    Ok(answer.response)
}

fn refused(refusal: ApiError) -> ShareGroupHeartbeatResponse {
    ShareGroupHeartbeatResponse {
        error_code: refusal.code,
        error_message: refusal.reason,
        ..Default::default()
    }
}
