//! When a log is synced. One sync runs at a time, and the next covers all that was written
//! meanwhile: that is group commit.

use super::flush_policy::FlushPolicy;
use super::info::PartitionInfo;
use crate::config::Durability;
use crate::storage::{Log, StorageError, SyncJob};
use crate::types::{ErrorCode, Offset, Reply, Timestamp};

pub(super) const SHORTAGE_RETRY_MS: i64 = 250;

/// The completion of `Effect::Sync`.
#[derive(Debug, serde::Serialize)]
pub struct Synced {
    pub job: SyncJob,
    pub result: Result<(), StorageError>,
}

#[derive(Default)]
pub(super) struct SyncScheduler {
    state: State,
    /// The job of a sync that counts as running, until the driver takes it.
    ready: Option<SyncJob>,
    /// They wait for the running sync, and for any that the log owes by then.
    waiters: Vec<Reply<()>>,
    flush_policy: FlushPolicy,
}

#[derive(Default)]
enum State {
    #[default]
    Idle,
    Running,
    /// It could not get a descriptor, or space for a snapshot.
    Postponed(Box<SyncJob>, Timestamp),
}

impl SyncScheduler {
    /// How far this replica has stored the log: on disk or, in `process` mode, with the kernel.
    /// Starts a sync if that is short of `target`. To be called after every write and sync.
    pub fn advance(
        &mut self,
        log: &mut Log,
        target: Offset,
        info: &PartitionInfo,
        now: Timestamp,
    ) -> Offset {
        let (unsynced, config) = (
            log.durable_offset()..log.end_offset(),
            &info.assignment.config,
        );
        let stored = match info.broker_config.durability {
            Durability::Process if !self.flush_policy.is_due(unsynced.clone(), config, now) => {
                unsynced.end
            }
            _ => unsynced.start,
        };
        if self.is_idle() && (stored < target || log.owes_sync()) {
            (self.state, self.ready) = (State::Running, Some(log.sync_job()));
        }
        stored
    }

    pub fn take_job(&mut self) -> Option<SyncJob> {
        self.ready.take()
    }

    pub fn is_idle(&self) -> bool {
        matches!(self.state, State::Idle)
    }

    /// `log` is `None` if it has been closed meanwhile.
    pub fn finish(
        &mut self,
        Synced { job, result }: Synced,
        log: Option<&mut Log>,
        now: Timestamp,
    ) -> Result<(), StorageError> {
        self.state = State::Idle;
        let Some(log) = log else {
            self.refuse_waiters();
            return Ok(());
        };
        if let Err(error) = result {
            if error.is_shortage() {
                self.state = State::Postponed(job.into(), now + SHORTAGE_RETRY_MS);
            }
            self.refuse_waiters();
            return Err(error);
        }
        log.synced(&job);
        // Syncs that only later appends call for hold nobody up, or a busy log never would answer.
        if !log.owes_sync() {
            self.waiters.drain(..).for_each(|it| it.ok(()));
        }
        Ok(())
    }

    /// Sends `reply` once the running sync has ended, and any that the log owes by then.
    pub fn wait(&mut self, reply: Reply<()>) {
        match self.state {
            State::Running => self.waiters.push(reply),
            State::Postponed(..) => reply.send(Err(ErrorCode::KAFKA_STORAGE_ERROR.into())),
            State::Idle => reply.ok(()),
        }
    }

    fn refuse_waiters(&mut self) {
        (self.waiters.drain(..)).for_each(|it| it.send(Err(ErrorCode::KAFKA_STORAGE_ERROR.into())));
    }

    pub fn next_deadline(&self, info: &PartitionInfo) -> Option<Timestamp> {
        let retry_at = match self.state {
            State::Postponed(_, time) => Some(time),
            _ => None,
        };
        let flush_at = self.flush_policy.deadline(&info.assignment.config);
        flush_at.into_iter().chain(retry_at).min()
    }

    pub fn retry(&mut self) {
        self.state = match std::mem::take(&mut self.state) {
            State::Postponed(job, _) => {
                self.ready = Some(*job);
                State::Running
            }
            unchanged => unchanged,
        };
    }

    /// The log has been closed. A sync that is running still ends in `finish`.
    pub fn stop(&mut self) {
        self.flush_policy = FlushPolicy::default();
        if matches!(self.state, State::Postponed(..)) {
            self.state = State::Idle;
        }
    }
}
