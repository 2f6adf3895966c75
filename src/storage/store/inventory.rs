//! The file in each log directory that lists them all, so that any of them can tell of a missing one.

use std::path::Path;

use serde::{Deserialize, Serialize};

use super::error::DirectoryError;
use super::{LogDirectory, Store};
use crate::storage::{Disk, Result, journal};

const FILE_NAME: &str = "klamm.directories";

#[derive(PartialEq, Serialize, Deserialize)]
pub struct Inventory {
    pub directories: Vec<Listed>,
    /// They belong to a member of a cluster, so they need no metadata log.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_member: bool,
}

#[derive(PartialEq, Serialize, Deserialize)]
pub struct Listed {
    pub path: String,
    /// Kafka before 3.7 gave directories no id.
    id: Option<String>,
    pub has_metadata_log: bool,
    /// Set only apart from the metadata log, so that the usual start and stop write nothing. A member
    /// never sets it, since it gets a lost directory's partitions from the other replicas.
    pub has_journal: bool,
}

impl Inventory {
    pub fn read(disk: &Disk, directory: &Path) -> Result<Option<Self>, DirectoryError> {
        let path = directory.join(FILE_NAME);
        let bytes = disk.read(&path).map_err(DirectoryError::Unreadable)?;
        let parsed = bytes.map(|it| serde_json::from_slice(&it)).transpose();
        parsed.map_err(|_| DirectoryError::Malformed(path))
    }
}

impl Listed {
    pub(super) fn is(&self, directory: &LogDirectory) -> bool {
        match self.id {
            Some(_) => self.id == id_of(directory),
            None => directory.identity.is_some() && directory.path == Path::new(&self.path),
        }
    }
}

fn id_of(directory: &LogDirectory) -> Option<String> {
    Some(directory.identity.as_ref()?.directory_id?.to_string())
}

impl Store {
    /// The metadata log's directory comes first, so its copy is never behind another.
    fn by_authority(&self) -> Vec<&LogDirectory> {
        let mut directories = Vec::from_iter(&self.directories);
        directories.swap(0, self.metadata_directory);
        directories
    }

    /// As the last run left it.
    pub(super) fn inventory(&self) -> Option<&Inventory> {
        (self.by_authority().into_iter()).find_map(|it| it.inventory.as_ref())
    }

    fn take_inventory(&self, has_journal: impl Fn(usize) -> bool) -> Inventory {
        let list = |(index, directory): (usize, &LogDirectory)| Listed {
            path: directory.path.display().to_string(),
            id: id_of(directory),
            has_metadata_log: index == self.metadata_directory && !self.is_member,
            has_journal: !self.is_member && index != self.metadata_directory && has_journal(index),
        };
        let directories = self.directories.iter().enumerate().map(list).collect();
        Inventory {
            directories,
            is_member: self.is_member,
        }
    }

    fn save(&self, inventory: &Inventory) -> Result<()> {
        let text = serde_json::to_string_pretty(inventory).expect("it has no map") + "\n";
        let save = |it: &LogDirectory| self.disk.replace(&it.path.join(FILE_NAME), text.as_bytes());
        self.by_authority().into_iter().try_for_each(save)
    }

    /// Must follow the opening of the metadata log, and precede any write to a log.
    pub fn record_start(&self) -> Result<()> {
        let inventory = self.take_inventory(|_| true);
        let is_stale = |it: &LogDirectory| it.inventory.as_ref() != Some(&inventory);
        if self.directories.iter().any(is_stale) {
            // A later start takes the file for proof that there was a metadata log.
            (self.disk).sync(&self.directories[self.metadata_directory].path)?;
            self.save(&inventory)?;
        }
        Ok(())
    }

    pub(super) fn record_stop(&self) -> Result<()> {
        if self.directories.len() == 1 || self.is_member {
            return Ok(());
        }
        let listings = self.directories.iter().map(|it| self.disk.list(&it.path));
        let listings: Vec<_> = listings.collect::<Result<_>>()?;
        let has_journal = |index: usize| listings[index].iter().any(|it| journal::is_file_name(it));
        self.save(&self.take_inventory(has_journal))
    }
}
