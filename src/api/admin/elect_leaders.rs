//! ElectLeaders v0-2. This node already leads every partition, so no election is ever needed.

use std::ops::RangeInclusive;

use crate::api::{Api, Context};
use crate::broker::Broker;
use crate::protocol::messages::elect_leaders::{
    ElectLeadersRequest, ElectLeadersResponse, PartitionResult, ReplicaElectionResult,
    TopicPartitions,
};
use crate::security::Target;
use crate::types::{ApiError, ApiResult, ErrorCode, Operation};

const PREFERRED: i8 = 0;
const UNCLEAN: i8 = 1;

impl Api for ElectLeadersRequest {
    const VERSIONS: RangeInclusive<i16> = 0..=2;
    const IS_FOR_CONTROLLER: bool = true;

    fn authorize(&self, context: &Context) -> ApiResult<()> {
        context.access.require(Operation::Alter, Target::Cluster)
    }

    async fn serve(self, broker: &impl Broker, context: &Context) -> ElectLeadersResponse {
        let names_nothing = self.topic_partitions.as_ref().is_some_and(Vec::is_empty);
        if !matches!(self.election_type, PREFERRED | UNCLEAN) && !names_nothing {
            return self.refuse(context, ErrorCode::INVALID_REQUEST);
        }
        let image = broker.metadata();
        let Some(topics) = &self.topic_partitions else {
            // When asked about everything, Kafka leaves out the partitions that need no election.
            let topics = image.topics().map(|topic| ReplicaElectionResult {
                topic: topic.name.clone(),
                partition_result: Vec::new(),
            });
            return ElectLeadersResponse {
                replica_election_results: topics.collect(),
                ..ElectLeadersResponse::default()
            };
        };
        let not_needed = ErrorCode::ELECTION_NOT_NEEDED.because("the only node leads it already");
        let unknown = ErrorCode::UNKNOWN_TOPIC_OR_PARTITION.because("No such topic or partition.");
        response(topics, |name, index| {
            let partition = image
                .topic(name)
                .and_then(|topic| topic.partition_id(index));
            partition.map_or(&unknown, |_| &not_needed).clone()
        })
    }

    fn refuse(&self, _: &Context, error_code: ErrorCode) -> ElectLeadersResponse {
        let topics = self.topic_partitions.as_deref().unwrap_or_default();
        ElectLeadersResponse {
            error_code,
            ..response(topics, |_, _| error_code.into())
        }
    }
}

fn response(
    topics: &[TopicPartitions],
    answer: impl Fn(&str, i32) -> ApiError,
) -> ElectLeadersResponse {
    let topic = |wanted: &TopicPartitions| {
        let partition = |&partition_id: &i32| {
            let ApiError { code, reason } = answer(&wanted.topic, partition_id);
            PartitionResult {
                partition_id,
                error_code: code,
                error_message: reason,
            }
        };
        ReplicaElectionResult {
            topic: wanted.topic.clone(),
            partition_result: wanted.partitions.iter().map(partition).collect(),
        }
    };
    ElectLeadersResponse {
        replica_election_results: topics.iter().map(topic).collect(),
        ..ElectLeadersResponse::default()
    }
}
