//! The five APIs by which brokers ask a share coordinator. They differ only in a partition's data.

use std::ops::RangeInclusive;

use super::states::{key_of, run_all};
use crate::api::{Api, Context};
use crate::broker::Broker;
use crate::broker::share_state::StateData;
use crate::coordinator::share::StateRequest;
use crate::protocol::messages::*;
use crate::security::Target;
use crate::types::{ApiResult, ErrorCode, Operation, PartitionId};

macro_rules! state_apis {
    ($($module:ident::$request:ident,)*) => {$(
        impl Api for $module::$request {
            const VERSIONS: RangeInclusive<i16> = <$module::PartitionData>::VERSIONS;

            fn authorize(&self, context: &Context) -> ApiResult<()> {
                context.access.require(Operation::ClusterAction, Target::Cluster)
            }

            async fn serve(self, broker: &impl Broker, context: &Context) -> Self::Response {
                if self.group_id.is_empty() || self.topics.iter().any(|it| it.partitions.is_empty()) {
                    return Default::default();
                }
                let mut response = self.refuse(context, ErrorCode::NONE);
                let group_id = &self.group_id;
                let answers = self.topics.iter().flat_map(|topic| topic.partitions.iter().map(|data| {
                    let id = PartitionId { topic: topic.topic_id, index: data.partition };
                    broker.ask_share_coordinator(StateRequest(key_of(group_id, id), data.clone()))
                }));
                let results = response.results.iter_mut().flat_map(|it| &mut it.partitions);
                for (result, answer) in results.zip(run_all(answers).await) {
                    match answer {
                        Ok(answer) => *result = answer,
                        Err(error) => (result.error_code, result.error_message) = (error.code, error.reason),
                    }
                }
                response
            }

            fn refuse(&self, _: &Context, error_code: ErrorCode) -> Self::Response {
                let failed = |it: &$module::PartitionData| $module::PartitionResult {
                    partition: it.partition,
                    error_code,
                    ..Default::default()
                };
                let results = self.topics.iter().map(|it| $module::TopicResult {
                    topic_id: it.topic_id,
                    partitions: it.partitions.iter().map(failed).collect(),
                });
                Self::Response { results: results.collect() }
            }
        }
    )*};
}

state_apis! {
    delete_share_group_state::DeleteShareGroupStateRequest,
    initialize_share_group_state::InitializeShareGroupStateRequest,
    read_share_group_state::ReadShareGroupStateRequest,
    read_share_group_state_summary::ReadShareGroupStateSummaryRequest,
    write_share_group_state::WriteShareGroupStateRequest,
}
