//! Space that is set aside, so that a full disk can be freed.
//!
//! Deleting a topic or old records begins with a small write. When such a write finds the disk full,
//! the reserve's file is removed to make room. Appends are then refused until it can be made again,
//! or they would take that room.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use parking_lot::Mutex;
use rustix::io::Errno;

use super::Result;
use super::error::During;
use super::file_system::{Access, FileSystem};

const FILE_NAME: &str = "klamm.reserve";
/// A block each for a directory, its topic id and its first records, with some to spare.
const NEW_PARTITION_BYTES: u64 = 16 << 10;

/// One reserve for each log directory.
pub struct Reserves {
    file_system: Arc<dyn FileSystem>,
    reserves: Mutex<Vec<Reserve>>,
    /// Spares every append the lock.
    is_any_released: AtomicBool,
}

struct Reserve {
    directory: PathBuf,
    size_bytes: u64,
    is_held: bool,
}

impl Reserves {
    pub(super) fn new(file_system: Arc<dyn FileSystem>) -> Self {
        Self {
            file_system,
            reserves: Mutex::default(),
            is_any_released: AtomicBool::new(false),
        }
    }

    pub(super) fn add(&self, directory: &Path, size_bytes: u64) {
        let mut reserve = Reserve {
            directory: directory.to_owned(),
            size_bytes,
            is_held: false,
        };
        // A broker that was killed has left its file.
        let _ = self.file_system.remove_file(&reserve.path());
        if size_bytes == 0 {
            return;
        }
        if !reserve.try_hold(&*self.file_system) {
            self.report_released(&reserve);
        }
        self.reserves.lock().push(reserve);
    }

    /// For a clean stop, which leaves none of Klamm's own files.
    pub(super) fn remove_all(&self) {
        for reserve in self.reserves.lock().drain(..) {
            let _ = self.file_system.remove_file(&reserve.path());
        }
    }

    /// Must precede a write at `path` that does nothing to free space.
    pub(super) fn check_room(&self, path: &Path) -> Result<()> {
        if !self.is_any_released.load(Relaxed) {
            return Ok(());
        }
        let (mut reserves, file_system) = (self.reserves.lock(), &*self.file_system);
        for reserve in reserves.iter_mut().filter(|it| !it.is_held) {
            if reserve.try_hold(file_system) {
                let directory = reserve.directory.display();
                tracing::info!(
                    actor = "storage",
                    event = "disk.freed",
                    "{directory} has room again"
                );
            }
        }
        let is_any_released = reserves.iter().any(|it| !it.is_held);
        self.is_any_released.store(is_any_released, Relaxed);
        // A directory on the same volume as a full one must not take the room that was made for that.
        let is_full = |it: &Reserve| !it.is_held || is_any_released && !it.fits(file_system);
        match reserves
            .iter()
            .find(|it| it.covers(path))
            .filter(|it| is_full(it))
        {
            Some(full) => Err(Errno::NOSPC.into()).during("write to", &full.directory),
            None => Ok(()),
        }
    }

    /// As `check_room`, and also asks the volume, for a change that must not be begun in vain.
    pub(super) fn check_free_space(&self, directory: &Path) -> Result<()> {
        match self.file_system.space(directory) {
            Some(space) if space.writable_bytes < NEW_PARTITION_BYTES => {
                Err(Errno::NOSPC.into()).during("write to", directory)
            }
            _ => self.check_room(directory),
        }
    }

    /// Runs a small write on which the freeing of space may depend. It may be run twice.
    pub(super) fn release_for<T>(&self, mut write: impl FnMut() -> Result<T>) -> Result<T> {
        let outcome = write();
        let Some(path) = outcome.as_ref().err().and_then(|it| it.full_disk_path()) else {
            return outcome;
        };
        let mut reserves = self.reserves.lock();
        let Some(reserve) = reserves.iter_mut().find(|it| it.covers(path)) else {
            return outcome;
        };
        if std::mem::take(&mut reserve.is_held) {
            self.report_released(reserve);
            let _ = self.file_system.remove_file(&reserve.path());
        }
        drop(reserves);
        write()
    }

    fn report_released(&self, reserve: &Reserve) {
        self.is_any_released.store(true, Relaxed);
        tracing::warn!(
            actor = "storage",
            event = "disk.full",
            "{} is full, so records and new partitions are refused; delete topics or records, or \
             make room in another way",
            reserve.directory.display(),
        );
    }
}

impl Reserve {
    fn path(&self) -> PathBuf {
        self.directory.join(FILE_NAME)
    }

    fn covers(&self, path: &Path) -> bool {
        path.starts_with(&self.directory)
    }

    /// With some to spare, or it would be taken back right after its release.
    fn fits(&self, file_system: &dyn FileSystem) -> bool {
        let space = file_system.space(&self.directory);
        space.is_none_or(|it| it.writable_bytes >= self.size_bytes + self.size_bytes / 8)
    }

    fn try_hold(&mut self, file_system: &dyn FileSystem) -> bool {
        if !self.fits(file_system) {
            return false;
        }
        let path = self.path();
        let allocated = (file_system.open(&path, Access::Write))
            .and_then(|file| file.allocate(self.size_bytes))
            .during("allocate", &path);
        self.is_held = match allocated {
            Ok(()) => true,
            Err(error) if error.is_shortage() => {
                let _ = file_system.remove_file(&path);
                false
            }
            // Some file systems cannot set space aside. That is no reason to refuse appends.
            Err(error) => {
                tracing::warn!(actor = "storage", event = "storage.failed", "{error}");
                true
            }
        };
        self.is_held
    }
}
