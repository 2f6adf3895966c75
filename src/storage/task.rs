//! What the two jobs that destroy records share: removing segments, and compacting them.

use std::path::PathBuf;
use std::sync::Arc;

use super::disk::Directory;
use super::{Cleaning, Disk, Log, Removal, Result, StorageError, Store, names};
use crate::record::BatchError;
use crate::types::Offset;

/// Slow work on a log's closed segments. A log describes it; a pool runs it, one at a time per log.
pub enum LogTask {
    Remove(Removal),
    Clean(Box<Cleaning>),
}

/// Why a task stopped early.
#[derive(Debug, thiserror::Error)]
pub enum LogTaskError {
    /// The files are still those that the log knows.
    #[error(transparent)]
    Storage(#[from] StorageError),
    /// Files were being renamed or removed. Only recovery can finish that.
    #[error(transparent)]
    PartlyDone(StorageError),
    #[error("the batch at offset {0} cannot be read: {1}")]
    Unreadable(Offset, BatchError),
    #[error("the log was closed")]
    Cancelled,
}

crate::types::serialize_as_text!("{}": LogTaskError);

impl LogTask {
    /// Runs the next step, whose outcome must go to `Log::task_stepped`.
    pub fn run(&mut self, store: &Store) -> std::result::Result<(), LogTaskError> {
        match self {
            Self::Remove(removal) => removal.run(store),
            Self::Clean(cleaning) => cleaning.run(store),
        }
    }
}

impl std::fmt::Debug for LogTask {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str(match self {
            Self::Remove(_) => "<removal>",
            Self::Clean(_) => "<cleaning>",
        })
    }
}

crate::types::serialize_as_text!("{:?}": LogTask);

/// The producer snapshot that stands in for the records before an offset.
pub(super) struct CoveringSnapshot {
    pub disk: Arc<Disk>,
    pub directory: PathBuf,
    until: Offset,
    snapshot: Offset,
}

impl CoveringSnapshot {
    /// Makes the snapshot durable, and the segment after the covered ones too.
    ///
    /// The directory is opened here so that no later step can fail for lack of a descriptor.
    pub fn make_durable(&self) -> Result<Directory> {
        let snapshot = names::path(&self.directory, self.snapshot, names::SNAPSHOT);
        match self.disk.sync(&snapshot) {
            // A newer one has replaced it.
            Err(error) if error.is_not_found() => {}
            synced => synced?,
        }
        let directory = self.disk.directory(&self.directory)?;
        directory.sync()?;
        Ok(directory)
    }

    /// The older snapshots, and whatever a failed cleaning could not remove.
    pub fn obsolete_files(&self) -> Result<Vec<PathBuf>> {
        let mut files = self.disk.list(&self.directory)?;
        let is_obsolete = |(offset, kind): (Offset, &str)| match kind {
            names::SNAPSHOT => offset < self.until,
            _ => kind.ends_with(names::CLEANED) || kind.ends_with(names::DELETED),
        };
        files.retain(|name| names::parse(name).is_some_and(is_obsolete));
        Ok(files.iter().map(|name| self.directory.join(name)).collect())
    }
}

impl Log {
    /// `until` must not be past `synced_snapshot_offset`. The log forgets the snapshots before it.
    pub(super) fn cover(&mut self, until: Offset) -> CoveringSnapshot {
        self.snapshots.retain(|offset| *offset >= until);
        CoveringSnapshot {
            disk: self.disk.clone(),
            directory: self.directory.clone(),
            until,
            snapshot: self
                .snapshots
                .first()
                .copied()
                .unwrap_or(self.synced_snapshot_offset),
        }
    }

    /// Takes in what a step has done, even one that failed. Returns whether the task has more steps.
    pub fn task_stepped(&mut self, task: &mut LogTask) -> bool {
        match task {
            LogTask::Remove(removal) => {
                self.segments.splice(..0, removal.take_remaining());
                false
            }
            LogTask::Clean(cleaning) => self.take_cleaned(cleaning),
        }
    }
}
