//! What ShareFetch and ShareAcknowledge have in common: the member, and its acknowledgements.

use std::collections::BTreeMap;

use futures_util::future::{OptionFuture, join_all};

use crate::api::Context;
use crate::api::common::require_feature;
use crate::api::groups::common::find_partition;
use crate::api::nodes::{Node, Nodes};
use crate::broker::Broker;
use crate::broker::lookup::TopicKey;
use crate::broker::share_sessions::SessionKey;
use crate::metadata::feature;
use crate::partition::Acknowledge;
use crate::protocol::messages::share_acknowledge::{
    AcknowledgeTopic, AcknowledgementBatch, LeaderIdAndEpoch,
};
use crate::security::Target;
use crate::types::{ApiResult, ErrorCode, Offset, Operation, PartitionId, Text};

/// That of a UUID.
const MEMBER_ID_MAX_BYTES: usize = 36;
const RENEW: i8 = 4;

pub fn authorize(group_id: &Option<Text>, context: &Context) -> ApiResult<()> {
    let require = |id: &Text| context.access.require(Operation::Read, Target::Group(id));
    group_id.iter().try_for_each(require)
}

pub fn check_member_id(id: &Text) -> ApiResult<()> {
    match id.len() {
        1..=MEMBER_ID_MAX_BYTES => Ok(()),
        _ => Err(ErrorCode::INVALID_REQUEST.because(format!(
            "a member id takes 1 to {MEMBER_ID_MAX_BYTES} bytes"
        ))),
    }
}

pub fn session_key(
    group_id: &Option<Text>,
    member_id: &Option<Text>,
    broker: &impl Broker,
) -> ApiResult<SessionKey> {
    require_feature(broker, feature::SHARE_GROUPS)?;
    let group_id = group_id
        .clone()
        .ok_or_else(|| ErrorCode::INVALID_REQUEST.because("the group id is null"))?;
    let member_id = member_id.clone().unwrap_or_default();
    check_member_id(&member_id).map(|()| (group_id, member_id))
}

pub fn check_readable(id: PartitionId, broker: &impl Broker, context: &Context) -> ApiResult<()> {
    find_partition(
        &broker.metadata(),
        context,
        TopicKey::Id(id.topic),
        id.index,
    )?;
    Ok(())
}

pub fn listed(
    topics: &[AcknowledgeTopic],
) -> impl Iterator<Item = (PartitionId, &Vec<AcknowledgementBatch>)> {
    topics.iter().flat_map(|it| {
        let id = |index| PartitionId {
            topic: it.topic_id,
            index,
        };
        (it.partitions.iter()).map(move |it| (id(it.partition_index), &it.acknowledgement_batches))
    })
}

/// Returns with the acknowledgements in their partitions' mailboxes, ahead of the request's own fetch.
pub fn acknowledge<B: Broker>(
    topics: &[AcknowledgeTopic],
    may_renew: bool,
    (group_id, member_id): &SessionKey,
    broker: &B,
    context: &Context,
) -> impl Future<Output = Vec<(PartitionId, ApiResult<()>)>> + use<B> {
    let start = |(id, batches): (PartitionId, &Vec<AcknowledgementBatch>)| {
        let checked =
            check_batches(batches, may_renew).and_then(|()| check_readable(id, broker, context));
        let answer = (checked.is_ok() && !batches.is_empty()).then(|| {
            let (group_id, member_id, batches) =
                (group_id.clone(), member_id.clone(), batches.clone());
            broker.ask_partition(
                id,
                Acknowledge {
                    group_id,
                    member_id,
                    batches,
                },
            )
        });
        async move { (id, OptionFuture::from(answer).await.unwrap_or(checked)) }
    };
    join_all(Vec::from_iter(
        BTreeMap::from_iter(listed(topics)).into_iter().map(start),
    ))
}

fn check_batches(batches: &[AcknowledgementBatch], may_renew: bool) -> ApiResult<()> {
    let mut previous = Offset::NONE;
    for AcknowledgementBatch {
        first_offset: first,
        last_offset: last,
        acknowledge_types: types,
    } in batches
    {
        let is_known = |it: &i8| (0..RENEW).contains(it) || may_renew && *it == RENEW;
        let problem = if first > last || *first < std::mem::replace(&mut previous, *last) {
            "acknowledged offsets must rise"
        } else if types.len() != 1
            && last.0.abs_diff(first.0).checked_add(1) != Some(types.len() as u64)
        {
            "a batch needs one acknowledge type, or one for each offset"
        } else if !types.iter().all(is_known) {
            "an acknowledge type is unknown, or renews in a request that does not say so"
        } else {
            continue;
        };
        return Err(ErrorCode::INVALID_REQUEST.because(problem));
    }
    Ok(())
}

/// Where the partition is now, if `code` says that it has moved.
pub fn current_leader(
    nodes: &Nodes,
    id: PartitionId,
    code: ErrorCode,
    endpoints: &mut Vec<Node>,
) -> LeaderIdAndEpoch {
    let hint = nodes.hint(id, code, endpoints);
    hint.map(|(leader_id, leader_epoch)| LeaderIdAndEpoch {
        leader_id,
        leader_epoch,
    })
    .unwrap_or_default()
}
