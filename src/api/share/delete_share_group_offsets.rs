//! DeleteShareGroupOffsets v0: a group with no members forgets all that it has read of some topics.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;

use super::states::delete;
use crate::api::common::{error_fields, require_feature};
use crate::api::groups::common::{ask, check_group_id, find_partition};
use crate::api::{Api, Context};
use crate::broker::Broker;
use crate::broker::lookup::TopicKey;
use crate::coordinator::group::DeleteShareOffsets;
use crate::metadata::feature;
use crate::protocol::messages::delete_share_group_offsets::*;
use crate::security::Target;
use crate::types::{ApiError, ApiResult, ErrorCode, Operation};

impl Api for DeleteShareGroupOffsetsRequest {
    const VERSIONS: RangeInclusive<i16> = 0..=0;

    fn authorize(&self, context: &Context) -> ApiResult<()> {
        (context.access).require(Operation::Delete, Target::Group(&self.group_id))
    }

    async fn serve(self, broker: &impl Broker, context: &Context) -> Self::Response {
        respond(self, broker, context).await.unwrap_or_else(refused)
    }

    fn refuse(&self, context: &Context, code: ErrorCode) -> Self::Response {
        refused(context.refusal(code))
    }
}

async fn respond(
    request: DeleteShareGroupOffsetsRequest,
    broker: &impl Broker,
    context: &Context,
) -> ApiResult<DeleteShareGroupOffsetsResponse> {
    require_feature(broker, feature::SHARE_GROUPS)?;
    check_group_id(&request.group_id)?;
    let image = broker.metadata();
    let find = |it: &RequestTopic| {
        find_partition(&image, context, TopicKey::Name(&it.topic_name), 0).map(|it| it.topic)
    };
    let topics = request.topics.iter().flat_map(find).collect();
    let partitions = ask(broker, DeleteShareOffsets(request.group_id.clone(), topics)).await?;
    let failures = delete(&request.group_id, &partitions, broker).await?;
    let read = BTreeSet::from_iter(partitions.iter().map(|it| it.topic));
    let responses = request.topics.iter().map(|topic| {
        let outcome = find(topic)
            .map_err(ApiError::from)
            .and_then(|id| match read.contains(&id) {
                true => failures.get(&id).cloned().map_or(Ok(id), Err),
                false => Err(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION
                    .because("the group has no offsets in this topic")),
            });
        let (error_code, error_message) = error_fields(&outcome);
        ResponseTopic {
            topic_name: topic.topic_name.clone(),
            topic_id: outcome.unwrap_or_default(),
            error_code,
            error_message,
        }
    });
    let mut responses = Vec::from_iter(responses);
    responses.sort_by_key(|it| it.error_code.is_error());
    Ok(DeleteShareGroupOffsetsResponse {
        responses,
        ..Default::default()
    })
}

fn refused(refusal: ApiError) -> DeleteShareGroupOffsetsResponse {
    DeleteShareGroupOffsetsResponse {
        error_code: refusal.code,
        error_message: refusal.reason,
        ..Default::default()
    }
}
