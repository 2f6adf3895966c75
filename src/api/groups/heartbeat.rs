//! Heartbeat v0-4, which is also how a classic member learns of a rebalance.

use std::ops::RangeInclusive;

use super::common::pass_on;
use crate::api::{Api, Context};
use crate::broker::Broker;
use crate::protocol::messages::heartbeat::{HeartbeatRequest, HeartbeatResponse};
use crate::security::Target;
use crate::types::{ApiResult, ErrorCode, Operation};

impl Api for HeartbeatRequest {
    const VERSIONS: RangeInclusive<i16> = 0..=4;

    fn authorize(&self, context: &Context) -> ApiResult<()> {
        context
            .access
            .require(Operation::Read, Target::Group(&self.group_id))
    }

    async fn serve(self, broker: &impl Broker, context: &Context) -> HeartbeatResponse {
        if self.group_id.is_empty() {
            return self.refuse(context, ErrorCode::INVALID_GROUP_ID);
        }
        pass_on(self, broker, context).await
    }

    fn refuse(&self, _: &Context, code: ErrorCode) -> HeartbeatResponse {
        HeartbeatResponse {
            throttle_time_ms: 0,
            error_code: code,
        }
    }
}
