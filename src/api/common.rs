//! What handlers in several folders need.

use crate::broker::Broker;
use crate::broker::cluster::by_topic;
use crate::partition::ReportFailure;
use crate::security::{Access, Target};
use crate::storage::Slice;
use crate::types::{ApiError, ApiResult, ErrorCode, Operation, PartitionId, Text, TopicId};

/// What the client may do to `target` if it asked, or else Kafka's value for "left out".
pub fn operations_if(asked: bool, access: &Access, target: Target<'_>) -> i32 {
    match target {
        _ if !asked => i32::MIN,
        Target::Cluster if !access.allows(Operation::Describe, target) => 0,
        _ => access.operations(target),
    }
}

/// Removes the items that `require` refuses, and returns them with its refusals.
pub fn take_denied<T>(
    items: &mut Vec<T>,
    require: impl Fn(&T) -> ApiResult<()>,
) -> Vec<(T, ApiError)> {
    let mut denied = Vec::new();
    for item in std::mem::take(items) {
        match require(&item) {
            Ok(()) => items.push(item),
            Err(denial) => denied.push((item, denial)),
        }
    }
    denied
}

/// The `error_code` and `error_message` of a reply.
pub fn error_fields<T>(outcome: &ApiResult<T>) -> (ErrorCode, Option<Text>) {
    match outcome {
        Ok(_) => (ErrorCode::NONE, None),
        Err(refusal) => (refusal.code, refusal.reason.clone()),
    }
}

pub fn require_feature(broker: &impl Broker, name: &str) -> ApiResult<()> {
    match broker.metadata().feature_level(name) {
        0 => Err(ErrorCode::UNSUPPORTED_VERSION.because(format!(
            "the feature {name} is at level 0; raise it with kafka-features.sh"
        ))),
        _ => Ok(()),
    }
}

/// `topic` makes a reply's entry from each run of partitions of one topic.
pub fn by_topic_id<P, T>(
    partitions: impl IntoIterator<Item = (PartitionId, P)>,
    topic: fn(TopicId, Vec<P>) -> T,
) -> Vec<T> {
    let topics = by_topic(partitions.into_iter().map(|(id, it)| (id.topic, it)));
    topics.into_iter().map(|(id, it)| topic(id, it)).collect()
}

/// Checks bytes from before the broker started. That also brings them into the page cache, off the actors' thread.
pub async fn verify_slice(
    broker: &impl Broker,
    id: PartitionId,
    slice: &mut Slice,
) -> Result<(), ErrorCode> {
    let size = slice.range.size;
    if let Some(unchecked) = slice.unchecked.take()
        && let Err(error) = broker.compute(move || unchecked.verify(size)).await
    {
        let Err(refusal) = broker.ask_partition(id, ReportFailure(error)).await;
        return Err(refusal.code);
    }
    Ok(())
}
