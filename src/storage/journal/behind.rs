//! Write-behind: in `process` mode, a request's small batches for many logs share one write.
//!
//! Each batch joins its segment's tail in memory, and the journal takes a copy. Whoever sent the
//! batches calls `commit` before acting on their answers, and the journal's file then has them all.
//! The segments catch up a moment later, and the file is removed. Nothing here is synced.

use std::io::IoSlice;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use tokio::sync::Notify;

use super::frame::Frame;
use crate::record::Batch;
use crate::storage::disk::SharedFile;
use crate::storage::error::During;
use crate::storage::file_system::{Access, File};
use crate::storage::{Disk, Result};
use crate::types::PartitionId;

pub const BEHIND_FILE_NAME: &str = "klamm.journal.behind";
/// A tail stays within the block that its file ends in, so writing it needs no disk space.
const BLOCK_BYTES: u64 = 4096;

pub struct WriteBehind {
    disk: Arc<Disk>,
    path: PathBuf,
    max_bytes: usize,
    state: Mutex<State>,
    has_work: Notify,
}

struct State {
    /// What was taken since the last commit.
    uncommitted: Frame,
    file: Option<Arc<dyn File>>,
    stamp: u64,
    used_bytes: usize,
    /// The segments that may have a tail.
    segments: Vec<Weak<SharedFile>>,
    /// Something could not be written, so nothing is taken until the segments have caught up.
    is_stalled: bool,
    /// An offline log's tail is only here, so the file stays for the next start.
    is_kept: bool,
    is_closed: bool,
    rng: fastrand::Rng,
}

impl WriteBehind {
    /// Touches nothing: the file is made when it is first needed.
    pub(in crate::storage) fn new(
        disk: Arc<Disk>,
        directory: &Path,
        max_bytes: usize,
        rng: fastrand::Rng,
    ) -> Self {
        let state = State {
            uncommitted: Frame::default(),
            file: None,
            stamp: 0,
            used_bytes: 0,
            segments: Vec::new(),
            is_stalled: false,
            is_kept: false,
            is_closed: false,
            rng,
        };
        Self {
            disk,
            path: directory.join(BEHIND_FILE_NAME),
            max_bytes,
            state: state.into(),
            has_work: Notify::new(),
        }
    }

    /// Whether it has taken `batches`, which belong at `end` of `segment`. If not, write them there.
    pub(in crate::storage) fn take(
        &self,
        id: PartitionId,
        segment: &Arc<SharedFile>,
        end: u64,
        batches: &[Batch],
    ) -> bool {
        let size: usize = batches.iter().map(|it| it.header.size_bytes).sum();
        if end + size as u64 > end.next_multiple_of(BLOCK_BYTES) {
            return false;
        }
        let mut state = self.state.lock();
        let is_full = state.used_bytes + state.uncommitted.size_with(size) > self.max_bytes;
        if is_full || state.is_stalled || state.is_kept || state.is_closed {
            return false;
        }
        let bytes = state.uncommitted.push_batches(id, batches);
        if segment.extend_tail(end, bytes) {
            if state.segments.is_empty() {
                self.has_work.notify_one();
            }
            state.segments.push(Arc::downgrade(segment));
        }
        true
    }

    /// Gives the kernel all that was taken: in the journal's file, or else in the segments.
    pub fn commit(&self) -> Result<()> {
        let mut state = self.state.lock();
        if state.uncommitted.is_empty() {
            return Ok(());
        }
        if let Err(error) = self.write_frame(&mut state) {
            state.is_stalled = true;
            if state.is_kept || state.write_tails().is_err() {
                return Err(error);
            }
        }
        state.uncommitted.clear();
        Ok(())
    }

    /// After a failure the next frame takes this one's place.
    fn write_frame(&self, state: &mut State) -> Result<()> {
        let file = match &state.file {
            Some(file) => file,
            None => {
                state.stamp = state.rng.u64(..);
                (state.file).insert(self.disk.open(&self.path, Access::Write)?)
            }
        };
        let frame = state.uncommitted.seal(state.stamp);
        let written = file.write_all_at(&mut [IoSlice::new(frame)], state.used_bytes as u64);
        written.during("write", &self.path)?;
        state.used_bytes += frame.len();
        Ok(())
    }

    /// Ends once `catch_up` has something to do.
    pub async fn fallen_behind(&self) {
        self.has_work.notified().await;
    }

    /// Writes every tail to its segment, and removes the file. After a failure it is due again.
    pub fn catch_up(&self) -> Result<()> {
        let mut state = self.state.lock();
        let caught_up = state.write_tails().and_then(|()| self.reset(&mut state));
        state.is_stalled = caught_up.is_err();
        caught_up.inspect_err(|_| self.has_work.notify_one())
    }

    fn reset(&self, state: &mut State) -> Result<()> {
        if !state.is_kept {
            if state.file.is_some() {
                self.disk.remove_file(&self.path)?;
            }
            (state.file, state.used_bytes) = (None, 0);
            state.uncommitted = Frame::default();
        }
        Ok(())
    }

    /// Leaves the tail of a log that has gone offline to the next start.
    pub(in crate::storage) fn keep(&self) {
        self.state.lock().is_kept = true;
    }

    pub fn close(&self) -> Result<()> {
        self.state.lock().is_closed = true;
        self.catch_up()
    }
}

impl State {
    /// One failure does not hold up the other segments.
    fn write_tails(&mut self) -> Result<()> {
        let mut outcome = Ok(());
        self.segments.retain(|segment| {
            let failure = segment.upgrade().and_then(|it| it.write_tail().err());
            failure.map(|error| outcome = Err(error)).is_some()
        });
        outcome
    }
}
