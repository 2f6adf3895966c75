//! A filesystem in memory that remembers what was synced, so that a test can cut the power.
//! `docs/durability.md` states the fault model that it follows.

mod content;
#[cfg(test)]
mod tests;
mod trouble;

use std::fmt::Write;
use std::io::{self, ErrorKind, IoSlice};
use std::ops::Range;
use std::os::fd::BorrowedFd;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;
use rustix::io::Errno;
pub use trouble::DiskFault;

use self::content::{DirectoryContent, Edit, FileContent, Inode, Moment, Relink};
use self::trouble::{Call, DiskFaults};
use super::file_system::{Access, File, FileSystem, Space};

const ROOT: Inode = 0;

pub struct MemoryFileSystem(Arc<Mutex<Volume>>);

struct Volume {
    nodes: Vec<Node>,
    now: Moment,
    /// The changes that were made while the present sync was under way.
    sync_running: Range<Moment>,
    troubles: DiskFaults,
    /// What all files together may hold.
    capacity_bytes: Option<u64>,
    rng: fastrand::Rng,
    trace: Option<Arc<Mutex<String>>>,
}

enum Node {
    File(FileContent),
    Directory(DirectoryContent),
}

impl MemoryFileSystem {
    pub fn new() -> Arc<Self> {
        let root = Node::Directory(DirectoryContent::default());
        Self::of(vec![root], fastrand::Rng::with_seed(0), None)
    }

    fn of(nodes: Vec<Node>, rng: fastrand::Rng, trace: Option<Arc<Mutex<String>>>) -> Arc<Self> {
        Arc::new(Self(Arc::new(Mutex::new(Volume {
            nodes,
            now: 0,
            sync_running: 0..0,
            troubles: DiskFaults::default(),
            capacity_bytes: None,
            rng,
            trace,
        }))))
    }

    /// Adds a line to `trace` for each change, sync and failure.
    pub fn trace_into(&self, trace: Option<Arc<Mutex<String>>>) {
        self.0.lock().trace = trace;
    }

    /// What a machine might find on its disk if it lost power now.
    pub fn after_power_cut(&self, rng: &mut fastrand::Rng) -> Arc<Self> {
        let (volume, mut nodes) = (self.0.lock(), Vec::new());
        volume.copy_after_power_cut(ROOT, &mut nodes, rng);
        Self::of(nodes, rng.fork(), volume.trace.clone())
    }

    /// Starts a sync that takes time. The result runs its calls, which miss what was written meanwhile.
    pub fn begin_sync<T, F: FnOnce() -> T>(&self, calls: F) -> impl FnOnce() -> T + use<T, F> {
        let (volume, began) = (self.0.clone(), self.0.lock().now);
        move || {
            let now = volume.lock().now;
            volume.lock().sync_running = began..now;
            let output = calls();
            volume.lock().sync_running = 0..0;
            output
        }
    }

    pub fn inject(&self, trouble: DiskFault, rng: fastrand::Rng) {
        let mut volume = self.0.lock();
        volume.troubles.armed.push(trouble);
        volume.rng = rng;
    }

    /// From now on the files can grow by no more than this, and by what is removed.
    pub fn limit_free_space(&self, free_bytes: u64) {
        let mut volume = self.0.lock();
        volume.capacity_bytes = Some(volume.used_bytes(ROOT) + free_bytes);
    }

    /// Ends all trouble, and says whether a write or a sync failed for another reason than a shortage.
    pub fn heal(&self) -> bool {
        std::mem::take(&mut self.0.lock().troubles).has_failed
    }

    pub fn is_halted(&self) -> bool {
        self.0.lock().troubles.is_halted
    }
}

impl Volume {
    fn copy_after_power_cut(
        &self,
        inode: Inode,
        copies: &mut Vec<Node>,
        rng: &mut fastrand::Rng,
    ) -> Inode {
        let copy = copies.len();
        copies.push(Node::File(FileContent::default()));
        copies[copy] = match &self.nodes[inode] {
            Node::File(file) => Node::File(file.after_power_cut(rng)),
            Node::Directory(directory) => {
                let mut entries = directory.entries_after_power_cut(rng);
                for entry in entries.values_mut() {
                    *entry = self.copy_after_power_cut(*entry, copies, rng);
                }
                Node::Directory(DirectoryContent::synced(entries))
            }
        };
        copy
    }

    /// Every call passes here first.
    fn admit(&mut self, call: Call, path: &Path) -> io::Result<()> {
        if self.troubles.is_halted {
            return Err(io::Error::other("the process is dead"));
        }
        let result = self.troubles.check(call, &mut self.rng);
        if let Some(trace) = &self.trace
            && (result.is_err() || !matches!(call, Call::Read | Call::Open))
        {
            let failure = result.err().map(|it| format!(": {it}")).unwrap_or_default();
            let _ = writeln!(trace.lock(), "\t{call:?} {}{failure}", path.display());
        }
        Ok(result?)
    }

    fn used_bytes(&self, inode: Inode) -> u64 {
        match &self.nodes[inode] {
            Node::File(file) => file.bytes.len() as u64,
            Node::Directory(it) => it.entries.values().map(|it| self.used_bytes(*it)).sum(),
        }
    }

    fn free_bytes(&self) -> Option<u64> {
        Some(self.capacity_bytes?.saturating_sub(self.used_bytes(ROOT)))
    }

    fn check_room(&self, inode: Inode, end: u64) -> io::Result<()> {
        match self.free_bytes() {
            Some(free) if end > self.used_bytes(inode) + free => Err(Errno::NOSPC.into()),
            _ => Ok(()),
        }
    }

    fn tick(&mut self) -> Moment {
        self.now += 1;
        self.now - 1
    }

    fn file(&mut self, inode: Inode) -> io::Result<&mut FileContent> {
        match &mut self.nodes[inode] {
            Node::File(file) => Ok(file),
            Node::Directory(_) => Err(ErrorKind::IsADirectory.into()),
        }
    }

    fn directory(&mut self, inode: Inode) -> io::Result<&mut DirectoryContent> {
        match &mut self.nodes[inode] {
            Node::Directory(directory) => Ok(directory),
            Node::File(_) => Err(ErrorKind::NotADirectory.into()),
        }
    }

    fn entry(&mut self, directory: Inode, name: &str) -> io::Result<Inode> {
        let entry = self.directory(directory)?.entries.get(name);
        entry.copied().ok_or(ErrorKind::NotFound.into())
    }

    fn find(&mut self, path: &Path) -> io::Result<Inode> {
        names(path).try_fold(ROOT, |directory, name| self.entry(directory, name))
    }

    fn parent_and_name<'a>(&mut self, path: &'a Path) -> io::Result<(Inode, &'a str)> {
        let mut names = names(path);
        let name = names.next_back().ok_or(ErrorKind::InvalidInput)?;
        let parent = names.try_fold(ROOT, |directory, name| self.entry(directory, name))?;
        Ok((parent, name))
    }

    fn relink(
        &mut self,
        directory: Inode,
        removed: Option<&str>,
        added: Option<(&str, Inode)>,
    ) -> io::Result<()> {
        let relink = Relink {
            removed: removed.map(Into::into),
            added: added.map(|(name, inode)| (name.into(), inode)),
        };
        let now = self.tick();
        self.directory(directory).map(|it| it.relink(relink, now))
    }

    fn find_or_create(
        &mut self,
        (parent, name): (Inode, &str),
        path: &Path,
        empty: Node,
    ) -> io::Result<Inode> {
        self.entry(parent, name).or_else(|_| {
            self.admit(Call::Create, path)?;
            let inode = self.nodes.len();
            self.nodes.push(empty);
            self.relink(parent, None, Some((name, inode)))?;
            Ok(inode)
        })
    }

    /// A directory goes entry by entry, so a crash can leave any part of it.
    fn remove(&mut self, path: &Path) -> io::Result<()> {
        let (parent, name) = self.parent_and_name(path)?;
        let inode = self.entry(parent, name)?;
        if let Ok(directory) = self.directory(inode) {
            let mut names: Vec<_> = directory.entries.keys().cloned().collect();
            self.rng.shuffle(&mut names);
            (names.iter()).try_for_each(|name| self.remove(&path.join(name)))?;
        }
        self.admit(Call::Remove, path)?;
        self.relink(parent, Some(name), None)
    }

    fn edit(&mut self, inode: Inode, edit: Edit) -> io::Result<()> {
        let now = self.tick();
        self.file(inode).map(|file| file.edit(edit, now))
    }
}

fn names(path: &Path) -> impl DoubleEndedIterator<Item = &str> {
    let path = path.to_str().expect("tests use paths in UTF-8");
    path.split('/').filter(|name| !matches!(*name, "" | "."))
}

impl FileSystem for MemoryFileSystem {
    fn open(&self, path: &Path, access: Access) -> io::Result<Arc<dyn File>> {
        let mut volume = self.0.lock();
        volume.admit(Call::Open, path)?;
        let inode = match access {
            Access::Read => volume.find(path)?,
            Access::Write => {
                let place = volume.parent_and_name(path)?;
                volume.find_or_create(place, path, Node::File(FileContent::default()))?
            }
        };
        Ok(Arc::new(OpenFile {
            volume: self.0.clone(),
            inode,
            path: path.to_owned(),
        }))
    }

    fn list(&self, directory: &Path) -> io::Result<Vec<String>> {
        let mut volume = self.0.lock();
        volume.admit(Call::Open, directory)?;
        let inode = volume.find(directory)?;
        Ok(volume.directory(inode)?.entries.keys().cloned().collect())
    }

    fn size(&self, path: &Path) -> io::Result<u64> {
        let mut volume = self.0.lock();
        let inode = volume.find(path)?;
        Ok(volume.file(inode)?.bytes.len() as u64)
    }

    fn create_directory(&self, path: &Path) -> io::Result<()> {
        let mut volume = self.0.lock();
        let created = names(path).try_fold(ROOT, |parent, name| {
            let empty = Node::Directory(DirectoryContent::default());
            volume.find_or_create((parent, name), path, empty)
        });
        created.map(drop)
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        let mut volume = self.0.lock();
        let (source, old_name) = volume.parent_and_name(from)?;
        let (target, new_name) = volume.parent_and_name(to)?;
        let added = Some((new_name, volume.entry(source, old_name)?));
        volume.admit(Call::Rename, from)?;
        if source == target {
            return volume.relink(source, Some(old_name), added);
        }
        volume.relink(source, Some(old_name), None)?;
        volume.relink(target, None, added)
    }

    fn remove_file(&self, path: &Path) -> io::Result<()> {
        self.0.lock().remove(path)
    }

    fn remove_directory(&self, path: &Path) -> io::Result<()> {
        let mut volume = self.0.lock();
        volume.admit(Call::Open, path)?;
        volume.remove(path)
    }

    fn space(&self, _: &Path) -> Option<Space> {
        let volume = self.0.lock();
        let (total_bytes, free_bytes) = volume.capacity_bytes.zip(volume.free_bytes())?;
        Some(Space {
            total_bytes,
            usable_bytes: free_bytes,
            writable_bytes: free_bytes,
        })
    }
}

struct OpenFile {
    volume: Arc<Mutex<Volume>>,
    inode: Inode,
    /// As it was opened, for the trace.
    path: PathBuf,
}

impl File for OpenFile {
    fn read_exact_at(&self, buffer: &mut [u8], position: u64) -> io::Result<()> {
        let mut volume = self.volume.lock();
        volume.admit(Call::Read, &self.path)?;
        let bytes = &volume.file(self.inode)?.bytes;
        let mut rest = bytes.get(position as usize..).unwrap_or_default();
        io::Read::read_exact(&mut rest, buffer)
    }

    /// A write that fails may have written its first bytes.
    fn write_all_at(&self, parts: &mut [IoSlice<'_>], position: u64) -> io::Result<()> {
        let mut bytes = Vec::new();
        parts.iter().for_each(|it| bytes.extend_from_slice(it));
        let mut volume = self.volume.lock();
        if bytes.is_empty() {
            return Ok(());
        }
        volume.check_room(self.inode, position + bytes.len() as u64)?;
        let was_halted = volume.troubles.is_halted;
        let call = match volume.file(self.inode)?.has_at(position as usize, &bytes) {
            true => Call::WriteAgain,
            false => Call::Write,
        };
        let admitted = volume.admit(call, &self.path);
        if admitted.is_err() {
            bytes.truncate(volume.rng.usize(..bytes.len()));
        }
        if !was_halted {
            volume.edit(self.inode, Edit::Write(position as usize, bytes))?;
        }
        admitted
    }

    fn size(&self) -> io::Result<u64> {
        Ok(self.volume.lock().file(self.inode)?.bytes.len() as u64)
    }

    fn truncate(&self, size: u64) -> io::Result<()> {
        let mut volume = self.volume.lock();
        volume.admit(Call::Truncate, &self.path)?;
        volume.edit(self.inode, Edit::Resize(size as usize))
    }

    fn allocate(&self, size: u64) -> io::Result<()> {
        let mut volume = self.volume.lock();
        volume.check_room(self.inode, size)?;
        volume.admit(Call::Write, &self.path)?;
        volume.edit(self.inode, Edit::Resize(size as usize))
    }

    fn sync(&self) -> io::Result<()> {
        let volume = &mut *self.volume.lock();
        let admitted = volume.admit(Call::Sync, &self.path);
        match (&mut volume.nodes[self.inode], &admitted) {
            (Node::File(file), Ok(())) => file.sync(&volume.sync_running),
            (Node::Directory(directory), Ok(())) => directory.sync(&volume.sync_running),
            (Node::File(file), Err(_)) if !volume.troubles.is_halted => {
                file.fail_sync(&mut volume.rng, volume.now);
            }
            (_, Err(_)) => {}
        }
        admitted
    }

    fn try_lock(&self) -> io::Result<bool> {
        Ok(true)
    }

    fn descriptor(&self) -> Option<BorrowedFd<'_>> {
        None
    }
}
