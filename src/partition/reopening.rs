//! Opens a log while the broker runs: a new one that met a shortage, or one that is truncated.
//!
//! The partition refuses requests meanwhile. Nothing else waits for it, so it can be deleted too.

use super::info::Assignment;
use super::syncs::SHORTAGE_RETRY_MS;
use super::unified_log::UnifiedLog;
use crate::storage::{Log, StorageError, Store};
use crate::types::{ApiResult, LeaderEpoch, Offset, Reply, Timestamp};

/// Has a follower of this epoch remove the batch that holds `offset`, and all later ones.
///
/// It is answered once no crash can bring them back. Producer state is rebuilt from what remains.
#[derive(Debug, serde::Serialize)]
pub struct Truncate {
    pub leader_epoch: LeaderEpoch,
    pub offset: Offset,
}

/// Work for the pool.
pub struct OpenJob {
    assignment: Assignment,
    high_watermark: Offset,
    truncation: Option<(Log, Offset)>,
}

/// The completion of `Effect::Open`.
pub struct Opened(pub(super) Result<UnifiedLog, StorageError>);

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
            truncation: None,
        }
    }

    pub fn run(self, store: &Store) -> Opened {
        let prepared = match self.truncation {
            Some((log, offset)) => log.truncate(offset, store),
            None => store.check_room(),
        };
        let open = |()| UnifiedLog::open(&self.assignment, store, self.high_watermark);
        Opened(prepared.and_then(open))
    }
}

#[derive(Default)]
pub(super) struct Reopening {
    state: State,
    /// Of the log that was closed, if there was one.
    high_watermark: Offset,
}

#[derive(Default)]
enum State {
    #[default]
    Idle,
    /// A truncation waits for the log's sync and task to end.
    Waiting(Offset, Reply<()>),
    Due,
    Running(Option<Reply<()>>),
    RetryAt(Timestamp),
}

impl Reopening {
    pub fn is_running(&self) -> bool {
        matches!(self.state, State::Running(_))
    }

    pub fn is_truncation_waiting(&self) -> bool {
        matches!(self.state, State::Waiting(..))
    }

    /// Of two truncations the later one counts.
    pub fn request_truncation(&mut self, offset: Offset, reply: Reply<()>) {
        self.state = State::Waiting(offset, reply);
    }

    /// Whoever asked for a truncation that has not begun gets `outcome`.
    pub fn cancel_truncation(&mut self, outcome: ApiResult<()>) {
        match std::mem::take(&mut self.state) {
            State::Waiting(_, reply) => reply.send(outcome),
            other => self.state = other,
        }
    }

    pub fn start_truncation(&mut self, log: UnifiedLog, assignment: &Assignment) -> OpenJob {
        let State::Waiting(offset, reply) = std::mem::take(&mut self.state) else {
            unreachable!("a truncation was waiting");
        };
        (self.state, self.high_watermark) = (State::Running(Some(reply)), log.high_watermark());
        self.job(assignment, Some((log.close(), offset)))
    }

    pub fn start_retry(&mut self, assignment: &Assignment) -> Option<OpenJob> {
        matches!(self.state, State::Due).then(|| {
            self.state = State::Running(None);
            self.job(assignment, None)
        })
    }

    fn job(&self, assignment: &Assignment, truncation: Option<(Log, Offset)>) -> OpenJob {
        OpenJob {
            assignment: assignment.clone(),
            high_watermark: self.high_watermark,
            truncation,
        }
    }

    /// A shortage is waited out. A truncation that it interrupted must be asked for again.
    pub fn finish(&mut self, Opened(log): &Opened, now: Timestamp) {
        if let State::Running(Some(reply)) = std::mem::take(&mut self.state) {
            reply.send(log.as_ref().map(drop).map_err(Into::into));
        }
        if log.as_ref().is_err_and(StorageError::is_shortage) {
            self.state = State::RetryAt(now + SHORTAGE_RETRY_MS);
        }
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
