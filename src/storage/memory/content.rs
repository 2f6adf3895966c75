//! Files and directories, each as it is read, as it is on disk, and the changes between the two.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

/// Smaller than a real one, so that small batches tear too.
const SECTOR_BYTES: usize = 64;

/// Counts the filesystem's changes.
pub type Moment = u64;
pub type Inode = usize;

/// Oldest first.
type Unsynced<Change> = Vec<(Moment, Change)>;

/// Takes the changes that a sync covers: all but the last ones, if those were made while it ran.
fn covered<C>(changes: &mut Unsynced<C>, running: &Range<Moment>) -> impl Iterator<Item = C> {
    let last = changes.iter().rposition(|it| !running.contains(&it.0));
    let taken = changes.drain(..last.map_or(0, |last| last + 1));
    taken.map(|(_, change)| change)
}

pub enum Edit {
    Write(usize, Vec<u8>),
    Resize(usize),
}

impl Edit {
    fn apply(&self, bytes: &mut Vec<u8>) {
        match self {
            Self::Write(position, written) => write(bytes, *position, written),
            Self::Resize(size) => bytes.resize(*size, 0),
        }
    }

    /// Each sector arrives or not. One that the file grew by, but never got, holds zeros or garbage.
    fn apply_in_part(&self, bytes: &mut Vec<u8>, rng: &mut fastrand::Rng) {
        let Self::Write(start, written) = self else {
            if rng.bool() {
                self.apply(bytes);
            }
            return;
        };
        let mut position = *start;
        while position < start + written.len() {
            let end = (position + 1).next_multiple_of(SECTOR_BYTES);
            let end = end.min(start + written.len());
            let old_size = bytes.len();
            if rng.u8(..3) > 0 {
                write(bytes, position, &written[position - start..end - start]);
            } else if old_size < end {
                bytes.resize(end, 0);
                if rng.bool() {
                    rng.fill(&mut bytes[old_size..]);
                }
            }
            position = end;
        }
    }
}

fn write(bytes: &mut Vec<u8>, position: usize, written: &[u8]) {
    if !written.is_empty() {
        let end = position + written.len();
        bytes.resize(bytes.len().max(end), 0);
        bytes[position..end].copy_from_slice(written);
    }
}

#[derive(Default)]
pub struct FileContent {
    pub bytes: Vec<u8>,
    on_disk: Vec<u8>,
    unsynced: Unsynced<Edit>,
}

impl FileContent {
    pub fn edit(&mut self, edit: Edit, now: Moment) {
        edit.apply(&mut self.bytes);
        self.unsynced.push((now, edit));
    }

    pub fn sync(&mut self, running: &Range<Moment>) {
        covered(&mut self.unsynced, running).for_each(|edit| edit.apply(&mut self.on_disk));
    }

    /// As on Linux, the bytes stay readable, but no later sync writes those that were missed.
    /// The size is not in those pages, and is still to be written.
    pub fn fail_sync(&mut self, rng: &mut fastrand::Rng, now: Moment) {
        self.on_disk = self.torn(rng);
        self.unsynced = vec![(now, Edit::Resize(self.bytes.len()))];
    }

    pub fn has_at(&self, position: usize, bytes: &[u8]) -> bool {
        self.bytes.get(position..position + bytes.len()) == Some(bytes)
    }

    pub fn after_power_cut(&self, rng: &mut fastrand::Rng) -> Self {
        let bytes = self.torn(rng);
        Self {
            on_disk: bytes.clone(),
            bytes,
            unsynced: Vec::new(),
        }
    }

    /// The edits up to some point arrive whole, and the rest not at all, cut short, or with holes.
    fn torn(&self, rng: &mut fastrand::Rng) -> Vec<u8> {
        let mut bytes = self.on_disk.clone();
        let (whole, rest) = self.unsynced.split_at(rng.usize(..=self.unsynced.len()));
        whole.iter().for_each(|(_, edit)| edit.apply(&mut bytes));
        match (rng.u8(..3), rest) {
            (0, _) => (rest.iter()).for_each(|(_, edit)| edit.apply_in_part(&mut bytes, rng)),
            (1, [(_, Edit::Write(position, written)), ..]) => {
                write(
                    &mut bytes,
                    *position,
                    &written[..rng.usize(..=written.len())],
                );
            }
            _ => {}
        }
        bytes
    }
}

/// A creation, a removal or, with both parts, a rename. It reaches the disk whole or not at all.
pub struct Relink {
    pub removed: Option<String>,
    pub added: Option<(String, Inode)>,
}

impl Relink {
    fn apply(&self, entries: &mut BTreeMap<String, Inode>) {
        if let Some(name) = &self.removed {
            entries.remove(name);
        }
        entries.extend(self.added.clone());
    }

    fn names(&self) -> impl Iterator<Item = &String> {
        (self.removed.iter()).chain(self.added.iter().map(|(name, _)| name))
    }
}

#[derive(Default)]
pub struct DirectoryContent {
    pub entries: BTreeMap<String, Inode>,
    on_disk: BTreeMap<String, Inode>,
    unsynced: Unsynced<Relink>,
}

impl DirectoryContent {
    pub fn synced(entries: BTreeMap<String, Inode>) -> Self {
        Self {
            on_disk: entries.clone(),
            entries,
            unsynced: Vec::new(),
        }
    }

    pub fn relink(&mut self, relink: Relink, now: Moment) {
        relink.apply(&mut self.entries);
        self.unsynced.push((now, relink));
    }

    pub fn sync(&mut self, running: &Range<Moment>) {
        covered(&mut self.unsynced, running).for_each(|relink| relink.apply(&mut self.on_disk));
    }

    /// Any unsynced changes are lost. Only those that concern one name keep their order.
    pub fn entries_after_power_cut(&self, rng: &mut fastrand::Rng) -> BTreeMap<String, Inode> {
        let mut entries = self.on_disk.clone();
        let mut left_behind = BTreeSet::new();
        let loss_percent = rng.u8(..100);
        for (_, relink) in &self.unsynced {
            if rng.u8(..100) < loss_percent || relink.names().any(|it| left_behind.contains(it)) {
                left_behind.extend(relink.names());
            } else {
                relink.apply(&mut entries);
            }
        }
        entries
    }
}
