//! AlterPartitionReassignments v0-1. The only place for a partition is where it already is.

use std::ops::RangeInclusive;

use super::common::error_fields;
use crate::api::{Api, Context};
use crate::broker::Broker;
use crate::controller::check_replicas;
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

    async fn serve(self, broker: &impl Broker, _: &Context) -> Self::Response {
        let (image, node_id) = (broker.metadata(), broker.config().node_id);
        let unknown = ErrorCode::UNKNOWN_TOPIC_OR_PARTITION.because("No such topic or partition.");
        response(&self, |name, partition| {
            let topic = image.topic(name);
            let id = topic.and_then(|topic| topic.partition_id(partition.partition_index));
            id.ok_or_else(|| unknown.clone())?;
            // A null list cancels a reassignment.
            let replicas = partition.replicas.as_ref();
            check_replicas(
                replicas.ok_or(ErrorCode::NO_REASSIGNMENT_IN_PROGRESS)?,
                node_id,
            )
        })
    }

    fn refuse(&self, _: &Context, error_code: ErrorCode) -> Self::Response {
        AlterPartitionReassignmentsResponse {
            error_code,
            ..response(self, |_, _| Err(error_code.into()))
        }
    }
}

fn response(
    request: &AlterPartitionReassignmentsRequest,
    answer: impl Fn(&str, &ReassignablePartition) -> ApiResult<()>,
) -> AlterPartitionReassignmentsResponse {
    let topic = |topic: &ReassignableTopic| {
        let partition = |partition: &ReassignablePartition| {
            let (error_code, error_message) = error_fields(&answer(&topic.name, partition));
            ReassignablePartitionResponse {
                partition_index: partition.partition_index,
                error_code,
                error_message,
            }
        };
        ReassignableTopicResponse {
            name: topic.name.clone(),
            partitions: topic.partitions.iter().map(partition).collect(),
        }
    };
    AlterPartitionReassignmentsResponse {
        allow_replication_factor_change: request.allow_replication_factor_change,
        responses: request.topics.iter().map(topic).collect(),
        ..AlterPartitionReassignmentsResponse::default()
    }
}
