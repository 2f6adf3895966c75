//! Fetch on a controller's listener, by which brokers follow the metadata log. Only the active
//! controller serves it, and only what is committed.

use super::common::{check_cluster_id, check_leader_epoch, quorum_of};
use crate::api::Context;
use crate::broker::Broker;
use crate::broker::cluster::Network;
use crate::broker::quorum::{Caller, Quorum};
use crate::protocol::Records;
use crate::protocol::messages::fetch::*;
use crate::raft::Read;
use crate::security::Target;
use crate::types::{ApiResult, ErrorCode, LeaderEpoch, Offset, Operation, TopicId, internal};

/// A fetcher that has gone is noticed only when its request has been answered.
const WAIT_MAX_MS: i32 = 5000;
/// During an election a request waits, so that its sender learns of the winner at once.
const LEADER_WAIT_MS: i64 = 300;
const REPLY_MAX_BYTES: i32 = 8 << 20;

pub async fn fetch_metadata(
    request: FetchRequest,
    node: &impl Broker,
    context: &Context,
) -> FetchResponse {
    let fetched = fetch(request, node, context).await;
    fetched.unwrap_or_else(|error| FetchResponse {
        error_code: error.code,
        ..Default::default()
    })
}

async fn fetch(
    request: FetchRequest,
    node: &impl Broker,
    context: &Context,
) -> ApiResult<FetchResponse> {
    (context.access).require(Operation::ClusterAction, Target::Cluster)?;
    let quorum = quorum_of(node)?;
    check_cluster_id(node, request.cluster_id.as_ref())?;
    let wanted = metadata_partition(&request).ok_or(ErrorCode::INVALID_REQUEST)?;
    let broker_id = request.replica_id.max(request.replica_state.replica_id);
    if broker_id >= 0 {
        quorum.note_caller(context.client.address, Caller::Broker(broker_id));
    }
    let wait_ms = request.max_wait_ms.min(WAIT_MAX_MS).into();
    let is_idle = || {
        check_position(quorum, wanted).is_ok()
            && wanted.fetch_offset == quorum.applied.end_offset()
            && wanted.high_watermark >= wanted.fetch_offset
    };
    node.within(wait_ms, until(quorum, || !is_idle())).await;
    let has_leader = until(quorum, || quorum.leader().is_some());
    node.within(LEADER_WAIT_MS, has_leader).await;

    let leader = quorum.leader();
    let mut data = PartitionData {
        current_leader: LeaderIdAndEpoch {
            leader_id: leader.as_ref().map_or(-1, |it| it.key.node_id),
            leader_epoch: quorum.epoch(),
        },
        high_watermark: Offset::NONE,
        aborted_transactions: Some(Vec::new()),
        ..Default::default()
    };
    match check_position(quorum, wanted) {
        Err(code) => data.error_code = code,
        Ok(()) => {
            read(quorum, wanted, request.max_bytes, &mut data);
            if broker_id >= 0 {
                quorum.note_fetch(broker_id, wanted.fetch_offset, node.now());
            }
        }
    }
    let endpoint = leader.map(|it| NodeEndpoint {
        node_id: it.key.node_id,
        host: it.host,
        port: it.port.into(),
        rack: None,
    });
    Ok(FetchResponse {
        responses: vec![FetchableTopicResponse {
            topic: internal::METADATA.into(),
            topic_id: TopicId::METADATA,
            partitions: vec![data],
        }],
        node_endpoints: endpoint.into_iter().collect(),
        ..Default::default()
    })
}

fn metadata_partition(request: &FetchRequest) -> Option<&FetchPartition> {
    let [topic] = &request.topics[..] else {
        return None;
    };
    let is_metadata = topic.topic_id == TopicId::METADATA || &*topic.topic == internal::METADATA;
    match &topic.partitions[..] {
        [wanted] if is_metadata && wanted.partition == 0 => Some(wanted),
        _ => None,
    }
}

fn check_position(quorum: &Quorum<impl Network>, wanted: &FetchPartition) -> Result<(), ErrorCode> {
    if wanted.fetch_offset < Offset(0) || wanted.last_fetched_epoch < 0 {
        return Err(ErrorCode::INVALID_REQUEST);
    }
    // It has read from a later leader, of whom this one has yet to hear.
    if wanted.last_fetched_epoch > quorum.epoch().0 {
        return Err(ErrorCode::UNKNOWN_LEADER_EPOCH);
    }
    check_leader_epoch(quorum, wanted.current_leader_epoch)
}

async fn until(quorum: &Quorum<impl Network>, is_over: impl Fn() -> bool) {
    while !is_over() {
        tokio::select! {
            biased;
            () = quorum.applied.changed.notified() => {}
            () = quorum.changed.notified() => {}
        }
    }
}

fn read(
    quorum: &Quorum<impl Network>,
    wanted: &FetchPartition,
    max_bytes: i32,
    data: &mut PartitionData,
) {
    let (log, last_epoch) = (&quorum.applied, LeaderEpoch(wanted.last_fetched_epoch));
    (data.log_start_offset, data.high_watermark) = (log.start_offset(), log.end_offset());
    let max_bytes = max_bytes.clamp(0, REPLY_MAX_BYTES) as usize;
    match log.read(wanted.fetch_offset, last_epoch, max_bytes) {
        Read::Batches(bytes) => data.records = Records::Bytes(bytes),
        Read::Snapshot(id) => {
            let (end_offset, epoch) = (id.end_offset, id.epoch.0);
            data.snapshot_id = SnapshotId { end_offset, epoch };
        }
        Read::Diverging(LeaderEpoch(epoch), end_offset) => {
            data.diverging_epoch = EpochEndOffset { epoch, end_offset };
        }
    }
}
