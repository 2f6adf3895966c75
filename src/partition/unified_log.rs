//! A log together with what follows from its batches: producer state, and how far readers may see.
//!
//! Three offsets move independently. The *log end* is what has been written. The *high watermark*
//! is what is committed. The *last stable offset* is where the oldest transaction begins whose
//! marker is not yet committed.

use super::fetch_waiters::{FetchWaiters, Until};
use super::info::Assignment;
use super::producer_state::ProducerStateManager;
use crate::record::Batch;
use crate::storage::{Log, Replayer, StorageError, Store};
use crate::types::{ApiError, ErrorCode, Isolation, Offset};

/// Why a request to a log failed. A storage error may also take the partition offline.
pub(super) enum LogError {
    Refused(ApiError),
    Storage(StorageError),
}

impl From<ApiError> for LogError {
    fn from(refusal: ApiError) -> Self {
        Self::Refused(refusal)
    }
}

impl From<ErrorCode> for LogError {
    fn from(code: ErrorCode) -> Self {
        Self::Refused(code.into())
    }
}

impl From<StorageError> for LogError {
    fn from(error: StorageError) -> Self {
        Self::Storage(error)
    }
}

/// How much of a log is known to be committed as it is opened.
#[derive(Clone, Copy)]
pub(super) enum LogStart {
    /// All of it on a lone broker, and otherwise what the last run checkpointed.
    Recovered,
    CommittedUntil(Offset),
    /// It has no files, and is to begin here.
    Empty(Offset),
}

pub(super) struct UnifiedLog {
    pub local: Log,
    pub producers: ProducerStateManager,
    pub fetch_waiters: FetchWaiters,
    high_watermark: Offset,
}

impl UnifiedLog {
    /// Recovers the log, which reads the disk.
    pub fn open(
        assignment: &Assignment,
        store: &Store,
        start: LogStart,
    ) -> Result<Self, StorageError> {
        let location = store.locate(&assignment.name, assignment.id)?;
        let committed_until = match start {
            LogStart::Recovered => location.high_watermark(),
            LogStart::CommittedUntil(offset) => offset,
            LogStart::Empty(offset) => {
                location.start_at(offset);
                offset
            }
        };
        let mut producers = ProducerStateManager::new(committed_until);
        let local = Log::open(location, &assignment.config, &mut producers)?;
        Ok(Self {
            high_watermark: committed_until.clamp(local.start_offset(), local.end_offset()),
            local,
            producers,
            fetch_waiters: FetchWaiters::default(),
        })
    }

    pub fn close(self) -> Log {
        self.local
    }

    /// Follows whatever may have moved the log's start.
    pub fn note_start(&mut self) {
        self.fetch_waiters.note_log_start(self.local.start_offset());
    }

    pub fn high_watermark(&self) -> Offset {
        self.high_watermark
    }

    pub fn last_stable_offset(&self) -> Offset {
        let unstable = self.producers.first_unstable_offset();
        let stable = unstable.map_or(self.high_watermark, |it| it.min(self.high_watermark));
        stable.max(self.local.start_offset())
    }

    pub fn readable_end(&self, isolation: Isolation) -> Offset {
        match isolation {
            Isolation::ReadUncommitted => self.high_watermark,
            Isolation::ReadCommitted => self.last_stable_offset(),
        }
    }

    /// It never moves back.
    pub fn advance_high_watermark(&mut self, offset: Offset) {
        if offset <= self.high_watermark {
            return;
        }
        let stable_before = self.last_stable_offset();
        self.high_watermark = offset;
        self.local.note_high_watermark(offset);
        self.producers.committed_up_to(offset);
        match self.last_stable_offset() > stable_before {
            true => self.fetch_waiters.wake_up_to(Until::LastStableOffset),
            false => self.fetch_waiters.wake_up_to(Until::HighWatermark),
        }
    }

    /// Gives `batches` their offsets and the leader's epoch, and returns how many of them it wrote.
    pub fn append_as_leader(
        &mut self,
        batches: &mut [Batch],
        assignment: &Assignment,
    ) -> Result<usize, StorageError> {
        let mut offset = self.local.end_offset();
        for Batch { header, .. } in batches.iter_mut() {
            (header.base_offset, header.leader_epoch) = (offset, assignment.leader_epoch);
            offset = header.next_offset();
        }
        (self.local).append(batches, &assignment.config, &mut self.producers)
    }

    /// Keeps their offsets and epochs. It stops at a gap that is too wide for one segment.
    pub fn append_as_follower(
        &mut self,
        mut batches: &[Batch],
        assignment: &Assignment,
    ) -> Result<(), StorageError> {
        while (batches.first()).is_some_and(|it| self.local.can_reach(it.header.last_offset())) {
            let count = (self.local).append(batches, &assignment.config, &mut self.producers)?;
            batches = &batches[count..];
        }
        Ok(())
    }

    /// Takes a producer snapshot, if a start would otherwise replay more than `replay_bytes`.
    pub fn flush(&mut self, replay_bytes: u64) -> Result<(), StorageError> {
        self.local.sync_own_files();
        if self.local.bytes_since_snapshot() > replay_bytes {
            self.local.check_room()?;
            self.local.take_snapshot(self.producers.snapshot())?;
        }
        Ok(())
    }

    /// Closes the last segment, which must hold a batch, so that it can be removed or compacted.
    pub fn roll(&mut self) -> Result<(), StorageError> {
        self.local.roll_to_free(&self.producers)
    }
}
