//! Sets of partitions, as records and replies list them.

use std::collections::{BTreeMap, BTreeSet};

use crate::coordinator::group::values::{PartitionsValue, TargetValue};
use crate::metadata::MetadataImage;
use crate::protocol::messages::{consumer_group_describe as describe, consumer_group_heartbeat};
use crate::types::{PartitionId, TopicId};

pub type Partitions = BTreeSet<PartitionId>;

pub fn by_topic<'a>(
    partitions: impl IntoIterator<Item = &'a PartitionId>,
) -> BTreeMap<TopicId, Vec<i32>> {
    let mut topics = BTreeMap::<_, Vec<_>>::new();
    (partitions.into_iter()).for_each(|it| topics.entry(it.topic).or_default().push(it.index));
    topics
}

pub fn partitions_of(topic: TopicId, indexes: &[i32]) -> impl Iterator<Item = PartitionId> {
    (indexes.iter()).map(move |&index| PartitionId { topic, index })
}

pub fn stored<'a>(partitions: impl IntoIterator<Item = &'a PartitionId>) -> Vec<PartitionsValue> {
    let topic = |(topic_id, partitions)| PartitionsValue {
        topic_id,
        partitions,
        assignment_epochs: None,
    };
    by_topic(partitions).into_iter().map(topic).collect()
}

pub fn restored(topics: &[PartitionsValue]) -> Partitions {
    let topics = topics.iter();
    (topics.flat_map(|it| partitions_of(it.topic_id, &it.partitions))).collect()
}

pub fn target_value(target: &Partitions) -> TargetValue {
    let topic_partitions = stored(target);
    TargetValue { topic_partitions }
}

pub fn for_heartbeat<'a>(
    partitions: impl IntoIterator<Item = &'a PartitionId>,
) -> consumer_group_heartbeat::Assignment {
    let topic = |(topic_id, partitions)| consumer_group_heartbeat::TopicPartitions {
        topic_id,
        partitions,
    };
    let topic_partitions = by_topic(partitions).into_iter().map(topic).collect();
    consumer_group_heartbeat::Assignment { topic_partitions }
}

/// It leaves out the topics that are gone.
pub fn named<'a>(
    partitions: impl IntoIterator<Item = &'a PartitionId>,
    image: &MetadataImage,
) -> describe::Assignment {
    let name = |(topic_id, partitions)| {
        Some(describe::TopicPartitions {
            topic_id,
            topic_name: image.topic_by_id(topic_id)?.name.clone(),
            partitions,
        })
    };
    let topic_partitions = by_topic(partitions).into_iter().filter_map(name).collect();
    describe::Assignment { topic_partitions }
}
