//! ConsumerGroupHeartbeat v0-1: all of KIP-848's membership protocol.

use std::ops::RangeInclusive;
use std::sync::Arc;

use super::common::{ask, asked, authorize_member};
use crate::api::{Api, Context};
use crate::broker::Broker;
use crate::protocol::messages::consumer_group_heartbeat::{
    ConsumerGroupHeartbeatRequest, ConsumerGroupHeartbeatResponse,
};
use crate::types::{ApiError, ApiResult, ErrorCode};

impl Api for ConsumerGroupHeartbeatRequest {
    const VERSIONS: RangeInclusive<i16> = 0..=1;

    fn authorize(&self, context: &Context) -> ApiResult<()> {
        authorize_member(
            &self.group_id,
            self.subscribed_topic_names.iter().flatten(),
            context,
        )
    }

    async fn serve(self, broker: &impl Broker, context: &Context) -> Self::Response {
        let outcome = ask(broker, asked(Arc::new(self), context)).await;
        outcome.unwrap_or_else(refused)
    }

    fn refuse(&self, _: &Context, code: ErrorCode) -> Self::Response {
        refused(code.into())
    }
}

fn refused(refusal: ApiError) -> ConsumerGroupHeartbeatResponse {
    ConsumerGroupHeartbeatResponse {
        error_code: refusal.code,
        error_message: refusal.reason,
        ..Default::default()
    }
}
