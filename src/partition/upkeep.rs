//! Runs a log's chores, removal and compaction, on the pool and one at a time.

use std::sync::{Arc, Weak};

use tracing::{info, warn};

use super::Partition;
use crate::storage::{Chore, Log, Setback};
use crate::types::{Handle, Reply, Timestamp};

#[derive(Default)]
pub(super) struct Upkeep {
    running: Option<Box<Running>>,
    /// They wait for the segments before the log's start to be removed.
    removal_waiters: Vec<Reply<()>>,
    /// The log holds a batch on which every pass would fail.
    is_uncleanable: bool,
}

#[derive(Default)]
struct Running {
    /// The chore, between two steps.
    ready: Option<Chore>,
    /// Dropping this cancels a cleaning.
    wanted: Option<Arc<()>>,
    cleaner: Option<Reply<bool>>,
    /// A log that went out of service. Dropped now, it would open every file that the chore shares.
    retired: Option<Log>,
    closers: Vec<Reply<()>>,
}

impl Upkeep {
    pub fn may_clean(&self) -> bool {
        self.running.is_none() && !self.is_uncleanable
    }

    pub fn start_cleaning(&mut self, begin: impl FnOnce(Weak<()>) -> Chore, reply: Reply<bool>) {
        let wanted = Arc::new(());
        self.running = Some(Box::new(Running {
            ready: Some(begin(Arc::downgrade(&wanted))),
            wanted: Some(wanted),
            cleaner: Some(reply),
            ..Running::default()
        }));
    }

    /// The log takes no more requests.
    pub fn retire(&mut self, log: Log) {
        self.removal_waiters.drain(..).for_each(|it| it.ok(()));
        if let Some(running) = &mut self.running {
            (running.wanted, running.retired) = (None, Some(log));
        }
    }
}

/// The completion of `Effect::Chore`.
#[derive(Debug)]
pub struct ChoreStepped {
    pub chore: Chore,
    pub result: Result<(), Setback>,
}

impl Handle<ChoreStepped> for Partition {
    type Output = ();

    fn handle(&mut self, stepped: ChoreStepped, reply: Reply<()>, _now: Timestamp) {
        reply.ok(());
        let ChoreStepped { mut chore, result } = stepped;
        let mut running = self.upkeep.running.take().expect("a chore was started");
        let mut is_complete = false;
        if let Ok(log) = &mut self.log {
            let has_more = log.chore_stepped(&mut chore);
            match result {
                Ok(()) if has_more => {
                    running.ready = Some(chore);
                    self.upkeep.running = Some(running);
                    return;
                }
                Ok(()) => {
                    self.report_done(&chore);
                    is_complete = true;
                }
                Err(setback) => self.suffer(&setback, chore),
            }
        } else {
            // Before the retired log is, which pins the files that anything else still holds.
            drop(chore);
        }
        drop(running.retired);
        running
            .cleaner
            .into_iter()
            .for_each(|it| it.ok(is_complete));
        (running.closers.into_iter()).for_each(|it| self.after_syncs(it));
    }
}

impl Partition {
    /// Asked after every input, so a removal starts as soon as a sync or a cleaning allows it.
    pub(super) fn next_chore(&mut self) -> Option<Chore> {
        let upkeep = &mut self.upkeep;
        if let Some(running) = &mut upkeep.running {
            return running.ready.take();
        }
        let log = self.log.as_mut().ok()?;
        if upkeep.removal_waiters.is_empty() {
            return None;
        }
        let removal = log.begin_removal();
        if removal.is_some() {
            upkeep.running = Some(Box::default());
        } else if !log.has_deleted_segments() {
            upkeep.removal_waiters.drain(..).for_each(|it| it.ok(()));
        }
        removal
    }

    pub(super) fn remove_deleted_segments(&mut self, reply: Reply<()>) {
        self.upkeep.removal_waiters.retain(|it| !it.is_abandoned());
        match self.log.as_ref().is_ok_and(Log::has_deleted_segments) {
            true => self.upkeep.removal_waiters.push(reply),
            false => reply.ok(()),
        }
    }

    /// Sends `reply` as soon as neither a chore nor a sync is running.
    pub(super) fn after_all_work(&mut self, reply: Reply<()>) {
        match &mut self.upkeep.running {
            Some(running) => running.closers.push(reply),
            None => self.after_syncs(reply),
        }
    }

    fn report_done(&self, chore: &Chore) {
        let (actor, name) = (&self.actor_name, &self.assignment.name);
        match (chore, &self.log) {
            (Chore::Clean(cleaning), _) => {
                let (before, after) = (cleaning.read_bytes, cleaning.written_bytes);
                let event = "log.compacted";
                info!(actor, event, "{name}: compacted {before} bytes to {after}");
            }
            (Chore::Remove(_), Ok(log)) => {
                let (event, start) = ("log.trimmed", log.start_offset());
                info!(
                    actor,
                    event, "{name}: removed the segments before offset {start}"
                );
            }
            (Chore::Remove(_), Err(_)) => {}
        }
    }

    fn suffer(&mut self, setback: &Setback, chore: Chore) {
        // The next check tries again, not the next input.
        if matches!(chore, Chore::Remove(_)) {
            self.upkeep
                .removal_waiters
                .drain(..)
                .for_each(|it| it.ok(()));
        }
        drop(chore);
        match setback {
            Setback::Storage(error) => _ = self.storage_failure(error),
            Setback::Halfway(error) => self.go_offline(error),
            Setback::Unreadable(..) => {
                self.upkeep.is_uncleanable = true;
                warn!(
                    actor = self.actor_name,
                    event = "log.uncleanable",
                    "{} is not compacted until the broker restarts: {setback}",
                    self.assignment.name,
                );
            }
            Setback::Cancelled => {}
        }
    }
}
