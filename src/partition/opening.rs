//! Opens a new partition's log, again and again while space or descriptors are short.
//!
//! The partition refuses requests meanwhile. Nothing else waits for it, so it can be deleted too.

use super::commit::SHORTAGE_RETRY_MS;
use super::producers::Producers;
use super::{Assignment, Effect, Partition};
use crate::storage::{Log, StorageError, Store};
use crate::types::{Handle, Reply, Timestamp};

pub(super) enum Opening {
    RetryAt(Timestamp),
    /// With those who wait for the attempt to end.
    Running(Vec<Reply<()>>),
}

impl Opening {
    pub fn retry_at(&self) -> Option<Timestamp> {
        match self {
            Self::RetryAt(time) => Some(*time),
            Self::Running(_) => None,
        }
    }
}

/// The completion of `Effect::Open`.
pub struct Opened {
    log: Result<Log, StorageError>,
    producers: Producers,
}

impl Opened {
    /// Recovers the log, which reads the disk.
    pub fn from_disk(assignment: &Assignment, store: &Store) -> Self {
        let mut producers = Producers::default();
        let log = store
            .locate(&assignment.name, assignment.id)
            .and_then(|location| Log::open(location, &assignment.config, &mut producers));
        Self { log, producers }
    }

    /// As `from_disk`, for a partition that is new, and so must leave a full disk alone.
    pub fn if_room(assignment: &Assignment, store: &Store) -> Self {
        match store.check_room() {
            Ok(()) => Self::from_disk(assignment, store),
            Err(full) => Self {
                log: Err(full),
                producers: Producers::default(),
            },
        }
    }
}

impl std::fmt::Debug for Opened {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str("Opened")
    }
}

impl Handle<Opened> for Partition {
    type Output = ();

    fn handle(&mut self, opened: Opened, reply: Reply<()>, now: Timestamp) {
        match self.opening.take() {
            Some(Opening::Running(closers)) if !closers.is_empty() => {
                drop(opened);
                closers.into_iter().for_each(|it| it.ok(()));
            }
            _ => self.take_opened(opened, Some(now)),
        }
        reply.ok(());
    }
}

impl Partition {
    /// With the time, a shortage is waited out. Without, it leaves the partition offline.
    pub(super) fn take_opened(&mut self, opened: Opened, now: Option<Timestamp>) {
        match (opened.log, now) {
            (Ok(log), _) => {
                self.high_watermark = log.end_offset();
                (self.log, self.producers) = (Ok(log), opened.producers);
            }
            (Err(error), Some(now)) if error.is_shortage() => {
                self.log = Err((&error).into());
                self.opening = Some(Opening::RetryAt(now + SHORTAGE_RETRY_MS));
            }
            (Err(error), _) => self.go_offline(&error),
        }
    }

    pub(super) fn retry_opening(&mut self, now: Timestamp) {
        if (self.opening.as_ref().and_then(Opening::retry_at)).is_some_and(|it| it <= now) {
            self.opening = Some(Opening::Running(Vec::new()));
            self.effect = Some(Effect::Open(self.assignment.clone()));
        }
    }

    /// Returns `reply`, unless it must wait for an attempt that is running.
    pub(super) fn stop_opening(&mut self, reply: Reply<()>) -> Option<Reply<()>> {
        if let Some(Opening::Running(closers)) = &mut self.opening {
            closers.push(reply);
            return None;
        }
        self.opening = None;
        Some(reply)
    }
}
