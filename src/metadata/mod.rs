//! The cluster's metadata: KRaft records, and the immutable image that they add up to.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::config::TopicConfig;
use crate::types::{LeaderEpoch, Offset, PartitionId, Text, TopicId, TopicPartition};

#[derive(Clone, Debug)]
pub struct Topic {
    pub name: Text,
    pub id: TopicId,
    /// One for each partition.
    pub leader_epochs: Vec<LeaderEpoch>,
    /// The broker's defaults with the topic's own settings over them.
    pub config: Arc<TopicConfig>,
}

impl Topic {
    pub fn partition_count(&self) -> i32 {
        self.leader_epochs.len() as i32
    }

    pub fn partition_id(&self, index: i32) -> Option<PartitionId> {
        let exists = (0..self.partition_count()).contains(&index);
        let topic = self.id;
        exists.then_some(PartitionId { topic, index })
    }
}

/// A topic that a change left alone is the same `Arc` in the next image.
#[derive(Clone, Debug, Default)]
pub struct Image {
    by_name: BTreeMap<Text, Arc<Topic>>,
    by_id: BTreeMap<TopicId, Arc<Topic>>,
    /// Of the last record applied.
    pub offset: Offset,
}

impl Image {
    pub fn topic(&self, name: &str) -> Option<&Arc<Topic>> {
        self.by_name.get(name)
    }

    pub fn topic_by_id(&self, id: TopicId) -> Option<&Arc<Topic>> {
        self.by_id.get(&id)
    }

    /// In order of name.
    pub fn topics(&self) -> impl Iterator<Item = &Arc<Topic>> {
        self.by_name.values()
    }

    pub fn partition_id(&self, partition: &TopicPartition) -> Option<PartitionId> {
        self.topic(&partition.topic)?.partition_id(partition.index)
    }
}

/// Tells a coordinator of a newly published image.
#[derive(Debug)]
pub struct MetadataChanged(pub Arc<Image>);
