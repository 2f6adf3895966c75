//! OffsetForLeaderEpoch: where a leader epoch ends, so that a consumer can detect truncation.

use std::ops::RangeInclusive;

use crate::api::{Api, Context};
use crate::broker::Broker;
use crate::broker::lookup::{TopicKey, find_partition};
use crate::partition::EndOfEpoch;
use crate::protocol::messages::offset_for_leader_epoch::*;
use crate::security::{Access, Target};
use crate::types::{ApiResult, ErrorCode, LeaderEpoch, Offset, Operation};

impl Api for OffsetForLeaderEpochRequest {
    const VERSIONS: RangeInclusive<i16> = 2..=4;

    async fn serve(self, broker: &impl Broker, context: &Context) -> OffsetForLeaderEpochResponse {
        let mut response = self.refuse(context, ErrorCode::NONE);
        for (results, topic) in response.topics.iter_mut().zip(&self.topics) {
            for (result, asked) in results.partitions.iter_mut().zip(&topic.partitions) {
                match end_of_epoch(broker, &context.access, &topic.topic, asked).await {
                    Ok(Some(end)) => (result.leader_epoch, result.end_offset) = end,
                    Ok(None) => {}
                    Err(refusal) => result.error_code = refusal.code,
                }
            }
        }
        let is_denied =
            |it: &EpochEndOffset| it.error_code == ErrorCode::TOPIC_AUTHORIZATION_FAILED;
        (response.topics).sort_by_key(|topic| topic.partitions.iter().any(is_denied));
        response
    }

    fn refuse(&self, _: &Context, error_code: ErrorCode) -> OffsetForLeaderEpochResponse {
        let of_partition = |asked: &OffsetForLeaderPartition| EpochEndOffset {
            error_code,
            partition: asked.partition,
            ..Default::default()
        };
        let of_topic = |topic: &OffsetForLeaderTopic| OffsetForLeaderTopicResult {
            topic: topic.topic.clone(),
            partitions: topic.partitions.iter().map(of_partition).collect(),
        };
        OffsetForLeaderEpochResponse {
            throttle_time_ms: 0,
            topics: self.topics.iter().map(of_topic).collect(),
        }
    }
}

async fn end_of_epoch(
    broker: &impl Broker,
    access: &Access,
    topic: &str,
    asked: &OffsetForLeaderPartition,
) -> ApiResult<Option<(LeaderEpoch, Offset)>> {
    access.require_either(
        Operation::ClusterAction,
        Operation::Describe,
        Target::Topic(topic),
    )?;
    let (image, key) = (broker.metadata(), TopicKey::Name(topic));
    let (_, id) = find_partition(&image, key, asked.partition, asked.current_leader_epoch)?;
    broker
        .ask_partition(id, EndOfEpoch(asked.leader_epoch))
        .await
}
