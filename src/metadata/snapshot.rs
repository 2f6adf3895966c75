//! An image as one of Kafka's `.checkpoint` files, which stands for the log before its offset.

use bytes::Bytes;

use super::records::{FeatureLevelRecord, PartitionRecord, ProducerIdsRecord, TopicRecord};
use super::replay::control;
use super::{MetadataImage, Record, Resource, Settings, feature};
use crate::record::BatchBuilder;
use crate::types::{LeaderEpoch, Offset, Timestamp};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct SnapshotId {
    /// The first offset that the snapshot does not hold.
    pub end_offset: Offset,
    /// The leader epoch of the last record that it holds.
    pub epoch: LeaderEpoch,
}

impl SnapshotId {
    pub fn file_name(self) -> String {
        format!("{:020}-{:010}.checkpoint", self.end_offset.0, self.epoch.0)
    }

    pub fn from_file_name(name: &str) -> Option<Self> {
        let (offset, epoch) = name.strip_suffix(".checkpoint")?.split_once('-')?;
        let id = Self {
            end_offset: Offset(offset.parse().ok()?),
            epoch: LeaderEpoch(epoch.parse().ok()?),
        };
        (id.file_name() == name).then_some(id)
    }
}

impl MetadataImage {
    pub fn snapshot_id(&self) -> SnapshotId {
        SnapshotId {
            end_offset: self.offset + 1,
            epoch: self.log_epoch,
        }
    }

    /// The contents of the file that `snapshot_id` names.
    pub fn snapshot(&self, now: Timestamp) -> Bytes {
        // Header and footer start with a version and end with a count of tagged fields, all 0.
        let header = [&[0, 0][..], &now.0.to_be_bytes(), &[0]].concat();
        let quorum = self.quorum_records.iter();
        let mut opening = vec![(control::SNAPSHOT_HEADER, &header[..])];
        opening.extend(quorum.map(|(kind, value)| (*kind, &value[..])));
        let closing = [(control::SNAPSHOT_FOOTER, &[0, 0, 0][..])];
        let [opening, closing] = [&opening[..], &closing].map(|records| {
            let mut builder = BatchBuilder::new(now).control();
            for (kind, value) in records {
                builder.push(Some(&i32::from(*kind).to_be_bytes()), Some(value));
            }
            builder.finish()
        });

        let data = Record::batches(&self.records(), now);
        let (mut file, mut offset) = (Vec::new(), Offset(0));
        for mut batch in [opening].into_iter().chain(data).chain([closing]) {
            batch.header.base_offset = offset;
            batch.header.leader_epoch = self.log_epoch;
            offset = batch.header.next_offset();
            file.extend_from_slice(&batch.to_bytes());
        }
        file.into()
    }

    /// The fewest records that add up to the image. A lone broker leaves out what it does not
    /// keep current: registrations and directories that Kafka recorded.
    fn records(&self) -> Vec<Record> {
        let node_id = self.config.node_id;
        let is_lone = self.config.is_broker() && self.config.cluster.is_none();
        let mut features: Vec<_> = self.features.iter().collect();
        // Kafka needs the metadata version before anything else.
        features.sort_by_key(|(name, _)| &***name != feature::METADATA);
        let mut records = Vec::new();
        records.extend(features.into_iter().map(|(name, level)| {
            Record::FeatureLevel(FeatureLevelRecord {
                name: name.clone(),
                feature_level: *level,
            })
        }));
        if !is_lone {
            records.extend(self.brokers.values().cloned().map(Record::RegisterBroker));
        }
        for (resource, settings) in &self.settings {
            records.extend(setting_records(resource.clone(), settings));
        }
        for topic in self.topics() {
            let (name, topic_id) = (topic.name.clone(), topic.id);
            let resource = Resource::new(Resource::TOPIC, name.clone());
            records.push(Record::Topic(TopicRecord { name, topic_id }));
            records.extend(setting_records(resource, &topic.overrides));
            records.extend(topic.partitions.iter().map(|it| {
                Record::Partition(match is_lone {
                    true => PartitionRecord {
                        leader_epoch: it.leader_epoch,
                        partition_epoch: it.partition_epoch,
                        ..PartitionRecord::on_node(topic_id, it.partition_id, node_id)
                    },
                    false => PartitionRecord::clone(it),
                })
            }));
        }
        if self.next_producer_id > 0 {
            records.push(Record::ProducerIds(ProducerIdsRecord {
                broker_id: node_id,
                next_producer_id: self.next_producer_id,
                ..ProducerIdsRecord::default()
            }));
        }
        records.extend(self.credentials.iter().cloned().map(Record::Credential));
        let acls = self.acls.iter();
        records.extend(acls.map(|(acl, id)| Record::Acl(acl.record(*id))));
        records.extend(self.quotas.records().map(Record::ClientQuota));
        records.extend(self.foreign_records.iter().cloned().map(Record::Foreign));
        records
    }
}

fn setting_records(resource: Resource, settings: &Settings) -> impl Iterator<Item = Record> {
    let settings = settings.iter();
    settings.map(move |(name, value)| resource.record(name.clone(), Some(value.clone())))
}
