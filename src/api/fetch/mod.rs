//! Fetch: reads all partitions at once, applies the byte limits in order, and waits for more.
//!
//! A long poll belongs to the request. Each read also subscribes to its partition, so no append can
//! fall between the look and the wait.

mod sessions;

use std::ops::RangeInclusive;
use std::sync::Arc;

pub use sessions::Sessions;
use tokio::sync::Notify;

use super::lookup::{TopicKey, find_partition, is_set_aside};
use super::{Api, Broker, Context};
use crate::partition::{Fetch, Fetched, ReportFailure};
use crate::protocol::Records;
use crate::protocol::messages::fetch::*;
use crate::types::{
    Answer, ErrorCode, Isolation, LeaderEpoch, Offset, Operation, PartitionId, Text, TopicId,
};

const STORAGE_ERROR_SINCE: i16 = 6;
const SESSIONS_SINCE: i16 = 7;
const TOPIC_IDS_SINCE: i16 = 13;

/// One partition of a fetch. Its topic has a name or an id, by the request's version.
#[derive(Clone, Debug)]
struct Wanted {
    topic: Text,
    topic_id: TopicId,
    partition: FetchPartition,
}

type Read = Result<(PartitionId, Fetched), ErrorCode>;

impl Api for FetchRequest {
    const VERSIONS: RangeInclusive<i16> = 4..=18;

    async fn serve(self, broker: &impl Broker, context: &Context) -> FetchResponse {
        let (sessions, version) = (&broker.environment().fetch_sessions, context.version);
        let begun = (sessions.lock()).begin(&self, version >= TOPIC_IDS_SINCE, broker.now());
        let (session, wanted) = match begun {
            Ok(begun) => begun,
            Err(code) => return self.refuse(context, code),
        };
        let reads = poll(&self, &wanted, broker, context).await;
        let mut results = Vec::with_capacity(wanted.len());
        for (wanted, read) in wanted.into_iter().zip(reads) {
            let data = partition_data(&wanted, verified(broker, read).await, version);
            results.push((wanted, data));
        }
        results.sort_by_key(|(_, data)| match data.error_code {
            ErrorCode::UNKNOWN_TOPIC_ID => 1,
            code => 2 * u8::from(is_set_aside(code)),
        });
        let session_id = sessions.lock().finish(session, &mut results);
        FetchResponse {
            session_id,
            responses: by_topic(results),
            ..Default::default()
        }
    }

    fn refuse(&self, context: &Context, error_code: ErrorCode) -> FetchResponse {
        let failed = |wanted: Wanted| {
            let data = partition_data(&wanted, Err(error_code), context.version);
            (wanted, data)
        };
        let is_session_error = context.version >= SESSIONS_SINCE
            && matches!(
                error_code,
                ErrorCode::FETCH_SESSION_ID_NOT_FOUND
                    | ErrorCode::INVALID_FETCH_SESSION_EPOCH
                    | ErrorCode::FETCH_SESSION_TOPIC_ID_ERROR
            );
        match is_session_error {
            true => FetchResponse {
                error_code,
                ..Default::default()
            },
            false => FetchResponse {
                responses: by_topic(listed(self).map(failed)),
                ..Default::default()
            },
        }
    }
}

fn listed(request: &FetchRequest) -> impl Iterator<Item = Wanted> {
    request.topics.iter().flat_map(|topic| {
        topic.partitions.iter().map(|partition| Wanted {
            topic: topic.topic.clone(),
            topic_id: topic.topic_id,
            partition: partition.clone(),
        })
    })
}

async fn poll(
    request: &FetchRequest,
    wanted: &[Wanted],
    broker: &impl Broker,
    context: &Context,
) -> Vec<Read> {
    let deadline = broker.now() + request.max_wait_ms.into();
    let max_bytes = request.max_bytes.clamp(0, broker.config().fetch_max_bytes) as usize;
    let min_bytes = (request.min_bytes.max(0) as usize).min(max_bytes);
    let mut may_wait = request.max_wait_ms > 0 && !wanted.is_empty();
    loop {
        let watcher = may_wait.then(|| Arc::new(Notify::new()));
        let ask = |wanted: &Wanted| {
            let fetch = Fetch {
                offset: wanted.partition.fetch_offset,
                max_bytes: wanted.max_bytes().min(max_bytes),
                isolation: Isolation::from_level(request.isolation_level),
                last_fetched_epoch: LeaderEpoch(wanted.partition.last_fetched_epoch.max(-1)),
                watcher: watcher.as_ref().map(Arc::downgrade),
            };
            ask_partition(broker, wanted, fetch, context)
        };
        let mut reads = Vec::with_capacity(wanted.len());
        for asked in wanted.iter().map(ask).collect::<Vec<_>>() {
            reads.push(match asked {
                Ok((id, answer)) => answer.await.map(|it| (id, it)).map_err(|it| it.code),
                Err(code) => Err(code),
            });
        }
        let has_enough = apply_limits(wanted, &mut reads, max_bytes) >= min_bytes;
        let Some(watcher) = watcher.filter(|_| !has_enough && !reads.iter().any(is_urgent)) else {
            return reads;
        };
        let woken = broker
            .within(deadline - broker.now(), watcher.notified())
            .await;
        may_wait = woken.is_some() && broker.now() < deadline;
    }
}

fn ask_partition(
    broker: &impl Broker,
    wanted: &Wanted,
    fetch: Fetch,
    context: &Context,
) -> Result<(PartitionId, Answer<Fetched>), ErrorCode> {
    let (image, partition) = (broker.metadata(), &wanted.partition);
    let uses_ids = context.version >= TOPIC_IDS_SINCE;
    let key = TopicKey::new(uses_ids, &wanted.topic, wanted.topic_id);
    key.require(Operation::Read, &image, &context.access)?;
    let believed_epoch = partition.current_leader_epoch.max(LeaderEpoch::NONE);
    let (_, id) = find_partition(&image, key, partition.partition, believed_epoch)?;
    Ok((id, broker.ask_partition(id, fetch)))
}

impl Wanted {
    fn max_bytes(&self) -> usize {
        self.partition.partition_max_bytes.max(0) as usize
    }
}

/// KIP-74: both limits hold, in request order, except that the first batch of the first partition
/// with data is sent whole. Returns the size of what remains.
fn apply_limits(wanted: &[Wanted], reads: &mut [Read], max_bytes: usize) -> usize {
    let mut total = 0;
    for (wanted, read) in wanted.iter().zip(reads) {
        let Ok((_, fetched)) = read else { continue };
        let Some(slice) = &mut fetched.slice else {
            continue;
        };
        let mut limit = wanted.max_bytes().min(max_bytes.saturating_sub(total));
        if total == 0 {
            limit = limit.max(slice.first_batch_bytes);
        }
        if slice.first_batch_bytes <= limit {
            slice.range.size = slice.range.size.min(limit);
            total += slice.range.size;
        } else {
            fetched.slice = None;
            // Kafka has an empty list where there is no room at all, and else a null.
            fetched.aborted = fetched
                .aborted
                .take()
                .filter(|_| limit == 0)
                .map(|_| Vec::new());
        }
    }
    total
}

/// Whether the client should hear of this read now, however little it holds.
fn is_urgent(read: &Read) -> bool {
    let Ok((_, fetched)) = read else { return true };
    fetched.diverged.is_some() || fetched.slice.as_ref().is_some_and(|it| it.is_behind)
}

/// Checks bytes from before the broker started. That also brings them into the page cache, off the actors' thread.
async fn verified(broker: &impl Broker, read: Read) -> Result<Fetched, ErrorCode> {
    let (id, mut fetched) = read?;
    if let Some(slice) = &mut fetched.slice
        && let Some(unchecked) = slice.unchecked.take()
    {
        let size = slice.range.size;
        if let Err(error) = broker.offload(move || unchecked.verify(size)).await {
            let Err(refusal) = broker.ask_partition(id, ReportFailure(error)).await;
            return Err(refusal.code);
        }
    }
    Ok(fetched)
}

fn partition_data(
    wanted: &Wanted,
    read: Result<Fetched, ErrorCode>,
    version: i16,
) -> PartitionData {
    let mut data = PartitionData {
        partition_index: wanted.partition.partition,
        high_watermark: Offset::NONE,
        ..Default::default()
    };
    match read {
        Err(ErrorCode::KAFKA_STORAGE_ERROR) if version < STORAGE_ERROR_SINCE => {
            data.error_code = ErrorCode::NOT_LEADER_OR_FOLLOWER;
        }
        Err(code) => {
            data.error_code = code;
            data.aborted_transactions = is_set_aside(code).then(Vec::new);
        }
        Ok(fetched) => {
            data.high_watermark = fetched.high_watermark;
            data.last_stable_offset = fetched.last_stable_offset;
            data.log_start_offset = fetched.log_start_offset;
            if let Some((LeaderEpoch(epoch), end_offset)) = fetched.diverged {
                data.diverging_epoch = EpochEndOffset { epoch, end_offset };
            }
            data.aborted_transactions = fetched.aborted.map(|aborted| {
                let entries = aborted.iter().map(|it| AbortedTransaction {
                    producer_id: it.producer_id,
                    first_offset: it.first_offset,
                });
                entries.collect()
            });
            if let Some(slice) = fetched.slice {
                data.records = Records::File(slice.range);
            }
        }
    }
    data
}

fn by_topic(
    results: impl IntoIterator<Item = (Wanted, PartitionData)>,
) -> Vec<FetchableTopicResponse> {
    let mut topics: Vec<FetchableTopicResponse> = Vec::new();
    for (
        Wanted {
            topic, topic_id, ..
        },
        data,
    ) in results
    {
        match topics.last_mut() {
            Some(last) if last.topic == topic && last.topic_id == topic_id => {
                last.partitions.push(data);
            }
            _ => topics.push(FetchableTopicResponse {
                topic,
                topic_id,
                partitions: vec![data],
            }),
        }
    }
    topics
}
