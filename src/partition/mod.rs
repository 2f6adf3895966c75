//! One partition's state machine: its log, its producers, and what readers may see.
//!
//! Three offsets move independently. The *log end* is what has been written. The *high watermark*
//! is what is committed, which with `klamm.durability=sync` means synced. The *last stable offset*
//! is where the oldest transaction begins whose marker is not yet committed.

mod append;
mod commit;
mod compaction;
mod describe;
mod flushing;
mod holding;
mod lifecycle;
mod opening;
mod producers;
mod read;
mod retention;
mod survey;
mod upkeep;
mod watchers;
mod writing;

use std::collections::VecDeque;
use std::sync::Arc;

pub use append::{Acks, Append, Appended, BeginVerification, Origin, WriteTxnMarker};
pub use commit::Synced;
pub use compaction::{Compact, GetCleanableRatio};
pub use describe::{DescribePartition, DescribeProducers, PartitionDescription};
pub use holding::RetryOnNoSpace;
pub use lifecycle::{Close, ExpireProducers, Flush, ReadLog, Reconfigure, ReportFailure};
pub use opening::Opened;
pub use producers::Guard;
pub use read::{Backlog, EndOfEpoch, Fetch, Fetched, Found, ListOffset, Position, Seek};
pub use retention::{ApplyRetention, DeleteRecords, Trim};
pub use survey::{Survey, Surveyed};
pub use upkeep::ChoreStepped;

use self::commit::{SyncState, Unhurried, Waiting};
use self::flushing::Flushing;
use self::holding::Holding;
use self::opening::Opening;
use self::producers::Producers;
use self::upkeep::Upkeep;
use self::watchers::Watchers;
use self::writing::Gathered;
use crate::config::{Config, TopicConfig};
use crate::events::Events;
use crate::metadata::Topic;
use crate::storage::{Chore, Cursor, Log, StorageError, Store, SyncJob};
use crate::types::{
    ErrorCode, LeaderEpoch, Machine, Offset, Outcome, PartitionId, Refusal, Timestamp,
    TopicPartition,
};

/// What the metadata says of a partition.
#[derive(Clone)]
pub struct Assignment {
    pub id: PartitionId,
    pub name: TopicPartition,
    pub leader_epoch: LeaderEpoch,
    pub config: Arc<TopicConfig>,
}

impl Assignment {
    pub fn all_of(topic: &Topic) -> impl Iterator<Item = Self> {
        (0..).zip(&topic.leader_epochs).map(|(index, epoch)| Self {
            id: PartitionId {
                topic: topic.id,
                index,
            },
            name: TopicPartition::new(topic.name.clone(), index),
            leader_epoch: *epoch,
            config: topic.config.clone(),
        })
    }
}

pub struct Partition {
    assignment: Assignment,
    actor_name: String,
    broker_config: Arc<Config>,
    events: Events,
    /// Or why the partition is offline.
    log: Outcome<Log>,
    /// While a shortage keeps a new log from being opened.
    opening: Option<Opening>,
    producers: Producers,
    high_watermark: Offset,
    /// Replies that leave when the high watermark passes them, oldest first.
    waiting: VecDeque<Waiting>,
    gathered: Gathered,
    holding: Holding,
    sync: SyncState,
    unhurried: Option<Unhurried>,
    flushing: Flushing,
    upkeep: Upkeep,
    watchers: Watchers,
    effect: Option<Effect>,
}

pub enum Effect {
    /// On the pool, and answer with `Opened`.
    Open(Assignment),
    /// To be answered with `Synced`.
    Sync(SyncJob),
    /// Run its next step on the pool, and answer with `ChoreStepped`.
    Chore(Chore),
}

impl Partition {
    /// Recovers the log, which reads the disk. A partition that cannot be recovered starts offline.
    pub fn open(
        assignment: Assignment,
        store: &Store,
        broker_config: Arc<Config>,
        events: Events,
    ) -> Self {
        let opened = Opened::from_disk(&assignment, store);
        let mut partition = Self::unopened(assignment, broker_config, events);
        partition.take_opened(opened, None);
        partition
    }

    /// As `open`, for a new partition. If space or descriptors are short, it tries again by itself.
    pub fn create(
        assignment: Assignment,
        store: &Store,
        broker_config: Arc<Config>,
        events: Events,
        now: Timestamp,
    ) -> Self {
        let opened = Opened::if_room(&assignment, store);
        let mut partition = Self::unopened(assignment, broker_config, events);
        partition.take_opened(opened, Some(now));
        if let (Some(_), Err(shortage)) = (&partition.opening, &partition.log) {
            tracing::warn!(
                actor = partition.actor_name,
                event = "partition.shortage",
                "{}; requests fail until that passes",
                shortage.reason.as_deref().unwrap_or_default(),
            );
        }
        partition
    }

    fn unopened(assignment: Assignment, broker_config: Arc<Config>, events: Events) -> Self {
        Self {
            actor_name: format!("partition/{}", assignment.name),
            assignment,
            broker_config,
            events,
            log: Err(ErrorCode::KAFKA_STORAGE_ERROR.into()),
            opening: None,
            producers: Producers::default(),
            high_watermark: Offset(0),
            waiting: VecDeque::new(),
            gathered: Gathered::default(),
            holding: Holding::default(),
            sync: SyncState::Idle,
            unhurried: None,
            flushing: Flushing::default(),
            upkeep: Upkeep::default(),
            watchers: Watchers::default(),
            effect: None,
        }
    }

    pub fn id(&self) -> PartitionId {
        self.assignment.id
    }

    /// For start-up, which replays the internal logs before any actor runs.
    pub fn log(&self) -> Outcome<&Log> {
        self.log.as_ref().map_err(Refusal::clone)
    }

    pub fn whole_log(&self) -> Outcome<Vec<Cursor>> {
        let log = self.log()?;
        (log.cursors_from(log.start_offset())).map_err(|error| (&error).into())
    }

    fn check_leader(&self, epoch: LeaderEpoch) -> Outcome<()> {
        match epoch == self.assignment.leader_epoch {
            true => Ok(()),
            false => Err(ErrorCode::NOT_LEADER_OR_FOLLOWER.into()),
        }
    }

    fn last_stable_offset(&self) -> Offset {
        let unstable = self.producers.first_unstable_offset();
        let stable = unstable.map_or(self.high_watermark, |it| it.min(self.high_watermark));
        let start = self.log.as_ref().map_or(stable, Log::start_offset);
        stable.max(start)
    }

    /// Turns a storage error into a client's answer. Unless it will pass, it ends the partition's service.
    fn storage_failure(&mut self, error: &StorageError) -> Refusal {
        if error.is_shortage() {
            tracing::warn!(
                actor = self.actor_name,
                event = "partition.shortage",
                "{error}; requests fail until that passes"
            );
        } else {
            self.go_offline(error);
        }
        error.into()
    }

    fn go_offline(&mut self, error: &StorageError) {
        let name = &self.assignment.name;
        tracing::error!(
            actor = self.actor_name,
            event = "partition.offline",
            topic = &*name.topic,
            partition = name.index,
            "{name} is offline: {error}. No record was removed; mend or restore the file, then \
             restart the broker"
        );
        self.refuse_from_now_on(error.into());
    }

    fn refuse_from_now_on(&mut self, refusal: Refusal) {
        for waiting in self.waiting.drain(..) {
            waiting.fail(refusal.clone());
        }
        if let Ok(mut log) = std::mem::replace(&mut self.log, Err(refusal)) {
            log.leave_tail_to_journal();
            self.upkeep.retire(log);
        }
        self.watchers.wake_all();
    }
}

impl Machine for Partition {
    type Effect = Effect;

    fn name(&self) -> &str {
        &self.actor_name
    }

    fn next_effect(&mut self) -> Option<Effect> {
        (self.effect.take()).or_else(|| self.next_chore().map(Effect::Chore))
    }

    fn next_deadline(&self) -> Option<Timestamp> {
        let flush_at = self.flushing.deadline(&self.assignment.config);
        let flush_at = flush_at.filter(|_| self.log.is_ok());
        let sync_at = self.unhurried.as_ref().map(|it| it.until);
        let deadlines = [
            flush_at,
            sync_at,
            self.sync.retry_at(),
            self.holding.retry_at,
            self.opening.as_ref().and_then(Opening::retry_at),
        ];
        deadlines.into_iter().flatten().min()
    }

    fn on_deadline(&mut self, now: Timestamp) {
        self.retry_opening(now);
        self.write_gathered(now);
        self.retry_sync();
        self.write_held(now);
        self.commit(now);
    }

    fn finish_gathered(&mut self, now: Timestamp) {
        self.write_gathered(now);
    }
}
