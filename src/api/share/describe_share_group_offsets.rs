//! DescribeShareGroupOffsets v0-1: each partition's first unfinished record, and how many are left.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;

use super::states::{key_of, run_all};
use crate::api::common::require_feature;
use crate::api::groups::common::{ask, check_group_id};
use crate::api::{Api, Context};
use crate::broker::Broker;
use crate::broker::share_state::{ask_share_state, latest_offset};
use crate::coordinator::group::ListSharePartitions;
use crate::metadata::feature;
use crate::protocol::messages::describe_share_group_offsets::*;
use crate::protocol::messages::read_share_group_state_summary::PartitionData;
use crate::security::Target;
use crate::types::{
    ApiError, ApiResult, ErrorCode, LeaderEpoch, Offset, Operation, PartitionId, Text, TopicId,
};

impl Api for DescribeShareGroupOffsetsRequest {
    const VERSIONS: RangeInclusive<i16> = 0..=1;

    async fn serve(mut self, broker: &impl Broker, context: &Context) -> Self::Response {
        // Or a small request could ask for all of a large group a million times over.
        let mut seen = BTreeSet::new();
        self.groups
            .retain(|it| it.topics.is_some() || seen.insert(it.group_id.clone()));
        let mut response = Self::Response::default();
        for RequestGroup { group_id, topics } in self.groups {
            response.groups.push(
                match describe_group(&group_id, topics, broker, context).await {
                    Ok(topics) => ResponseGroup {
                        group_id,
                        topics,
                        ..Default::default()
                    },
                    Err(refusal) => refused(group_id, refusal),
                },
            );
        }
        response
    }

    fn refuse(&self, context: &Context, code: ErrorCode) -> Self::Response {
        let groups = self
            .groups
            .iter()
            .map(|it| refused(it.group_id.clone(), context.refusal(code)));
        DescribeShareGroupOffsetsResponse {
            throttle_time_ms: 0,
            groups: groups.collect(),
        }
    }
}

async fn describe_group(
    group_id: &Text,
    topics: Option<Vec<RequestTopic>>,
    broker: &impl Broker,
    context: &Context,
) -> ApiResult<Vec<ResponseTopic>> {
    require_feature(broker, feature::SHARE_GROUPS)?;
    let access = &context.access;
    access.require(Operation::Describe, Target::Group(group_id))?;
    check_group_id(group_id)?;
    let topics = match topics {
        Some(topics) => topics,
        None => (ask(broker, ListSharePartitions(group_id.clone()))
            .await?
            .into_iter())
        .filter(|it| access.allows(Operation::Describe, Target::Topic(&it.topic_name)))
        .map(|it| RequestTopic {
            topic_name: it.topic_name,
            partitions: it.partitions,
        })
        .collect(),
    };
    let mut described = Vec::new();
    for RequestTopic {
        topic_name,
        partitions,
    } in topics
    {
        let allowed = access.require(Operation::Describe, Target::Topic(&topic_name));
        let found = allowed.map(|()| broker.metadata().topic(&topic_name).map(|it| it.id));
        let describe = async |index| {
            let nothing = ResponsePartition {
                partition_index: index,
                start_offset: Offset::NONE,
                ..Default::default()
            };
            let outcome = match found.clone() {
                Ok(Some(topic)) => {
                    describe_partition(group_id, PartitionId { topic, index }, broker).await
                }
                other => other.map(|_| None),
            };
            match outcome {
                Ok(described) => described.unwrap_or(nothing),
                Err(error) => ResponsePartition {
                    error_code: error.code,
                    error_message: error.reason,
                    ..nothing
                },
            }
        };
        let partitions = run_all(partitions.into_iter().map(&describe)).await;
        described.push(ResponseTopic {
            topic_name,
            topic_id: found.ok().flatten().unwrap_or(TopicId::ZERO),
            partitions,
        });
    }
    described.sort_by_key(|it| it.topic_id == TopicId::ZERO);
    Ok(described)
}

/// `None` if there is no such partition.
async fn describe_partition(
    group_id: &Text,
    id: PartitionId,
    broker: &impl Broker,
) -> ApiResult<Option<ResponsePartition>> {
    if broker.metadata().partition(id).is_none() {
        return Ok(None);
    }
    let data = PartitionData {
        partition: id.index,
        leader_epoch: LeaderEpoch(0),
    };
    let state = ask_share_state(broker, key_of(group_id, id), data).await?;
    let lag = match state.start_offset >= Offset(0) && state.delivery_complete_count >= 0 {
        true => {
            latest_offset(broker, id).await?
                - (state.start_offset + state.delivery_complete_count.into())
        }
        false => -1,
    };
    Ok(Some(ResponsePartition {
        partition_index: id.index,
        start_offset: state.start_offset,
        leader_epoch: state.leader_epoch,
        lag,
        ..Default::default()
    }))
}

fn refused(group_id: Text, refusal: ApiError) -> ResponseGroup {
    ResponseGroup {
        group_id,
        error_code: refusal.code,
        error_message: refusal.reason,
        ..Default::default()
    }
}
