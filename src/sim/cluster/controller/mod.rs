//! Stands in for Kafka's controller. It answers brokers by Kafka's rules, but has no timers: a test
//! says when a session runs out, and who leads.

mod elections;
mod log;
mod requests;

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use bytes::Bytes;
use tokio::sync::Notify;

use self::log::MetadataLog;
use crate::metadata::records::*;
use crate::metadata::{MetadataImage, PartitionRegistration, Resource, feature};
use crate::sim::client::At;
use crate::sim::scheduler::Scheduler;
use crate::types::{Offset, TopicId, Uuid};

pub const CLUSTER_ID: &str = "c2ltdWxhdGVkLWNsdXN0ZQ";

pub struct ScriptedController {
    scheduler: Rc<Scheduler>,
    /// With the records that are not yet committed.
    image: RefCell<MetadataImage>,
    log: RefCell<MetadataLog>,
    /// Nothing from this offset on is committed.
    held_from: Cell<Option<Offset>>,
    changed: Notify,
}

impl ScriptedController {
    pub(super) fn new(scheduler: Rc<Scheduler>) -> Rc<Self> {
        let controller = Rc::new(Self {
            scheduler,
            image: RefCell::default(),
            log: RefCell::default(),
            held_from: Cell::default(),
            changed: Notify::new(),
        });
        for (name, level) in [
            (feature::METADATA, feature::METADATA_LEVEL),
            (feature::TRANSACTIONS, 2),
            (feature::GROUPS, 1),
            (feature::ELIGIBLE_LEADERS, 1),
            (feature::SHARE_GROUPS, 2),
            (feature::STREAMS_GROUPS, 1),
        ] {
            controller.set_feature(name, level);
        }
        controller
    }

    pub fn image(&self) -> MetadataImage {
        self.image.borrow().clone()
    }

    pub fn partition(&self, (topic, index): At<'_>) -> PartitionRegistration {
        PartitionRegistration::clone(&self.image().topic(topic).unwrap().partitions[index as usize])
    }

    pub fn broker_epoch(&self, id: i32) -> i64 {
        self.image.borrow().brokers[&id].broker_epoch
    }

    /// As one batch.
    pub fn append(&self, records: &[Record]) {
        for record in records {
            self.image.borrow_mut().apply(record).unwrap();
        }
        (self.log.borrow_mut()).push(Record::batch(records, self.scheduler.now()));
        self.changed.notify_waiters();
    }

    pub fn set_feature(&self, name: &str, feature_level: i16) {
        let name = name.into();
        self.append(&[Record::FeatureLevel(FeatureLevelRecord {
            name,
            feature_level,
        })]);
    }

    pub fn begin_transaction(&self) {
        self.append(&[Record::Foreign(Bytes::from_static(&[1, 23, 0, 0]))]);
    }

    pub fn end_transaction(&self) {
        self.append(&[Record::Foreign(Bytes::from_static(&[1, 24, 0, 0]))]);
    }

    /// Each partition is led by the first of its `replicas` that is active.
    pub fn create_topic(
        &self,
        name: &str,
        replicas: &[&[i32]],
        settings: &[(&str, &str)],
    ) -> TopicId {
        let topic_id = TopicId(Uuid(1000 + self.end_offset().0 as u128));
        let partitions = (0..).zip(replicas).map(|(partition_id, replicas)| {
            let isr = Vec::from_iter(replicas.iter().copied().filter(|it| self.is_active(*it)));
            Record::Partition(PartitionRecord {
                partition_id,
                topic_id,
                replicas: replicas.to_vec(),
                leader: isr.first().copied().unwrap_or(NO_LEADER),
                isr,
                ..Default::default()
            })
        });
        let resource = Resource::new(Resource::TOPIC, name);
        let setting =
            |(key, value): &(&str, &str)| resource.record((*key).into(), Some((*value).into()));
        let name = name.into();
        let mut records = vec![Record::Topic(TopicRecord { name, topic_id })];
        records.extend(settings.iter().map(setting).chain(partitions));
        self.append(&records);
        topic_id
    }
}
