//! Looks the log directories over, and formats the new ones once nothing is found to be lost.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::Mutex;

use super::error::DirectoryError::{self, Unwritable};
use super::error::OpenError;
use super::inventory::Inventory;
use super::loss::ACCEPT_LOSS;
use super::{LogDirectory, Placement, Store, metadata_partition};
use crate::config::{Config, Durability};
use crate::storage::checkpoint::{self, checkpoints};
use crate::storage::error::During;
use crate::storage::file_system::{Access, File};
use crate::storage::identity::{self, Identity};
use crate::storage::journal::{self, Journal};
use crate::storage::{Disk, raft_file};
use crate::types::{Text, TopicPartition};

impl Store {
    /// Locks the directories that are formatted, and changes nothing else.
    pub fn open(disk: Arc<Disk>, config: &Config, rng: fastrand::Rng) -> Result<Self, OpenError> {
        let mut paths = config.log_dirs.clone();
        let shared = paths.iter().position(|it| *it == config.metadata_log_dir);
        if shared.is_none() {
            paths.push(config.metadata_log_dir.clone());
        }
        let journal_bytes = match config.durability {
            Durability::Sync => config.journal_bytes as u64,
            Durability::Process => 0,
        };
        let mut store = Self {
            journal_entry_max_bytes: journal::entry_max_bytes(journal_bytes),
            backlog: Mutex::default(),
            disk,
            is_member: config.cluster.is_some(),
            cluster_id: Text::default(),
            directories: Vec::new(),
            metadata_directory: shared.unwrap_or(paths.len() - 1),
            partitions: Mutex::default(),
            checkpoints: Mutex::default(),
            rng: Mutex::new(rng),
        };
        for (index, path) in paths.iter().enumerate() {
            let takes_topics = index < config.log_dirs.len();
            let added = store.add_directory(path, takes_topics, config.node_id, journal_bytes);
            added.map_err(|error| error.with_setting(takes_topics))?;
        }
        if !store.is_member && store.was_member() {
            return Err(DirectoryError::OfMember(paths.swap_remove(0)).with_setting(true));
        }
        store.find_metadata_log();
        Ok(store)
    }

    fn add_directory(
        &mut self,
        path: &Path,
        takes_topics: bool,
        node_id: i32,
        journal_bytes: u64,
    ) -> Result<(), DirectoryError> {
        let path = std::path::absolute(path).map_err(DirectoryError::NoAbsolutePath)?;
        let list = || self.disk.list_if_present(&path).map_err(Unwritable);
        let (mut names, mut lock) = (list()?, None);
        let mut identity = None;
        if names.iter().any(|name| name == identity::META_PROPERTIES) {
            lock = Some(self.lock(&path)?);
            identity = identity::read(&self.disk, &path, node_id)?;
            // Until now another broker could have changed it.
            names = list()?;
            // The last run may have died between a rename and its sync.
            self.disk.sync(&path).map_err(Unwritable)?;
        }
        let cluster_id = identity.as_ref().map(|it| it.cluster_id.clone());
        let id = identity.as_ref().and_then(|it| it.directory_id);
        let rng = self.rng.get_mut().fork();
        self.directories.push(LogDirectory {
            journal: Journal::new(self.disk.clone(), path.clone(), journal_bytes, rng).into(),
            id: id.unwrap_or_else(|| self.random_id()),
            inventory: Inventory::read(&self.disk, &path)?,
            accepts_loss: names.iter().any(|name| name == ACCEPT_LOSS),
            has_raft_log: names.iter().any(|name| name == raft_file::FILE_NAME),
            path: path.clone(),
            takes_topics,
            partition_count: Mutex::default(),
            identity,
            lock,
        });
        let partition_count = self.find_partitions(&names)?;
        match cluster_id {
            None if partition_count == 0 => Ok(()),
            None => Err(DirectoryError::Unformatted(path)),
            Some(id) if self.cluster_id.is_empty() || self.cluster_id == id => {
                self.cluster_id = id;
                Ok(())
            }
            Some(found) => Err(DirectoryError::OtherCluster {
                path,
                found,
                expected: self.cluster_id.clone(),
            }),
        }
    }

    fn lock(&self, directory: &Path) -> Result<Arc<dyn File>, DirectoryError> {
        let path = directory.join(".lock");
        let file = self.disk.open(&path, Access::Write).map_err(Unwritable)?;
        match file.try_lock().during("lock", &path).map_err(Unwritable)? {
            true => Ok(file),
            false => Err(DirectoryError::InUse(directory.to_owned())),
        }
    }

    /// Registers the partitions of the newest directory, with their checkpointed offsets.
    fn find_partitions(&mut self, names: &[String]) -> Result<usize, DirectoryError> {
        let index = self.directories.len() - 1;
        let directory = &self.directories[index];
        let partitions = self.partitions.get_mut();
        for name in names {
            let Some(partition) = TopicPartition::from_directory_name(name) else {
                let read = (self.backlog.get_mut()).read(&self.disk, &directory.path, name);
                read.map_err(DirectoryError::Unreadable)?;
                continue;
            };
            let placement = Placement {
                directory: index,
                progress: Arc::default(),
            };
            if let Some(other) = partitions.insert(partition, placement) {
                let [one, two] =
                    [other.directory, index].map(|it| self.directories[it].path.clone());
                let name = name.as_str().into();
                return Err(DirectoryError::DuplicatePartition { name, one, two });
            }
            *directory.partition_count.lock() += 1;
        }
        for checkpoint in checkpoints(self.is_member) {
            let path = directory.path.join(checkpoint.file_name);
            let bytes = self.disk.read(&path).map_err(Unwritable)?;
            // This one is written at every start that lacks it, so that its absence says something.
            if bytes.is_none() && checkpoint.file_name == checkpoint::RECOVERY_POINTS {
                let here = partitions.values().filter(|it| it.directory == index);
                here.for_each(|it| it.progress.is_unknown.store(true, Relaxed));
                continue;
            }
            let text = String::from_utf8_lossy(&bytes.unwrap_or_default()).into_owned();
            let malformed = || DirectoryError::Malformed(path.clone());
            let entries = checkpoint::decode(&text).ok_or_else(malformed)?;
            for (partition, offset) in &entries {
                if let Some(found) = partitions.get(partition).filter(|it| it.directory == index) {
                    (checkpoint.offset)(&found.progress).set(*offset);
                }
            }
            let text = checkpoint::encode(entries.iter().map(|(name, offset)| (name, *offset)));
            self.checkpoints.get_mut().insert(path, text);
        }
        Ok(*directory.partition_count.lock())
    }

    /// The log stays where it is when the directories are listed in another order.
    fn find_metadata_log(&mut self) {
        let log = self.partitions.get_mut().get(&metadata_partition());
        let raft_log = self.directories.iter().position(|it| it.has_raft_log);
        let found = raft_log.or(log.map(|it| it.directory));
        let Some(found) = found.filter(|it| *it != self.metadata_directory) else {
            return;
        };
        let [actual, wanted] =
            [found, self.metadata_directory].map(|it| self.directories[it].path.display());
        tracing::warn!(
            actor = "storage",
            event = "config.warning",
            "the metadata log is in {actual} and not in {wanted}, and is served from there; Kafka \
             would need metadata.log.dir={actual}"
        );
        self.metadata_directory = found;
    }

    /// Makes and formats the directories that are new. `check_for_loss` must have passed.
    pub fn format(&mut self, config: &Config) -> Result<(), OpenError> {
        self.format_among(Vec::from_iter(0..self.directories.len()), config)
    }

    /// A controller needs this one before its broker can tell whether another is lost.
    pub fn format_metadata_directory(&mut self, config: &Config) -> Result<(), OpenError> {
        self.format_among(vec![self.metadata_directory], config)
    }

    fn format_among(&mut self, mut new: Vec<usize>, config: &Config) -> Result<(), OpenError> {
        if self.cluster_id.is_empty() {
            let random = || self.random_id().to_string();
            self.cluster_id = config.cluster_id.clone().unwrap_or_else(random).into();
        }
        // A member has registered an id for each, also for one that Kafka formatted before 3.7.
        new.retain(|index| match &self.directories[*index].identity {
            Some(identity) => self.is_member && identity.directory_id.is_none(),
            None => true,
        });
        // A crash must not leave it the only empty one, which is how a missing disk looks.
        new.sort_by_key(|index| *index != self.metadata_directory);
        for step in [Self::lock_new, Self::format_new] {
            for &index in &new {
                let takes_topics = self.directories[index].takes_topics;
                step(self, index, config.node_id).map_err(|it| it.with_setting(takes_topics))?;
            }
        }
        Ok(())
    }

    fn lock_new(&mut self, index: usize, node_id: i32) -> Result<(), DirectoryError> {
        let LogDirectory {
            path, lock: None, ..
        } = &self.directories[index]
        else {
            return Ok(());
        };
        self.disk.create_directory(path).map_err(Unwritable)?;
        let lock = self.lock(path)?;
        if identity::read(&self.disk, path, node_id)?.is_some() {
            return Err(DirectoryError::InUse(path.clone()));
        }
        self.directories[index].lock = Some(lock);
        Ok(())
    }

    fn format_new(&mut self, index: usize, node_id: i32) -> Result<(), DirectoryError> {
        let directory = &mut self.directories[index];
        let (cluster_id, id) = (self.cluster_id.clone(), directory.id);
        identity::format(&self.disk, &directory.path, &cluster_id, node_id, id)
            .map_err(Unwritable)?;
        directory.identity = Some(Identity {
            cluster_id,
            directory_id: Some(id),
        });
        Ok(())
    }
}
