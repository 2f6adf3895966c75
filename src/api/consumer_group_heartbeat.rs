//! ConsumerGroupHeartbeat v0-1: all of KIP-848's membership protocol.

use std::ops::RangeInclusive;
use std::sync::Arc;

use super::groups::{ask, asked};
use super::{Api, Broker, Context};
use crate::protocol::messages::consumer_group_heartbeat::{
    ConsumerGroupHeartbeatRequest, ConsumerGroupHeartbeatResponse,
};
use crate::types::{ErrorCode, Refusal};

impl Api for ConsumerGroupHeartbeatRequest {
    const VERSIONS: RangeInclusive<i16> = 0..=1;

    async fn serve(self, broker: &impl Broker, context: &Context) -> Self::Response {
        let outcome = ask(broker, asked(Arc::new(self), context)).await;
        outcome.unwrap_or_else(refused)
    }

    fn refuse(&self, _: &Context, code: ErrorCode) -> Self::Response {
        refused(code.into())
    }
}

fn refused(refusal: Refusal) -> ConsumerGroupHeartbeatResponse {
    ConsumerGroupHeartbeatResponse {
        error_code: refusal.code,
        error_message: refusal.reason,
        ..Default::default()
    }
}
