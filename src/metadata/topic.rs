//! A topic as the metadata describes it.

use std::sync::Arc;

use super::{PartitionRegistration, Settings};
use crate::config::TopicConfig;
use crate::types::{ApiResult, ErrorCode, PartitionId, Text, TopicId};

pub const NAME_MAX_BYTES: usize = 249;

#[derive(Clone, Debug, PartialEq, serde::Serialize)]
pub struct Topic {
    pub name: Text,
    pub id: TopicId,
    /// A partition that a change left alone is the same `Arc` in the next image.
    #[serde(skip)]
    pub partitions: Vec<Arc<PartitionRegistration>>,
    /// The broker's defaults with the topic's own settings over them.
    #[serde(skip)]
    pub config: Arc<TopicConfig>,
    /// The topic's own settings, as they were given.
    #[serde(skip)]
    pub overrides: Settings,
}

impl Topic {
    pub fn partition_count(&self) -> i32 {
        self.partitions.len() as i32
    }

    pub fn partition_id(&self, index: i32) -> Option<PartitionId> {
        let exists = (0..self.partition_count()).contains(&index);
        let topic = self.id;
        exists.then_some(PartitionId { topic, index })
    }

    pub fn partition(&self, index: i32) -> Option<&Arc<PartitionRegistration>> {
        self.partitions.get(usize::try_from(index).ok()?)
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
