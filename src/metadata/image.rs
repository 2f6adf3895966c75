//! What the records of the metadata log add up to.

use std::cmp::Ordering;
use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use bytes::Bytes;
use imbl::OrdMap;

use super::error::RecordError;
use super::records::{ConfigRecord, PartitionChangeRecord, PartitionRecord};
use super::replay::control;
use super::topics::{TopicChange, Topics};
use super::{
    Acls, BrokerRegistration, ClientQuotas, Credentials, PartitionRegistration, Record, Topic,
    check_topic_name, feature,
};
use crate::config::{Config, GroupConfig, TopicConfig};
use crate::types::{LeaderEpoch, Offset, PartitionId, Text, TopicId, TopicPartition, internal};

pub type Settings = BTreeMap<Text, Text>;

/// Something that has settings.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize)]
pub struct Resource {
    pub kind: i8,
    pub name: Text,
}

impl Resource {
    pub const TOPIC: i8 = 2;
    /// Named by a node id, or by the empty string for every broker.
    pub const BROKER: i8 = 4;
    pub const BROKER_LOGGER: i8 = 8;
    pub const CLIENT_METRICS: i8 = 16;
    pub const GROUP: i8 = 32;

    pub fn new(kind: i8, name: impl Into<Text>) -> Self {
        let name = name.into();
        Self { kind, name }
    }

    /// The record that sets `name` here, or removes it.
    pub fn record(&self, name: Text, value: Option<Text>) -> Record {
        Record::Config(ConfigRecord {
            resource_type: self.kind,
            resource_name: self.name.clone(),
            name,
            value,
        })
    }
}

/// A topic that a change left alone is the same `Arc` in the next image.
#[derive(Clone, PartialEq)]
pub struct MetadataImage {
    /// Of the last record applied.
    pub offset: Offset,
    /// The leader epoch of the metadata log itself.
    pub log_epoch: LeaderEpoch,
    pub next_producer_id: i64,
    pub credentials: Arc<Credentials>,
    pub acls: Arc<Acls>,
    pub quotas: Arc<ClientQuotas>,
    /// By node id. A lone broker does not register.
    pub brokers: Arc<BTreeMap<i32, BrokerRegistration>>,
    pub(super) config: Arc<Config>,
    topics: Topics,
    topic_defaults: Arc<TopicConfig>,
    pub(super) features: BTreeMap<Text, i16>,
    /// Of everything but topics.
    pub(super) settings: OrdMap<Resource, Settings>,
    pub(super) foreign_records: Arc<Vec<Bytes>>,
    /// The latest control record of each type that describes Kafka's quorum, kept for Kafka.
    pub(super) quorum_records: BTreeMap<i16, Bytes>,
}

impl MetadataImage {
    pub fn new(config: Arc<Config>) -> Self {
        Self {
            offset: Offset::NONE,
            log_epoch: LeaderEpoch(1),
            next_producer_id: 0,
            credentials: Arc::default(),
            acls: Arc::default(),
            quotas: Arc::default(),
            brokers: Arc::default(),
            topic_defaults: config.topic_defaults.clone(),
            config,
            topics: Topics::default(),
            features: BTreeMap::new(),
            settings: OrdMap::new(),
            foreign_records: Arc::default(),
            quorum_records: BTreeMap::new(),
        }
    }

    pub fn topic(&self, name: &str) -> Option<&Arc<Topic>> {
        self.topics.by_name(name)
    }

    pub fn topic_by_id(&self, id: TopicId) -> Option<&Arc<Topic>> {
        self.topics.by_id(id)
    }

    /// In order of name.
    pub fn topics(&self) -> impl Iterator<Item = &Arc<Topic>> {
        self.topics.iter()
    }

    /// In order of name. A topic that was deleted and created again is two changes.
    pub fn topic_changes_since<'a>(
        &'a self,
        old: &'a Self,
    ) -> impl Iterator<Item = TopicChange<'a>> {
        self.topics.changes_since(&old.topics)
    }

    /// A topic whose name differs from this one at most in '.' and '_'.
    pub fn topic_colliding_with(&self, name: &str) -> Option<&Text> {
        self.topics.colliding_with(name)
    }

    /// Of all topics together.
    pub fn partition_count(&self) -> usize {
        self.topics.partition_count()
    }

    pub fn partition_id(&self, partition: &TopicPartition) -> Option<PartitionId> {
        self.topic(&partition.topic)?.partition_id(partition.index)
    }

    pub fn partition(&self, id: PartitionId) -> Option<&Arc<PartitionRegistration>> {
        self.topic_by_id(id.topic)?.partition(id.index)
    }

    /// The partition of an internal topic that holds a group or a transactional id.
    pub fn partition_for(&self, topic: &str, key: &str) -> Option<&Arc<PartitionRegistration>> {
        let topic = self.topic(topic)?;
        topic.partition(internal::partition_for(key, topic.partition_count().max(1)))
    }

    /// `None` if it is fenced.
    pub fn live_broker(&self, node_id: i32) -> Option<&BrokerRegistration> {
        self.brokers.get(&node_id).filter(|it| !it.fenced)
    }

    /// 0 for a feature that is off.
    pub fn feature_level(&self, name: &str) -> i16 {
        self.features.get(name).copied().unwrap_or(0)
    }

    /// The features that are on, with their levels.
    pub fn finalized_features(&self) -> impl Iterator<Item = (Text, i16)> {
        // This one is a control record: a version, and then the level.
        let kraft = self.quorum_records.get(&control::KRAFT_VERSION);
        let kraft = kraft.and_then(|value| value.get(2..)?.first_chunk().copied());
        let kraft = kraft.map(i16::from_be_bytes).filter(|level| *level > 0);
        let others = self.features.iter();
        (others.map(|(name, level)| (name.clone(), *level)))
            .chain(kraft.map(|level| (feature::KRAFT.into(), level)))
    }

    /// What admin requests have set on `resource`.
    pub fn settings(&self, resource: &Resource) -> &Settings {
        static EMPTY: Settings = Settings::new();
        let settings = match resource.kind {
            Resource::TOPIC => self.topic(&resource.name).map(|topic| &topic.overrides),
            _ => self.settings.get(resource),
        };
        settings.unwrap_or(&EMPTY)
    }

    /// What admin requests have set for this broker, and for every broker.
    pub fn broker_settings(&self) -> [&Settings; 2] {
        let names = [self.config.node_id.to_string(), String::new()];
        names.map(|name| self.settings(&Resource::new(Resource::BROKER, name)))
    }

    /// The groups that have settings of their own, in order.
    pub fn groups_with_settings(&self) -> impl Iterator<Item = &Text> {
        let groups = self.settings.keys().filter(|it| it.kind == Resource::GROUP);
        groups.map(|group| &group.name)
    }

    pub fn group_config(&self, group_id: &Text) -> GroupConfig {
        let group = Resource::new(Resource::GROUP, group_id.clone());
        GroupConfig::new(&self.config, self.settings(&group))
    }

    /// The settings of a topic that overrides none.
    pub fn topic_defaults(&self) -> &TopicConfig {
        &self.topic_defaults
    }

    /// An error means that the record contradicts those before it.
    pub fn apply(&mut self, record: &Record) -> Result<(), RecordError> {
        match record {
            Record::Topic(record) => self.add_topic(&record.name, record.topic_id)?,
            Record::RemoveTopic(record) => {
                let id = record.topic_id;
                self.topics
                    .remove(id)
                    .ok_or(RecordError::UnknownTopic(id))?;
            }
            Record::Partition(record) => self.set_partition(record)?,
            Record::PartitionChange(record) => self.change_partition(record)?,
            Record::ClearElr(record) => self.clear_eligible_leaders(&record.topic_name)?,
            Record::RegisterBroker(record) => {
                Arc::make_mut(&mut self.brokers).insert(record.broker_id, record.clone());
            }
            Record::UnregisterBroker(record) => {
                Arc::make_mut(&mut self.brokers).remove(&record.broker_id);
            }
            // A lone broker's snapshots leave out the registration that Kafka made.
            Record::BrokerChange(record) => {
                let broker = Arc::make_mut(&mut self.brokers).get_mut(&record.broker_id);
                broker.into_iter().for_each(|it| it.apply(record));
            }
            Record::Config(record) => self.set_setting(record)?,
            Record::FeatureLevel(record) => match record.feature_level {
                0 => drop(self.features.remove(&record.name)),
                level => drop(self.features.insert(record.name.clone(), level)),
            },
            Record::ProducerIds(record) => self.next_producer_id = record.next_producer_id,
            Record::Credential(record) => {
                Arc::make_mut(&mut self.credentials).insert(record.clone())
            }
            Record::RemoveCredential(record) => {
                Arc::make_mut(&mut self.credentials).remove(&record.name, record.mechanism);
            }
            Record::Acl(record) => Arc::make_mut(&mut self.acls).insert(record)?,
            Record::RemoveAcl(record) => Arc::make_mut(&mut self.acls).remove(record.id)?,
            Record::ClientQuota(record) => Arc::make_mut(&mut self.quotas).apply(record),
            Record::Foreign(bytes) => Arc::make_mut(&mut self.foreign_records).push(bytes.clone()),
            // Only a replay meets an open transaction, and it rolls that back itself.
            Record::AbortTransaction(_) => {}
        }
        Ok(())
    }

    fn add_topic(&mut self, name: &Text, id: TopicId) -> Result<(), RecordError> {
        check_topic_name(name).map_err(|_| RecordError::InvalidTopicName(name.clone()))?;
        if self.topic(name).is_some() || self.topic_by_id(id).is_some() {
            let name = name.clone();
            return Err(RecordError::DuplicateTopic { name, id });
        }
        self.topics.add(Arc::new(Topic {
            name: name.clone(),
            id,
            partitions: Vec::new(),
            config: self.topic_defaults.clone(),
            overrides: Settings::new(),
        }));
        Ok(())
    }

    fn edit_topic<T>(
        &mut self,
        id: TopicId,
        edit: impl FnOnce(&mut Topic) -> T,
    ) -> Result<T, RecordError> {
        (self.topics.edit(id, edit)).ok_or(RecordError::UnknownTopic(id))
    }

    fn set_partition(&mut self, record: &PartitionRecord) -> Result<(), RecordError> {
        let index = record.partition_id as usize;
        self.edit_topic(record.topic_id, |topic| {
            match index.cmp(&topic.partitions.len()) {
                Ordering::Less => topic.partitions[index] = record.clone().into(),
                Ordering::Equal => topic.partitions.push(record.clone().into()),
                Ordering::Greater => {
                    return Err(RecordError::InvalidPartition(record.partition_id));
                }
            }
            Ok(())
        })?
    }

    fn change_partition(&mut self, record: &PartitionChangeRecord) -> Result<(), RecordError> {
        let changed = self.edit_topic(record.topic_id, |topic| {
            let partition = topic.partitions.get_mut(record.partition_id as usize);
            partition.map(|it| Arc::make_mut(it).apply(record))
        })?;
        changed.ok_or(RecordError::UnknownPartition(record.partition_id))
    }

    fn clear_eligible_leaders(&mut self, name: &str) -> Result<(), RecordError> {
        let topics = (self.topics()).filter(|it| name.is_empty() || &*it.name == name);
        for id in Vec::from_iter(topics.map(|it| it.id)) {
            self.edit_topic(id, |topic| {
                (topic.partitions.iter_mut())
                    .for_each(PartitionRegistration::clear_eligible_leaders);
            })?;
        }
        Ok(())
    }

    fn set_setting(&mut self, record: &ConfigRecord) -> Result<(), RecordError> {
        let set = |settings: &mut Settings| match &record.value {
            Some(value) => settings.insert(record.name.clone(), value.clone()),
            None => settings.remove(&record.name),
        };
        if record.resource_type == Resource::TOPIC {
            // As in Kafka, the setting of a topic that is gone does no harm.
            let Some(topic) = self.topic(&record.resource_name) else {
                return Ok(());
            };
            let defaults = self.topic_defaults.clone();
            return self.edit_topic(topic.id, |topic| {
                set(&mut topic.overrides);
                topic.config = resolve(&defaults, &topic.overrides);
            });
        }
        let resource = Resource::new(record.resource_type, record.resource_name.clone());
        let mut settings = self.settings.remove(&resource).unwrap_or_default();
        set(&mut settings);
        if !settings.is_empty() {
            self.settings.insert(resource, settings);
        }
        if TopicConfig::setting_with_synonym(&record.name).is_some() {
            self.refresh_topic_defaults()?;
        }
        Ok(())
    }

    fn refresh_topic_defaults(&mut self) -> Result<(), RecordError> {
        let mut defaults = TopicConfig::clone(&self.config.topic_defaults);
        for (key, value) in self.broker_settings().into_iter().rev().flatten() {
            // As in Kafka, a stored value that is not valid is skipped.
            let _ = defaults.set_by_synonym(key, value);
        }
        if defaults == *self.topic_defaults {
            return Ok(());
        }
        let defaults = Arc::new(defaults);
        for id in Vec::from_iter(self.topics().map(|it| it.id)) {
            self.edit_topic(id, |topic| {
                topic.config = resolve(&defaults, &topic.overrides)
            })?;
        }
        self.topic_defaults = defaults;
        Ok(())
    }
}

fn resolve(defaults: &Arc<TopicConfig>, overrides: &Settings) -> Arc<TopicConfig> {
    match overrides.is_empty() {
        true => defaults.clone(),
        false => Arc::new(defaults.with_overrides(overrides)),
    }
}

impl Default for MetadataImage {
    fn default() -> Self {
        Self::new(Arc::default())
    }
}

/// Short, because images travel in messages that the debug log shows.
impl fmt::Debug for MetadataImage {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (count, offset) = (self.topics.iter().len(), self.offset);
        write!(formatter, "<{count} topics at offset {offset}>")
    }
}

crate::types::serialize_as_text!("{:?}": MetadataImage);
