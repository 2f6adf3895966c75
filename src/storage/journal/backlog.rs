//! What the last run left in its journal.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::frame::{self, Frame};
use super::{PREFIX, is_file_name};
use crate::record::Batch;
use crate::storage::{Disk, Result, StorageError};
use crate::types::{Offset, PartitionId};

/// The file that carries batches over for the logs which a start could not open.
const KEPT: &str = "kept";

/// One log's batches, by base offset. Usually the log has them all already.
pub type Journaled = BTreeMap<Offset, Batch>;

#[derive(Default)]
pub struct Backlog {
    files: Vec<PathBuf>,
    logs: BTreeMap<PartitionId, Journaled>,
}

impl Backlog {
    /// Takes in the file, if it is one of the journal's.
    pub fn read(&mut self, disk: &Disk, directory: &Path, name: &str) -> Result<()> {
        if !is_file_name(name) {
            return Ok(());
        }
        let path = directory.join(name);
        let bytes = disk.read(&path)?.unwrap_or_default();
        let mut logs = BTreeMap::<_, Vec<_>>::new();
        let decoded = frame::decode(bytes.into(), |id, batches| match batches.is_empty() {
            true => drop(logs.remove(&id)),
            false => logs.entry(id).or_default().extend(batches),
        });
        decoded.map_err(|cause| StorageError::Damaged {
            path: path.clone(),
            position: 0,
            cause: cause.to_owned(),
        })?;
        for (id, batches) in logs {
            let by_offset = batches.into_iter().map(|it| (it.header.base_offset, it));
            self.logs.entry(id).or_default().extend(by_offset);
        }
        self.files.push(path);
        Ok(())
    }

    pub fn of(&self, id: PartitionId) -> Journaled {
        self.logs.get(&id).cloned().unwrap_or_default()
    }

    /// Removes the files, durably. Every log but the `offline` ones must have been synced.
    pub fn discard(mut self, disk: &Disk, directory: &Path, offline: &[PartitionId]) -> Result<()> {
        let mut kept = Vec::new();
        for id in offline {
            for batch in self.logs.remove(id).unwrap_or_default().into_values() {
                let mut frame = Frame::default();
                frame.push(*id, &batch.to_bytes());
                kept.extend(frame.seal(0));
            }
        }
        if !kept.is_empty() {
            let path = directory.join(format!("{PREFIX}{KEPT}"));
            disk.replace(&path, &kept)?;
            self.files.retain(|it| *it != path);
        }
        for path in &self.files {
            disk.remove_file(path)?;
            path.parent().map_or(Ok(()), |parent| disk.sync(parent))?;
        }
        Ok(())
    }
}
