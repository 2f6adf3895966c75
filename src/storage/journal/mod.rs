//! Makes small appends to any number of logs durable with one sync of one file.
//!
//! A batch is written to its segment first, unsynced, and the journal takes a copy. So the journal
//! is never the only way: when it is full or fails, the segment is synced in place. It is read only
//! at start-up, to give back what a power cut took from the segments.

mod backlog;
mod frame;

use std::collections::BTreeMap;
use std::io::IoSlice;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};

pub use backlog::{Backlog, Journaled};

use self::frame::Frame;
use super::checkpoint::CheckpointOffsets;
use super::error::During;
use super::file_system::{Access, File};
use super::{Disk, Result, StorageError};
use crate::types::{Offset, PartitionId};

/// Release 0.1.0 wrote this in `process` mode, ahead of the segments. It is replayed like the others.
pub const BEHIND_FILE_NAME: &str = "klamm.journal.behind";
const PREFIX: &str = "klamm.journal.";
/// More than this for one sync of one log is bulk data, which is not worth writing twice.
const ENTRY_MAX_BYTES: u64 = 64 << 10;
/// A file grows by zeros, ahead of its frames: a sync that changes no size has no inode to write.
const GROWTH_BYTES: u64 = 256 << 10;

/// What a log has written since its last sync. With no batches, it voids the log's earlier entries
/// in the same file.
#[derive(Clone)]
pub struct Entry {
    pub(super) id: PartitionId,
    pub(super) batches: Vec<u8>,
    pub(super) end_offset: Offset,
    pub(super) progress: Weak<CheckpointOffsets>,
}

/// Two files take turns. One is written while the logs in the other are synced in place.
pub struct Journal {
    disk: Arc<Disk>,
    directory: PathBuf,
    file_max_bytes: u64,
    current: JournalFile,
    other: JournalFile,
    rng: fastrand::Rng,
    is_closed: bool,
}

#[derive(Default)]
struct JournalFile {
    number: u8,
    open: Option<Arc<dyn File>>,
    /// Tells this turn's frames from the last one's, and from records that imitate a frame.
    stamp: u64,
    used_bytes: u64,
    size_bytes: u64,
    /// A frame may be torn, which would hide those after it.
    has_failed: bool,
    /// How far each log must be synced in place before the file may be written over.
    owed: BTreeMap<PartitionId, (Weak<CheckpointOffsets>, Offset)>,
}

#[derive(Default)]
pub struct Committed {
    /// Otherwise the entries' logs must be synced in place.
    pub is_durable: bool,
    /// The logs in a file whose turn has just ended. Syncing them in place frees it for its next.
    pub to_flush: Vec<PartitionId>,
}

pub fn is_file_name(name: &str) -> bool {
    // A topic may have such a name too, and every directory of a topic has a hyphen.
    name.starts_with(PREFIX) && !name.contains('-')
}

/// The most that an entry may hold, for a journal of `total_bytes`.
pub fn entry_max_bytes(total_bytes: u64) -> usize {
    ENTRY_MAX_BYTES.min(total_bytes / 8) as usize
}

impl Journal {
    /// Touches nothing: a file is made when it is first needed.
    pub(super) fn new(
        disk: Arc<Disk>,
        directory: PathBuf,
        total_bytes: u64,
        rng: fastrand::Rng,
    ) -> Self {
        Self {
            disk,
            directory,
            file_max_bytes: total_bytes / 2,
            current: JournalFile::default(),
            other: JournalFile {
                number: 1,
                ..JournalFile::default()
            },
            rng,
            is_closed: false,
        }
    }

    pub fn commit(&mut self, entries: &[&Entry]) -> Committed {
        let mut committed = Committed::default();
        if self.is_closed {
            return committed;
        }
        if self.current.has_failed || self.current.used_bytes >= self.file_max_bytes {
            if self.other.is_needed() {
                return committed;
            }
            std::mem::swap(&mut self.current, &mut self.other);
            (self.current.used_bytes, self.current.has_failed) = (0, false);
            committed.to_flush = self.other.owed.keys().copied().collect();
        }
        let path = self.path_of(&self.current);
        match (self.current).write(
            entries,
            &path,
            self.file_max_bytes,
            &self.disk,
            &mut self.rng,
        ) {
            Ok(()) => committed.is_durable = true,
            Err(error) => self.give_up_file(&error),
        }
        committed
    }

    /// Durably voids what both files hold of logs that are synced in place, or are to be removed.
    pub(super) fn forget(&mut self, ids: &[PartitionId]) -> Result<()> {
        let nothing = Vec::from_iter(ids.iter().map(|id| Entry {
            id: *id,
            batches: Vec::new(),
            end_offset: Offset(0),
            progress: Weak::new(),
        }));
        let paths = [&self.current, &self.other].map(|it| self.path_of(it));
        for (file, path) in [&mut self.current, &mut self.other].into_iter().zip(paths) {
            if file.open.is_some() {
                file.write(
                    &Vec::from_iter(&nothing),
                    &path,
                    self.file_max_bytes,
                    &self.disk,
                    &mut self.rng,
                )?;
            }
        }
        Ok(())
    }

    fn give_up_file(&mut self, error: &StorageError) {
        // After a shortage the next frame simply takes the place of this one.
        if !error.is_shortage() {
            self.current.has_failed = true;
            tracing::warn!(
                actor = "storage",
                event = "journal.failed",
                "{error}; the logs are synced one by one instead, which is as safe but slower"
            );
        }
    }

    /// Removes the files whose logs have all been synced in place.
    pub fn close(&mut self) -> Result<()> {
        self.is_closed = true;
        let paths = [&self.current, &self.other].map(|it| self.path_of(it));
        let mut has_removed = false;
        for (file, path) in [&mut self.current, &mut self.other].into_iter().zip(paths) {
            if !file.is_needed() && file.open.take().is_some() {
                self.disk.remove_file(&path)?;
                has_removed = true;
            }
        }
        match has_removed {
            true => self.disk.sync(&self.directory),
            false => Ok(()),
        }
    }

    fn path_of(&self, file: &JournalFile) -> PathBuf {
        self.directory.join(format!("{PREFIX}{}", file.number))
    }
}

impl JournalFile {
    fn write(
        &mut self,
        entries: &[&Entry],
        path: &Path,
        max_bytes: u64,
        disk: &Disk,
        rng: &mut fastrand::Rng,
    ) -> Result<()> {
        if self.used_bytes == 0 {
            self.stamp = rng.u64(..);
        }
        let mut frame = Frame::default();
        for entry in entries {
            frame.push(entry.id, &entry.batches);
        }
        let frame = frame.seal(self.stamp);
        let (start, end) = (self.used_bytes, self.used_bytes + frame.len() as u64);
        let padded_end = match end > self.size_bytes {
            true => (end + GROWTH_BYTES).min(max_bytes).max(end),
            false => end,
        };
        let zeros = vec![0; (padded_end - end) as usize];
        let file = match &self.open {
            Some(file) => file,
            None => {
                let file = disk.open(path, Access::Write)?;
                path.parent().map_or(Ok(()), |parent| disk.sync(parent))?;
                self.open.insert(file)
            }
        };
        let written = file.write_all_at(&mut [IoSlice::new(frame), IoSlice::new(&zeros)], start);
        written.during("write", path)?;
        file.sync().syncing(path)?;
        self.used_bytes = end;
        self.size_bytes = self.size_bytes.max(padded_end);
        for entry in entries {
            let owed = (entry.progress.clone(), entry.end_offset);
            self.owed.insert(entry.id, owed);
        }
        Ok(())
    }

    /// A deleted log owes nothing. One that went offline keeps the file until the next start.
    fn is_needed(&mut self) -> bool {
        while let Some(first) = self.owed.first_entry() {
            let (progress, end) = first.get();
            if (progress.upgrade()).is_some_and(|it| it.recovery_point.get() < *end) {
                return true;
            }
            first.remove();
        }
        false
    }
}
