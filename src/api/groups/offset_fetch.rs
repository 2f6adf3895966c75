//! OffsetFetch v1-10: one group, and from v8 any number. From v10 topics go by id.
//!
//! From v7 a consumer can require stable offsets. It is then told to ask again for as long as an open
//! transaction could still change one (KIP-447).

use std::collections::BTreeSet;
use std::ops::RangeInclusive;

use super::common::ask;
use crate::api::{Api, Context};
use crate::broker::Broker;
use crate::coordinator::group::{Claim, GroupOffsets, ReadOffsets};
use crate::metadata::MetadataImage;
use crate::protocol::messages::offset_fetch::{
    OffsetFetchRequest, OffsetFetchRequestGroup, OffsetFetchRequestTopic, OffsetFetchResponse,
    OffsetFetchResponseGroup, OffsetFetchResponsePartition, OffsetFetchResponseTopic,
};
use crate::security::{Access, Target};
use crate::types::{ErrorCode, Offset, Operation, Text, TopicPartition};

const GROUP_ERROR_SINCE: i16 = 2;
const BATCHED_SINCE: i16 = 8;
const TOPIC_IDS_SINCE: i16 = 10;

impl Api for OffsetFetchRequest {
    const VERSIONS: RangeInclusive<i16> = 1..=10;

    async fn serve(self, broker: &impl Broker, context: &Context) -> OffsetFetchResponse {
        let mut groups = Vec::new();
        for group in wanted(&self, context) {
            groups.push(fetch(group, self.require_stable, broker, context).await);
        }
        respond(groups, context)
    }

    fn refuse(&self, context: &Context, code: ErrorCode) -> OffsetFetchResponse {
        let groups = wanted(self, context).into_iter();
        let groups = groups.map(|group| refused(group, code, context));
        respond(groups.collect(), context)
    }
}

/// Each group once, or a small request could ask for a large one a million times over.
fn wanted(request: &OffsetFetchRequest, context: &Context) -> Vec<OffsetFetchRequestGroup> {
    if context.version < BATCHED_SINCE {
        return vec![OffsetFetchRequestGroup {
            group_id: request.group_id.clone(),
            topics: request.topics.clone(),
            ..Default::default()
        }];
    }
    let mut seen = BTreeSet::new();
    let groups = request.groups.iter();
    (groups.filter(|group| seen.insert(&group.group_id)).cloned()).collect()
}

fn respond(mut groups: Vec<OffsetFetchResponseGroup>, context: &Context) -> OffsetFetchResponse {
    let only = groups.pop_if(|_| context.version < BATCHED_SINCE);
    let only = only.unwrap_or_default();
    OffsetFetchResponse {
        throttle_time_ms: 0,
        topics: only.topics,
        error_code: only.error_code,
        groups,
    }
}

async fn fetch(
    mut group: OffsetFetchRequestGroup,
    require_stable: bool,
    broker: &impl Broker,
    context: &Context,
) -> OffsetFetchResponseGroup {
    let access = &context.access;
    if let Err(denial) = access.require(Operation::Describe, Target::Group(&group.group_id)) {
        return refused(group, denial.code, context);
    }
    let (image, is_by_id) = (broker.metadata(), context.version >= TOPIC_IDS_SINCE);
    let mut seen = BTreeSet::new();
    for topic in group.topics.iter_mut().flatten() {
        if let Some(found) = image.topic_by_id(topic.topic_id).filter(|_| is_by_id) {
            topic.name = found.name.clone();
        }
        let (name, id) = (&topic.name, topic.topic_id);
        (topic.partition_indexes).retain(|index| seen.insert((name.clone(), id, *index)));
    }
    let partitions = seen.into_iter();
    let partitions = partitions.map(|(name, _, index)| TopicPartition::new(name, index));
    let is_member = group.member_id.is_some() || group.member_epoch >= 0;
    let read = ReadOffsets {
        group_id: group.group_id.clone(),
        claim: is_member.then(|| Claim {
            member_id: group.member_id.clone().unwrap_or_default(),
            instance_id: None,
            epoch: group.member_epoch,
        }),
        partitions: group.topics.is_some().then(|| partitions.collect()),
    };
    let offsets = match ask(broker, read).await {
        Ok(offsets) => offsets,
        Err(refusal) => return refused(group, refusal.code, context),
    };
    let topics = group
        .topics
        .unwrap_or_else(|| all_topics(&offsets, &image, access));
    let topics = answer_each(topics, |topic, index| {
        let partition = TopicPartition::new(topic.name.clone(), index);
        if is_by_id && topic.name.is_empty() {
            return no_offset(index, ErrorCode::UNKNOWN_TOPIC_ID);
        }
        if let Err(denial) = access.require(Operation::Describe, Target::Topic(&topic.name)) {
            return no_offset(index, denial.code);
        }
        if require_stable && offsets.pending.contains_key(&partition) {
            return no_offset(index, ErrorCode::UNSTABLE_OFFSET_COMMIT);
        }
        let Some(committed) = offsets.committed.get(&partition) else {
            return no_offset(index, ErrorCode::NONE);
        };
        OffsetFetchResponsePartition {
            partition_index: index,
            committed_offset: committed.offset,
            committed_leader_epoch: committed.leader_epoch,
            metadata: Some(committed.metadata.clone()),
            error_code: ErrorCode::NONE,
        }
    });
    OffsetFetchResponseGroup {
        group_id: group.group_id,
        topics,
        error_code: ErrorCode::NONE,
    }
}

fn all_topics(
    offsets: &GroupOffsets,
    image: &MetadataImage,
    access: &Access,
) -> Vec<OffsetFetchRequestTopic> {
    let partitions: Vec<_> = offsets.committed.keys().collect();
    let topics = partitions.chunk_by(|one, next| one.topic == next.topic);
    let topics = topics.filter_map(|partitions| {
        let topic = image.topic(&partitions[0].topic)?;
        let is_visible = access.allows(Operation::Describe, Target::Topic(&topic.name));
        is_visible.then(|| OffsetFetchRequestTopic {
            name: topic.name.clone(),
            topic_id: topic.id,
            partition_indexes: partitions.iter().map(|partition| partition.index).collect(),
        })
    });
    topics.collect()
}

fn refused(
    group: OffsetFetchRequestGroup,
    code: ErrorCode,
    context: &Context,
) -> OffsetFetchResponseGroup {
    let topics = group.topics.filter(|_| context.version < GROUP_ERROR_SINCE);
    OffsetFetchResponseGroup {
        group_id: group.group_id,
        topics: answer_each(topics.unwrap_or_default(), |_, index| {
            no_offset(index, code)
        }),
        error_code: code,
    }
}

fn answer_each(
    topics: Vec<OffsetFetchRequestTopic>,
    answer: impl Fn(&OffsetFetchRequestTopic, i32) -> OffsetFetchResponsePartition,
) -> Vec<OffsetFetchResponseTopic> {
    let topics = topics.into_iter().map(|topic| {
        let indexes = topic.partition_indexes.iter();
        OffsetFetchResponseTopic {
            partitions: indexes.map(|index| answer(&topic, *index)).collect(),
            name: topic.name,
            topic_id: topic.topic_id,
        }
    });
    topics.collect()
}

fn no_offset(partition_index: i32, error_code: ErrorCode) -> OffsetFetchResponsePartition {
    OffsetFetchResponsePartition {
        partition_index,
        committed_offset: Offset::NONE,
        metadata: Some(Text::default()),
        error_code,
        ..Default::default()
    }
}
