//! What a partition is told, as against what it holds.

use std::sync::Arc;

use crate::config::{Config, TopicConfig};
use crate::events::{Event, Events};
use crate::metadata::Topic;
use crate::types::{ApiError, LeaderEpoch, PartitionId, Producer, Timestamp, TopicPartition};

/// What the metadata says of a partition.
#[derive(Clone, Debug, serde::Serialize)]
pub struct Assignment {
    #[serde(skip)]
    pub id: PartitionId,
    pub name: TopicPartition,
    pub is_leader: bool,
    pub leader_epoch: LeaderEpoch,
    #[serde(skip)]
    pub config: Arc<TopicConfig>,
}

impl Assignment {
    pub fn all_of(topic: &Topic) -> impl Iterator<Item = Self> {
        (0..).zip(&topic.leader_epochs).map(|(index, epoch)| Self {
            id: PartitionId {
                topic: topic.id,
                index,
            },
            name: TopicPartition::new(topic.name.clone(), index),
            is_leader: topic.is_led_here(index),
            leader_epoch: *epoch,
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

    pub fn report(&self, event: Event, now: Timestamp) {
        self.events.report(&self.actor, event, now);
    }

    pub fn refuse(&self, producer: Producer, refusal: ApiError, now: Timestamp) -> ApiError {
        let event = Event::WriteRefused {
            partition: self.name(),
            producer,
            refusal: refusal.clone(),
        };
        self.report(event, now);
        refusal
    }
}
