//! openraft's state machine: takes committed entries into the metadata log, and makes snapshots of it.
//! It starts empty, and openraft fills it from the Raft log.

use std::io;
use std::rc::Rc;

use futures_util::{Stream, TryStreamExt};
use openraft::storage::{EntryResponder, RaftStateMachine};
use openraft::{EntryPayload, RaftSnapshotBuilder};

use super::applied::Applied;
use super::log::RaftLog;
use super::runtime::offload;
use super::types::{Checkpoint, LogId, Snapshot, SnapshotMeta, StoredMembership, Types};
use crate::metadata::MetadataImage;
use crate::types::{Offset, Timestamp};

#[derive(Clone)]
pub struct StateMachine {
    log: RaftLog,
    applied: Rc<Applied>,
    position: SnapshotMeta,
}

impl StateMachine {
    pub(super) fn new(log: RaftLog, applied: Rc<Applied>) -> Self {
        let position = SnapshotMeta::default();
        Self {
            log,
            applied,
            position,
        }
    }
}

impl RaftStateMachine<Types> for StateMachine {
    type SnapshotData = Checkpoint;
    type SnapshotBuilder = SnapshotBuilder;

    async fn applied_state(&mut self) -> io::Result<(Option<LogId>, StoredMembership)> {
        let position = self.position.clone();
        Ok((position.last_log_id, position.last_membership))
    }

    async fn apply<S>(&mut self, mut entries: S) -> io::Result<()>
    where
        S: Stream<Item = io::Result<EntryResponder<Types>>> + Unpin,
    {
        while let Some((entry, responder)) = entries.try_next().await? {
            let id = Some(entry.log_id);
            let batch = match entry.payload {
                EntryPayload::Normal(proposal) => Some(proposal.0),
                EntryPayload::Blank => None,
                EntryPayload::Membership(membership) => {
                    self.position.last_membership = StoredMembership::new(id, membership);
                    None
                }
            };
            let is_taken = self.applied.apply(entry.log_id.index, batch);
            let is_taken = is_taken.map_err(io::Error::other)?;
            self.position.last_log_id = id;
            if let Some(responder) = responder {
                responder.send(is_taken);
            }
        }
        Ok(())
    }

    async fn get_snapshot_builder(&mut self) -> SnapshotBuilder {
        SnapshotBuilder(self.clone(), self.applied.begin_snapshot())
    }

    async fn install_snapshot(
        &mut self,
        meta: &SnapshotMeta,
        snapshot: Checkpoint,
    ) -> io::Result<()> {
        let meta = meta.clone();
        (self.applied.install(snapshot.clone())).map_err(io::Error::other)?;
        self.position = meta.clone();
        self.log.save_snapshot(Snapshot { meta, snapshot }).await
    }

    async fn get_current_snapshot(&mut self) -> io::Result<Option<Snapshot>> {
        Ok(self.log.snapshot())
    }
}

pub struct SnapshotBuilder(StateMachine, (MetadataImage, Timestamp));

impl RaftSnapshotBuilder<Types> for SnapshotBuilder {
    type SnapshotData = Checkpoint;

    async fn build_snapshot(&mut self) -> io::Result<Snapshot> {
        let (machine, (image, time)) = (&self.0, self.1.clone());
        let checkpoint = offload(move || Checkpoint::of(&image, time)).await;
        let snapshot = Snapshot {
            meta: machine.position.clone(),
            snapshot: checkpoint.clone(),
        };
        machine.log.save_snapshot(snapshot.clone()).await?;
        tracing::info!(
            actor = "quorum",
            event = "metadata.snapshot",
            "wrote a snapshot of the metadata up to offset {}",
            checkpoint.id.end_offset,
        );
        machine.applied.end_snapshot(checkpoint);
        Ok(snapshot)
    }
}

impl Checkpoint {
    pub fn of(image: &MetadataImage, time: Timestamp) -> Self {
        let id = image.snapshot_id();
        let bytes = (id.end_offset > Offset(0)).then(|| image.snapshot(time));
        let bytes = bytes.unwrap_or_default();
        Self { id, bytes }
    }
}
