//! ListOffsets: the ends of a log, and the first record at or after a time.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;

use crate::api::{Api, Context};
use crate::broker::Broker;
use crate::broker::lookup::{TopicKey, find_partition};
use crate::partition::{Found, ListOffset, OffsetAsker, Seek};
use crate::protocol::messages::list_offsets::*;
use crate::security::Target;
use crate::types::{ApiResult, ErrorCode, Isolation, LeaderEpoch, Offset, Operation, Timestamp};

/// The replica id of a client that is no broker or debugging tool.
const CONSUMER: i32 = -1;
const DEBUGGING_TOOL: i32 = -2;
const NOT_AVAILABLE_SINCE: i16 = 5;

type Listed = (Timestamp, Offset, LeaderEpoch);

impl Api for ListOffsetsRequest {
    const VERSIONS: RangeInclusive<i16> = 1..=11;

    async fn serve(self, broker: &impl Broker, context: &Context) -> ListOffsetsResponse {
        let asked = || {
            let topics = self.topics.iter();
            topics.flat_map(|topic| topic.partitions.iter().map(|it| (&*topic.name, it)))
        };
        let mut mentions = BTreeMap::<_, usize>::new();
        for (topic, partition) in asked() {
            *mentions
                .entry((topic, partition.partition_index))
                .or_default() += 1;
        }
        let asker = match self.replica_id {
            CONSUMER => OffsetAsker::Consumer(Isolation::from_level(self.isolation_level)),
            DEBUGGING_TOOL => OffsetAsker::DebuggingTool,
            _ => OffsetAsker::Follower,
        };
        let mut response = self.refuse(context, ErrorCode::NONE);
        let results = response.topics.iter_mut().flat_map(|it| &mut it.partitions);
        for (result, (topic, partition)) in results.zip(asked()) {
            let (access, target) = (&context.access, Target::Topic(topic));
            let verdict = match asker {
                // A follower whose offset is out of range need be allowed no more than its fetches.
                OffsetAsker::Follower if broker.member().is_some() => {
                    access.require_either(Operation::ClusterAction, Operation::Describe, target)
                }
                _ => access.require(Operation::Describe, target),
            };
            let listed = match (verdict, mentions[&(topic, partition.partition_index)]) {
                (Err(denial), _) => Err(denial),
                (_, 1) => list(broker, topic, partition, asker, context.version).await,
                _ => Err(ErrorCode::INVALID_REQUEST.into()),
            };
            match listed {
                Ok(Some(found)) => (result.timestamp, result.offset, result.leader_epoch) = found,
                Ok(None) => {}
                Err(refusal) => {
                    result.error_code = match refusal.code {
                        ErrorCode::OFFSET_NOT_AVAILABLE
                            if context.version < NOT_AVAILABLE_SINCE =>
                        {
                            ErrorCode::LEADER_NOT_AVAILABLE
                        }
                        code => code,
                    };
                }
            }
        }
        for topic in &mut response.topics {
            let mut answered = BTreeSet::new();
            (topic.partitions).retain(|it| answered.insert(it.partition_index));
        }
        response
    }

    fn refuse(&self, _: &Context, error_code: ErrorCode) -> ListOffsetsResponse {
        let of_partition = |partition: &ListOffsetsPartition| ListOffsetsPartitionResponse {
            partition_index: partition.partition_index,
            error_code,
            ..Default::default()
        };
        let of_topic = |topic: &ListOffsetsTopic| ListOffsetsTopicResponse {
            name: topic.name.clone(),
            partitions: topic.partitions.iter().map(of_partition).collect(),
        };
        ListOffsetsResponse {
            throttle_time_ms: 0,
            topics: self.topics.iter().map(of_topic).collect(),
        }
    }
}

/// Negative timestamps name places. `None` is a place in tiered storage, of which there is none.
fn seek_for(timestamp: Timestamp, version: i16) -> ApiResult<Option<Seek>> {
    match (timestamp.0, version) {
        (0.., _) => Ok(Some(Seek::Time(timestamp))),
        (-1, _) => Ok(Some(Seek::Latest)),
        (-2, _) | (-4, 8..) => Ok(Some(Seek::Earliest)),
        (-3, 7..) => Ok(Some(Seek::MaxTimestamp)),
        (-5, 9..) | (-6, 11..) => Ok(None),
        _ => Err(ErrorCode::UNSUPPORTED_VERSION.into()),
    }
}

async fn list(
    broker: &impl Broker,
    topic: &str,
    asked: &ListOffsetsPartition,
    asker: OffsetAsker,
    version: i16,
) -> ApiResult<Option<Listed>> {
    let seek = seek_for(asked.timestamp, version)?;
    let (image, key) = (broker.metadata(), TopicKey::Name(topic));
    let (_, id) = find_partition(
        &image,
        key,
        asked.partition_index,
        asked.current_leader_epoch,
    )?;
    let Some(seek) = seek else {
        return Ok(None);
    };
    match broker.ask_partition(id, ListOffset { seek, asker }).await? {
        Found::Nothing => Ok(None),
        Found::Offset(offset, epoch) => Ok(Some((Timestamp::NONE, offset, epoch))),
        Found::InBatches {
            batches,
            timestamp,
            offsets,
            is_unsure,
        } => {
            let max_bytes = broker.config().batch_max_decompressed_bytes as usize;
            let search = move || {
                for batch in batches {
                    let data = batch
                        .decompress(max_bytes)
                        .or(Err(ErrorCode::CORRUPT_MESSAGE))?;
                    let mut records = data.records().flatten();
                    let found = records
                        .find(|it| it.timestamp >= timestamp && offsets.contains(&it.offset));
                    if let Some(it) = found {
                        return Ok(Some((it.timestamp, it.offset, batch.header.leader_epoch)));
                    }
                }
                match is_unsure {
                    true => Err(ErrorCode::OFFSET_NOT_AVAILABLE.into()),
                    false => Ok(None),
                }
            };
            broker.compute(search).await
        }
    }
}
