//! AlterPartitionReassignments v0-1. Starts moving replicas, or with a null list cancels that.

use std::ops::RangeInclusive;

use crate::api::common::error_fields;
use crate::api::{Api, Context};
use crate::broker::Broker;
use crate::controller::AlterPartitionReassignments;
use crate::protocol::messages::alter_partition_reassignments::{
    AlterPartitionReassignmentsRequest, AlterPartitionReassignmentsResponse, ReassignablePartition,
    ReassignablePartitionResponse, ReassignableTopic, ReassignableTopicResponse,
};
use crate::security::Target;
use crate::types::{ApiResult, ErrorCode, Operation};

impl Api for AlterPartitionReassignmentsRequest {
    const VERSIONS: RangeInclusive<i16> = 0..=1;
    const IS_FOR_CONTROLLER: bool = true;

    fn authorize(&self, context: &Context) -> ApiResult<()> {
        context.access.require(Operation::Alter, Target::Cluster)
    }

    async fn serve(self, broker: &impl Broker, context: &Context) -> Self::Response {
        let request = AlterPartitionReassignments {
            topics: self.topics.clone(),
            allows_replication_factor_change: self.allow_replication_factor_change,
        };
        match broker.ask_controller(request).await {
            Ok(outcomes) => response(&self, outcomes.into_iter()),
            Err(refusal) => self.refuse(context, refusal.code),
        }
    }

    fn timeout_ms(&self) -> Option<i32> {
        Some(self.timeout_ms)
    }

    fn refuse(&self, context: &Context, error_code: ErrorCode) -> Self::Response {
        AlterPartitionReassignmentsResponse {
            error_code,
            error_message: context.cause.clone(),
            ..response(self, std::iter::repeat(Err(context.refusal(error_code))))
        }
    }
}

fn response(
    request: &AlterPartitionReassignmentsRequest,
    mut outcomes: impl Iterator<Item = ApiResult<()>>,
) -> AlterPartitionReassignmentsResponse {
    let topic = |topic: &ReassignableTopic| {
        let partition = |(partition, outcome): (&ReassignablePartition, _)| {
            let (error_code, error_message) = error_fields(&outcome);
            ReassignablePartitionResponse {
                partition_index: partition.partition_index,
                error_code,
                error_message,
            }
        };
        ReassignableTopicResponse {
            name: topic.name.clone(),
            partitions: topic
                .partitions
                .iter()
                .zip(&mut outcomes)
                .map(partition)
                .collect(),
        }
    };
    AlterPartitionReassignmentsResponse {
        allow_replication_factor_change: request.allow_replication_factor_change,
        responses: request.topics.iter().map(topic).collect(),
        ..AlterPartitionReassignmentsResponse::default()
    }
}
