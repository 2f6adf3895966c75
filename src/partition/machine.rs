//! Puts the parts of a partition together, and takes it into and out of service.

use std::sync::Arc;

use super::info::{Assignment, PartitionInfo};
use super::leader::Leader;
use super::maintenance::{Maintenance, TaskStepped};
use super::reopening::{OpenJob, Opened, Reopening, Truncate};
use super::role::Role;
use super::syncs::{SyncScheduler, Synced};
use super::unified_log::{LogError, UnifiedLog};
use crate::config::Config;
use crate::events::Events;
use crate::storage::{Log, LogTask, LogTaskError, StorageError, Store, SyncJob};
use crate::types::{
    ApiError, ApiResult, ErrorCode, Handle, Machine, Offset, PartitionId, Reply, Timestamp,
};

pub struct Partition {
    info: PartitionInfo,
    /// Or why the partition is not served.
    log: ApiResult<UnifiedLog>,
    role: Role,
    syncs: SyncScheduler,
    maintenance: Maintenance,
    reopening: Reopening,
    /// Once the topic is deleted, until no work on its files is running.
    close_reply: Option<Reply<()>>,
}

/// Each runs on the pool.
pub enum Effect {
    /// Answer with `Synced`.
    Sync(SyncJob),
    /// Run its next step, and answer with `TaskStepped`.
    Task(LogTask),
    /// Answer with what the job returns.
    Open(Box<OpenJob>),
}

impl Partition {
    /// Recovers the log, which reads the disk. A partition that cannot be recovered starts offline.
    pub fn open(
        assignment: Assignment,
        store: &Store,
        config: Arc<Config>,
        events: Events,
    ) -> Self {
        let mut partition = Self::unopened(assignment, config, events);
        // With no other replica, all that recovery finds is committed.
        match UnifiedLog::open(&partition.info.assignment, store, Offset(i64::MAX)) {
            Ok(log) => partition.log = Ok(log),
            Err(error) => partition.go_offline(&error),
        }
        partition
    }

    /// As `open`, for a new partition. If space or descriptors are short, it tries again by itself.
    pub fn create(
        assignment: Assignment,
        store: &Store,
        config: Arc<Config>,
        events: Events,
        now: Timestamp,
    ) -> Self {
        let opened = OpenJob::for_new_log(assignment.clone()).run(store);
        let mut partition = Self::unopened(assignment, config, events);
        partition.take_opened(opened, now);
        partition.advance(now);
        partition
    }

    fn unopened(assignment: Assignment, config: Arc<Config>, events: Events) -> Self {
        Self {
            role: Role::of(&assignment),
            info: PartitionInfo::new(assignment, config, events),
            log: Err(ErrorCode::KAFKA_STORAGE_ERROR.into()),
            syncs: SyncScheduler::default(),
            maintenance: Maintenance::default(),
            reopening: Reopening::default(),
            close_reply: None,
        }
    }

    pub fn id(&self) -> PartitionId {
        self.info.assignment.id
    }

    /// For start-up, which replays the internal logs before any actor runs.
    pub fn log(&self) -> ApiResult<&Log> {
        self.log
            .as_ref()
            .map(|it| &it.local)
            .map_err(ApiError::clone)
    }

    /// Runs an operation that appends nothing and calls for no sync, in either role.
    pub(super) fn with_log<T>(
        &mut self,
        operation: impl FnOnce(&mut UnifiedLog, &PartitionInfo) -> Result<T, LogError>,
    ) -> ApiResult<T> {
        let log = self.log.as_mut().map_err(|it| it.clone())?;
        operation(log, &self.info).map_err(|error| self.fail(error))
    }

    /// As `with_log`, for a client, whom only the leader serves.
    pub(super) fn with_leader_log<T>(
        &mut self,
        operation: impl FnOnce(&mut UnifiedLog, &PartitionInfo) -> Result<T, LogError>,
    ) -> ApiResult<T> {
        self.role.leader()?;
        self.with_log(operation)
    }

    /// Runs an operation of the leader. `refuse` gets `input` back if it cannot be run.
    pub(super) fn with_leader<I>(
        &mut self,
        input: I,
        refuse: impl FnOnce(I, ApiError),
        now: Timestamp,
        operation: impl FnOnce(
            &mut Leader,
            I,
            &mut UnifiedLog,
            &PartitionInfo,
            Timestamp,
        ) -> Result<(), StorageError>,
    ) {
        match (&mut self.log, self.role.leader()) {
            (Ok(log), Ok(leader)) => {
                if let Err(error) = operation(leader, input, log, &self.info, now) {
                    self.fail(error.into());
                }
                self.advance(now);
            }
            (Err(unserved), _) => refuse(input, unserved.clone()),
            (_, Err(not_leader)) => refuse(input, not_leader),
        }
    }

    /// Runs an operation of retention or compaction, which may roll the log or start a task.
    pub(super) fn maintain<T>(
        &mut self,
        now: Timestamp,
        operation: impl FnOnce(&mut Maintenance, &mut UnifiedLog, &PartitionInfo) -> Result<T, LogError>,
    ) -> ApiResult<T> {
        let log = self.log.as_mut().map_err(|it| it.clone())?;
        let outcome = operation(&mut self.maintenance, log, &self.info);
        let outcome = outcome.map_err(|error| self.fail(error));
        self.advance(now);
        outcome
    }

    /// Follows every write and every sync: starts the next sync, moves the high watermark, and
    /// sends the replies that it passes.
    fn advance(&mut self, now: Timestamp) {
        let Ok(log) = &mut self.log else {
            return;
        };
        let end = log.local.end_offset();
        let target = self
            .role
            .leader()
            .map_or(end, |it| it.sync_target(end, now));
        let stored = self.syncs.advance(&mut log.local, target, &self.info, now);
        if let Some(committed) = self.role.high_watermark(stored) {
            log.advance_high_watermark(committed);
        }
        if let Role::Leader(leader) = &mut self.role {
            leader.delayed.complete_committed(log, &self.info, now);
        }
    }

    /// Gives the client's answer. A storage error that will not pass ends the partition's service.
    fn fail(&mut self, error: LogError) -> ApiError {
        let error = match error {
            LogError::Refused(refusal) => return refusal,
            LogError::Storage(error) => error,
        };
        match error.is_shortage() {
            true => tracing::warn!(
                actor = self.info.actor,
                event = "partition.shortage",
                "{error}; requests fail until that passes"
            ),
            false => self.go_offline(&error),
        }
        (&error).into()
    }

    fn go_offline(&mut self, error: &StorageError) {
        let name = &self.info.assignment.name;
        tracing::error!(
            actor = self.info.actor,
            event = "partition.offline",
            topic = &*name.topic,
            partition = name.index,
            "{name} is offline: {error}. No record was removed; mend or restore the file, then \
             restart the broker"
        );
        self.stop_serving(error.into());
    }

    fn stop_serving(&mut self, refusal: ApiError) {
        if let Role::Leader(leader) = &mut self.role {
            leader.refuse_all(&refusal);
        }
        self.reopening.cancel_truncation(Err(refusal.clone()));
        self.reopening.stop();
        self.syncs.stop();
        if let Ok(log) = std::mem::replace(&mut self.log, Err(refusal)) {
            self.maintenance.stop(log.close());
        }
    }

    fn take_opened(&mut self, opened: Opened, now: Timestamp) {
        self.reopening.finish(&opened, now);
        self.log = opened.0.map_err(|error| self.fail(error.into()));
    }

    /// Whether nothing on the pool uses the log's files.
    fn is_idle(&self) -> bool {
        self.syncs.is_idle() && self.maintenance.is_idle() && !self.reopening.is_running()
    }

    fn finish_close(&mut self) {
        if self.is_idle()
            && let Some(reply) = self.close_reply.take()
        {
            self.stop_serving(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION.into());
            reply.ok(());
        }
    }

    fn next_open_job(&mut self) -> Option<OpenJob> {
        if !(self.reopening.is_truncation_waiting() && self.is_idle()) {
            return self.reopening.start_retry(&self.info.assignment);
        }
        let refusal = ErrorCode::NOT_LEADER_OR_FOLLOWER.because("the log is being truncated");
        let log = std::mem::replace(&mut self.log, Err(refusal)).ok()?;
        self.syncs.stop();
        Some(self.reopening.start_truncation(log, &self.info.assignment))
    }
}

fn local(log: &mut ApiResult<UnifiedLog>) -> Option<&mut Log> {
    log.as_mut().ok().map(|it| &mut it.local)
}

impl Machine for Partition {
    type Effect = Effect;

    fn name(&self) -> &str {
        &self.info.actor
    }

    fn next_effect(&mut self) -> Option<Effect> {
        (self.syncs.take_job().map(Effect::Sync))
            .or_else(|| Some(Effect::Open(self.next_open_job()?.into())))
            .or_else(|| {
                Some(Effect::Task(
                    self.maintenance.next_step(local(&mut self.log))?,
                ))
            })
    }

    fn next_deadline(&self) -> Option<Timestamp> {
        let of_leader = match &self.role {
            Role::Leader(leader) => leader.next_deadline(),
            Role::Follower => None,
        };
        let deadlines = [
            of_leader,
            self.syncs.next_deadline(&self.info),
            self.reopening.next_deadline(),
        ];
        deadlines.into_iter().flatten().min()
    }

    fn on_deadline(&mut self, now: Timestamp) {
        self.write_pending(now);
        self.syncs.retry();
        self.reopening.on_deadline(now);
        self.with_leader(
            (),
            |(), _| (),
            now,
            |leader, (), log, info, now| leader.write_blocked(log, info, now),
        );
        self.advance(now);
    }

    fn write_pending(&mut self, now: Timestamp) {
        if matches!(&self.role, Role::Leader(leader) if leader.has_pending()) {
            self.with_leader(
                (),
                |(), _| (),
                now,
                |leader, (), log, info, now| leader.write_pending(log, info, now),
            );
        }
    }
}

/// What the metadata now says. With a new leader epoch, the partition takes up its role afresh.
#[derive(Debug, serde::Serialize)]
pub struct Reconfigure(pub Assignment);

impl Handle<Reconfigure> for Partition {
    type Output = ();

    fn handle(&mut self, Reconfigure(next): Reconfigure, reply: Reply<()>, now: Timestamp) {
        if next.leader_epoch != self.info.assignment.leader_epoch {
            if let Role::Leader(mut old) = std::mem::replace(&mut self.role, Role::of(&next)) {
                old.refuse_all(&ErrorCode::NOT_LEADER_OR_FOLLOWER.into());
            }
            (self.reopening).cancel_truncation(Err(ErrorCode::FENCED_LEADER_EPOCH.into()));
            self.log
                .iter_mut()
                .for_each(|it| it.fetch_waiters.wake_all());
        }
        self.info.assignment = next;
        self.advance(now);
        reply.ok(());
    }
}

impl Handle<Truncate> for Partition {
    type Output = ();

    fn handle(&mut self, truncate: Truncate, reply: Reply<()>, _now: Timestamp) {
        let Assignment {
            is_leader,
            leader_epoch,
            ..
        } = self.info.assignment;
        let has_work = self.log().and_then(|log| match truncate.offset {
            _ if is_leader || truncate.leader_epoch != leader_epoch => {
                Err(ErrorCode::FENCED_LEADER_EPOCH.into())
            }
            offset if offset < log.start_offset() => Err(ErrorCode::OFFSET_OUT_OF_RANGE.into()),
            offset => Ok(offset < log.end_offset()),
        });
        if has_work != Ok(true) {
            return reply.send(has_work.map(drop));
        }
        self.maintenance.cancel_cleaning();
        self.reopening.request_truncation(truncate.offset, reply);
    }
}

/// Syncs the log's own files, and takes a producer snapshot if a start would otherwise replay more
/// than `replay_bytes`.
#[derive(Debug, serde::Serialize)]
pub struct Flush {
    pub replay_bytes: u64,
}

impl Handle<Flush> for Partition {
    type Output = ();

    fn handle(&mut self, flush: Flush, reply: Reply<()>, now: Timestamp) {
        match self.maintain(now, |_, log, _| Ok(log.flush(flush.replay_bytes)?)) {
            Ok(()) => self.syncs.wait(reply),
            Err(refusal) => reply.send(Err(refusal)),
        }
    }
}

/// The topic is deleted. Once this is answered, nothing touches the partition's directory again.
#[derive(Debug, serde::Serialize)]
pub struct Close;

impl Handle<Close> for Partition {
    type Output = ();

    fn handle(&mut self, _: Close, reply: Reply<()>, _now: Timestamp) {
        self.stop_serving(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION.into());
        self.close_reply = Some(reply);
        self.finish_close();
    }
}

impl Handle<Synced> for Partition {
    type Output = ();

    fn handle(&mut self, synced: Synced, reply: Reply<()>, now: Timestamp) {
        if let Err(error) = self.syncs.finish(synced, local(&mut self.log), now) {
            self.fail(error.into());
        }
        self.advance(now);
        self.finish_close();
        reply.ok(());
    }
}

impl Handle<TaskStepped> for Partition {
    type Output = ();

    fn handle(&mut self, stepped: TaskStepped, reply: Reply<()>, _now: Timestamp) {
        match (self.maintenance).finish_step(stepped, local(&mut self.log), &self.info) {
            Err(LogTaskError::Storage(error)) => _ = self.fail(error.into()),
            Err(LogTaskError::PartlyDone(error)) => self.go_offline(&error),
            Ok(()) | Err(LogTaskError::Unreadable(..) | LogTaskError::Cancelled) => {}
        }
        self.finish_close();
        reply.ok(());
    }
}

impl Handle<Opened> for Partition {
    type Output = ();

    fn handle(&mut self, opened: Opened, reply: Reply<()>, now: Timestamp) {
        self.take_opened(opened, now);
        self.finish_close();
        self.advance(now);
        reply.ok(());
    }
}
