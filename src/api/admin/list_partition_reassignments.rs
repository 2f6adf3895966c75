//! ListPartitionReassignments v0.

use std::ops::RangeInclusive;

use crate::api::{Api, Context};
use crate::broker::Broker;
use crate::controller::ListPartitionReassignments;
use crate::protocol::messages::list_partition_reassignments::{
    ListPartitionReassignmentsRequest, ListPartitionReassignmentsResponse,
    ListPartitionReassignmentsTopics, OngoingPartitionReassignment, OngoingTopicReassignment,
};
use crate::security::Target;
use crate::types::{ApiResult, ErrorCode, Operation};

impl Api for ListPartitionReassignmentsRequest {
    const VERSIONS: RangeInclusive<i16> = 0..=0;
    const IS_FOR_CONTROLLER: bool = true;

    fn authorize(&self, context: &Context) -> ApiResult<()> {
        context.access.require(Operation::Describe, Target::Cluster)
    }

    async fn serve(self, broker: &impl Broker, context: &Context) -> Self::Response {
        let request = ListPartitionReassignments(self.topics.clone());
        match broker.ask_controller(request).await {
            Ok(topics) => ListPartitionReassignmentsResponse {
                topics,
                ..Default::default()
            },
            Err(refusal) => self.refuse(context, refusal.code),
        }
    }

    fn timeout_ms(&self) -> Option<i32> {
        Some(self.timeout_ms)
    }

    fn refuse(&self, context: &Context, error_code: ErrorCode) -> Self::Response {
        let partition = |&partition_index: &i32| OngoingPartitionReassignment {
            partition_index,
            ..Default::default()
        };
        let topic = |asked: &ListPartitionReassignmentsTopics| OngoingTopicReassignment {
            name: asked.name.clone(),
            partitions: asked.partition_indexes.iter().map(partition).collect(),
        };
        ListPartitionReassignmentsResponse {
            error_code,
            error_message: context.cause.clone(),
            topics: self.topics.iter().flatten().map(topic).collect(),
            ..ListPartitionReassignmentsResponse::default()
        }
    }
}
