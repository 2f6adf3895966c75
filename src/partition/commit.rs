//! Moves the high watermark, and releases the replies that it passes.
//!
//! One sync runs at a time, and the next covers all that was written meanwhile: that is group commit.

use std::ops::Range;

use super::{Appended, Effect, Partition};
use crate::config::Durability;
use crate::events::Event;
use crate::storage::{Cursor, StorageError, SyncJob};
use crate::types::{ErrorCode, Handle, Marker, Offset, Refusal, Reply, Timestamp};

pub const SHORTAGE_RETRY_MS: i64 = 250;
const UNHURRIED_MS: i64 = 5;

/// A write that calls for no sync yet.
pub(super) struct Unhurried {
    offsets: Range<Offset>,
    pub until: Timestamp,
}

pub(super) enum Waiting {
    Append {
        last_offset: Offset,
        appended: Appended,
        reply: Reply<Appended>,
    },
    Marker {
        offset: Offset,
        marker: Marker,
        reply: Reply<()>,
    },
    Read {
        last_offset: Offset,
        log: Vec<Cursor>,
        reply: Reply<Vec<Cursor>>,
    },
}

impl Waiting {
    fn last_offset(&self) -> Offset {
        match self {
            Self::Append { last_offset, .. } | Self::Read { last_offset, .. } => *last_offset,
            Self::Marker { offset, .. } => *offset,
        }
    }

    pub fn fail(self, refusal: Refusal) {
        match self {
            Self::Append { reply, .. } => reply.send(Err(refusal)),
            Self::Marker { reply, .. } => reply.send(Err(refusal)),
            Self::Read { reply, .. } => reply.send(Err(refusal)),
        }
    }
}

pub(super) enum SyncState {
    Idle,
    /// With those who wait for it to end.
    Running(Vec<Reply<()>>),
    /// It could not get a descriptor or space for a snapshot.
    Postponed(Box<SyncJob>, Timestamp),
}

impl SyncState {
    pub fn retry_at(&self) -> Option<Timestamp> {
        match self {
            Self::Postponed(_, time) => Some(*time),
            _ => None,
        }
    }
}

/// The completion of `Effect::Sync`.
#[derive(Debug)]
pub struct Synced {
    pub job: SyncJob,
    pub result: Result<(), StorageError>,
}

impl Handle<Synced> for Partition {
    type Output = ();

    fn handle(&mut self, Synced { job, result }: Synced, reply: Reply<()>, now: Timestamp) {
        let finished = std::mem::replace(&mut self.sync, SyncState::Idle);
        match (result, &mut self.log) {
            (_, Err(_)) => {}
            (Ok(()), Ok(log)) => log.synced(&job),
            (Err(error), Ok(_)) => {
                self.storage_failure(&error);
                if error.is_shortage() {
                    self.sync = SyncState::Postponed(job.into(), now + SHORTAGE_RETRY_MS);
                }
            }
        }
        // Syncs that only later appends call for hold nobody up, or a busy log never would answer.
        let is_done = self.log.as_ref().is_ok_and(|log| !log.owes_sync())
            && matches!(self.sync, SyncState::Idle);
        self.commit(now);
        if let SyncState::Running(waiters) = finished {
            waiters.into_iter().for_each(|waiter| match is_done {
                true => waiter.ok(()),
                false => self.after_syncs(waiter),
            });
        }
        reply.ok(());
    }
}

impl Partition {
    pub(super) fn wait(&mut self, waiting: Waiting) {
        self.waiting.push_back(waiting);
    }

    pub(super) fn put_off_sync(&mut self, offsets: Range<Offset>, now: Timestamp) {
        if self.broker_config.durability == Durability::Sync {
            let until = now + UNHURRIED_MS;
            self.unhurried = Some(Unhurried { offsets, until });
        }
    }

    /// Follows every write and every sync.
    pub(super) fn commit(&mut self, now: Timestamp) {
        self.unhurried.take_if(|it| it.until <= now);
        let Ok(log) = &mut self.log else {
            return;
        };
        let (end, synced) = (log.end_offset(), log.durable_offset());
        let config = &self.assignment.config;
        let committed = match self.broker_config.durability {
            Durability::Process if !self.flushing.is_due(synced..end, config, now) => end,
            _ => synced,
        };
        self.unhurried.take_if(|it| it.offsets.end < end);
        let awaited = self.unhurried.as_ref().map_or(end, |it| it.offsets.start);
        if matches!(self.sync, SyncState::Idle) && (committed < awaited || log.owes_sync()) {
            self.effect = Some(Effect::Sync(log.sync_job()));
            self.sync = SyncState::Running(Vec::new());
        }

        let stable_before = self.last_stable_offset();
        if committed > self.high_watermark {
            self.high_watermark = committed;
            self.producers.committed_up_to(committed);
            match self.last_stable_offset() > stable_before {
                true => self.watchers.wake_all(),
                false => self.watchers.wake_read_uncommitted(),
            }
        }
        while (self.waiting.front()).is_some_and(|it| it.last_offset() < self.high_watermark)
            && let Some(waiting) = self.waiting.pop_front()
        {
            self.release(waiting, now);
        }
    }

    fn release(&self, waiting: Waiting, now: Timestamp) {
        match waiting {
            Waiting::Append {
                appended, reply, ..
            } => reply.ok(appended),
            Waiting::Marker {
                offset,
                marker,
                reply,
            } => {
                let event = Event::Marker {
                    partition: self.assignment.name.clone(),
                    producer: marker.producer,
                    result: marker.result,
                    offset,
                    last_stable_offset: self.last_stable_offset(),
                };
                self.events.report(&self.actor_name, event, now);
                reply.ok(());
            }
            Waiting::Read { log, reply, .. } => reply.ok(log),
        }
    }

    pub(super) fn retry_sync(&mut self) {
        self.sync = match std::mem::replace(&mut self.sync, SyncState::Idle) {
            SyncState::Postponed(job, _) if self.log.is_ok() => {
                self.effect = Some(Effect::Sync(*job));
                SyncState::Running(Vec::new())
            }
            SyncState::Postponed(..) => SyncState::Idle,
            unchanged => unchanged,
        };
    }

    /// Sends `reply` once the running sync has ended, and any that the log owes by then.
    pub(super) fn after_syncs(&mut self, reply: Reply<()>) {
        match &mut self.sync {
            SyncState::Running(waiters) => waiters.push(reply),
            SyncState::Postponed(..) => reply.send(Err(ErrorCode::KAFKA_STORAGE_ERROR.into())),
            SyncState::Idle => reply.send(self.log().map(drop)),
        }
    }
}
