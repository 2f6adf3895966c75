//! AlterShareGroupOffsets v0: sets where a group with no members starts, and forgets what it has read.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use super::states::initialize;
use crate::api::common::{error_fields, require_feature};
use crate::api::groups::common::{ask, check_group_id, find_partition};
use crate::api::{Api, Context};
use crate::broker::Broker;
use crate::broker::lookup::TopicKey;
use crate::coordinator::group::ResetShareOffsets;
use crate::metadata::feature;
use crate::protocol::messages::alter_share_group_offsets::*;
use crate::security::Target;
use crate::types::{ApiError, ApiResult, ErrorCode, Operation, TopicId};

impl Api for AlterShareGroupOffsetsRequest {
    const VERSIONS: RangeInclusive<i16> = 0..=0;

    fn authorize(&self, context: &Context) -> ApiResult<()> {
        (context.access).require(Operation::Read, Target::Group(&self.group_id))
    }

    async fn serve(self, broker: &impl Broker, context: &Context) -> Self::Response {
        respond(self, broker, context).await.unwrap_or_else(refused)
    }

    fn refuse(&self, context: &Context, code: ErrorCode) -> Self::Response {
        refused(context.refusal(code))
    }
}

async fn respond(
    request: AlterShareGroupOffsetsRequest,
    broker: &impl Broker,
    context: &Context,
) -> ApiResult<AlterShareGroupOffsetsResponse> {
    require_feature(broker, feature::SHARE_GROUPS)?;
    check_group_id(&request.group_id)?;
    let image = broker.metadata();
    let find = |topic: &RequestTopic, it: &RequestPartition| {
        find_partition(
            &image,
            context,
            TopicKey::Name(&topic.topic_name),
            it.partition_index,
        )
    };
    let mut offsets = BTreeMap::new();
    for topic in &request.topics {
        offsets.extend(
            topic
                .partitions
                .iter()
                .filter_map(|it| Some((find(topic, it).ok()?, it.start_offset))),
        );
    }
    let wanted = ask(
        broker,
        ResetShareOffsets(request.group_id.clone(), Vec::from_iter(offsets)),
    )
    .await?;
    let failures = initialize(&request.group_id, wanted, true, broker).await?;
    let responses = request.topics.iter().map(|topic| {
        let partitions = topic.partitions.iter().map(|it| {
            let found = find(topic, it).map_err(ApiError::from);
            let outcome = found.and_then(|id| failures.get(&id).cloned().map_or(Ok(()), Err));
            let (error_code, error_message) = error_fields(&outcome);
            ResponsePartition {
                partition_index: it.partition_index,
                error_code,
                error_message,
            }
        });
        ResponseTopic {
            topic_name: topic.topic_name.clone(),
            topic_id: image
                .topic(&topic.topic_name)
                .map_or(TopicId::ZERO, |it| it.id),
            partitions: partitions.collect(),
        }
    });
    Ok(AlterShareGroupOffsetsResponse {
        responses: responses.collect(),
        ..Default::default()
    })
}

fn refused(refusal: ApiError) -> AlterShareGroupOffsetsResponse {
    AlterShareGroupOffsetsResponse {
        error_code: refusal.code,
        error_message: refusal.reason,
        ..Default::default()
    }
}
