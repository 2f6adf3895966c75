//! The scripted controller's metadata log, and how it is fetched.

use super::super::CONTROLLER;
use super::{CLUSTER_ID, ScriptedController};
use crate::metadata::MetadataImage;
use crate::protocol::Records;
use crate::protocol::messages::fetch::*;
use crate::protocol::messages::fetch_snapshot::{
    FetchSnapshotRequest, FetchSnapshotResponse, PartitionSnapshotResult, TopicSnapshotResult,
};
use crate::record::Batch;
use crate::sim::active_controller::EPOCH;
use crate::types::{ErrorCode, Offset, TopicId};

/// So small that a snapshot takes several requests.
const SNAPSHOT_PIECE_BYTES: usize = 500;

impl ScriptedController {
    pub fn end_offset(&self) -> Offset {
        self.active.borrow().end_offset()
    }

    /// Later records are sent to the brokers, but as not committed. `None` commits all.
    pub fn commit_until(&self, end: Option<Offset>) {
        self.held_from.set(end);
        self.changed.notify_waiters();
    }

    /// As a new active controller would that never had them. `image` is that of the rest.
    pub fn lose_uncommitted(&self, image: MetadataImage) {
        assert_eq!(self.held_from.take(), Some(image.offset + 1));
        self.drive(|active| active.activate(image, Vec::new()));
    }

    pub fn replace_log_by_snapshot(&self) {
        let image = self.image();
        let file = image.snapshot(self.scheduler.now());
        self.snapshot.replace(Some((image.snapshot_id(), file)));
    }

    pub(super) async fn fetch(&self, request: FetchRequest) -> FetchResponse {
        if request.cluster_id.as_deref() != Some(CLUSTER_ID) {
            return FetchResponse {
                error_code: ErrorCode::INCONSISTENT_CLUSTER_ID,
                ..Default::default()
            };
        }
        let (wanted, mut data) = (&request.topics[0].partitions[0], PartitionData::default());
        if wanted.fetch_offset == self.end_offset() {
            let deadline = self.scheduler.now() + request.max_wait_ms.into();
            tokio::select! {
                biased;
                () = self.changed.notified() => {}
                () = self.scheduler.sleep_until(deadline) => {}
            }
        }
        let start = (self.snapshot.borrow().as_ref()).map_or(Offset(0), |(id, _)| id.end_offset);
        if wanted.current_leader_epoch != EPOCH {
            data.error_code = ErrorCode::FENCED_LEADER_EPOCH;
            (
                data.current_leader.leader_id,
                data.current_leader.leader_epoch,
            ) = (CONTROLLER, EPOCH);
        } else if wanted.fetch_offset < start {
            (data.snapshot_id.end_offset, data.snapshot_id.epoch) = (start, EPOCH.0);
        } else {
            let log = &self.active.borrow().log;
            let rest = log
                .iter()
                .filter(|it| it.header.last_offset() >= wanted.fetch_offset);
            data.records = Records::Bytes(rest.flat_map(Batch::to_bytes).collect());
            data.high_watermark = self.held_from.get().unwrap_or(self.end_offset());
        }
        FetchResponse {
            responses: vec![FetchableTopicResponse {
                topic_id: TopicId::METADATA,
                partitions: vec![data],
                ..Default::default()
            }],
            ..Default::default()
        }
    }

    pub(super) fn fetch_snapshot(&self, request: FetchSnapshotRequest) -> FetchSnapshotResponse {
        let wanted = &request.topics[0].partitions[0];
        let (_, file) = self.snapshot.borrow().clone().expect("it was offered");
        let rest = file[wanted.position as usize..].iter().copied();
        let part = PartitionSnapshotResult {
            snapshot_id: wanted.snapshot_id.clone(),
            size: file.len() as i64,
            position: wanted.position,
            unaligned_records: Records::Bytes(rest.take(SNAPSHOT_PIECE_BYTES).collect()),
            ..Default::default()
        };
        FetchSnapshotResponse {
            topics: vec![TopicSnapshotResult {
                name: request.topics[0].name.clone(),
                partitions: vec![part],
            }],
            ..Default::default()
        }
    }
}
