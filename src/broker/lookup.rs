//! Finds the partition that a request names.

use std::sync::Arc;

use crate::metadata::{MetadataImage, Topic};
use crate::security::{Access, Target};
use crate::types::{ErrorCode, LeaderEpoch, Operation, PartitionId, TopicId};

#[derive(Clone, Copy)]
pub enum TopicKey<'a> {
    Name(&'a str),
    Id(TopicId),
}

impl<'a> TopicKey<'a> {
    pub fn new(uses_ids: bool, name: &'a str, id: TopicId) -> Self {
        if uses_ids {
            Self::Id(id)
        } else {
            Self::Name(name)
        }
    }

    /// Comes before the search, so that a denial does not tell whether a name exists.
    #[inline]
    pub fn require(
        self,
        operation: Operation,
        image: &MetadataImage,
        access: &Access,
    ) -> Result<(), ErrorCode> {
        if !access.is_restricted() {
            return Ok(());
        }
        let name = match self {
            Self::Name(name) => name,
            Self::Id(id) => {
                &image
                    .topic_by_id(id)
                    .ok_or(ErrorCode::UNKNOWN_TOPIC_ID)?
                    .name
            }
        };
        (access.require(operation, Target::Topic(name))).map_err(|denial| denial.code)
    }
}

/// `believed_epoch` is the leader epoch that the client expects, or `LeaderEpoch::NONE`.
pub fn find_partition<'a>(
    image: &'a MetadataImage,
    key: TopicKey<'_>,
    index: i32,
    believed_epoch: LeaderEpoch,
) -> Result<(&'a Arc<Topic>, PartitionId), ErrorCode> {
    let topic = match key {
        TopicKey::Name(name) => image
            .topic(name)
            .ok_or(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION),
        TopicKey::Id(id) => image.topic_by_id(id).ok_or(ErrorCode::UNKNOWN_TOPIC_ID),
    }?;
    let id = topic.partition_id(index);
    let id = id.ok_or(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION)?;
    let checked = topic.partitions[index as usize].check_epoch(believed_epoch);
    checked.map(|()| (topic, id))
}

/// Kafka sets such partitions aside before it serves a request, so they come first or last in its reply.
pub fn is_set_aside(code: ErrorCode) -> bool {
    matches!(
        code,
        ErrorCode::UNKNOWN_TOPIC_OR_PARTITION
            | ErrorCode::UNKNOWN_TOPIC_ID
            | ErrorCode::TOPIC_AUTHORIZATION_FAILED
    )
}
