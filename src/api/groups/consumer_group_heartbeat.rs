//! ConsumerGroupHeartbeat v0-1: all of KIP-848's membership protocol.

use std::ops::RangeInclusive;
use std::sync::Arc;

use super::common::{ask, asked};
use crate::api::{Api, Context};
use crate::broker::Broker;
use crate::protocol::messages::consumer_group_heartbeat::{
    ConsumerGroupHeartbeatRequest, ConsumerGroupHeartbeatResponse,
};
use crate::security::Target;
use crate::types::{ApiError, ApiResult, ErrorCode, Operation};

impl Api for ConsumerGroupHeartbeatRequest {
    const VERSIONS: RangeInclusive<i16> = 0..=1;

    fn authorize(&self, context: &Context) -> ApiResult<()> {
        let access = &context.access;
        access.require(Operation::Read, Target::Group(&self.group_id))?;
        let mut topics = self.subscribed_topic_names.iter().flatten();
        topics.try_for_each(|name| access.require(Operation::Describe, Target::Topic(name)))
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
