//! The real controller's machine, with a stand-in for its quorum. A test can do what an
//! administrator cannot, and says when a broker is fenced.

mod log;
mod requests;

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use bytes::Bytes;
use tokio::sync::Notify;

use crate::controller::{AlterPartitionReassignments, Controller, Probed};
use crate::metadata::records::*;
use crate::metadata::{MetadataImage, PartitionRegistration, Resource, SnapshotId, feature};
use crate::protocol::messages::alter_partition_reassignments::{
    ReassignablePartition, ReassignableTopic,
};
use crate::sim::active_controller::ActiveController;
use crate::sim::client::At;
use crate::sim::scheduler::Scheduler;
use crate::types::{ApiResult, Handle, Offset, TopicId, Uuid};

pub const CLUSTER_ID: &str = "c2ltdWxhdGVkLWNsdXN0ZQ";

pub struct ScriptedController {
    scheduler: Rc<Scheduler>,
    active: RefCell<ActiveController>,
    /// The records before it are served only in this form.
    snapshot: RefCell<Option<(SnapshotId, Bytes)>>,
    /// Brokers are told that nothing from this offset on is committed.
    held_from: Cell<Option<Offset>>,
    changed: Notify,
}

fn feature_record((name, feature_level): (&str, i16)) -> Record {
    let name = name.into();
    Record::FeatureLevel(FeatureLevelRecord {
        name,
        feature_level,
    })
}

impl ScriptedController {
    /// It has the features of a cluster that Kafka has formatted.
    pub(super) fn new(scheduler: Rc<Scheduler>, settings: &[(&str, &str)]) -> Rc<Self> {
        let levels = [
            (feature::METADATA, feature::METADATA_LEVEL),
            (feature::TRANSACTIONS, 2),
            (feature::GROUPS, 1),
            (feature::ELIGIBLE_LEADERS, 1),
            (feature::SHARE_GROUPS, 2),
            (feature::STREAMS_GROUPS, 1),
        ];
        Rc::new(Self {
            scheduler,
            active: ActiveController::new(settings, levels.map(feature_record).into()).into(),
            snapshot: RefCell::default(),
            held_from: Cell::default(),
            changed: Notify::new(),
        })
    }

    fn drive<T>(&self, input: impl FnOnce(&mut ActiveController) -> T) -> T {
        let mut active = self.active.borrow_mut();
        let end = active.end_offset();
        active.now = self.scheduler.now();
        let output = input(&mut active);
        if active.end_offset() != end {
            self.changed.notify_waiters();
        }
        output
    }

    pub fn ask<M>(&self, message: M) -> ApiResult<<Controller as Handle<M>>::Output>
    where
        Controller: Handle<M>,
    {
        self.drive(|active| active.ask(message))
    }

    pub fn image(&self) -> MetadataImage {
        self.active.borrow().image()
    }

    pub fn partition(&self, (topic, index): At<'_>) -> PartitionRegistration {
        PartitionRegistration::clone(&self.image().topic(topic).unwrap().partitions[index as usize])
    }

    pub fn broker_epoch(&self, id: i32) -> i64 {
        self.image().brokers[&id].broker_epoch
    }

    /// As one batch.
    pub fn append(&self, records: &[Record]) {
        self.drive(|active| active.append(records));
    }

    pub fn set_feature(&self, name: &str, level: i16) {
        self.append(&[feature_record((name, level))]);
    }

    pub fn begin_transaction(&self) {
        self.append(&[Record::Foreign(Bytes::from_static(&[1, 23, 0, 0]))]);
    }

    pub fn end_transaction(&self) {
        self.append(&[Record::Foreign(Bytes::from_static(&[1, 24, 0, 0]))]);
    }

    /// As when it is believed to be gone. If it lives, its next heartbeat unfences it.
    pub fn fence(&self, broker_id: i32) {
        let probed = Probed {
            broker_id,
            broker_epoch: self.broker_epoch(broker_id),
            is_gone: true,
        };
        self.ask(probed).unwrap();
    }

    /// As when its heartbeat first asks to shut down, but it goes on running.
    pub fn begin_shutdown(&self, broker_id: i32) {
        self.append(&[Record::BrokerChange(BrokerRegistrationChangeRecord {
            broker_id,
            broker_epoch: self.broker_epoch(broker_id),
            in_controlled_shutdown: 1,
            ..Default::default()
        })]);
    }

    /// Begins a new leader epoch, even under the same leader. It is unclean if `id` is not electable.
    pub fn elect(&self, at: At<'_>, id: i32) {
        let old = self.partition(at);
        let mut change = PartitionChangeRecord {
            partition_id: old.partition_id,
            topic_id: old.topic_id,
            leader: id,
            last_known_elr: Some(Vec::new()),
            ..Default::default()
        };
        if !old.isr.contains(&id) {
            (change.isr, change.eligible_leader_replicas) = (Some(vec![id]), Some(Vec::new()));
        }
        if old.electable().all(|it| it != id) {
            change.leader_recovery_state = RECOVERING;
        }
        self.append(&[Record::PartitionChange(change)]);
    }

    pub fn reassign(&self, (topic, partition_index): At<'_>, replicas: &[i32]) {
        let partitions = vec![ReassignablePartition {
            partition_index,
            replicas: Some(replicas.into()),
        }];
        let name = topic.into();
        let outcomes = self.ask(AlterPartitionReassignments {
            topics: vec![ReassignableTopic { name, partitions }],
            allows_replication_factor_change: true,
        });
        assert_eq!(outcomes, Ok(vec![Ok(())]));
    }

    /// Each partition is led by the first of its `replicas` that is active. Nothing is checked, and
    /// the brokers have to say which directories they chose.
    pub fn create_topic(
        &self,
        name: &str,
        replicas: &[&[i32]],
        settings: &[(&str, &str)],
    ) -> TopicId {
        let (image, topic_id) = (
            self.image(),
            TopicId(Uuid(1000 + self.end_offset().0 as u128)),
        );
        let is_active = |id: &i32| image.brokers.get(id).is_some_and(|it| it.is_active());
        let partitions = (0..).zip(replicas).map(|(partition_id, replicas)| {
            let isr = Vec::from_iter(replicas.iter().copied().filter(is_active));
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
