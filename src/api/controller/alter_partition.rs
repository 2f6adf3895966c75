//! AlterPartition v2-3: a leader proposes new ISRs.

use std::ops::RangeInclusive;

use crate::api::{Api, Context, Listeners};
use crate::broker::Broker;
use crate::controller::AlterPartition;
use crate::protocol::messages::alter_partition::{AlterPartitionRequest, AlterPartitionResponse};
use crate::security::Target;
use crate::types::{ApiResult, ErrorCode, Operation};

impl Api for AlterPartitionRequest {
    const VERSIONS: RangeInclusive<i16> = 2..=3;
    const LISTENERS: Listeners = Listeners::Controller;

    fn authorize(&self, context: &Context) -> ApiResult<()> {
        (context.access).require(Operation::ClusterAction, Target::Cluster)
    }

    async fn serve(self, broker: &impl Broker, _: &Context) -> Self::Response {
        match broker.ask_controller(AlterPartition(self)).await {
            Ok(topics) => AlterPartitionResponse {
                topics,
                ..Default::default()
            },
            Err(error) => refusal(error.code),
        }
    }

    fn refuse(&self, _: &Context, code: ErrorCode) -> Self::Response {
        refusal(code)
    }
}

fn refusal(error_code: ErrorCode) -> AlterPartitionResponse {
    AlterPartitionResponse {
        error_code,
        ..Default::default()
    }
}
