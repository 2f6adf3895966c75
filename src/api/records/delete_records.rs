//! DeleteRecords: moves the start of partitions, and answers once that is on disk, and the followers
//! have moved theirs.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use crate::api::{Api, Context};
use crate::broker::Broker;
use crate::broker::lookup::{TopicKey, find_partition};
use crate::partition::{AwaitLowWatermark, DeleteRecords};
use crate::protocol::messages::delete_records::*;
use crate::security::Target;
use crate::types::{
    ApiResult, ErrorCode, LeaderEpoch, Offset, Operation, Text, TopicPartition, internal,
};

/// Stands for the high watermark.
const ALL_RECORDS: Offset = Offset(-1);

impl Api for DeleteRecordsRequest {
    const VERSIONS: RangeInclusive<i16> = 0..=2;

    async fn serve(self, broker: &impl Broker, context: &Context) -> DeleteRecordsResponse {
        let (mut starts, deadline) = (BTreeMap::new(), broker.now() + self.timeout_ms.into());
        for ((topic, index), offset) in self.offsets() {
            let start = delete(broker, context, &topic, index, offset).await;
            starts.insert((topic, index), start.map_err(|refusal| refusal.code));
        }
        let store = broker.environment().store().clone();
        if starts.values().any(Result::is_ok)
            && let Err(error) = broker.offload(move || store.checkpoint()).await
        {
            tracing::warn!(actor = "storage", event = "storage.failed", "{error}");
            for start in starts.values_mut() {
                *start = start.and(Err(ErrorCode::KAFKA_STORAGE_ERROR));
            }
        }
        if broker.member().is_some() {
            for ((topic, index), start) in &mut starts {
                let id = broker
                    .metadata()
                    .partition_id(&TopicPartition::new(topic.clone(), *index));
                if let Some((id, offset)) = id.zip(start.ok()) {
                    let moved = broker.ask_partition(id, AwaitLowWatermark(offset));
                    let moved = broker.within(deadline - broker.now(), moved).await;
                    *start = moved.map_or(Err(ErrorCode::REQUEST_TIMED_OUT), |it| {
                        it.map_err(|it| it.code)
                    });
                }
            }
        }
        response(starts)
    }

    fn refuse(&self, _: &Context, code: ErrorCode) -> DeleteRecordsResponse {
        response(self.offsets().into_keys().map(|it| (it, Err(code))))
    }
}

impl DeleteRecordsRequest {
    /// Of a partition that is named twice, the last mention counts.
    fn offsets(&self) -> BTreeMap<(Text, i32), Offset> {
        let offsets = self.topics.iter().flat_map(|topic| {
            let partitions = topic.partitions.iter();
            partitions.map(|it| ((topic.name.clone(), it.partition_index), it.offset))
        });
        offsets.collect()
    }
}

async fn delete(
    broker: &impl Broker,
    context: &Context,
    topic: &str,
    index: i32,
    offset: Offset,
) -> ApiResult<Offset> {
    context
        .access
        .require(Operation::Delete, Target::Topic(topic))?;
    let image = broker.metadata();
    let (_, id) = find_partition(&image, TopicKey::Name(topic), index, LeaderEpoch::NONE)?;
    if internal::is_internal(topic) {
        return Err(ErrorCode::INVALID_TOPIC_EXCEPTION.into());
    }
    let before = (offset != ALL_RECORDS).then_some(offset);
    broker.ask_partition(id, DeleteRecords(before)).await
}

fn response(
    starts: impl IntoIterator<Item = ((Text, i32), Result<Offset, ErrorCode>)>,
) -> DeleteRecordsResponse {
    let mut topics = BTreeMap::<_, Vec<_>>::new();
    for ((name, partition_index), start) in starts {
        topics
            .entry(name)
            .or_default()
            .push(DeleteRecordsPartitionResult {
                partition_index,
                low_watermark: start.unwrap_or(Offset::NONE),
                error_code: start.err().unwrap_or(ErrorCode::NONE),
            });
    }
    let result = |(name, partitions)| DeleteRecordsTopicResult { name, partitions };
    DeleteRecordsResponse {
        throttle_time_ms: 0,
        topics: topics.into_iter().map(result).collect(),
    }
}
