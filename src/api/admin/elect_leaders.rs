//! ElectLeaders v0-2. Elects preferred leaders, or unclean ones where there is none.

use std::ops::RangeInclusive;

use crate::api::common::error_fields;
use crate::api::{Api, Context};
use crate::broker::Broker;
use crate::controller::{ElectLeaders, Election};
use crate::protocol::messages::elect_leaders::{
    ElectLeadersRequest, ElectLeadersResponse, PartitionResult, ReplicaElectionResult,
};
use crate::security::Target;
use crate::types::{ApiResult, ErrorCode, Operation, Text};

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
        let election = match self.election_type {
            PREFERRED => Election::Preferred,
            UNCLEAN => Election::Unclean,
            _ if names_nothing => return ElectLeadersResponse::default(),
            _ => return self.refuse(context, ErrorCode::INVALID_REQUEST),
        };
        let topics = self.topic_partitions.clone();
        match broker
            .ask_controller(ElectLeaders { election, topics })
            .await
        {
            Ok(outcomes) => response(outcomes.into_iter()),
            Err(refusal) => self.refuse(context, refusal.code),
        }
    }

    fn timeout_ms(&self) -> Option<i32> {
        Some(self.timeout_ms)
    }

    fn refuse(&self, context: &Context, error_code: ErrorCode) -> ElectLeadersResponse {
        let refused = self.topic_partitions.iter().flatten().map(|it| {
            let refuse = |index: &i32| (*index, Err(context.refusal(error_code)));
            (it.topic.clone(), it.partitions.iter().map(refuse).collect())
        });
        ElectLeadersResponse {
            error_code,
            ..response(refused)
        }
    }
}

fn response(
    outcomes: impl Iterator<Item = (Text, Vec<(i32, ApiResult<()>)>)>,
) -> ElectLeadersResponse {
    let partition = |(partition_id, outcome)| {
        let (error_code, error_message) = error_fields(&outcome);
        PartitionResult {
            partition_id,
            error_code,
            error_message,
        }
    };
    let topics = outcomes.map(|(topic, partitions)| ReplicaElectionResult {
        topic,
        partition_result: partitions.into_iter().map(partition).collect(),
    });
    ElectLeadersResponse {
        replica_election_results: topics.collect(),
        ..ElectLeadersResponse::default()
    }
}
