//! Opens a log while the broker runs: a new one that met a shortage, or a follower's that is truncated.
//!
//! The partition refuses requests meanwhile. Nothing else waits for it, so it can be deleted too.

use super::checked_reply::CheckedReply;
use super::info::Assignment;
use super::role::FetchPosition;
use super::syncs::SHORTAGE_RETRY_MS;
use super::unified_log::{LogStart, UnifiedLog};
use crate::storage::{Log, StorageError, Store};
use crate::types::{ApiError, LeaderEpoch, Offset, Reply, Timestamp};

/// A change to a follower's log, after which producer state is rebuilt from what remains.
pub(super) enum Reshape {
    /// Removes the batch that holds this offset, and all later ones.
    Truncate(Offset),
    /// Removes every batch and keeps the end, even through a crash, since the replica may be in the ISR.
    Clear,
    /// Removes everything.
    StartAt(Offset),
    /// The same, and then stores the reply: the leader would refuse a fetch from that offset.
    StartWith(Offset, CheckedReply),
    /// Leaves a gap that is too wide for one segment, and stores the reply. A log that ended in the
    /// gap could seem to have diverged.
    SkipTo(Offset, CheckedReply),
}

/// Work for the pool.
pub struct OpenJob {
    assignment: Assignment,
    high_watermark: Offset,
    /// Only the first attempt at a reshape has it.
    closed: Option<Log>,
    reshape: Option<Reshape>,
}

/// The completion of `Effect::Open`.
pub struct Opened {
    log: Result<UnifiedLog, StorageError>,
    reshape: Option<Reshape>,
}

impl std::fmt::Debug for Opened {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str("Opened")
    }
}

crate::types::serialize_as_text!("{:?}": Opened);

impl OpenJob {
    pub(super) fn for_new_log(assignment: Assignment) -> Self {
        Self {
            assignment,
            high_watermark: Offset(0),
            closed: None,
            reshape: None,
        }
    }

    pub fn run(mut self, store: &Store) -> Opened {
        Opened {
            log: self.open(store),
            reshape: self.reshape,
        }
    }

    fn open(&mut self, store: &Store) -> Result<UnifiedLog, StorageError> {
        let mut start = LogStart::CommittedUntil(self.high_watermark);
        match (self.closed.take(), &self.reshape) {
            (Some(log), Some(Reshape::Truncate(offset))) => log.truncate(*offset, store)?,
            (Some(log), Some(Reshape::Clear)) => log.clear(store)?,
            (Some(log), Some(Reshape::SkipTo(offset, _))) => log.skip_to(*offset, store)?,
            (log, Some(Reshape::StartAt(offset) | Reshape::StartWith(offset, _))) => {
                drop(log);
                start = LogStart::Empty(*offset);
                store.forget_journaled(&[self.assignment.id])?;
                store.remove(&self.assignment.name)?;
            }
            _ => store.check_room()?,
        }
        let mut log = UnifiedLog::open(&self.assignment, store, start)?;
        if let Some(Reshape::StartWith(_, reply) | Reshape::SkipTo(_, reply)) = &self.reshape {
            reply.store(&mut log, &self.assignment)?;
        }
        Ok(log)
    }
}

#[derive(Default)]
pub(super) struct Reopening {
    state: State,
    /// Of the log that was closed, if there was one.
    high_watermark: Offset,
    /// What the next attempt does.
    reshape: Option<Reshape>,
}

#[derive(Default)]
enum State {
    #[default]
    Idle,
    /// For the log's sync and task to end.
    Waiting(Reshape, Reply<FetchPosition>),
    Due,
    /// With the leader epoch in which it was asked for.
    Running(Option<(LeaderEpoch, Reply<FetchPosition>)>),
    RetryAt(Timestamp),
}

impl Reopening {
    pub fn is_running(&self) -> bool {
        matches!(self.state, State::Running(_))
    }

    pub fn is_waiting(&self) -> bool {
        matches!(self.state, State::Waiting(..))
    }

    pub fn request(&mut self, reshape: Reshape, reply: Reply<FetchPosition>) {
        self.state = State::Waiting(reshape, reply);
    }

    /// Unless it has begun.
    pub fn cancel_request(&mut self, refusal: ApiError) {
        match std::mem::take(&mut self.state) {
            State::Waiting(_, reply) => reply.send(Err(refusal)),
            other => self.state = other,
        }
    }

    pub fn start_reshaping(&mut self, log: UnifiedLog, assignment: &Assignment) -> OpenJob {
        let State::Waiting(reshape, reply) = std::mem::take(&mut self.state) else {
            unreachable!("a request was waiting");
        };
        self.state = State::Running(Some((assignment.leader_epoch, reply)));
        (self.high_watermark, self.reshape) = (log.high_watermark(), Some(reshape));
        self.job(assignment, Some(log.close()))
    }

    pub fn start_retry(&mut self, assignment: &Assignment) -> Option<OpenJob> {
        matches!(self.state, State::Due).then(|| {
            self.state = State::Running(None);
            self.job(assignment, None)
        })
    }

    fn job(&mut self, assignment: &Assignment, closed: Option<Log>) -> OpenJob {
        OpenJob {
            assignment: assignment.clone(),
            high_watermark: self.high_watermark,
            closed,
            reshape: self.reshape.take(),
        }
    }

    pub fn take_reply(&mut self) -> Option<(LeaderEpoch, Reply<FetchPosition>)> {
        match &mut self.state {
            State::Running(asked) => asked.take(),
            _ => None,
        }
    }

    /// A shortage is waited out. A truncation that it interrupted must be asked for again.
    pub fn finish(&mut self, opened: Opened, now: Timestamp) -> Result<UnifiedLog, StorageError> {
        let Opened { log, reshape } = opened;
        self.state = State::Idle;
        if log.as_ref().is_err_and(StorageError::is_shortage) {
            self.state = State::RetryAt(now + SHORTAGE_RETRY_MS);
            // The old files may be gone. A replica that opened at offset 0 would still be in the ISR.
            self.reshape =
                reshape.filter(|it| matches!(it, Reshape::StartAt(_) | Reshape::StartWith(..)));
        }
        log
    }

    /// For a partition that is deleted. An attempt that is running still ends in `finish`.
    pub fn stop(&mut self) {
        if !self.is_running() {
            self.state = State::Idle;
        }
    }

    pub fn next_deadline(&self) -> Option<Timestamp> {
        match self.state {
            State::RetryAt(time) => Some(time),
            _ => None,
        }
    }

    pub fn on_deadline(&mut self, now: Timestamp) {
        if self.next_deadline().is_some_and(|it| it <= now) {
            self.state = State::Due;
        }
    }
}
