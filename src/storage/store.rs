//! The log directories: their locks, their checkpoints, and which partition lives in which.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;

use super::checkpoint::{self, CHECKPOINTS, Progress};
use super::error::During;
use super::file_system::{Access, File, Space};
use super::journal::{self, Backlog, Journal, Journaled, WriteBehind};
use super::{Disk, MetadataLog, Result, StorageError, identity};
use crate::config::{Config, Durability};
use crate::types::{PartitionId, Text, TopicId, TopicPartition, Uuid, internal};

/// Kafka's suffixes for directories that are to be removed, and that belong to no topic.
const DELETED: &str = "-delete";
const STRAY: &str = "-stray";
/// Kafka skips recovery if it finds this, so it must go before anything is written.
const KAFKA_CLEAN_SHUTDOWN: &str = ".kafka_cleanshutdown";

pub struct Store {
    disk: Arc<Disk>,
    pub cluster_id: Text,
    directories: Vec<LogDirectory>,
    metadata_directory: usize,
    partitions: Mutex<BTreeMap<TopicPartition, Placement>>,
    /// The text of each checkpoint file on disk. The lock also keeps writers apart.
    checkpoints: Mutex<BTreeMap<PathBuf, String>>,
    pub journal: Mutex<Journal>,
    journal_entry_max_bytes: usize,
    pub write_behind: Arc<WriteBehind>,
    /// Until start-up has opened every log.
    backlog: Mutex<Backlog>,
    rng: Mutex<fastrand::Rng>,
}

struct LogDirectory {
    path: PathBuf,
    /// False for a directory that holds only the metadata log.
    takes_topics: bool,
    partition_count: Mutex<usize>,
    _lock: Arc<dyn File>,
}

#[derive(Clone)]
struct Placement {
    directory: usize,
    progress: Arc<Progress>,
}

/// A partition's directory, and its offsets.
type Place = (PathBuf, Arc<Progress>);

/// Where one log lives.
pub struct Location {
    pub(super) id: PartitionId,
    pub(super) disk: Arc<Disk>,
    pub(super) directory: PathBuf,
    pub(super) progress: Arc<Progress>,
    pub(super) journaled: Journaled,
    pub(super) journal_entry_max_bytes: usize,
    pub(super) write_behind: Arc<WriteBehind>,
}

pub struct DirectoryDescription {
    pub path: PathBuf,
    pub space: Option<Space>,
    /// In order.
    pub partitions: Vec<TopicPartition>,
}

impl Store {
    /// Locks the directories and formats the empty ones. An error is one line that names the cure.
    pub fn open(
        disk: Arc<Disk>,
        config: &Config,
        mut rng: fastrand::Rng,
    ) -> std::result::Result<Self, String> {
        let mut paths = config.log_dirs.clone();
        let shared = paths.iter().position(|it| *it == config.metadata_log_dir);
        if shared.is_none() {
            paths.push(config.metadata_log_dir.clone());
        }
        let journal_bytes = match config.durability {
            Durability::Sync => config.journal_bytes as u64,
            Durability::Process => 0,
        };
        let behind_bytes = config.journal_bytes as usize;
        let mut store = Self {
            write_behind: WriteBehind::new(disk.clone(), &paths[0], behind_bytes, rng.fork())
                .into(),
            journal: Journal::new(disk.clone(), paths[0].clone(), journal_bytes, rng.fork()).into(),
            journal_entry_max_bytes: journal::entry_max_bytes(journal_bytes),
            backlog: Mutex::default(),
            disk,
            cluster_id: Text::default(),
            directories: Vec::new(),
            metadata_directory: shared.unwrap_or(paths.len() - 1),
            partitions: Mutex::default(),
            checkpoints: Mutex::default(),
            rng: Mutex::new(rng),
        };
        let mut unformatted = Vec::new();
        for (index, path) in paths.iter().enumerate() {
            let takes_topics = index < config.log_dirs.len();
            let setting = if takes_topics {
                "log.dirs"
            } else {
                "metadata.log.dir"
            };
            let added = store.add_directory(path, takes_topics, config.node_id);
            if !added.map_err(|problem| format!("{setting}: {problem}"))? {
                unformatted.push(index);
            }
        }
        if store.cluster_id.is_empty() {
            let random = || store.random_id().to_string();
            store.cluster_id = config.cluster_id.clone().unwrap_or_else(random).into();
        }
        for index in unformatted {
            let (path, id) = (&store.directories[index].path, store.random_id());
            identity::format(&store.disk, path, &store.cluster_id, config.node_id, id)
                .map_err(|error| format!("log.dirs: {}", unwritable(error)))?;
        }
        Ok(store)
    }

    /// Returns whether the directory is formatted.
    fn add_directory(
        &mut self,
        path: &Path,
        takes_topics: bool,
        node_id: i32,
    ) -> std::result::Result<bool, String> {
        let path = std::path::absolute(path).map_err(|error| error.to_string())?;
        let shown = path.display().to_string();
        let Some(lock) = self.lock(&path).map_err(unwritable)? else {
            return Err(format!(
                "{shown} is in use by another broker; stop that one or choose another directory"
            ));
        };
        let cluster_id = identity::read_cluster_id(&self.disk, &path, node_id)?;
        self.directories.push(LogDirectory {
            path: path.clone(),
            takes_topics,
            partition_count: Mutex::default(),
            _lock: lock,
        });
        let partition_count = self.find_partitions()?;
        if cluster_id.is_some() {
            // The last run may have died between a rename and its sync.
            self.disk.sync(&path).map_err(unwritable)?;
        }
        match cluster_id {
            None if partition_count == 0 => Ok(false),
            None => Err(format!(
                "{shown} holds partitions but no meta.properties; restore that file or choose \
                 an empty directory"
            )),
            Some(id) if self.cluster_id.is_empty() || self.cluster_id == id => {
                self.cluster_id = id;
                Ok(true)
            }
            Some(id) => Err(format!(
                "{shown} belongs to cluster {id}, and the directory before it to {}; list only \
                 one cluster's directories",
                self.cluster_id
            )),
        }
    }

    fn lock(&self, directory: &Path) -> Result<Option<Arc<dyn File>>> {
        self.disk.create_directory(directory)?;
        let path = directory.join(".lock");
        let file = self.disk.open(&path, Access::Write)?;
        Ok(file.try_lock().during("lock", &path)?.then_some(file))
    }

    /// Registers the partitions of the newest directory, with their checkpointed offsets.
    fn find_partitions(&mut self) -> std::result::Result<usize, String> {
        let index = self.directories.len() - 1;
        let directory = &self.directories[index];
        let partitions = self.partitions.get_mut();
        for name in self.disk.list(&directory.path).map_err(unwritable)? {
            let Some(partition) = TopicPartition::from_directory_name(&name) else {
                let read = (self.backlog.get_mut()).read(&self.disk, &directory.path, &name);
                read.map_err(|error| error.to_string())?;
                continue;
            };
            let placement = Placement {
                directory: index,
                progress: Arc::default(),
            };
            if let Some(other) = partitions.insert(partition, placement) {
                let [one, two] =
                    [other.directory, index].map(|it| self.directories[it].path.display());
                return Err(format!(
                    "{name} is in both {one} and {two}; move one of them away"
                ));
            }
            *directory.partition_count.lock() += 1;
        }
        for checkpoint in &CHECKPOINTS {
            let path = directory.path.join(checkpoint.file_name);
            let bytes = self.disk.read(&path).map_err(unwritable)?;
            let text = String::from_utf8_lossy(&bytes.unwrap_or_default()).into_owned();
            let malformed = || format!("{} is malformed; restore or remove it", path.display());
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

    /// Clears away what the last run left behind. Call it once the directories are known to be servable.
    pub fn take_over(&self) -> Result<()> {
        for directory in &self.directories {
            for name in self.disk.list(&directory.path)? {
                let path = directory.path.join(&name);
                if name == KAFKA_CLEAN_SHUTDOWN {
                    self.disk.remove_file(&path)?;
                    self.disk.sync(&directory.path)?;
                } else if is_set_aside(&name, DELETED) {
                    self.disk.remove_directory(&path)?;
                }
            }
        }
        Ok(())
    }

    /// Ends start-up. What the journal holds for the `offline` logs is kept for the next one.
    pub fn discard_backlog(&self, offline: &[PartitionId]) -> Result<()> {
        let backlog = std::mem::take(&mut *self.backlog.lock());
        backlog.discard(&self.disk, &self.directories[0].path, offline)
    }

    pub fn metadata_log(&self) -> MetadataLog {
        let name = TopicPartition::new(internal::METADATA, 0).to_string();
        MetadataLog {
            disk: self.disk.clone(),
            directory: self.directories[self.metadata_directory].path.join(name),
        }
    }

    /// The partitions that have a directory.
    pub fn partitions(&self) -> Vec<TopicPartition> {
        self.partitions.lock().keys().cloned().collect()
    }

    /// The directories of `log.dirs`.
    pub fn describe(&self) -> Vec<DirectoryDescription> {
        let partitions = self.partitions.lock().clone();
        let describe = |(index, directory): (usize, &LogDirectory)| {
            let here = partitions.iter().filter(|(_, it)| it.directory == index);
            DirectoryDescription {
                path: directory.path.clone(),
                space: self.disk.space(&directory.path),
                partitions: here.map(|(name, _)| name.clone()).collect(),
            }
        };
        let directories = self.directories.iter().enumerate();
        (directories.filter(|(_, it)| it.takes_topics).map(describe)).collect()
    }

    /// Finds the partition's directory, or makes one. A directory of that name which belongs to
    /// another topic is set aside.
    pub fn locate(&self, partition: &TopicPartition, id: PartitionId) -> Result<Location> {
        let (directory, progress) = self.claim(partition, id.topic)?;
        Ok(Location {
            id,
            disk: self.disk.clone(),
            directory,
            progress,
            journaled: self.backlog.lock().of(id),
            journal_entry_max_bytes: match id {
                // Start-up reads this log before it recovers any.
                PartitionId::METADATA => 0,
                _ => self.journal_entry_max_bytes,
            },
            write_behind: self.write_behind.clone(),
        })
    }

    fn claim(&self, partition: &TopicPartition, topic_id: TopicId) -> Result<Place> {
        let mut place = self.place(partition);
        let found = identity::read_topic_id(&self.disk, &place.0)?;
        if found == Some(topic_id) {
            return Ok(place);
        }
        if found.is_some() {
            let stray = self.set_aside(partition, STRAY)?;
            tracing::warn!(
                actor = "storage",
                event = "log.stray",
                "the directory of {partition} belonged to an earlier topic of that name; it is \
                 now {}",
                stray.display(),
            );
            place = self.place(partition);
        }
        // Otherwise a crash could leave it with the offsets of an earlier topic of the same name.
        if self.is_checkpointed(partition) {
            self.checkpoint()?;
        }
        self.disk.create_directory(&place.0)?;
        identity::write_topic_id(&self.disk, &place.0, topic_id)?;
        Ok(place)
    }

    /// Keeps a later topic of the same name from taking over a directory that no topic owns, as it
    /// would one whose id a power cut has taken. Returns where the directory now is.
    pub fn disown(&self, partition: &TopicPartition) -> Result<PathBuf> {
        let path = self.place(partition).0;
        match identity::read_topic_id(&self.disk, &path)? {
            Some(_) => Ok(path),
            None => self.set_aside(partition, STRAY),
        }
    }

    fn is_checkpointed(&self, partition: &TopicPartition) -> bool {
        let line = format!("\n{} {} ", partition.topic, partition.index);
        (self.checkpoints.lock().values()).any(|text| text.contains(&line))
    }

    /// A new partition goes to the directory that has the fewest.
    fn place(&self, partition: &TopicPartition) -> Place {
        let mut partitions = self.partitions.lock();
        let placement = partitions.entry(partition.clone()).or_insert_with(|| {
            let candidates = self.directories.iter().enumerate();
            let emptiest = (candidates.filter(|(_, it)| it.takes_topics))
                .min_by_key(|(_, it)| *it.partition_count.lock());
            let directory = match emptiest {
                Some((index, _)) if &*partition.topic != internal::METADATA => index,
                _ => self.metadata_directory,
            };
            *self.directories[directory].partition_count.lock() += 1;
            let progress = Arc::default();
            Placement {
                directory,
                progress,
            }
        });
        let parent = &self.directories[placement.directory].path;
        (
            parent.join(partition.to_string()),
            placement.progress.clone(),
        )
    }

    /// Removes a partition whose log has been dropped. The rename comes first, so that a crash
    /// leaves no half of a log under its name.
    pub fn remove(&self, partition: &TopicPartition) -> Result<()> {
        let doomed = self.set_aside(partition, DELETED)?;
        self.disk.remove_directory(&doomed)
    }

    fn set_aside(&self, partition: &TopicPartition, suffix: &str) -> Result<PathBuf> {
        let path = self.place(partition).0;
        // As in Kafka, the topic's name is shortened to keep the whole within 255 bytes.
        let (index, unique) = (partition.index, self.random_id().0);
        let name = format!("{:.200}-{index}.{unique:032x}{suffix}", partition.topic);
        let aside = path.with_file_name(name);
        self.disk.rename(&path, &aside)?;
        if let Some(placement) = self.partitions.lock().remove(partition) {
            *self.directories[placement.directory].partition_count.lock() -= 1;
        }
        // A power cut must not give the name back to a directory that has lost some of its files.
        aside.parent().map_or(Ok(()), |it| self.disk.sync(it))?;
        Ok(aside)
    }

    /// Writes the checkpoint files whose offsets have changed.
    pub fn checkpoint(&self) -> Result<()> {
        let mut written = self.checkpoints.lock();
        let partitions = self.partitions.lock().clone();
        for (index, directory) in self.directories.iter().enumerate() {
            for checkpoint in &CHECKPOINTS {
                let here = partitions.iter().filter(|(_, it)| it.directory == index);
                let offsets =
                    here.map(|(name, it)| (name, (checkpoint.offset)(&it.progress).get()));
                let text = checkpoint::encode(offsets);
                let path = directory.path.join(checkpoint.file_name);
                if written.get(&path) != Some(&text) {
                    // If this fails, the disk may hold either text.
                    let known = written.entry(path.clone()).or_default();
                    if !known.ends_with(&text) {
                        known.push_str(&text);
                    }
                    self.disk.replace(&path, text.as_bytes())?;
                    written.insert(path, text);
                }
            }
        }
        Ok(())
    }

    fn random_id(&self) -> Uuid {
        Uuid::random(&mut self.rng.lock())
    }
}

fn is_set_aside(name: &str, suffix: &str) -> bool {
    let parts = name.strip_suffix(suffix).and_then(|it| it.rsplit_once('.'));
    parts.is_some_and(|(partition, _)| TopicPartition::from_directory_name(partition).is_some())
}

fn unwritable(error: StorageError) -> String {
    format!("{error}; choose a directory that this user can write to")
}
