//! FetchSnapshot v0-1: a piece of the newest snapshot of the metadata log.

use std::ops::RangeInclusive;

use bytes::Bytes;

use super::common::{check_cluster_id, check_leader_epoch, quorum_of};
use crate::api::{Api, Context, Listeners};
use crate::broker::Broker;
use crate::broker::cluster::Network;
use crate::broker::quorum::Quorum;
use crate::protocol::Records;
use crate::protocol::messages::fetch_snapshot::*;
use crate::security::Target;
use crate::types::{ApiResult, ErrorCode, Operation, internal};

const PIECE_MAX_BYTES: i32 = 1 << 20;

impl Api for FetchSnapshotRequest {
    const VERSIONS: RangeInclusive<i16> = 0..=1;
    const LISTENERS: Listeners = Listeners::Controller;

    fn authorize(&self, context: &Context) -> ApiResult<()> {
        (context.access).require(Operation::ClusterAction, Target::Cluster)
    }

    async fn serve(self, node: &impl Broker, context: &Context) -> FetchSnapshotResponse {
        fetch(&self, node).unwrap_or_else(|error| self.refuse(context, error.code))
    }

    fn refuse(&self, _: &Context, error_code: ErrorCode) -> FetchSnapshotResponse {
        FetchSnapshotResponse {
            error_code,
            ..Default::default()
        }
    }
}

fn fetch(request: &FetchSnapshotRequest, node: &impl Broker) -> ApiResult<FetchSnapshotResponse> {
    let quorum = quorum_of(node)?;
    check_cluster_id(node, request.cluster_id.as_ref())?;
    let [TopicSnapshot { name, partitions }] = &request.topics[..] else {
        return Err(ErrorCode::INVALID_REQUEST.into());
    };
    let [wanted] = &partitions[..] else {
        return Err(ErrorCode::INVALID_REQUEST.into());
    };
    let leader = quorum.leader();
    let mut result = PartitionSnapshotResult {
        index: wanted.partition,
        current_leader: LeaderIdAndEpoch {
            leader_id: leader.as_ref().map_or(-1, |it| it.key.node_id),
            leader_epoch: quorum.epoch(),
        },
        ..Default::default()
    };
    let found = match (&**name, wanted.partition) {
        (internal::METADATA, 0) => find(quorum, wanted),
        _ => Err(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION),
    };
    match found {
        Err(code) => result.error_code = code,
        Ok(snapshot) => {
            let mut piece = snapshot.slice(wanted.position as usize..);
            piece.truncate(request.max_bytes.clamp(1, PIECE_MAX_BYTES) as usize);
            result.snapshot_id = wanted.snapshot_id.clone();
            (result.size, result.position) = (snapshot.len() as i64, wanted.position);
            result.unaligned_records = Records::Bytes(piece);
        }
    }
    let endpoint = leader.map(|it| NodeEndpoint {
        node_id: it.key.node_id,
        host: it.host,
        port: it.port,
    });
    Ok(FetchSnapshotResponse {
        topics: vec![TopicSnapshotResult {
            name: name.clone(),
            partitions: vec![result],
        }],
        node_endpoints: endpoint.into_iter().collect(),
        ..Default::default()
    })
}

fn find(quorum: &Quorum<impl Network>, wanted: &PartitionSnapshot) -> Result<Bytes, ErrorCode> {
    check_leader_epoch(quorum, wanted.current_leader_epoch)?;
    let SnapshotId { end_offset, epoch } = wanted.snapshot_id;
    let newest = quorum.applied.checkpoint();
    let found = newest.filter(|it| (it.id.end_offset, it.id.epoch) == (end_offset, epoch));
    let bytes = found.ok_or(ErrorCode::SNAPSHOT_NOT_FOUND)?.bytes;
    match (0..bytes.len() as i64).contains(&wanted.position) {
        true => Ok(bytes),
        false => Err(ErrorCode::POSITION_OUT_OF_RANGE),
    }
}
