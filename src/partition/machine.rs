//! Puts the parts of a partition together, and takes it into and out of service.

use std::mem::take;
use std::sync::Arc;

use super::info::{Assignment, PartitionInfo};
use super::isr::{Isr, IsrProposal, PartitionAltered};
use super::leader::Leader;
use super::maintenance::{Maintenance, TaskStepped};
use super::reopening::{OpenJob, Opened, Reopening, Reshape};
use super::role::{FetchPosition, Role};
use super::share::share_partition::{ShareEffect, Shares};
use super::syncs::{SyncScheduler, Synced};
use super::unified_log::{LogError, LogStart, UnifiedLog};
use crate::config::Config;
use crate::events::Events;
use crate::storage::{Log, LogTask, LogTaskError, StorageError, Store, SyncJob};
use crate::types::{
    ApiError, ApiResult, ErrorCode, Handle, LeaderEpoch, Machine, PartitionId, Reply, Text,
    Timestamp,
};

pub struct Partition {
    info: PartitionInfo,
    /// Or why the partition is not served.
    log: ApiResult<UnifiedLog>,
    role: Role,
    syncs: SyncScheduler,
    maintenance: Maintenance,
    reopening: Reopening,
    shares: Shares,
    /// Once the topic is deleted, until no work on its files is running.
    close_reply: Option<Reply<()>>,
    has_failure_to_report: bool,
}

pub enum Effect {
    /// Run it on the pool, and answer with `Synced`.
    Sync(SyncJob),
    /// Run its next step on the pool, and answer with `TaskStepped`.
    Task(LogTask),
    /// Run it on the pool, and answer with what it returns.
    Open(Box<OpenJob>),
    /// Ask the controller, and answer with `PartitionAltered`.
    AlterPartition(IsrProposal),
    /// Tell the controller that this replica is offline, so that another takes its place.
    ReportOffline,
    Share(Box<ShareEffect>),
}

impl Partition {
    /// Recovers the log, which reads the disk. A partition that cannot be recovered starts offline.
    pub fn open(
        assignment: Assignment,
        store: &Store,
        config: Arc<Config>,
        events: Events,
        now: Timestamp,
    ) -> Self {
        let opened = UnifiedLog::open(&assignment, store, LogStart::Recovered);
        let mut partition = Self::unopened(assignment, config, events);
        match opened {
            Ok(log) => partition.log = Ok(log),
            Err(error) => partition.go_offline(&error),
        }
        partition.take_role(now);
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
            role: Role::Follower(None),
            info: PartitionInfo::new(assignment, config, events),
            log: Err(ErrorCode::KAFKA_STORAGE_ERROR.into()),
            syncs: SyncScheduler::default(),
            maintenance: Maintenance::default(),
            reopening: Reopening::default(),
            shares: Shares::default(),
            close_reply: None,
            has_failure_to_report: false,
        }
    }

    pub fn id(&self) -> PartitionId {
        self.info.assignment.id
    }

    pub fn assignment(&self) -> &Assignment {
        &self.info.assignment
    }

    /// For start-up, which replays the internal logs before any actor runs.
    pub fn log(&self) -> ApiResult<&Log> {
        self.log
            .as_ref()
            .map(|it| &it.local)
            .map_err(ApiError::clone)
    }

    /// For the simulator's invariants: the log and its high watermark, while it is served.
    #[cfg(test)]
    pub fn replica(&self) -> (&Assignment, Option<(&Log, crate::types::Offset)>) {
        let log = self.log.as_ref().ok();
        (
            &self.info.assignment,
            log.map(|it| (&it.local, it.high_watermark())),
        )
    }

    /// Runs an operation that appends nothing and calls for no sync, in either role.
    pub(super) fn with_log<T>(
        &mut self,
        operation: impl FnOnce(&mut UnifiedLog, &PartitionInfo) -> Result<T, LogError>,
    ) -> ApiResult<T> {
        let log = self.log.as_mut().map_err(|it| it.clone())?;
        operation(log, &self.info).map_err(|error| self.fail(error))
    }

    /// Runs an operation that only the leader serves, and that is answered at once.
    pub(super) fn as_leader<T>(
        &mut self,
        now: Timestamp,
        operation: impl FnOnce(&mut Leader, &mut UnifiedLog, &PartitionInfo) -> Result<T, LogError>,
    ) -> ApiResult<T> {
        let leader = self.role.leader()?;
        let log = self.log.as_mut().map_err(|it| it.clone())?;
        let outcome = operation(leader, log, &self.info).map_err(|error| self.fail(error));
        self.advance(now);
        outcome
    }

    /// Runs an operation of the leader on one share group's state.
    pub(super) fn with_shares<T>(
        &mut self,
        group_id: &Text,
        operation: impl FnOnce(&mut Shares, &mut UnifiedLog, &PartitionInfo) -> Result<T, LogError>,
    ) -> ApiResult<T> {
        self.role.leader()?;
        let log = self.log.as_mut().map_err(|it| it.clone())?;
        let outcome = operation(&mut self.shares, log, &self.info);
        self.shares.advance(group_id, &self.info);
        outcome.map_err(|error| self.fail(error))
    }

    /// As `with_log`, for an operation that depends on the role. Only the leader has an ISR.
    pub(super) fn with_isr<T>(
        &mut self,
        operation: impl FnOnce(Option<&Isr>, &mut UnifiedLog, &PartitionInfo) -> Result<T, LogError>,
    ) -> ApiResult<T> {
        let isr = self.role.leader().ok().map(|it| &it.isr);
        let log = self.log.as_mut().map_err(|it| it.clone())?;
        operation(isr, log, &self.info).map_err(|error| self.fail(error))
    }

    fn check_follows_in(&self, epoch: LeaderEpoch) -> ApiResult<()> {
        match self.info.is_leader() || epoch != self.info.assignment.leader_epoch {
            true => Err(ErrorCode::FENCED_LEADER_EPOCH.into()),
            false => self.log().map(drop),
        }
    }

    /// Runs an operation of the follower in `epoch`. A change that it asks for precedes the reply.
    pub(super) fn as_follower(
        &mut self,
        epoch: LeaderEpoch,
        reply: Reply<FetchPosition>,
        now: Timestamp,
        operation: impl FnOnce(&mut UnifiedLog, &PartitionInfo) -> Result<Option<Reshape>, LogError>,
    ) {
        match (self.check_follows_in(epoch)).and_then(|()| self.with_log(operation)) {
            Ok(Some(reshape)) => {
                self.maintenance.cancel_cleaning();
                self.reopening.request(reshape, reply);
            }
            Ok(None) => self.role = Role::Follower(Some(reply)),
            Err(refusal) => reply.send(Err(refusal)),
        }
        self.advance(now);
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
                match operation(leader, input, log, &self.info, now) {
                    // `write_pending` follows, and advances for both.
                    Ok(()) if leader.has_pending() => return,
                    Ok(()) => {}
                    Err(error) => drop(self.fail(error.into())),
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

    /// Follows every write, sync and follower's fetch: starts the next sync, moves the high
    /// watermark, and sends the replies that it passes.
    fn advance(&mut self, now: Timestamp) {
        let Ok(log) = &mut self.log else {
            return;
        };
        log.note_start();
        let end = log.local.end_offset();
        let target = self
            .role
            .leader()
            .map_or(end, |it| it.sync_target(end, now));
        log.fetch_waiters.replicate_until(target);
        let stored = self.syncs.advance(&mut log.local, target, &self.info, now);
        match &mut self.role {
            Role::Leader(leader) => leader.advance(stored, log, &self.info, now),
            Role::Follower(waiting) => {
                // A log that is about to be truncated has no position yet.
                let is_settled = stored >= end && !self.reopening.is_waiting();
                if let Some(reply) = waiting.take_if(|_| is_settled) {
                    reply.send(self.with_log(|log, _| Ok(FetchPosition::of(log)?)));
                }
            }
        }
    }

    /// Follows a new leader epoch, or a log that has been opened.
    fn take_role(&mut self, now: Timestamp) {
        self.shares.clear();
        let end = self.log().map(Log::end_offset).unwrap_or_default();
        let isr = (self.info.is_leader()).then(|| Isr::new(end, &self.info, now));
        if let Ok(log) = &mut self.log {
            (log.producers).begin_epoch(self.info.assignment.leader_epoch, isr.is_some());
        }
        match (&mut self.role, isr) {
            // Its log is as it was, so the writes that wait are still good.
            (Role::Leader(leader), Some(isr)) => leader.isr = isr,
            (role, isr) => {
                role.refuse_all(&ErrorCode::NOT_LEADER_OR_FOLLOWER.into());
                *role = isr.map_or(Role::Follower(None), |it| Role::Leader(Leader::new(it)));
            }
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
        self.has_failure_to_report = true;
        self.stop_serving(error.into());
    }

    fn stop_serving(&mut self, refusal: ApiError) {
        self.role.refuse_all(&refusal);
        self.reopening.cancel_request(refusal.clone());
        self.reopening.stop();
        self.shares.clear();
        self.syncs.stop();
        if let Ok(log) = std::mem::replace(&mut self.log, Err(refusal)) {
            self.maintenance.stop(log.close());
        }
    }

    fn take_opened(&mut self, opened: Opened, now: Timestamp) {
        let asked = self.reopening.take_reply();
        let log = self.reopening.finish(opened, now);
        self.log = log.map_err(|error| self.fail(error.into()));
        self.take_role(now);
        if let Some((epoch, reply)) = asked {
            self.as_follower(epoch, reply, now, |_, _| Ok(None));
        }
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
        if !(self.reopening.is_waiting() && self.is_idle()) {
            return self.reopening.start_retry(&self.info.assignment);
        }
        let refusal = ErrorCode::NOT_LEADER_OR_FOLLOWER.because("the log is being truncated");
        let log = std::mem::replace(&mut self.log, Err(refusal)).ok()?;
        self.syncs.stop();
        Some(self.reopening.start_reshaping(log, &self.info.assignment))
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
            .or_else(|| (self.role.leader().ok()?.isr.next_request()).map(Effect::AlterPartition))
            .or_else(|| Some(Effect::Share(self.shares.next_effect()?.into())))
            .or_else(|| take(&mut self.has_failure_to_report).then_some(Effect::ReportOffline))
    }

    fn next_deadline(&self) -> Option<Timestamp> {
        let of_leader = match &self.role {
            Role::Leader(leader) if self.log.is_ok() => leader.next_deadline(),
            _ => None,
        };
        let deadlines = [
            of_leader,
            self.syncs.next_deadline(&self.info),
            self.reopening.next_deadline(),
            self.shares.next_deadline(),
        ];
        deadlines.into_iter().flatten().min()
    }

    fn on_deadline(&mut self, now: Timestamp) {
        self.write_pending(now);
        self.syncs.retry();
        self.reopening.on_deadline(now);
        self.shares.on_deadline(&self.info, now);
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
        let is_new_epoch = next.leader_epoch != self.info.assignment.leader_epoch;
        self.info.assignment = next;
        if is_new_epoch {
            self.take_role(now);
            (self.reopening).cancel_request(ErrorCode::FENCED_LEADER_EPOCH.into());
        } else if let Role::Leader(leader) = &mut self.role {
            leader.isr.follow_metadata(&self.info, now);
        }
        (self.log.iter_mut()).for_each(|it| it.fetch_waiters.wake_all());
        self.advance(now);
        reply.ok(());
    }
}

impl Handle<PartitionAltered> for Partition {
    type Output = ();

    fn handle(&mut self, altered: PartitionAltered, reply: Reply<()>, now: Timestamp) {
        reply.send(self.as_leader(now, |leader, log, _| {
            leader.isr.take_answer(altered, now);
            // One that has left the ISR must be seen to fetch again.
            log.fetch_waiters.wake_followers();
            Ok(())
        }));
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

/// A `Flush` for a clean stop, which syncs every record also in `process` mode.
#[derive(Debug, serde::Serialize)]
pub struct FinalFlush(pub Flush);

impl Handle<FinalFlush> for Partition {
    type Output = ();

    fn handle(&mut self, FinalFlush(flush): FinalFlush, reply: Reply<()>, now: Timestamp) {
        if let Some(log) = local(&mut self.log) {
            log.sync_all();
        }
        self.handle(flush, reply, now);
    }
}

/// The topic is deleted, or the replica has moved. Once this is answered, nothing touches the
/// partition's directory again.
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
        self.log.iter_mut().for_each(UnifiedLog::note_start);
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
