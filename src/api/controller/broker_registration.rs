//! BrokerRegistration v0-4.

use std::ops::RangeInclusive;

use crate::api::{Api, Context, Listeners};
use crate::broker::Broker;
use crate::controller::RegisterBroker;
use crate::protocol::messages::broker_registration::{
    BrokerRegistrationRequest, BrokerRegistrationResponse,
};
use crate::security::Target;
use crate::types::{ApiResult, ErrorCode, Operation};

impl Api for BrokerRegistrationRequest {
    const VERSIONS: RangeInclusive<i16> = 0..=4;
    const LISTENERS: Listeners = Listeners::Controller;

    fn authorize(&self, context: &Context) -> ApiResult<()> {
        (context.access).require(Operation::ClusterAction, Target::Cluster)
    }

    async fn serve(self, broker: &impl Broker, _: &Context) -> Self::Response {
        let (id, cluster_id) = (self.broker_id, broker.environment().cluster_id());
        let answer = match self.cluster_id == cluster_id {
            _ if cluster_id.is_empty() => Err(ErrorCode::NOT_CONTROLLER.into()),
            true => broker.ask_controller(RegisterBroker(self)).await,
            false => Err(ErrorCode::INCONSISTENT_CLUSTER_ID.because(format!(
                "it belongs to cluster {}, and this is {cluster_id}",
                self.cluster_id
            ))),
        };
        match answer {
            Ok(broker_epoch) => BrokerRegistrationResponse {
                broker_epoch,
                ..Default::default()
            },
            Err(error) => {
                // The reply has no room for the reason. A broker tells of the others itself, and asks again.
                if !matches!(
                    error.code,
                    ErrorCode::NOT_CONTROLLER | ErrorCode::DUPLICATE_BROKER_REGISTRATION
                ) {
                    let line = format!("refused to register broker {id}: {error}");
                    tracing::warn!(actor = "controller", event = "broker.refused", "{line}");
                }
                refusal(error.code)
            }
        }
    }

    fn refuse(&self, _: &Context, code: ErrorCode) -> Self::Response {
        refusal(code)
    }
}

fn refusal(error_code: ErrorCode) -> BrokerRegistrationResponse {
    BrokerRegistrationResponse {
        error_code,
        ..Default::default()
    }
}
