//! AllocateProducerIds v0: a block of ids for a transaction coordinator to hand out.

use std::ops::RangeInclusive;

use crate::api::{Api, Context, Listeners};
use crate::broker::Broker;
use crate::controller::AllocateProducerIds;
use crate::protocol::messages::allocate_producer_ids::{
    AllocateProducerIdsRequest, AllocateProducerIdsResponse,
};
use crate::security::Target;
use crate::types::{ApiResult, ErrorCode, Operation};

impl Api for AllocateProducerIdsRequest {
    const VERSIONS: RangeInclusive<i16> = 0..=0;
    const LISTENERS: Listeners = Listeners::Controller;

    fn authorize(&self, context: &Context) -> ApiResult<()> {
        (context.access).require(Operation::ClusterAction, Target::Cluster)
    }

    async fn serve(self, broker: &impl Broker, _: &Context) -> Self::Response {
        let asker = Some((self.broker_id, self.broker_epoch));
        match broker.ask_controller(AllocateProducerIds(asker)).await {
            Ok(block) => AllocateProducerIdsResponse {
                producer_id_start: block.start,
                producer_id_len: (block.end - block.start) as i32,
                ..Default::default()
            },
            Err(error) => refusal(error.code),
        }
    }

    fn refuse(&self, _: &Context, code: ErrorCode) -> Self::Response {
        refusal(code)
    }
}

fn refusal(error_code: ErrorCode) -> AllocateProducerIdsResponse {
    AllocateProducerIdsResponse {
        error_code,
        ..Default::default()
    }
}
