//! Work that makes a log durable. A log describes it; a pool runs it.

use std::path::PathBuf;
use std::sync::Arc;

use bytes::Bytes;

use super::Result;
use super::disk::{Disk, SharedFile};
use super::epochs::EpochsFile;
use super::journal::Entry;
use crate::types::Offset;

/// It covers the bytes written before it was made, and its steps run in the order of its fields.
#[derive(Clone)]
pub struct SyncJob {
    pub(super) disk: Arc<Disk>,
    /// A file of `files` whose sync may have failed in an earlier run.
    pub(super) doubtful: Option<Arc<SharedFile>>,
    pub(super) files: Vec<Arc<SharedFile>>,
    pub(super) snapshots: Vec<(PathBuf, Bytes)>,
    pub(super) epochs: Option<Arc<EpochsFile>>,
    pub(super) obsolete: Vec<PathBuf>,
    pub(super) directories: Vec<PathBuf>,
    /// It is wanted for its own sake, and not only on behalf of appends.
    pub(super) is_urgent: bool,
    /// If there is one, committing it to the journal does as well as running the job.
    pub(super) entry: Option<Entry>,
    /// The log's end when the job was made.
    pub end_offset: Offset,
    /// How far the log had then grown since its last snapshot.
    pub replay_bytes: u64,
    /// The index of the log directory whose disk it waits for.
    pub log_directory: usize,
}

impl SyncJob {
    pub(super) fn new(disk: Arc<Disk>) -> Self {
        Self {
            disk,
            doubtful: None,
            files: Vec::new(),
            snapshots: Vec::new(),
            epochs: None,
            obsolete: Vec::new(),
            directories: Vec::new(),
            is_urgent: false,
            entry: None,
            end_offset: Offset::NONE,
            replay_bytes: 0,
            log_directory: 0,
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.files.is_empty() && self.snapshots.is_empty() && self.directories.is_empty()
    }

    pub(super) fn cover_file(&mut self, file: &Arc<SharedFile>) {
        if !self.files.iter().any(|known| Arc::ptr_eq(known, file)) {
            self.files.push(file.clone());
        }
    }

    pub(super) fn cover_directory(&mut self, directory: PathBuf) {
        if !self.directories.contains(&directory) {
            self.directories.push(directory);
        }
    }

    /// Whether `Store::sync_together` can stand in for `run`.
    pub fn can_be_shared(&self) -> bool {
        self.entry.is_some()
    }

    /// A start trusts them only once the checkpoint has passed them.
    pub fn has_snapshots(&self) -> bool {
        !self.snapshots.is_empty()
    }

    /// For a job that is to be `run` after all.
    pub fn unshared(self) -> Self {
        Self {
            entry: None,
            ..self
        }
    }

    pub fn run(&self) -> Result<()> {
        if let Some(file) = &self.doubtful {
            file.write_again(0..self.disk.size(file.path())?)?;
        }
        for file in &self.files {
            file.sync()?;
        }
        for (path, bytes) in &self.snapshots {
            // Retention removes only what a snapshot covers.
            (self.disk.reserves).release_for(|| self.disk.put(path, bytes))?;
        }
        if let Some(epochs) = &self.epochs {
            epochs.write(&self.disk)?;
        }
        for path in &self.obsolete {
            self.disk.remove_file(path)?;
        }
        let mut directories = self.directories.iter();
        directories.try_for_each(|directory| self.disk.sync(directory))
    }
}

impl std::fmt::Debug for SyncJob {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "<sync up to offset {}>", self.end_offset)
    }
}

crate::types::serialize_as_text!("{:?}": SyncJob);
