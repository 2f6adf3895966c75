//! BrokerHeartbeat v0-2.

use std::ops::RangeInclusive;

use crate::api::{Api, Context, Listeners};
use crate::broker::Broker;
use crate::broker::quorum::Caller;
use crate::controller::BrokerHeartbeat;
use crate::protocol::messages::broker_heartbeat::{
    BrokerHeartbeatRequest, BrokerHeartbeatResponse,
};
use crate::security::Target;
use crate::types::{ApiResult, ErrorCode, Operation};

impl Api for BrokerHeartbeatRequest {
    const VERSIONS: RangeInclusive<i16> = 0..=2;
    const LISTENERS: Listeners = Listeners::Controller;

    fn authorize(&self, context: &Context) -> ApiResult<()> {
        (context.access).require(Operation::ClusterAction, Target::Cluster)
    }

    async fn serve(self, broker: &impl Broker, context: &Context) -> Self::Response {
        if let Some(quorum) = broker.quorum() {
            quorum.note_caller(context.client.address, Caller::Broker(self.broker_id));
        }
        let answer = broker.ask_controller(BrokerHeartbeat(self)).await;
        answer.unwrap_or_else(|error| refusal(error.code))
    }

    fn refuse(&self, _: &Context, code: ErrorCode) -> Self::Response {
        refusal(code)
    }
}

fn refusal(error_code: ErrorCode) -> BrokerHeartbeatResponse {
    BrokerHeartbeatResponse {
        error_code,
        ..Default::default()
    }
}
