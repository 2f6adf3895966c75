//! The scripted controller's metadata log, and how it is fetched.

use bytes::Bytes;

use super::super::CONTROLLER;
use super::{CLUSTER_ID, ScriptedController};
use crate::metadata::MetadataImage;
use crate::protocol::Records;
use crate::protocol::messages::fetch::*;
use crate::protocol::messages::fetch_snapshot::{
    FetchSnapshotRequest, FetchSnapshotResponse, PartitionSnapshotResult, TopicSnapshotResult,
};
use crate::record::{Batch, BatchBuilder};
use crate::types::{ErrorCode, LeaderEpoch, Offset, TopicId};

const EPOCH: LeaderEpoch = LeaderEpoch(1);
const SNAPSHOT_FOOTER: i32 = 4;
/// So small that a snapshot takes several requests.
const SNAPSHOT_PIECE_BYTES: usize = 500;

#[derive(Default)]
pub(super) struct MetadataLog {
    batches: Vec<Batch>,
    /// The batches before this offset are served only as a snapshot.
    start: Offset,
}

impl MetadataLog {
    fn end(&self) -> Offset {
        (self.batches.last()).map_or(Offset(0), |it| it.header.next_offset())
    }

    pub fn push(&mut self, mut batch: Batch) {
        (batch.header.base_offset, batch.header.leader_epoch) = (self.end(), EPOCH);
        self.batches.push(batch);
    }

    fn read(&self, offsets: std::ops::Range<Offset>) -> Vec<u8> {
        let wanted = self
            .batches
            .iter()
            .filter(|it| offsets.contains(&it.header.last_offset()));
        wanted.flat_map(Batch::to_bytes).collect()
    }
}

impl ScriptedController {
    pub fn end_offset(&self) -> Offset {
        self.log.borrow().end()
    }

    /// Later records are sent to the brokers, but as not committed. `None` commits all.
    pub fn commit_until(&self, end: Option<Offset>) {
        self.held_from.set(end);
        self.changed.notify_waiters();
    }

    /// As a new active controller would that never had them. `image` is that of the rest.
    pub fn lose_uncommitted(&self, image: MetadataImage) {
        let end = self.held_from.take().expect("some are not committed");
        (self.log.borrow_mut().batches).retain(|it| it.header.base_offset < end);
        self.image.replace(image);
    }

    pub fn replace_log_by_snapshot(&self) {
        self.log.borrow_mut().start = self.end_offset();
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
        let log = self.log.borrow();
        if wanted.current_leader_epoch != EPOCH {
            data.error_code = ErrorCode::FENCED_LEADER_EPOCH;
            (
                data.current_leader.leader_id,
                data.current_leader.leader_epoch,
            ) = (CONTROLLER, EPOCH);
        } else if wanted.fetch_offset < log.start {
            (data.snapshot_id.end_offset, data.snapshot_id.epoch) = (log.start, EPOCH.0);
        } else {
            data.records = Records::Bytes(log.read(wanted.fetch_offset..log.end()).into());
            data.high_watermark = self.held_from.get().unwrap_or(log.end());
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

    /// A snapshot here is the log's own batches, and a footer.
    pub(super) fn fetch_snapshot(&self, request: FetchSnapshotRequest) -> FetchSnapshotResponse {
        let wanted = &request.topics[0].partitions[0];
        let mut file = self
            .log
            .borrow()
            .read(Offset(0)..wanted.snapshot_id.end_offset);
        let mut footer = BatchBuilder::new(crate::sim::START).control();
        footer.push(Some(&SNAPSHOT_FOOTER.to_be_bytes()), Some(&[0, 0, 0]));
        footer.finish().append_to(&mut file);
        let rest = file[wanted.position as usize..].iter().copied();
        let part = PartitionSnapshotResult {
            snapshot_id: wanted.snapshot_id.clone(),
            size: file.len() as i64,
            position: wanted.position,
            unaligned_records: Records::Bytes(Bytes::from_iter(rest.take(SNAPSHOT_PIECE_BYTES))),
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
