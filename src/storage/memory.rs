//! A filesystem in memory that remembers what was synced, so that a test can cut the power.

use std::collections::BTreeMap;
use std::io::{self, ErrorKind, IoSlice};
use std::os::fd::BorrowedFd;
use std::path::{Component, Path};
use std::sync::Arc;

use parking_lot::Mutex;

use super::file_system::{Access, File, FileSystem};

#[derive(Clone)]
enum Content {
    File(Vec<u8>),
    Directory(BTreeMap<String, Arc<Node>>),
}

struct Node {
    current: Mutex<Content>,
    synced: Mutex<Content>,
}

impl Node {
    fn new(content: Content) -> Arc<Self> {
        Arc::new(Self {
            current: Mutex::new(content.clone()),
            synced: Mutex::new(content),
        })
    }

    fn bytes<T>(&self, use_them: impl FnOnce(&mut Vec<u8>) -> io::Result<T>) -> io::Result<T> {
        match &mut *self.current.lock() {
            Content::File(bytes) => use_them(bytes),
            Content::Directory(_) => Err(ErrorKind::IsADirectory.into()),
        }
    }

    fn entries<T>(
        &self,
        use_them: impl FnOnce(&mut BTreeMap<String, Arc<Self>>) -> Option<T>,
    ) -> io::Result<T> {
        match &mut *self.current.lock() {
            Content::Directory(entries) => use_them(entries).ok_or(ErrorKind::NotFound.into()),
            Content::File(_) => Err(ErrorKind::NotADirectory.into()),
        }
    }

    /// What was synced survives. Of the rest, a file keeps some leading part and a directory any entries.
    fn after_power_cut(&self, rng: &mut fastrand::Rng) -> Arc<Self> {
        Self::new(match (&*self.synced.lock(), &*self.current.lock()) {
            (Content::File(synced), Content::File(current)) if current.starts_with(synced) => {
                Content::File(current[..rng.usize(synced.len()..=current.len())].to_vec())
            }
            (Content::Directory(synced), Content::Directory(current)) => {
                let mut entries = synced.clone();
                entries.retain(|name, _| current.contains_key(name) || rng.bool());
                entries.extend(current.clone().into_iter().filter(|_| rng.bool()));
                for node in entries.values_mut() {
                    *node = node.after_power_cut(rng);
                }
                Content::Directory(entries)
            }
            (synced, current) => if rng.bool() { synced } else { current }.clone(),
        })
    }
}

pub struct MemoryFileSystem {
    root: Arc<Node>,
}

impl MemoryFileSystem {
    pub fn new() -> Arc<Self> {
        let root = Node::new(Content::Directory(BTreeMap::new()));
        Arc::new(Self { root })
    }

    /// What a machine might find on its disk if it lost power now.
    pub fn after_power_cut(&self, rng: &mut fastrand::Rng) -> Arc<Self> {
        let root = self.root.after_power_cut(rng);
        Arc::new(Self { root })
    }

    fn find(&self, path: &Path) -> io::Result<Arc<Node>> {
        names(path).try_fold(self.root.clone(), |node, name| {
            node.entries(|entries| entries.get(&name).cloned())
        })
    }

    fn in_parent<T>(
        &self,
        path: &Path,
        change: impl FnOnce(&mut BTreeMap<String, Arc<Node>>, String) -> Option<T>,
    ) -> io::Result<T> {
        let parent = self.find(path.parent().ok_or(ErrorKind::InvalidInput)?)?;
        parent.entries(|entries| change(entries, names(path).last()?))
    }
}

fn names(path: &Path) -> impl Iterator<Item = String> {
    path.components().filter_map(|component| match component {
        Component::Normal(name) => Some(name.to_string_lossy().into_owned()),
        _ => None,
    })
}

impl FileSystem for MemoryFileSystem {
    fn open(&self, path: &Path, access: Access) -> io::Result<Arc<dyn File>> {
        let empty = || Node::new(Content::File(Vec::new()));
        Ok(match access {
            Access::Read => self.find(path)?,
            Access::Write => self.in_parent(path, |entries, name| {
                Some(entries.entry(name).or_insert_with(empty).clone())
            })?,
        })
    }

    fn list(&self, directory: &Path) -> io::Result<Vec<String>> {
        let node = self.find(directory)?;
        node.entries(|entries| Some(entries.keys().cloned().collect()))
    }

    fn size(&self, path: &Path) -> io::Result<u64> {
        self.find(path)?.size()
    }

    fn create_directory(&self, path: &Path) -> io::Result<()> {
        let empty = || Node::new(Content::Directory(BTreeMap::new()));
        let created = names(path).try_fold(self.root.clone(), |node, name| {
            node.entries(|entries| Some(entries.entry(name).or_insert_with(empty).clone()))
        });
        created.map(drop)
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        let node = self.in_parent(from, |entries, name| entries.remove(&name))?;
        self.in_parent(to, |entries, name| Some(entries.insert(name, node)))?;
        Ok(())
    }

    fn remove_file(&self, path: &Path) -> io::Result<()> {
        self.in_parent(path, |entries, name| entries.remove(&name).map(drop))
    }

    fn remove_directory(&self, path: &Path) -> io::Result<()> {
        self.remove_file(path)
    }
}

impl File for Node {
    fn read_exact_at(&self, buffer: &mut [u8], position: u64) -> io::Result<()> {
        self.bytes(|bytes| {
            let mut rest = bytes.get(position as usize..).unwrap_or_default();
            io::Read::read_exact(&mut rest, buffer)
        })
    }

    fn write_all_at(&self, parts: &mut [IoSlice<'_>], position: u64) -> io::Result<()> {
        self.bytes(|bytes| {
            let mut cursor = io::Cursor::new(bytes);
            cursor.set_position(position);
            let mut parts = parts.iter();
            parts.try_for_each(|part| io::Write::write_all(&mut cursor, part))
        })
    }

    fn size(&self) -> io::Result<u64> {
        self.bytes(|bytes| Ok(bytes.len() as u64))
    }

    fn truncate(&self, size: u64) -> io::Result<()> {
        self.bytes(|bytes| {
            bytes.resize(size as usize, 0);
            Ok(())
        })
    }

    fn sync(&self) -> io::Result<()> {
        *self.synced.lock() = self.current.lock().clone();
        Ok(())
    }

    fn try_lock(&self) -> io::Result<bool> {
        Ok(true)
    }

    fn descriptor(&self) -> Option<BorrowedFd<'_>> {
        None
    }
}
