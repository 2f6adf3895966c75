//! The log directories: their locks, their checkpoints, and which partition lives in which.

mod controller;
mod error;
mod inventory;
mod loss;
mod member;
mod opening;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

pub use error::OpenError;
pub use loss::{Expected, Loss};
use parking_lot::Mutex;

use self::inventory::Inventory;
use super::checkpoint::{self, CheckpointOffsets, checkpoints};
use super::file_system::{File, Space};
use super::identity::{self, Identity};
use super::journal::{Backlog, Committed, Journal, Journaled};
use super::{Disk, MetadataLog, Result, SyncJob, names};
use crate::types::{Offset, PartitionId, Text, TopicId, TopicPartition, Uuid, internal};

/// Kafka's suffixes for directories that are to be removed, and that belong to no topic.
const DELETED: &str = "-delete";
const STRAY: &str = "-stray";
/// Kafka skips recovery if it finds this, so it must go before anything is written.
const KAFKA_CLEAN_SHUTDOWN: &str = ".kafka_cleanshutdown";
/// Has the same contents, and makes Kafka trust nothing.
const CLEAN_SHUTDOWN: &str = "klamm.cleanshutdown";

pub struct Store {
    disk: Arc<Disk>,
    /// Whether the broker is a member of a cluster, whose controller has the metadata log.
    is_member: bool,
    pub cluster_id: Text,
    directories: Vec<LogDirectory>,
    metadata_directory: usize,
    partitions: Mutex<BTreeMap<TopicPartition, Placement>>,
    /// The text of each checkpoint file on disk. The lock also keeps writers apart.
    checkpoints: Mutex<BTreeMap<PathBuf, String>>,
    journal_entry_max_bytes: usize,
    /// Until start-up has opened every log.
    backlog: Mutex<Backlog>,
    rng: Mutex<fastrand::Rng>,
}

struct LogDirectory {
    path: PathBuf,
    /// Its own, or the one that formatting will give it.
    id: Uuid,
    /// False for a directory that holds only the metadata log.
    takes_topics: bool,
    partition_count: Mutex<usize>,
    /// `None` until it is formatted.
    identity: Option<Identity>,
    /// As the last run left it.
    inventory: Option<Inventory>,
    /// It holds the file by which an operator gives up what is lost.
    accepts_loss: bool,
    has_raft_log: bool,
    lock: Option<Arc<dyn File>>,
    /// Each has its own, so that no disk waits for another.
    journal: Mutex<Journal>,
}

#[derive(Clone)]
struct Placement {
    directory: usize,
    progress: Arc<CheckpointOffsets>,
}

/// A partition's directory, and its offsets.
type Place = (PathBuf, Arc<CheckpointOffsets>);

/// Where one log lives.
pub struct Location {
    pub(super) id: PartitionId,
    pub(super) disk: Arc<Disk>,
    pub(super) directory: PathBuf,
    /// The index of the log directory that it is in.
    pub(super) log_directory: usize,
    pub(super) progress: Arc<CheckpointOffsets>,
    pub(super) journaled: Journaled,
    pub(super) journal_entry_max_bytes: usize,
    pub(super) is_member: bool,
}

impl Location {
    /// As last checkpointed. With no other replica, all that recovery finds is committed.
    pub fn high_watermark(&self) -> Offset {
        match self.is_member {
            true => self.progress.high_watermark.get(),
            false => Offset(i64::MAX),
        }
    }

    /// For a log that has no segment yet.
    pub fn start_at(&self, offset: Offset) {
        self.progress.log_start.set(offset);
    }
}

pub struct DirectoryDescription {
    pub path: PathBuf,
    pub space: Option<Space>,
    /// In order.
    pub partitions: Vec<TopicPartition>,
}

impl Store {
    /// Clears away what the last run left behind. Call it once the directories are known to be servable.
    pub fn take_over(&self) -> Result<()> {
        for directory in &self.directories {
            for name in self.disk.list(&directory.path)? {
                let path = directory.path.join(&name);
                if [KAFKA_CLEAN_SHUTDOWN, CLEAN_SHUTDOWN].contains(&&*name) {
                    self.disk.remove_file(&path)?;
                    self.disk.sync(&directory.path)?;
                } else if is_set_aside(&name, DELETED) {
                    self.disk.remove_directory(&path)?;
                }
            }
        }
        Ok(())
    }

    /// Sets space aside in each directory, until `close`.
    pub fn hold_reserves(&self, size_bytes: u64) {
        for directory in &self.directories {
            self.disk.reserves.add(&directory.path, size_bytes);
        }
    }

    /// Fails if a directory that may be given a new partition is full.
    pub fn check_room(&self) -> Result<()> {
        let mut directories = self.directories.iter().filter(|it| it.takes_topics);
        directories.try_for_each(|it| self.disk.reserves.check_free_space(&it.path))
    }

    /// Ends start-up. What the journal holds for the `offline` logs is kept for the next one.
    pub fn discard_backlog(&self, offline: &[PartitionId]) -> Result<()> {
        let backlog = std::mem::take(&mut *self.backlog.lock());
        backlog.discard(&self.disk, &self.directories[0].path, offline)
    }

    /// Ends a clean stop, once the logs are synced.
    pub fn close(&self) -> Result<()> {
        self.disk.reserves.remove_all();
        self.checkpoint()?;
        (self.directories.iter()).try_for_each(|it| it.journal.lock().close())?;
        self.record_stop()
    }

    /// Makes what the jobs of one log directory cover durable with one sync, if its journal has room
    /// and works.
    pub fn sync_together<'a>(
        &self,
        log_directory: usize,
        jobs: impl Iterator<Item = &'a SyncJob>,
    ) -> Committed {
        let entries = Vec::from_iter(jobs.filter_map(|job| job.entry.as_ref()));
        self.directories[log_directory]
            .journal
            .lock()
            .commit(&entries)
    }

    pub fn directory_count(&self) -> usize {
        self.directories.len()
    }

    /// The index of the log directory that holds a partition.
    pub fn index_of_directory(&self, partition: &TopicPartition) -> Option<usize> {
        Some(self.partitions.lock().get(partition)?.directory)
    }

    pub fn metadata_log(&self) -> MetadataLog {
        let name = metadata_partition().to_string();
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
    /// another topic, or may, is set aside.
    pub fn locate(&self, partition: &TopicPartition, id: PartitionId) -> Result<Location> {
        let (directory, progress) = self.claim(partition, id.topic)?;
        Ok(Location {
            id,
            disk: self.disk.clone(),
            directory,
            log_directory: self.index_of_directory(partition).unwrap_or_default(),
            progress,
            is_member: self.is_member,
            journaled: self.backlog.lock().of(id),
            journal_entry_max_bytes: match id {
                // Start-up reads this log before it recovers any.
                PartitionId::METADATA => 0,
                _ => self.journal_entry_max_bytes,
            },
        })
    }

    fn claim(&self, partition: &TopicPartition, topic_id: TopicId) -> Result<Place> {
        let mut place = self.place(partition);
        let found = identity::read_topic_id(&self.disk, &place.0)?;
        if found == Some(topic_id) {
            return Ok(place);
        }
        // A log's first sync covers its id, so a power cut cannot have taken this one.
        let was_synced = place.1.recovery_point.get() > Offset(0);
        // The metadata log has been replayed by now, and has no earlier life.
        if found.is_none()
            && (was_synced || topic_id == TopicId::METADATA && !self.is_blank(&place)?)
        {
            identity::restore_topic_id(&self.disk, &place.0, topic_id)?;
            return Ok(place);
        }
        if found.is_some() || !self.is_blank(&place)? {
            let stray = self.set_aside(partition, STRAY)?;
            tracing::warn!(
                actor = "storage",
                event = "log.stray",
                "the directory of {partition} lacks its topic's id, so it may be that of an earlier \
                 topic of that name; it is now {}",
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

    /// Whether a new log could not be told from what is there.
    fn is_blank(&self, (directory, progress): &Place) -> Result<bool> {
        let first_segment = names::path(directory, Offset(0), names::LOG);
        for name in self.disk.list_if_present(directory)? {
            let path = directory.join(&name);
            if name != names::PARTITION_METADATA
                && (path != first_segment || self.disk.size(&path)? > 0)
            {
                return Ok(false);
            }
        }
        Ok(progress.log_start.get() == Offset(0))
    }

    /// Keeps a later topic of the same name from taking over a directory that no topic owns and that
    /// has no id. Returns where the directory now is.
    pub fn set_aside_if_unidentified(&self, partition: &TopicPartition) -> Result<PathBuf> {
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
        match self.set_aside(partition, DELETED) {
            // The disk never had room for its directory.
            Err(error) if error.is_not_found() => {
                self.forget(partition);
                Ok(())
            }
            doomed => self.disk.remove_directory(&doomed?),
        }
    }

    fn forget(&self, partition: &TopicPartition) {
        if let Some(placement) = self.partitions.lock().remove(partition) {
            *self.directories[placement.directory].partition_count.lock() -= 1;
        }
    }

    fn set_aside(&self, partition: &TopicPartition, suffix: &str) -> Result<PathBuf> {
        let path = self.place(partition).0;
        // As in Kafka, the topic's name is shortened to keep the whole within 255 bytes.
        let (index, unique) = (partition.index, self.random_id().0);
        let name = format!("{:.200}-{index}.{unique:032x}{suffix}", partition.topic);
        let aside = path.with_file_name(name);
        (self.disk.reserves).release_for(|| self.disk.rename(&path, &aside))?;
        self.forget(partition);
        // A power cut must not give the name back to a directory that has lost some of its files.
        aside.parent().map_or(Ok(()), |it| self.disk.sync(it))?;
        Ok(aside)
    }

    /// Writes the checkpoint files whose offsets have changed.
    pub fn checkpoint(&self) -> Result<()> {
        let mut written = self.checkpoints.lock();
        let partitions = self.partitions.lock().clone();
        let starts = Vec::from_iter(partitions.values().map(|it| it.progress.log_start.get()));
        for (index, directory) in self.directories.iter().enumerate() {
            for checkpoint in checkpoints(self.is_member) {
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
                    let replace = || self.disk.replace(&path, text.as_bytes());
                    self.disk.reserves.release_for(replace)?;
                    written.insert(path, text);
                }
            }
        }
        for (partition, start) in partitions.values().zip(starts) {
            partition.progress.stored_log_start.set(start);
        }
        Ok(())
    }

    fn random_id(&self) -> Uuid {
        Uuid::random(&mut self.rng.lock())
    }
}

fn metadata_partition() -> TopicPartition {
    TopicPartition::new(internal::METADATA, 0)
}

fn is_set_aside(name: &str, suffix: &str) -> bool {
    let parts = name.strip_suffix(suffix).and_then(|it| it.rsplit_once('.'));
    parts.is_some_and(|(partition, _)| TopicPartition::from_directory_name(partition).is_some())
}
