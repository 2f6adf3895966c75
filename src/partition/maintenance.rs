//! Runs a log's tasks, removal and compaction, on the pool and one at a time.

use std::sync::{Arc, Weak};

use tracing::{info, warn};

use super::info::PartitionInfo;
use crate::storage::{Log, LogTask, LogTaskError};
use crate::types::Reply;

/// The completion of `Effect::Task`.
#[derive(Debug, serde::Serialize)]
pub struct TaskStepped {
    pub task: LogTask,
    pub result: Result<(), LogTaskError>,
}

#[derive(Default)]
pub(super) struct Maintenance {
    running: Option<Box<Running>>,
    /// They wait for the segments before the log's start to be removed.
    removal_waiters: Vec<Reply<()>>,
    /// The log holds a batch on which every pass would fail.
    is_uncleanable: bool,
}

#[derive(Default)]
struct Running {
    /// The task, between two steps.
    ready: Option<LogTask>,
    /// Dropping this cancels a cleaning.
    wanted: Option<Arc<()>>,
    cleaner: Option<Reply<bool>>,
    /// A log that has been closed. Dropped now, it would open every file that the task shares.
    closed_log: Option<Log>,
}

impl Maintenance {
    pub fn is_idle(&self) -> bool {
        self.running.is_none()
    }

    pub fn may_clean(&self) -> bool {
        self.is_idle() && !self.is_uncleanable
    }

    pub fn start_cleaning(&mut self, begin: impl FnOnce(Weak<()>) -> LogTask, reply: Reply<bool>) {
        let wanted = Arc::new(());
        self.running = Some(Box::new(Running {
            ready: Some(begin(Arc::downgrade(&wanted))),
            wanted: Some(wanted),
            cleaner: Some(reply),
            ..Running::default()
        }));
    }

    pub fn cancel_cleaning(&mut self) {
        if let Some(running) = &mut self.running {
            running.wanted = None;
        }
    }

    /// Sends `reply` once the segments before the log's start are gone.
    pub fn remove_deleted_segments(&mut self, log: &Log, reply: Reply<()>) {
        self.removal_waiters.retain(|it| !it.is_abandoned());
        match log.has_deleted_segments() {
            true => self.removal_waiters.push(reply),
            false => reply.ok(()),
        }
    }

    /// Takes a log that is no longer served.
    pub fn stop(&mut self, log: Log) {
        self.release_removal_waiters();
        if let Some(running) = &mut self.running {
            (running.wanted, running.closed_log) = (None, Some(log));
        }
    }

    /// Asked after every input, so a removal starts as soon as a sync or a cleaning allows it.
    pub fn next_step(&mut self, log: Option<&mut Log>) -> Option<LogTask> {
        if let Some(running) = &mut self.running {
            return running.ready.take();
        }
        let log = log.filter(|_| !self.removal_waiters.is_empty())?;
        let removal = log.begin_removal();
        if removal.is_some() {
            self.running = Some(Box::default());
        } else if !log.has_deleted_segments() {
            self.release_removal_waiters();
        }
        removal
    }

    /// `log` is `None` if it has been closed meanwhile.
    pub fn finish_step(
        &mut self,
        TaskStepped { mut task, result }: TaskStepped,
        log: Option<&mut Log>,
        info: &PartitionInfo,
    ) -> Result<(), LogTaskError> {
        let mut running = self.running.take().expect("a task was started");
        let mut outcome = Err(LogTaskError::Cancelled);
        if let Some(log) = log {
            if log.task_stepped(&mut task) && result.is_ok() {
                running.ready = Some(task);
                self.running = Some(running);
                return Ok(());
            }
            match &result {
                Ok(()) => report_done(&task, log, info),
                Err(error) => self.give_up(&task, error, info),
            }
            outcome = result;
        }
        // Before a closed log is, which pins the files that anything else still holds.
        drop(task);
        drop(running.closed_log);
        (running.cleaner.into_iter()).for_each(|it| it.ok(outcome.is_ok()));
        outcome
    }

    fn give_up(&mut self, task: &LogTask, error: &LogTaskError, info: &PartitionInfo) {
        // The next check tries again, not the next input.
        if matches!(task, LogTask::Remove(_)) {
            self.release_removal_waiters();
        }
        if matches!(error, LogTaskError::Unreadable(..)) {
            self.is_uncleanable = true;
            warn!(
                actor = info.actor,
                event = "log.uncleanable",
                "{} is not compacted until the broker restarts: {error}",
                info.assignment.name,
            );
        }
    }

    fn release_removal_waiters(&mut self) {
        self.removal_waiters.drain(..).for_each(|it| it.ok(()));
    }
}

fn report_done(task: &LogTask, log: &Log, info: &PartitionInfo) {
    let (actor, name) = (&info.actor, &info.assignment.name);
    match task {
        LogTask::Clean(cleaning) => {
            let (before, after) = (cleaning.read_bytes, cleaning.written_bytes);
            let event = "log.compacted";
            info!(actor, event, "{name}: compacted {before} bytes to {after}");
        }
        LogTask::Remove(_) => {
            let (event, start) = ("log.trimmed", log.start_offset());
            info!(
                actor,
                event, "{name}: removed the segments before offset {start}"
            );
        }
    }
}
