//! Finds the partition that a request names.

use std::sync::Arc;

use crate::metadata::{Image, Topic};
use crate::types::{ErrorCode, LeaderEpoch, PartitionId, TopicId};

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
}

/// `believed_epoch` is the leader epoch that the client expects, or `LeaderEpoch::NONE`.
pub fn find_partition<'a>(
    image: &'a Image,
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
    match topic.leader_epochs[index as usize] {
        epoch if believed_epoch == LeaderEpoch::NONE || believed_epoch == epoch => Ok((topic, id)),
        epoch if believed_epoch < epoch => Err(ErrorCode::FENCED_LEADER_EPOCH),
        _ => Err(ErrorCode::UNKNOWN_LEADER_EPOCH),
    }
}

/// Kafka sets such partitions aside before it serves a request, so they come first or last in its reply.
pub fn is_unknown(code: ErrorCode) -> bool {
    matches!(
        code,
        ErrorCode::UNKNOWN_TOPIC_OR_PARTITION | ErrorCode::UNKNOWN_TOPIC_ID
    )
}
