//! The metadata log's directory, which also holds its snapshots.
//!
//! It is read here without recovery, so that a directory which is then refused stays as it was.

use std::io::IoSlice;
use std::path::PathBuf;
use std::sync::Arc;

use bytes::Bytes;

use super::{Cursor, Disk, Result, identity, names};
use crate::types::{Offset, TopicId};

const SNAPSHOT_SUFFIX: &str = ".checkpoint";

#[derive(Clone)]
pub struct MetadataLog {
    pub(super) disk: Arc<Disk>,
    pub(super) directory: PathBuf,
}

impl MetadataLog {
    /// In order, which for names that start with a padded offset is the order of the offsets.
    fn file_names(&self) -> Result<Vec<String>> {
        self.disk.list_if_present(&self.directory)
    }

    fn snapshot_names(&self) -> Result<Vec<String>> {
        let mut names = self.file_names()?;
        names.retain(|name| name.ends_with(SNAPSHOT_SUFFIX));
        Ok(names)
    }

    /// Its file's name and contents.
    pub fn newest_snapshot(&self) -> Result<Option<(String, Bytes)>> {
        let Some(name) = self.snapshot_names()?.pop() else {
            return Ok(None);
        };
        let bytes = self.disk.read(&self.directory.join(&name))?;
        Ok(bytes.map(|bytes| (name, bytes.into())))
    }

    /// The first records, where Kafka's format tool left them before it used a snapshot at offset 0.
    pub fn bootstrap_checkpoint(&self) -> Result<Option<Bytes>> {
        let path = self.directory.with_file_name("bootstrap.checkpoint");
        Ok(self.disk.read(&path)?.map(Bytes::from))
    }

    /// The log must be synced up to the snapshot's end. Older snapshots are removed.
    pub fn save_snapshot(&self, name: &str, bytes: &[u8]) -> Result<()> {
        self.disk.replace(&self.directory.join(name), bytes)?;
        let mut older = self.snapshot_names()?;
        older.retain(|other| other.as_str() < name);
        let remove = |name| self.disk.remove_file(&self.directory.join(name));
        older.iter().try_for_each(remove)
    }

    /// False if it holds no more than Kafka's format tool leaves.
    pub fn has_records(&self) -> Result<bool> {
        let is_later = |name: &String| names::parse(name).is_some_and(|(at, _)| at > Offset(0));
        let first = names::path(&self.directory, Offset(0), names::LOG);
        let is_filled = self.disk.size(&first).is_ok_and(|size| size > 0);
        let is_snapshot = |name: &String| !name.starts_with(&"0".repeat(20));
        Ok(is_filled
            || self.file_names()?.iter().any(is_later)
            || self.snapshot_names()?.iter().any(is_snapshot))
    }

    /// For a quorum's controller, whose Raft log holds the facts: leaves only `snapshot`, and an
    /// empty segment at `offset`. Neither this nor `append` syncs.
    pub fn start_over(&self, snapshot: Option<(&str, &[u8])>, offset: Offset) -> Result<()> {
        self.disk.create_directory(&self.directory)?;
        for name in self.file_names()? {
            self.disk.remove_file(&self.directory.join(name))?;
        }
        identity::write_topic_id(&self.disk, &self.directory, TopicId::METADATA)?;
        if let Some((name, bytes)) = snapshot {
            self.disk.write(&self.directory.join(name), bytes)?;
        }
        let segment = names::path(&self.directory, offset, names::LOG);
        self.disk.write(&segment, &[]).map(drop)
    }

    /// Adds to the segment that `start_over` made at `offset`.
    pub fn append(&self, offset: Offset, batches: &[u8]) -> Result<()> {
        let path = names::path(&self.directory, offset, names::LOG);
        let end = self.disk.size(&path)?;
        (self.disk.file(path)).append(end, &mut [IoSlice::new(batches)])
    }

    /// The base offsets of the segments, from the one that would hold `offset`.
    fn segments_from(&self, offset: Offset) -> Result<Vec<Offset>> {
        let files = self.file_names()?;
        let files = files.iter().filter_map(|name| names::parse(name));
        let logs = files.filter(|(_, extension)| *extension == names::LOG);
        let mut bases: Vec<Offset> = logs.map(|(base, _)| base).collect();
        let after = bases.partition_point(|base| *base <= offset);
        Ok(bases.split_off(after.saturating_sub(1)))
    }

    /// Each segment's base offset and a cursor over it, from the segment that holds `offset`.
    pub fn cursors_from(&self, offset: Offset) -> Result<Vec<(Offset, Cursor)>> {
        let cursor = |base| {
            let path = names::path(&self.directory, base, names::LOG);
            let size = self.disk.size(&path)?;
            Ok((base, Cursor::new(self.disk.file(path), 0..size)))
        };
        self.segments_from(offset)?
            .into_iter()
            .map(cursor)
            .collect()
    }

    /// Removes the segments that end at or before `offset`, oldest first. The log must not be open.
    pub fn remove_segments_before(&self, offset: Offset) -> Result<()> {
        let Some(&first_kept) = self.segments_from(offset)?.first() else {
            return Ok(());
        };
        for name in self.file_names()? {
            if names::parse(&name).is_some_and(|(base, _)| base < first_kept) {
                self.disk.remove_file(&self.directory.join(name))?;
            }
        }
        Ok(())
    }
}
