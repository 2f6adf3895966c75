//! StreamsGroupHeartbeat v0-1: a streams group's membership protocol, and its internal topics.

use std::ops::RangeInclusive;
use std::sync::Arc;

use super::common::{ask, asked, authorize_member};
use crate::api::common::require_feature;
use crate::api::{Api, Context};
use crate::broker::Broker;
use crate::broker::topic_creation::create_topics;
use crate::metadata::{check_topic_name, feature};
use crate::protocol::messages::create_topics::CreatableTopic;
use crate::protocol::messages::streams_group_heartbeat::*;
use crate::security::Target;
use crate::types::{ApiError, ApiResult, ErrorCode, Operation, Text, internal};

impl Api for StreamsGroupHeartbeatRequest {
    const VERSIONS: RangeInclusive<i16> = 0..=1;

    fn authorize(&self, context: &Context) -> ApiResult<()> {
        authorize_member(&self.group_id, topics_of(self), context)
    }

    async fn serve(self, broker: &impl Broker, context: &Context) -> Self::Response {
        respond(self, broker, context).await.unwrap_or_else(refused)
    }

    fn refuse(&self, context: &Context, code: ErrorCode) -> Self::Response {
        refused(context.refusal(code))
    }
}

fn topics_of(request: &StreamsGroupHeartbeatRequest) -> impl Iterator<Item = &Text> {
    request
        .topology
        .iter()
        .flat_map(|it| &it.subtopologies)
        .flat_map(|it| {
            let changelogs = it.state_changelog_topics.iter().map(|it| &it.name);
            it.inputs()
                .chain(&it.repartition_sink_topics)
                .chain(changelogs)
        })
}

async fn respond(
    request: StreamsGroupHeartbeatRequest,
    broker: &impl Broker,
    context: &Context,
) -> ApiResult<StreamsGroupHeartbeatResponse> {
    require_feature(broker, feature::STREAMS_GROUPS)?;
    if let Some(name) =
        topics_of(&request).find(|it| internal::is_internal(it) || check_topic_name(it).is_err())
    {
        return Err(ErrorCode::STREAMS_INVALID_TOPOLOGY
            .because(format!("no topology can use a topic named {name:.300?}")));
    }
    let mut answer = ask(broker, asked(Arc::new(request), context)).await?;
    if !answer.missing_topics.is_empty()
        && let Err(problem) = create(answer.missing_topics, broker, context).await
    {
        let statuses = answer.response.status.iter_mut().flatten();
        for status in statuses.filter(|it| it.status_code == MISSING_INTERNAL_TOPICS) {
            status.status_detail = format!("{}; {problem}", status.status_detail).into();
        }
    }
    Ok(answer.response)
}

/// In the member's name. Returns the first problem.
async fn create(
    topics: Vec<CreatableTopic>,
    broker: &impl Broker,
    context: &Context,
) -> Result<(), Text> {
    let names = Vec::from_iter(topics.iter().map(|it| it.name.clone()));
    let problem = |name, error| Text::from(format!("{name} cannot be created: {error}"));
    for name in &names {
        let allowed = (context.access).require_either(
            Operation::Create,
            Operation::Create,
            Target::Topic(name),
        );
        allowed.map_err(|it| problem(name, it))?;
    }
    let outcomes = create_topics(broker, topics, Some(context.sender())).await;
    let outcomes = outcomes.map_err(|it| problem(&names[0], it))?;
    names
        .iter()
        .zip(outcomes)
        .try_for_each(|(name, outcome)| match outcome {
            Err(error) if error.code != ErrorCode::TOPIC_ALREADY_EXISTS => {
                Err(problem(name, error))
            }
            _ => Ok(()),
        })
}

fn refused(refusal: ApiError) -> StreamsGroupHeartbeatResponse {
    StreamsGroupHeartbeatResponse {
        error_code: refusal.code,
        error_message: refusal.reason,
        ..Default::default()
    }
}
