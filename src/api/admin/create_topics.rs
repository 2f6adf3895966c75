//! CreateTopics v2-7. The reply comes once the topics are on disk and can be written to.

use std::ops::RangeInclusive;
use std::sync::Arc;

use super::common::{ask_for_each, take_repeated};
use crate::api::common::{error_fields, take_denied};
use crate::api::{Api, Context};
use crate::broker::Broker;
use crate::broker::config_describer::Describer;
use crate::broker::topic_creation::disk_room;
use crate::controller::CreateTopics;
use crate::metadata::Topic;
use crate::metadata::quotas::Quota;
use crate::protocol::messages::create_topics::{
    CreatableTopicConfigs, CreatableTopicResult, CreateTopicsRequest, CreateTopicsResponse,
};
use crate::security::Target;
use crate::types::{ApiResult, ErrorCode, Operation, Text};

impl Api for CreateTopicsRequest {
    const VERSIONS: RangeInclusive<i16> = 2..=7;
    const IS_FOR_CONTROLLER: bool = true;

    async fn serve(self, broker: &impl Broker, context: &Context) -> CreateTopicsResponse {
        let Self {
            mut topics,
            validate_only,
            ..
        } = self;
        let repeated = take_repeated(&mut topics, |topic| topic.name.clone());
        let access = &context.access;
        let denied = take_denied(&mut topics, |topic| {
            access.require_either(
                Operation::Create,
                Operation::Create,
                Target::Topic(&topic.name),
            )
        });
        let denied = denied
            .into_iter()
            .map(|(topic, denial)| (topic.name, Err(denial)));
        let names: Vec<Text> = topics.iter().map(|topic| topic.name.clone()).collect();
        let outcomes = ask_for_each(
            broker,
            names.len(),
            CreateTopics {
                topics,
                validate_only,
                disk_room: disk_room(broker),
            },
        )
        .await;

        let count = outcomes
            .iter()
            .flatten()
            .map(|it| it.partitions.len())
            .sum();
        context.meter.count(Quota::Mutations, count, broker);
        let duplicate =
            Err(ErrorCode::INVALID_REQUEST.because("the request names this topic twice"));
        let repeated = repeated.into_iter().map(|name| (name, duplicate.clone()));
        let image = broker.metadata();
        let describer = Describer::new(broker.config(), &image);
        let outcomes = names
            .into_iter()
            .zip(outcomes)
            .chain(repeated)
            .chain(denied);
        let result = |(name, outcome): (Text, ApiResult<Arc<Topic>>)| match &outcome {
            Ok(topic) if access.allows(Operation::DescribeConfigs, Target::Topic(&name)) => {
                created(topic, &describer)
            }
            Ok(topic) => CreatableTopicResult {
                topic_id: topic.id,
                topic_config_error_code: ErrorCode::TOPIC_AUTHORIZATION_FAILED,
                ..failed(name, (ErrorCode::NONE, None))
            },
            Err(_) => failed(name, error_fields(&outcome)),
        };
        CreateTopicsResponse {
            throttle_time_ms: 0,
            topics: outcomes.map(result).collect(),
        }
    }

    fn timeout_ms(&self) -> Option<i32> {
        Some(self.timeout_ms)
    }

    fn refuse(&self, context: &Context, code: ErrorCode) -> CreateTopicsResponse {
        let topics = self.topics.iter();
        CreateTopicsResponse {
            throttle_time_ms: 0,
            topics: topics
                .map(|topic| failed(topic.name.clone(), (code, context.cause.clone())))
                .collect(),
        }
    }
}

fn created(topic: &Topic, describer: &Describer) -> CreatableTopicResult {
    let settings = describer.topic(topic).into_iter();
    let configs = settings.map(|setting| CreatableTopicConfigs {
        // Unlike DescribeConfigs, Kafka repeats a value here exactly as it was sent.
        value: topic
            .overrides
            .get(&setting.name)
            .cloned()
            .or(setting.value),
        name: setting.name,
        read_only: setting.read_only,
        config_source: setting.config_source,
        is_sensitive: setting.is_sensitive,
    });
    CreatableTopicResult {
        name: topic.name.clone(),
        topic_id: topic.id,
        num_partitions: topic.partition_count(),
        replication_factor: topic.partition(0).map_or(1, |it| it.replicas.len() as i16),
        configs: Some(configs.collect()),
        ..CreatableTopicResult::default()
    }
}

fn failed(
    name: Text,
    (error_code, error_message): (ErrorCode, Option<Text>),
) -> CreatableTopicResult {
    CreatableTopicResult {
        name,
        error_code,
        error_message,
        configs: Some(Vec::new()),
        ..CreatableTopicResult::default()
    }
}
