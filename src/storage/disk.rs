//! A filesystem with errors that name their file, and a bounded cache of open files.

use std::collections::VecDeque;
use std::io::{self, IoSlice};
use std::ops::Range;
use std::os::fd::BorrowedFd;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use rustix::io::Errno;

use super::error::During;
use super::file_system::{Access, File, FileSystem, Space};
use super::reserve::Reserves;
use super::{Result, names};
use crate::protocol::RangeSource;
use crate::types::Timestamp;

pub(super) const COPY_BYTES: u64 = 1 << 20;

pub struct Disk {
    file_system: Arc<dyn FileSystem>,
    pub(super) reserves: Reserves,
    open_files_max: usize,
    /// Oldest first.
    open_files: Mutex<VecDeque<Weak<SharedFile>>>,
}

impl Disk {
    pub fn new(file_system: Arc<dyn FileSystem>, open_files_max: usize) -> Arc<Self> {
        Arc::new(Self {
            reserves: Reserves::new(file_system.clone()),
            file_system,
            open_files_max,
            open_files: Mutex::default(),
        })
    }

    /// Touches nothing: the file is opened when it is first used.
    pub(super) fn file(self: &Arc<Self>, path: PathBuf) -> Arc<SharedFile> {
        self.file_with_suffix(path, "")
    }

    /// A file that is to have `path`, and whose name ends in `suffix` until then.
    pub(super) fn file_with_suffix(
        self: &Arc<Self>,
        path: PathBuf,
        suffix: &'static str,
    ) -> Arc<SharedFile> {
        Arc::new_cyclic(|this| SharedFile {
            this: this.clone(),
            disk: self.clone(),
            path,
            slot: Mutex::new(Slot {
                suffix,
                ..Slot::default()
            }),
        })
    }

    pub(super) fn open(&self, path: &Path, access: Access) -> Result<Arc<dyn File>> {
        self.file_system.open(path, access).during("open", path)
    }

    pub(super) fn directory(&self, path: &Path) -> Result<Directory> {
        Ok(Directory {
            file: self.open(path, Access::Read)?,
            path: path.to_owned(),
        })
    }

    /// In order of name.
    pub fn list(&self, directory: &Path) -> Result<Vec<String>> {
        let mut names = self.file_system.list(directory).during("list", directory)?;
        names.sort_unstable();
        Ok(names)
    }

    pub(super) fn list_if_present(&self, directory: &Path) -> Result<Vec<String>> {
        match self.list(directory) {
            Err(error) if error.is_not_found() => Ok(Vec::new()),
            listed => listed,
        }
    }

    pub fn size(&self, path: &Path) -> Result<u64> {
        self.file_system.size(path).during("examine", path)
    }

    pub(super) fn space(&self, path: &Path) -> Option<Space> {
        self.file_system.space(path)
    }

    /// `None` if there is no such file.
    pub fn read(&self, path: &Path) -> Result<Option<Vec<u8>>> {
        let file = match self.open(path, Access::Read) {
            Err(error) if error.is_not_found() => return Ok(None),
            opened => opened?,
        };
        let mut bytes = vec![0; file.size().during("examine", path)? as usize];
        file.read_exact_at(&mut bytes, 0).during("read", path)?;
        Ok(Some(bytes))
    }

    /// Not durable until the returned file and its directory are synced.
    pub(super) fn write(&self, path: &Path, bytes: &[u8]) -> Result<Arc<dyn File>> {
        let file = self.open(path, Access::Write)?;
        file.truncate(0).during("truncate", path)?;
        let written = file.write_all_at(&mut [IoSlice::new(bytes)], 0);
        written.during("write", path).map(|()| file)
    }

    /// Durably, and so that a crash leaves either the old content or the new.
    pub fn replace(&self, path: &Path, bytes: &[u8]) -> Result<()> {
        self.put(path, bytes)?;
        path.parent().map_or(Ok(()), |parent| self.sync(parent))
    }

    /// As `replace`, but not durable until the directory is synced. Bytes whose sync has failed never
    /// get the name.
    pub(super) fn put(&self, path: &Path, bytes: &[u8]) -> Result<()> {
        let mut draft = path.as_os_str().to_owned();
        draft.push(names::DRAFT);
        let draft = Path::new(&draft);
        self.write(draft, bytes)?.sync().syncing(draft)?;
        self.rename(draft, path)
    }

    /// Syncs a file, or the entries of a directory.
    pub fn sync(&self, path: &Path) -> Result<()> {
        self.open(path, Access::Read)?.sync().syncing(path)
    }

    pub fn create_directory(&self, path: &Path) -> Result<()> {
        let created = self.file_system.create_directory(path);
        created.during("create", path)
    }

    pub fn rename(&self, from: &Path, to: &Path) -> Result<()> {
        self.file_system.rename(from, to).during("rename", from)
    }

    /// Succeeds if there is no such file.
    pub fn remove_file(&self, path: &Path) -> Result<()> {
        match self.file_system.remove_file(path).during("remove", path) {
            Err(error) if error.is_not_found() => Ok(()),
            removed => removed,
        }
    }

    pub fn remove_directory(&self, path: &Path) -> Result<()> {
        let removed = self.file_system.remove_directory(path);
        removed.during("remove", path)
    }

    /// Notes a newly opened file, and closes the oldest one that has not been used since its last turn.
    fn admit(&self, file: Weak<SharedFile>) {
        let mut open_files = self.open_files.lock();
        while open_files.len() >= self.open_files_max
            && let Some(oldest) = open_files.pop_front()
        {
            let Some(candidate) = oldest.upgrade() else {
                continue;
            };
            // It is being opened or renamed, which a disk that hangs can make last.
            let Some(mut slot) = candidate.slot.try_lock() else {
                open_files.push_back(oldest);
                break;
            };
            if std::mem::take(&mut slot.recently_used) {
                open_files.push_back(oldest);
            } else if !slot.pinned {
                slot.open = None;
            }
        }
        open_files.push_back(file);
    }
}

/// A directory that is held open, to sync its entries.
pub struct Directory {
    file: Arc<dyn File>,
    path: PathBuf,
}

impl Directory {
    pub fn sync(&self) -> Result<()> {
        self.file.sync().syncing(&self.path)
    }
}

/// A file that holds a descriptor only while the cache lends it one.
///
/// Closing an unsynced file loses nothing: a sync through a later descriptor covers the same pages.
pub struct SharedFile {
    this: Weak<Self>,
    disk: Arc<Disk>,
    path: PathBuf,
    slot: Mutex<Slot>,
}

#[derive(Default)]
struct Slot {
    open: Option<(Arc<dyn File>, Access)>,
    recently_used: bool,
    /// What follows the path in the file's present name.
    suffix: &'static str,
    /// The path no longer leads to this file, so it must not be opened again.
    pinned: bool,
}

impl SharedFile {
    pub fn path(&self) -> &Path {
        &self.path
    }

    fn path_with(&self, suffix: &str) -> PathBuf {
        let mut path = self.path.clone();
        path.as_mut_os_string().push(suffix);
        path
    }

    fn lend(&self, needed: Access) -> Result<Arc<dyn File>> {
        let mut slot = self.slot.lock();
        slot.recently_used = true;
        if let Some((file, access)) = &slot.open
            && (needed == Access::Read || *access == needed)
        {
            return Ok(file.clone());
        }
        if slot.pinned {
            // There was no descriptor to pin it with. That fails one reply, not the partition.
            return Err(Errno::MFILE.into()).during("keep open", &self.path);
        }
        let file = self.disk.open(&self.path_with(slot.suffix), needed)?;
        let was_closed = slot.open.replace((file.clone(), needed)).is_none();
        drop(slot);
        if was_closed {
            self.disk.admit(self.this.clone());
        }
        Ok(file)
    }

    /// Gives the descriptor back, until the file is next used.
    pub fn close(&self) {
        let mut slot = self.slot.lock();
        if !slot.pinned {
            slot.open = None;
        }
    }

    /// Must precede a rename or removal, so that replies on their way out can still read the file.
    pub fn pin_if_shared(self: &Arc<Self>) {
        let mut slot = self.slot.lock();
        if Arc::strong_count(self) > 1 && slot.open.is_none() && !slot.pinned {
            let opened = self.disk.open(&self.path_with(slot.suffix), Access::Read);
            slot.open = opened.ok().map(|file| (file, Access::Read));
        }
        slot.pinned = true;
    }

    /// Renames the file. Those who share it follow, and need no descriptor for that.
    pub fn set_suffix(&self, suffix: &'static str) -> Result<()> {
        let mut slot = self.slot.lock();
        (self.disk).rename(&self.path_with(slot.suffix), &self.path_with(suffix))?;
        slot.suffix = suffix;
        Ok(())
    }

    /// Those who share the file can still read it.
    pub fn remove(self: &Arc<Self>) -> Result<()> {
        self.pin_if_shared();
        let suffix = self.slot.lock().suffix;
        self.disk.remove_file(&self.path_with(suffix))
    }

    pub fn modified(&self) -> Option<Timestamp> {
        let path = self.path_with(self.slot.lock().suffix);
        self.disk.file_system.modified(&path)
    }

    pub fn read(&self, position: u64, size: usize) -> Result<Vec<u8>> {
        let mut bytes = vec![0; size];
        let read = self.lend(Access::Read)?.read_exact_at(&mut bytes, position);
        read.during("read", &self.path).map(|()| bytes)
    }

    /// Writes at `end`, which must be the file's size. A write that fails part-way is undone.
    pub fn append(&self, end: u64, parts: &mut [IoSlice<'_>]) -> Result<()> {
        let file = self.lend(Access::Write)?;
        let written = file.write_all_at(parts, end).during("write", &self.path);
        if written.is_err() {
            // As a plain error, so that no caller takes the file for unchanged.
            let undone = cut_back(&*file, end).map_err(io::Error::other);
            undone.during("undo a failed write to", &self.path)?;
        }
        written
    }

    /// Creates the file if it is missing.
    pub fn truncate(&self, size: u64) -> Result<()> {
        let truncated = self.lend(Access::Write)?.truncate(size);
        truncated.during("truncate", &self.path)
    }

    /// What is cut off cannot come back, but for its first byte, until the file is next synced.
    pub(super) fn cut_back(&self, size: u64) -> Result<()> {
        cut_back(&*self.lend(Access::Write)?, size).during("truncate", &self.path)
    }

    /// After a failed sync the kernel still shows the bytes that it has dropped, and no later sync
    /// writes them, in this process or the next, unless they are written again.
    pub(super) fn write_again(&self, bytes: Range<u64>) -> Result<()> {
        for start in bytes.clone().step_by(COPY_BYTES as usize) {
            let read = self.read(start, COPY_BYTES.min(bytes.end - start) as usize)?;
            let written =
                (self.lend(Access::Write)?).write_all_at(&mut [IoSlice::new(&read)], start);
            written.during("write", &self.path)?;
        }
        Ok(())
    }

    /// Where the next byte from `position` on is that lies in no hole.
    pub(super) fn skip_hole(&self, position: u64) -> Result<Option<u64>> {
        Ok(self.lend(Access::Read)?.skip_hole(position))
    }

    pub fn sync(&self) -> Result<()> {
        self.lend(Access::Read)?.sync().syncing(&self.path)
    }
}

/// One byte stays until the sync is over, so a start after a kill sees that the cut is unfinished.
/// Otherwise a later power cut could bring back whole batches, in the place of acknowledged ones.
fn cut_back(file: &dyn File, size: u64) -> io::Result<()> {
    if file.size()? > size {
        file.truncate(size + 1)?;
        file.sync()?;
        file.truncate(size)?;
    }
    Ok(())
}

impl RangeSource for SharedFile {
    fn read_exact_at(&self, buffer: &mut [u8], position: u64) -> io::Result<()> {
        let file = self.lend(Access::Read).map_err(io::Error::other)?;
        file.read_exact_at(buffer, position)
    }

    fn with_descriptor(
        &self,
        use_it: &mut dyn FnMut(BorrowedFd<'_>) -> io::Result<usize>,
    ) -> io::Result<usize> {
        let file = self.lend(Access::Read).map_err(io::Error::other)?;
        use_it(file.descriptor().ok_or(io::ErrorKind::Unsupported)?)
    }
}
