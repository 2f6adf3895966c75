//! DeleteTopics v1-6: by name, and from v6 by id.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;

use super::common::{ask_for_each, take_repeated};
use crate::api::common::error_fields;
use crate::api::{Api, Context};
use crate::broker::Broker;
use crate::controller::DeleteTopics;
use crate::metadata::MetadataImage;
use crate::metadata::quotas::Quota;
use crate::protocol::messages::delete_topics::{
    DeletableTopicResult, DeleteTopicsRequest, DeleteTopicsResponse,
};
use crate::security::{Access, Target};
use crate::types::{ApiResult, ErrorCode, Operation, Text, TopicId};

const DELETION_DISABLED_SINCE: i16 = 3;

/// A topic as the request names it.
type Named = (Option<Text>, TopicId);

impl Api for DeleteTopicsRequest {
    const VERSIONS: RangeInclusive<i16> = 1..=6;
    const IS_FOR_CONTROLLER: bool = true;

    async fn serve(self, broker: &impl Broker, context: &Context) -> DeleteTopicsResponse {
        if !broker.config().delete_topic_enable {
            let code = match context.version {
                DELETION_DISABLED_SINCE.. => ErrorCode::TOPIC_DELETION_DISABLED,
                _ => ErrorCode::INVALID_REQUEST,
            };
            return self.refuse(context, code);
        }
        let image = broker.metadata();
        let (found, mut responses) = resolve(named(&self).collect(), &image, &context.access);
        let topics = found.keys().filter_map(|it| image.topic_by_id(*it));
        (context.meter).count(
            Quota::Mutations,
            topics.map(|it| it.partitions.len()).sum(),
            broker,
        );
        let request = DeleteTopics(found.keys().copied().collect());
        let outcomes = ask_for_each(broker, found.len(), request).await;
        let deleted = found.into_iter().zip(outcomes);
        responses.extend(deleted.map(|((id, name), outcome)| result((Some(name), id), outcome)));
        DeleteTopicsResponse {
            throttle_time_ms: 0,
            responses,
        }
    }

    fn timeout_ms(&self) -> Option<i32> {
        Some(self.timeout_ms)
    }

    fn refuse(&self, context: &Context, code: ErrorCode) -> DeleteTopicsResponse {
        DeleteTopicsResponse {
            throttle_time_ms: 0,
            responses: named(self)
                .map(|topic| result(topic, Err(context.refusal(code))))
                .collect(),
        }
    }
}

fn named(request: &DeleteTopicsRequest) -> impl Iterator<Item = Named> {
    let (old, new) = (request.topic_names.iter(), request.topics.iter());
    let old = old.map(|name| (Some(name.clone()), TopicId::ZERO));
    old.chain(new.map(|topic| (topic.name.clone(), topic.topic_id)))
}

/// The topics that are named exactly once, exist and may be deleted, and the results for all the others.
fn resolve(
    mut topics: Vec<Named>,
    image: &MetadataImage,
    access: &Access,
) -> (BTreeMap<TopicId, Text>, Vec<DeletableTopicResult>) {
    let invalid = |reason| Err(ErrorCode::INVALID_REQUEST.because(reason));
    let mut results = Vec::new();
    for topic in take_repeated(&mut topics, Clone::clone) {
        let reason = match topic.0 {
            Some(_) => "the request names this topic twice",
            None => "the request holds this topic id twice",
        };
        results.push(result(topic, invalid(reason)));
    }

    let mut found = BTreeMap::new();
    let mut named_both_ways = BTreeSet::new();
    for topic in topics {
        if let Some(denied) = denial(&topic, image, access) {
            results.push(denied);
            continue;
        }
        let lookup = match &topic {
            (None, TopicId::ZERO) => {
                Err(ErrorCode::INVALID_REQUEST.because("a topic needs a name or an id"))
            }
            (Some(name), TopicId::ZERO) => image.topic(name).ok_or_else(|| {
                let reason = "there is no topic of this name";
                ErrorCode::UNKNOWN_TOPIC_OR_PARTITION.because(reason)
            }),
            (None, id) => image.topic_by_id(*id).ok_or_else(|| {
                ErrorCode::UNKNOWN_TOPIC_ID.because("there is no topic with this id")
            }),
            _ => Err(ErrorCode::INVALID_REQUEST.because("give a name or an id, but only one")),
        };
        match lookup {
            Ok(topic) if found.insert(topic.id, topic.name.clone()).is_some() => {
                named_both_ways.insert(topic.id);
            }
            Ok(_) => {}
            Err(refusal) => results.push(result(topic, Err(refusal))),
        }
    }
    for id in named_both_ways {
        let reason = "the request also holds this topic by its id";
        results.push(result((found.remove(&id), id), invalid(reason)));
    }
    (found, results)
}

/// Only a client that may describe a topic learns its name, or that it does not exist.
fn denial(topic: &Named, image: &MetadataImage, access: &Access) -> Option<DeletableTopicResult> {
    let name = match topic {
        (Some(name), TopicId::ZERO) => name,
        (None, id) => &image.topic_by_id(*id)?.name,
        _ => return None,
    };
    let target = Target::Topic(name);
    let is_visible = access.allows(Operation::Describe, target);
    if is_visible && image.topic(name).is_none() {
        return None;
    }
    let require = |operation| access.require_either(Operation::Delete, operation, target);
    let denial = match topic.0 {
        Some(_) => require(Operation::Delete).and_then(|()| require(Operation::Describe)),
        None => require(Operation::Delete),
    };
    let shown = (is_visible || topic.0.is_some()).then(|| name.clone());
    denial.is_err().then(|| result((shown, topic.1), denial))
}

fn result((name, topic_id): Named, outcome: ApiResult<()>) -> DeletableTopicResult {
    let (error_code, error_message) = error_fields(&outcome);
    DeletableTopicResult {
        name,
        topic_id,
        error_code,
        error_message,
    }
}
