//! A topic as the metadata describes it.

use std::sync::Arc;

use super::Settings;
use crate::config::TopicConfig;
use crate::types::{ApiResult, ErrorCode, LeaderEpoch, PartitionId, Text, TopicId};

pub const NAME_MAX_BYTES: usize = 249;

#[derive(Clone, Debug, PartialEq, serde::Serialize)]
pub struct Topic {
    pub name: Text,
    pub id: TopicId,
    /// One for each partition.
    #[serde(skip)]
    pub leader_epochs: Vec<LeaderEpoch>,
    /// The broker's defaults with the topic's own settings over them.
    #[serde(skip)]
    pub config: Arc<TopicConfig>,
    /// The topic's own settings, as they were given.
    #[serde(skip)]
    pub overrides: Settings,
    /// One for each partition.
    #[serde(skip)]
    pub(super) placements: Vec<Placement>,
}

/// Where a partition lives. It differs between partitions only in a log that Kafka wrote.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct Placement {
    /// This node is the only replica.
    pub is_local: bool,
    /// This node is the leader.
    pub is_led: bool,
    pub partition_epoch: i32,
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

    pub fn is_led_here(&self, index: i32) -> bool {
        self.placements[index as usize].is_led
    }

    /// The partitions that a stopped Kafka left without a leader.
    pub fn leaderless_partitions(&self) -> impl Iterator<Item = i32> {
        let placements = (0..).zip(&self.placements);
        placements.filter_map(|(index, placement)| (!placement.is_led).then_some(index))
    }
}

/// Kafka's rule, which also makes a name safe as part of a path.
pub fn check_topic_name(name: &str) -> ApiResult<()> {
    let is_legal = |byte: u8| byte.is_ascii_alphanumeric() || b"._-".contains(&byte);
    let reason = match name {
        "" => "be empty".into(),
        "." | ".." => format!("be '{name}'"),
        _ if name.len() > NAME_MAX_BYTES => {
            format!("be longer than {NAME_MAX_BYTES} bytes")
        }
        _ if !name.bytes().all(is_legal) => {
            format!("be '{name}': use only ASCII letters, digits, '.', '_' and '-'")
        }
        _ => return Ok(()),
    };
    Err(ErrorCode::INVALID_TOPIC_EXCEPTION.because(format!("a topic's name cannot {reason}")))
}
