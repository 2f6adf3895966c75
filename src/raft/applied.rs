//! The metadata log as the quorum has committed it: what brokers fetch, and the image that it adds up to.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::sync::Arc;

use bytes::Bytes;
use tokio::sync::Notify;

use super::types::Checkpoint;
use crate::config::Config;
use crate::metadata::{MetadataError, MetadataImage, Replay, SnapshotId};
use crate::record::Batch;
use crate::types::{LeaderEpoch, Offset, Timestamp};

/// About what any entry takes in the Raft log, so that blank ones also bring a snapshot nearer.
const ENTRY_BYTES: i64 = 64;

pub struct Applied {
    config: Arc<Config>,
    state: RefCell<State>,
    pub changed: Notify,
}

struct State {
    replay: Replay,
    /// `None` while it would hold nothing.
    checkpoint: Option<Checkpoint>,
    /// With the indexes of their entries. They go back to the snapshot before the newest, so that a
    /// broker that is only a little behind needs none.
    batches: VecDeque<(u64, Batch)>,
    /// The epoch of the record before them.
    first_epoch: LeaderEpoch,
    bytes_since_snapshot: i64,
}

/// What lies at an offset of the log.
#[derive(Debug, PartialEq)]
pub enum Read {
    /// Whole batches, or none at the log's end.
    Batches(Bytes),
    Snapshot(SnapshotId),
    /// The reader has records that this log lacks. This epoch, the last that both can have, ends here.
    Diverging(LeaderEpoch, Offset),
}

impl Applied {
    pub fn new(config: Arc<Config>) -> Self {
        Self {
            state: State::new(Replay::new(config.clone()), None).into(),
            config,
            changed: Notify::new(),
        }
    }

    pub fn image(&self) -> MetadataImage {
        self.state.borrow().replay.image().clone()
    }

    pub fn start_offset(&self) -> Offset {
        self.state.borrow().start_offset()
    }

    pub fn end_offset(&self) -> Offset {
        self.state.borrow().replay.offset() + 1
    }

    /// Where the log ends for a replica that has the entries up to `index`.
    pub fn end_offset_at(&self, index: u64) -> Offset {
        let state = self.state.borrow();
        let next = state.batches.partition_point(|(at, _)| *at <= index);
        (state.batches.get(next)).map_or(self.end_offset(), |(_, it)| it.header.base_offset)
    }

    pub fn checkpoint(&self) -> Option<Checkpoint> {
        self.state.borrow().checkpoint.clone()
    }

    pub fn needs_snapshot(&self) -> bool {
        let limit_bytes = self.config.metadata_log_max_record_bytes_between_snapshots;
        self.state.borrow().bytes_since_snapshot >= limit_bytes
    }

    /// For a reader whose last record is of `last_epoch`.
    pub fn read(&self, offset: Offset, last_epoch: LeaderEpoch, max_bytes: usize) -> Read {
        let state = self.state.borrow();
        let is_too_early = offset < state.start_offset() || last_epoch < state.first_epoch;
        if let Some(checkpoint) = &state.checkpoint
            && (is_too_early || offset == Offset(0))
        {
            return Read::Snapshot(checkpoint.id);
        }
        let (epoch, end_offset) = state.end_of(last_epoch);
        if offset > Offset(0) && (epoch != last_epoch || offset > end_offset) {
            return Read::Diverging(epoch, end_offset);
        }
        Read::Batches(self.batches_from(offset, max_bytes).0)
    }

    /// The first one fits whatever its size. Also returns the offset after them.
    pub fn batches_from(&self, mut offset: Offset, max_bytes: usize) -> (Bytes, Offset) {
        let (batches, mut bytes) = (&self.state.borrow().batches, Vec::new());
        let first = batches.partition_point(|(_, it)| it.header.next_offset() <= offset);
        for (_, batch) in batches.range(first..) {
            if !bytes.is_empty() && bytes.len() + batch.header.size_bytes > max_bytes {
                break;
            }
            batch.append_to(&mut bytes);
            offset = batch.header.next_offset();
        }
        (bytes.into(), offset)
    }

    /// A batch that does not follow the last is left out, by every replica alike: its leader had
    /// built it on one that was refused. Returns whether it was taken.
    pub(super) fn apply(&self, index: u64, batch: Option<Batch>) -> Result<bool, MetadataError> {
        let state = &mut *self.state.borrow_mut();
        state.bytes_since_snapshot += ENTRY_BYTES;
        self.changed.notify_waiters();
        let Some(batch) = batch.filter(|it| it.header.base_offset == state.replay.offset() + 1)
        else {
            return Ok(false);
        };
        state.replay.batch(&batch)?;
        state.bytes_since_snapshot += batch.header.size_bytes as i64;
        state.batches.push_back((index, batch));
        Ok(true)
    }

    /// Returns the image to be written, and the time of its last record.
    pub(super) fn begin_snapshot(&self) -> (MetadataImage, Timestamp) {
        self.state.borrow_mut().bytes_since_snapshot = 0;
        let state = self.state.borrow();
        let last = state.batches.back().map(|(_, it)| it.header.max_timestamp);
        (self.image(), last.unwrap_or(Timestamp(0)))
    }

    pub(super) fn end_snapshot(&self, checkpoint: Checkpoint) {
        let state = &mut *self.state.borrow_mut();
        let previous_end = (state.checkpoint.as_ref()).map_or(Offset(0), |it| it.id.end_offset);
        if checkpoint.id.end_offset <= previous_end {
            return;
        }
        while state.start_offset() < previous_end
            && let Some((_, batch)) = state.batches.pop_front()
        {
            state.first_epoch = batch.header.leader_epoch;
        }
        state.checkpoint = Some(checkpoint);
        self.changed.notify_waiters();
    }

    pub(super) fn install(&self, checkpoint: Checkpoint) -> Result<(), MetadataError> {
        let checkpoint = Some(checkpoint).filter(|it| it.id.end_offset > Offset(0));
        let mut replay = Replay::new(self.config.clone());
        if let Some(Checkpoint { id, bytes }) = &checkpoint {
            replay.snapshot(*id, bytes.clone())?;
        }
        self.state.replace(State::new(replay, checkpoint));
        self.changed.notify_waiters();
        Ok(())
    }
}

impl State {
    fn new(replay: Replay, checkpoint: Option<Checkpoint>) -> Self {
        Self {
            first_epoch: checkpoint.as_ref().map_or(LeaderEpoch(0), |it| it.id.epoch),
            replay,
            checkpoint,
            batches: VecDeque::new(),
            bytes_since_snapshot: 0,
        }
    }

    fn start_offset(&self) -> Offset {
        (self.batches.front()).map_or(self.replay.offset() + 1, |(_, it)| it.header.base_offset)
    }

    /// The last epoch up to `epoch` that has records, and the offset after them.
    fn end_of(&self, epoch: LeaderEpoch) -> (LeaderEpoch, Offset) {
        let count = (self.batches).partition_point(|(_, it)| it.header.leader_epoch <= epoch);
        match count.checked_sub(1).map(|last| self.batches[last].1.header) {
            Some(header) => (header.leader_epoch, header.next_offset()),
            None => (self.first_epoch, self.start_offset()),
        }
    }
}
