//! What the log directories of a cluster's member must tell its controller, and shed.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::{CLEAN_SHUTDOWN, KAFKA_CLEAN_SHUTDOWN, LogDirectory, STRAY, Store};
use crate::storage::{Result, identity};
use crate::types::{PartitionId, TopicId, TopicPartition, Uuid};

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct CleanShutdown {
    version: i16,
    broker_epoch: i64,
}

impl Store {
    fn topic_directories(&self) -> impl Iterator<Item = &LogDirectory> {
        self.directories.iter().filter(|it| it.takes_topics)
    }

    pub fn directory_ids(&self) -> Vec<Uuid> {
        self.topic_directories().map(|it| it.id).collect()
    }

    /// The id of the log directory that holds a partition.
    pub fn directory_of(&self, partition: &TopicPartition) -> Option<Uuid> {
        Some(self.directories[self.index_of_directory(partition)?].id)
    }

    /// The broker epoch in which every directory was last closed cleanly, by Klamm or by Kafka.
    pub fn previous_broker_epoch(&self) -> Option<i64> {
        let mut epochs = self.topic_directories().map(|directory| {
            let read = |name| {
                let bytes = self.disk.read(&directory.path.join(name)).ok()??;
                Some(
                    serde_json::from_slice::<CleanShutdown>(&bytes)
                        .ok()?
                        .broker_epoch,
                )
            };
            read(CLEAN_SHUTDOWN).max(read(KAFKA_CLEAN_SHUTDOWN))
        });
        let first = epochs.next()?;
        first.filter(|_| epochs.all(|it| it == first))
    }

    /// Every log must have been synced, and must take no more writes.
    pub fn record_clean_shutdown(&self, broker_epoch: i64) -> Result<()> {
        let version = 0;
        let text = serde_json::to_vec(&CleanShutdown {
            version,
            broker_epoch,
        });
        let text = text.expect("it has no map");
        (self.topic_directories())
            .try_for_each(|it| self.disk.replace(&it.path.join(CLEAN_SHUTDOWN), &text))
    }

    /// Whether a lone Klamm was the last to run here.
    pub fn was_alone(&self) -> bool {
        self.inventory().is_some_and(|it| !it.is_member)
    }

    /// The topic that a partition's directory says it belongs to.
    pub fn topic_id_of(&self, partition: &TopicPartition) -> Result<Option<TopicId>> {
        identity::read_topic_id(&self.disk, &self.place(partition).0)
    }

    /// For a replica that was taken from this broker while it was down. Returns where it now is.
    pub fn set_aside_stray(&self, partition: &TopicPartition) -> Result<PathBuf> {
        self.set_aside(partition, STRAY)
    }

    /// Must precede the removal of replicas that may come back, since the journal would restore
    /// their old batches into their new logs.
    pub fn forget_journaled(&self, replicas: &[PartitionId]) -> Result<()> {
        (self.directories.iter()).try_for_each(|it| it.journal.lock().forget(replicas))
    }
}
