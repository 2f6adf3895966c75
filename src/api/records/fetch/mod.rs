//! Fetch: sets aside the partitions that cannot be read, polls the others, and words the reply.

mod poll;
mod reader;

use std::cell::LazyCell;
use std::ops::RangeInclusive;

use self::poll::{Found, Outcome, Read, poll};
use self::reader::Reader;
use crate::api::common::verify_slice;
use crate::api::nodes::{Node, Nodes};
use crate::api::quorum::fetch_metadata;
use crate::api::{Api, Context, Listeners};
use crate::broker::lookup::{TopicKey, find_partition};
use crate::broker::{Broker, RequestedPartition, Served, listed};
use crate::metadata::MetadataImage;
use crate::partition::{Backlog, Fetched};
use crate::protocol::Records;
use crate::protocol::messages::fetch::*;
use crate::types::{ErrorCode, LeaderEpoch, Offset, PartitionId};

const STORAGE_ERROR_SINCE: i16 = 6;
const SESSIONS_SINCE: i16 = 7;
const TOPIC_IDS_SINCE: i16 = 13;
const HINTS_SINCE: i16 = 16;

impl Api for FetchRequest {
    const VERSIONS: RangeInclusive<i16> = 4..=18;
    const LISTENERS: Listeners = Listeners::Both;

    async fn serve(mut self, broker: &impl Broker, context: &Context) -> FetchResponse {
        if !broker.config().is_broker() {
            return Box::pin(fetch_metadata(self, broker, context)).await;
        }
        let (sessions, version) = (&broker.environment().fetch_sessions, context.version);
        let uses_ids = version >= TOPIC_IDS_SINCE;
        let begun = (sessions.lock()).begin(&self, uses_ids, &broker.metadata(), broker.now());
        let session = match begun {
            Ok(session) => session,
            Err(code) => return self.refuse(context, code),
        };
        let reader = Reader::of(&self, broker, version);
        if let Reader::Follower(_) = reader {
            context.meter.exempt();
        }
        self.max_bytes = context.meter.limit_fetch(self.max_bytes, broker);
        let find = |it: &RequestedPartition| it.find(&reader, &broker.metadata(), context);
        let Outcome { polled, set_aside } = poll(&self, &session, &reader, find, broker).await;

        let mut results = Vec::with_capacity(polled.len() + set_aside.len());
        for it in polled.into_values() {
            if let Ok((
                id,
                Fetched {
                    slice: Some(slice), ..
                },
            )) = &it.read
            {
                reader.count(*id, slice.range.size, broker, context);
            }
            let read = verified(broker, it.read).await;
            let caught_up = read.as_ref().ok().filter(|it| it.is_caught_up);
            results.push(Served {
                caught_up: caught_up.map(|it| it.position).zip(it.waiter),
                data: partition_data(&it.wanted, read, version),
                wanted: it.wanted,
                is_set_aside: false,
            });
        }
        let mut set_aside = Vec::from_iter(set_aside.into_values());
        set_aside.sort_by_key(|(_, code)| *code != ErrorCode::UNKNOWN_TOPIC_ID);
        results.extend(set_aside.into_iter().map(|(wanted, code)| Served {
            data: PartitionData {
                aborted_transactions: Some(Vec::new()),
                ..partition_data(&wanted, Err(code), version)
            },
            wanted,
            caught_up: None,
            is_set_aside: true,
        }));
        let node_endpoints = match version {
            HINTS_SINCE.. => name_new_leaders(&mut results, broker, context),
            _ => Vec::new(),
        };
        let (session_id, error_code) = sessions.lock().finish(session, &mut results);
        FetchResponse {
            error_code,
            session_id,
            responses: by_topic(results.into_iter().map(|it| (it.wanted, it.data))),
            node_endpoints,
            ..Default::default()
        }
    }

    fn refuse(&self, context: &Context, error_code: ErrorCode) -> FetchResponse {
        let failed = |wanted: RequestedPartition| {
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

impl RequestedPartition {
    /// The outer error sets the partition aside: it is reported when the others are answered.
    fn find(
        &self,
        reader: &Reader,
        image: &MetadataImage,
        context: &Context,
    ) -> Result<Found, ErrorCode> {
        let key = TopicKey::Name(self.name.as_ref().ok_or(ErrorCode::UNKNOWN_TOPIC_ID)?);
        reader.authorize(key, image, &context.access)?;
        let index = self.partition.partition;
        let (topic, id) = find_partition(image, key, index, LeaderEpoch::NONE)?;
        if context.version >= TOPIC_IDS_SINCE && topic.id != self.topic_id {
            return Ok(Err(ErrorCode::INCONSISTENT_TOPIC_ID));
        }
        Ok(Ok(id))
    }

    fn max_bytes(&self) -> usize {
        self.partition.partition_max_bytes.max(0) as usize
    }
}

fn name_new_leaders(
    results: &mut [Served],
    broker: &impl Broker,
    context: &Context,
) -> Vec<NodeEndpoint> {
    let (nodes, mut endpoints) = (LazyCell::new(|| Nodes::new(broker, context)), Vec::new());
    for Served { wanted, data, .. } in
        (results.iter_mut()).filter(|it| it.data.error_code.is_error())
    {
        let (topic, index) = (wanted.topic_id, data.partition_index);
        let hint = nodes.hint(
            PartitionId { topic, index },
            data.error_code,
            &mut endpoints,
        );
        if let Some((leader_id, leader_epoch)) = hint {
            data.current_leader = LeaderIdAndEpoch {
                leader_id,
                leader_epoch,
            };
        }
    }
    endpoints.into_iter().map(Node::into_endpoint).collect()
}

async fn verified(broker: &impl Broker, read: Read) -> Result<Fetched, ErrorCode> {
    let (id, mut fetched) = read?;
    if fetched.is_out_of_range {
        return Err(ErrorCode::OFFSET_OUT_OF_RANGE);
    }
    if let Some(slice) = &mut fetched.slice {
        verify_slice(broker, id, slice).await?;
    }
    Ok(fetched)
}

fn partition_data(
    wanted: &RequestedPartition,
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
        Err(code) => data.error_code = code,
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
            if let Backlog::AtReplica(id) = fetched.backlog {
                data.preferred_read_replica = id;
            }
            if let Some(slice) = fetched.slice {
                data.records = Records::File(slice.range);
            }
        }
    }
    data
}

fn by_topic(
    results: impl IntoIterator<Item = (RequestedPartition, PartitionData)>,
) -> Vec<FetchableTopicResponse> {
    let mut topics: Vec<FetchableTopicResponse> = Vec::new();
    for (
        RequestedPartition {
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
