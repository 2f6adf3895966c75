//! What the group APIs have in common.

use std::collections::BTreeSet;
use std::sync::Arc;

use crate::api::{Api, Context};
use crate::broker::lookup::{self, TopicKey};
use crate::broker::topic_creation::ensure_internal_topic;
use crate::broker::{Broker, Message};
use crate::coordinator::group::{GroupCoordinator, GroupRequest};
use crate::metadata::MetadataImage;
use crate::security::Target;
use crate::types::{
    ApiResult, ErrorCode, Handle, LeaderEpoch, Operation, PartitionId, Text, internal,
};

pub async fn ask<M: Message>(
    broker: &impl Broker,
    message: M,
) -> ApiResult<<GroupCoordinator as Handle<M>>::Output>
where
    GroupCoordinator: Handle<M>,
{
    ensure_internal_topic(broker, internal::OFFSETS).await?;
    broker.ask_group_coordinator(message).await
}

pub fn asked<R>(request: Arc<R>, context: &Context) -> GroupRequest<R> {
    GroupRequest {
        request,
        version: context.version,
        client: context.client.clone(),
        principal: context.principal.clone(),
    }
}

pub fn check_group_id(group_id: &Text) -> ApiResult<()> {
    match group_id.is_empty() {
        true => Err(ErrorCode::INVALID_GROUP_ID.into()),
        false => Ok(()),
    }
}

/// For a heartbeat that names `topics`.
pub fn authorize_member<'a>(
    group_id: &Text,
    mut topics: impl Iterator<Item = &'a Text>,
    context: &Context,
) -> ApiResult<()> {
    let access = &context.access;
    access.require(Operation::Read, Target::Group(group_id))?;
    topics.try_for_each(|name| access.require(Operation::Describe, Target::Topic(name)))
}

/// Leaves the whole reply to the coordinator.
pub async fn pass_on<R>(request: R, broker: &impl Broker, context: &Context) -> R::Response
where
    R: Api + serde::Serialize + Send + Sync,
    GroupCoordinator: Handle<GroupRequest<R>, Output = R::Response>,
{
    let request = Arc::new(request);
    let outcome = ask(broker, asked(request.clone(), context)).await;
    outcome.unwrap_or_else(|refusal| request.refuse(context, refusal.code))
}

/// A group's offsets in a topic are for those who may read it.
pub fn find_partition(
    image: &MetadataImage,
    context: &Context,
    topic: TopicKey<'_>,
    index: i32,
) -> Result<PartitionId, ErrorCode> {
    topic.require(Operation::Read, image, &context.access)?;
    lookup::find_partition(image, topic, index, LeaderEpoch::NONE).map(|(_, id)| id)
}

/// Splits off the items to ask the coordinator about. The rest have their codes already.
pub fn take_found<T>(items: impl Iterator<Item = Result<T, ErrorCode>>) -> (Vec<T>, Codes) {
    let mut found = Vec::new();
    let codes = items.map(|item| item.map(|item| found.push(item)).err());
    let codes = Codes(codes.collect());
    (found, codes)
}

/// A code for each item of a request, with gaps for the coordinator's.
pub struct Codes(Vec<Option<ErrorCode>>);

impl Codes {
    /// Returns a function that gives the codes one by one, in the request's order.
    pub fn fill(self, answer: Result<Vec<ErrorCode>, ErrorCode>) -> impl FnMut() -> ErrorCode {
        let otherwise = answer.as_ref().err().copied().unwrap_or_default();
        let mut answered = answer.into_iter().flatten();
        let mut known = self.0.into_iter();
        move || (known.next().flatten().or_else(|| answered.next())).unwrap_or(otherwise)
    }
}

/// Puts a reply in Kafka's order: unknown and denied partitions first, and their topics first.
pub fn unknown_first<T, P>(
    topics: impl Iterator<Item = T>,
    partitions_of: fn(&mut T) -> &mut Vec<P>,
    code_of: fn(&P) -> ErrorCode,
) -> Vec<T> {
    let is_known = |partition: &P| !lookup::is_set_aside(code_of(partition));
    let (mut first, mut last) = (Vec::new(), Vec::new());
    for mut topic in topics {
        let partitions = partitions_of(&mut topic);
        partitions.sort_by_key(is_known);
        match partitions.first().is_none_or(is_known) {
            true => last.push(topic),
            false => first.push(topic),
        }
    }
    first.extend(last);
    first
}

/// Or a small request could ask for a large group a million times over.
pub fn drop_repeats(group_ids: &mut Vec<Text>) {
    let mut seen = BTreeSet::new();
    group_ids.retain(|group_id| seen.insert(group_id.clone()));
}
