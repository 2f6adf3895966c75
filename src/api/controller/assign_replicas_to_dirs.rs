//! AssignReplicasToDirs v0: a broker says which of its directories hold its replicas.

use std::ops::RangeInclusive;

use crate::api::{Api, Context, Listeners};
use crate::broker::Broker;
use crate::controller::AssignReplicasToDirs;
use crate::protocol::messages::assign_replicas_to_dirs::{
    AssignReplicasToDirsRequest, AssignReplicasToDirsResponse,
};
use crate::security::Target;
use crate::types::{ApiResult, ErrorCode, Operation};

impl Api for AssignReplicasToDirsRequest {
    const VERSIONS: RangeInclusive<i16> = 0..=0;
    const LISTENERS: Listeners = Listeners::Controller;

    fn authorize(&self, context: &Context) -> ApiResult<()> {
        (context.access).require(Operation::ClusterAction, Target::Cluster)
    }

    async fn serve(self, broker: &impl Broker, _: &Context) -> Self::Response {
        match broker.ask_controller(AssignReplicasToDirs(self)).await {
            Ok(directories) => AssignReplicasToDirsResponse {
                directories,
                ..Default::default()
            },
            Err(error) => refusal(error.code),
        }
    }

    fn refuse(&self, _: &Context, code: ErrorCode) -> Self::Response {
        refusal(code)
    }
}

fn refusal(error_code: ErrorCode) -> AssignReplicasToDirsResponse {
    AssignReplicasToDirsResponse {
        error_code,
        ..Default::default()
    }
}
