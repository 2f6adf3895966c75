//! ShareFetch v1-2: acknowledges records, and acquires others from the partitions of a share session.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use super::acquisition::acquire;
use super::members::{acknowledge, authorize, current_leader, listed, session_key};
use crate::api::common::{by_topic_id, error_fields};
use crate::api::nodes::{Node, Nodes};
use crate::api::{Api, Context};
use crate::broker::Broker;
use crate::broker::share_sessions::{CLOSING_EPOCH, OPENING_EPOCH, SessionKey};
use crate::metadata::quotas::Quota;
use crate::protocol::Records;
use crate::protocol::messages::share_fetch::*;
use crate::types::{ApiError, ApiResult, ErrorCode, PartitionId};

impl Api for ShareFetchRequest {
    const VERSIONS: RangeInclusive<i16> = 1..=2;

    fn authorize(&self, context: &Context) -> ApiResult<()> {
        authorize(&self.group_id, context)
    }

    async fn serve(self, broker: &impl Broker, context: &Context) -> Self::Response {
        let outcome = respond(&self, broker, context).await;
        // Or the member would ask again at once.
        if outcome
            .as_ref()
            .is_err_and(|it| it.code == ErrorCode::SHARE_SESSION_LIMIT_REACHED)
        {
            broker.sleep_ms(self.max_wait_ms.into()).await;
        }
        outcome.unwrap_or_else(refused)
    }

    fn refuse(&self, context: &Context, code: ErrorCode) -> Self::Response {
        refused(context.refusal(code))
    }
}

async fn respond(
    request: &ShareFetchRequest,
    broker: &impl Broker,
    context: &Context,
) -> ApiResult<ShareFetchResponse> {
    let key = session_key(&request.group_id, &request.member_id, broker)?;
    let has_acknowledgements = listed(&request.topics).any(|(_, it)| !it.is_empty());
    let limits = [
        request.max_bytes,
        request.min_bytes,
        request.max_records,
        request.max_wait_ms,
    ];
    if request.is_renew_ack && limits != [0; 4] {
        return Err(
            ErrorCode::INVALID_REQUEST.because("a request that renews locks cannot also fetch")
        );
    } else if has_acknowledgements && request.share_session_epoch == OPENING_EPOCH {
        return Err(ErrorCode::INVALID_REQUEST.because("a new session has nothing to acknowledge"));
    }
    let partitions = partitions_to_read(request, &key, broker, context)?;
    let topics = if has_acknowledgements {
        &request.topics[..]
    } else {
        &[]
    };
    let acknowledged = acknowledge(topics, request.is_renew_ack, &key, broker, context);

    let mut results = BTreeMap::new();
    for (id, outcome) in acquire(request, &key, partitions, broker, context).await {
        let mut data = PartitionData::default();
        (data.error_code, data.error_message) = error_fields(&outcome);
        let is_news = broker.with_share_sessions(|it, _| it.is_news(&key, id, outcome.is_err()));
        if let Some((slice, records)) = outcome.ok().and_then(|it| Some((it.slice?, it.records))) {
            context.meter.count(Quota::Fetch, slice.range.size, broker);
            (data.records, data.acquired_records) = (Records::File(slice.range), records);
        }
        if is_news || !data.acquired_records.is_empty() {
            results.insert(id, data);
        }
    }
    for (id, outcome) in acknowledged.await {
        let data = results.entry(id).or_default();
        (data.acknowledge_error_code, data.acknowledge_error_message) = error_fields(&outcome);
    }
    if request.share_session_epoch == CLOSING_EPOCH {
        broker.with_share_sessions(|it, left| *left = it.close(&key));
    }

    let (nodes, mut endpoints) = (Nodes::new(broker, context), Vec::new());
    for (id, data) in &mut results {
        data.partition_index = id.index;
        data.current_leader = current_leader(&nodes, *id, data.error_code, &mut endpoints);
    }
    Ok(ShareFetchResponse {
        acquisition_lock_timeout_ms: nodes.image.group_config(&key.0).record_lock_duration_ms,
        responses: by_topic_id(results, |topic_id, partitions| {
            ShareFetchableTopicResponse {
                topic_id,
                partitions,
            }
        }),
        node_endpoints: endpoints.into_iter().map(Node::into_endpoint).collect(),
        ..Default::default()
    })
}

/// Each request of a session starts at the next partition, so that a busy one starves no other.
fn partitions_to_read(
    request: &ShareFetchRequest,
    key: &SessionKey,
    broker: &impl Broker,
    context: &Context,
) -> ApiResult<Vec<PartitionId>> {
    let (epoch, max_sessions) = (
        request.share_session_epoch,
        broker.config().group_share_max_share_sessions as usize,
    );
    let added = listed(&request.topics).map(|(id, _)| id).collect();
    let forgotten = request
        .forgotten_topics_data
        .iter()
        .filter(|_| epoch != OPENING_EPOCH);
    let forgotten = forgotten.flat_map(|it| {
        (it.partitions.iter()).map(|&index| PartitionId {
            topic: it.topic_id,
            index,
        })
    });
    let mut partitions = broker.with_share_sessions(|sessions, left| {
        match epoch {
            OPENING_EPOCH => sessions.open(key, context.client.address, max_sessions, left)?,
            CLOSING_EPOCH => return sessions.resume(key, epoch).map(|()| Vec::new()),
            _ => sessions.resume(key, epoch)?,
        }
        sessions.update(key, (added, forgotten.collect()), max_sessions, left)
    })?;
    partitions.retain(|_| !request.is_renew_ack);
    let first = (epoch as usize).checked_rem(partitions.len());
    partitions.rotate_left(first.unwrap_or(0));
    Ok(partitions)
}

fn refused(refusal: ApiError) -> ShareFetchResponse {
    ShareFetchResponse {
        error_code: refusal.code,
        error_message: refusal.reason,
        ..Default::default()
    }
}
