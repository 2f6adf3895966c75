//! UnregisterBroker v0, for a broker that will not come back.

use std::ops::RangeInclusive;

use crate::api::common::error_fields;
use crate::api::{Api, Context};
use crate::broker::Broker;
use crate::controller::UnregisterBroker;
use crate::protocol::messages::unregister_broker::*;
use crate::security::Target;
use crate::types::{ApiResult, ErrorCode, Operation};

impl Api for UnregisterBrokerRequest {
    const VERSIONS: RangeInclusive<i16> = 0..=0;
    const IS_FOR_CONTROLLER: bool = true;

    fn authorize(&self, context: &Context) -> ApiResult<()> {
        context.access.require(Operation::Alter, Target::Cluster)
    }

    async fn serve(self, broker: &impl Broker, _: &Context) -> UnregisterBrokerResponse {
        if broker.quorum().is_none() {
            let reason = "a lone broker keeps no registrations";
            return response(Err(ErrorCode::BROKER_ID_NOT_REGISTERED.because(reason)));
        }
        let broker_id = self.broker_id;
        response(broker.ask_controller(UnregisterBroker { broker_id }).await)
    }

    fn refuse(&self, context: &Context, code: ErrorCode) -> UnregisterBrokerResponse {
        response(Err(context.refusal(code)))
    }
}

fn response(outcome: ApiResult<()>) -> UnregisterBrokerResponse {
    let (error_code, error_message) = error_fields(&outcome);
    UnregisterBrokerResponse {
        throttle_time_ms: 0,
        error_code,
        error_message,
    }
}
