//! Reports the requests that make up a transaction, and their replies, to the timeline.

use std::any::Any;

use super::lookup::{TopicKey, find_partition};
use super::{Context, produce};
use crate::broker::Broker;
use crate::events::{Event, Exchange};
use crate::protocol::Request;
use crate::protocol::messages::add_offsets_to_txn::*;
use crate::protocol::messages::add_partitions_to_txn::*;
use crate::protocol::messages::end_txn::*;
use crate::protocol::messages::init_producer_id::*;
use crate::protocol::messages::produce::*;
use crate::protocol::messages::txn_offset_commit::*;
use crate::types::{ErrorCode, LeaderEpoch, Text, TopicId, TopicPartition, TxnResult};

const ACTOR: &str = "connection";

/// `None` if nobody observes, or if the request is not part of a transaction.
pub fn report_request<R: Request + Any>(
    broker: &impl Broker,
    request: &R,
    context: &Context,
    correlation_id: i32,
) -> Option<Exchange> {
    let events = &broker.environment().events;
    events.observer()?.count_request(R::KEY);
    let request: &dyn Any = request;
    let exchange = Exchange {
        transactional_id: transactional_id(request)?.clone(),
        api: R::KEY,
        version: context.version,
        correlation_id,
        client: context.client.clone(),
        result: (request.downcast_ref())
            .map(|end: &EndTxnRequest| TxnResult::from_committed(end.committed)),
        partitions: (request.downcast_ref())
            .map(|produce| written_by(produce, broker).collect())
            .unwrap_or_default(),
    };
    events.report(ACTOR, Event::Request(exchange.clone()), broker.now());
    Some(exchange)
}

/// Without a response, the connection is closed in its place.
pub fn report_reply<T: Any>(
    broker: &impl Broker,
    exchange: Option<Exchange>,
    response: Option<&T>,
) {
    if let Some(exchange) = exchange {
        let code = response.map(|it| first_error(it).unwrap_or_default());
        let event = Event::Reply { exchange, code };
        (broker.environment().events).report(ACTOR, event, broker.now());
    }
}

fn transactional_id(request: &dyn Any) -> Option<&Text> {
    let id = if let Some(it) = request.downcast_ref::<ProduceRequest>() {
        it.transactional_id.as_ref()?
    } else if let Some(it) = request.downcast_ref::<InitProducerIdRequest>() {
        it.transactional_id.as_ref()?
    } else if let Some(it) = request.downcast_ref::<AddPartitionsToTxnRequest>() {
        &it.v3_and_below_transactional_id
    } else if let Some(it) = request.downcast_ref::<AddOffsetsToTxnRequest>() {
        &it.transactional_id
    } else if let Some(it) = request.downcast_ref::<TxnOffsetCommitRequest>() {
        &it.transactional_id
    } else {
        &request.downcast_ref::<EndTxnRequest>()?.transactional_id
    };
    Some(id).filter(|id| !id.is_empty())
}

fn first_error(response: &dyn Any) -> Option<ErrorCode> {
    if let Some(it) = response.downcast_ref::<ProduceResponse>() {
        produce::first_error(it)
    } else if let Some(it) = response.downcast_ref::<InitProducerIdResponse>() {
        Some(it.error_code)
    } else if let Some(it) = response.downcast_ref::<AddPartitionsToTxnResponse>() {
        let topics = it.results_by_topic_v3_and_below.iter();
        let results = topics.flat_map(|topic| &topic.results_by_partition);
        (results.map(|it| it.partition_error_code)).find(|code| code.is_error())
    } else if let Some(it) = response.downcast_ref::<AddOffsetsToTxnResponse>() {
        Some(it.error_code)
    } else if let Some(it) = response.downcast_ref::<TxnOffsetCommitResponse>() {
        let results = it.topics.iter().flat_map(|topic| &topic.partitions);
        results.map(|it| it.error_code).find(|code| code.is_error())
    } else {
        Some(response.downcast_ref::<EndTxnResponse>()?.error_code)
    }
}

/// The partitions that the request names and that exist.
fn written_by(
    request: &ProduceRequest,
    broker: &impl Broker,
) -> impl Iterator<Item = TopicPartition> {
    let image = broker.metadata();
    let named = (request.topic_data.iter())
        .flat_map(|topic| topic.partition_data.iter().map(move |it| (topic, it.index)));
    named.filter_map(move |(topic, index)| {
        let key = TopicKey::new(topic.topic_id != TopicId::ZERO, &topic.name, topic.topic_id);
        let (topic, _) = find_partition(&image, key, index, LeaderEpoch::NONE).ok()?;
        Some(TopicPartition::new(topic.name.clone(), index))
    })
}
