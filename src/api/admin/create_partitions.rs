//! CreatePartitions v0-3. The reply comes once the partitions can be written to.

use std::ops::RangeInclusive;

use super::common::{ask_for_each, take_repeated};
use crate::api::common::{error_fields, take_denied};
use crate::api::{Api, Context};
use crate::broker::Broker;
use crate::broker::topic_creation::disk_room;
use crate::controller::CreatePartitions;
use crate::metadata::quotas::Quota;
use crate::protocol::messages::create_partitions::{
    CreatePartitionsRequest, CreatePartitionsResponse, CreatePartitionsTopicResult,
};
use crate::security::Target;
use crate::types::{ApiResult, ErrorCode, Operation, Text};

impl Api for CreatePartitionsRequest {
    const VERSIONS: RangeInclusive<i16> = 0..=3;
    const IS_FOR_CONTROLLER: bool = true;

    async fn serve(self, broker: &impl Broker, context: &Context) -> CreatePartitionsResponse {
        let Self {
            mut topics,
            validate_only,
            ..
        } = self;
        let repeated = take_repeated(&mut topics, |topic| topic.name.clone());
        let duplicate =
            Err(ErrorCode::INVALID_REQUEST.because("the request names this topic twice"));
        let repeated = repeated.into_iter().map(|name| (name, duplicate.clone()));
        let denied = take_denied(&mut topics, |topic| {
            (context.access).require(Operation::Alter, Target::Topic(&topic.name))
        });
        let denied = denied
            .into_iter()
            .map(|(topic, denial)| (topic.name, Err(denial)));

        let names: Vec<Text> = topics.iter().map(|topic| topic.name.clone()).collect();
        let image = broker.metadata();
        let old_count = |name| image.topic(name).map_or(0, |it| it.partition_count());
        let added = Vec::from_iter(
            topics
                .iter()
                .map(|it| it.count.abs_diff(old_count(&it.name)) as usize),
        );
        let request = CreatePartitions {
            topics,
            validate_only,
            disk_room: disk_room(broker),
        };
        let outcomes = ask_for_each(broker, names.len(), request).await;
        let count = outcomes
            .iter()
            .zip(added)
            .filter(|it| it.0.is_ok())
            .map(|it| it.1)
            .sum();
        context.meter.count(Quota::Mutations, count, broker);
        response(
            repeated
                .chain(denied)
                .chain(names.into_iter().zip(outcomes)),
        )
    }

    fn timeout_ms(&self) -> Option<i32> {
        Some(self.timeout_ms)
    }

    fn refuse(&self, context: &Context, code: ErrorCode) -> CreatePartitionsResponse {
        response(
            self.topics
                .iter()
                .map(|topic| (topic.name.clone(), Err(context.refusal(code)))),
        )
    }
}

fn response(outcomes: impl Iterator<Item = (Text, ApiResult<()>)>) -> CreatePartitionsResponse {
    let result = |(name, outcome)| {
        let (error_code, error_message) = error_fields(&outcome);
        CreatePartitionsTopicResult {
            name,
            error_code,
            error_message,
        }
    };
    CreatePartitionsResponse {
        throttle_time_ms: 0,
        results: outcomes.map(result).collect(),
    }
}
