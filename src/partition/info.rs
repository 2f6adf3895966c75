//! What a partition is told, as against what it holds.

use std::sync::Arc;

use crate::config::{Config, TopicConfig};
use crate::events::{Event, Events};
use crate::metadata::{PartitionRegistration, Topic};
use crate::types::{
    ApiError, ErrorCode, LeaderEpoch, Marker, PartitionId, Producer, Timestamp, TopicPartition,
};

/// What the metadata says of a partition.
#[derive(Clone, Debug, serde::Serialize)]
pub struct Assignment {
    #[serde(skip)]
    pub id: PartitionId,
    pub name: TopicPartition,
    pub leader_epoch: LeaderEpoch,
    pub registration: Arc<PartitionRegistration>,
    #[serde(skip)]
    pub config: Arc<TopicConfig>,
}

impl Assignment {
    /// The partitions of `topic` that have a replica on this node.
    pub fn all_of(topic: &Topic, node_id: i32) -> impl Iterator<Item = Self> {
        let here = (topic.partitions.iter()).filter(move |it| it.replicas.contains(&node_id));
        here.map(|registration| Self {
            id: PartitionId {
                topic: topic.id,
                index: registration.partition_id,
            },
            name: TopicPartition::new(topic.name.clone(), registration.partition_id),
            leader_epoch: registration.leader_epoch,
            registration: registration.clone(),
            config: topic.config.clone(),
        })
    }
}

pub(super) struct PartitionInfo {
    pub assignment: Assignment,
    pub broker_config: Arc<Config>,
    /// The `actor` of its log lines.
    pub actor: String,
    events: Events,
}

impl PartitionInfo {
    pub fn new(assignment: Assignment, broker_config: Arc<Config>, events: Events) -> Self {
        Self {
            actor: format!("partition/{}", assignment.name),
            assignment,
            broker_config,
            events,
        }
    }

    pub fn name(&self) -> TopicPartition {
        self.assignment.name.clone()
    }

    pub fn is_leader(&self) -> bool {
        self.assignment.registration.leader == self.broker_config.node_id
    }

    pub fn check_epoch(&self, believed: LeaderEpoch) -> Result<(), ErrorCode> {
        self.assignment.registration.check_epoch(believed)
    }

    pub fn report(&self, event: Event, now: Timestamp) {
        self.events.report(&self.actor, event, now);
    }

    pub fn refuse(&self, producer: Producer, refusal: ApiError, now: Timestamp) -> ApiError {
        self.report_refusal(producer, None, refusal, now)
    }

    pub fn refuse_marker(&self, marker: Marker, refusal: ApiError, now: Timestamp) -> ApiError {
        self.report_refusal(marker.producer, Some(marker), refusal, now)
    }

    fn report_refusal(
        &self,
        producer: Producer,
        marker: Option<Marker>,
        refusal: ApiError,
        now: Timestamp,
    ) -> ApiError {
        let event = Event::WriteRefused {
            partition: self.name(),
            producer,
            marker,
            refusal: refusal.clone(),
        };
        self.report(event, now);
        refusal
    }
}
