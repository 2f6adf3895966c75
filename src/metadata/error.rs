//! Why a metadata log, or one record of it, is refused.

use super::feature::METADATA_LEVEL;
use super::records::EntryError;
use crate::record::BatchError;
use crate::types::{ApiError, Offset, Text, TopicId, UnknownAclCode, Uuid};

const ALONE: &str = "without process.roles=broker and a controller's address, Klamm serves only the data of a lone node";

/// Why a snapshot and a log give no image that this node can serve.
#[derive(Debug, thiserror::Error)]
pub enum MetadataError {
    #[error(transparent)]
    Batch(#[from] BatchError),
    #[error("it is cut short: it has no footer")]
    NoFooter,
    #[error("it gives no metadata.version")]
    NoMetadataVersion,
    #[error(transparent)]
    BootstrapRecord(RecordError),
    #[error("offsets {first} to {last} are in neither the log nor a snapshot")]
    Gap { first: Offset, last: Offset },
    #[error("the record at offset {offset} is refused: {source}")]
    Record { offset: Offset, source: RecordError },
    #[error("it has partition {index} of the topic {topic}, but not all before it")]
    PartitionGap { topic: TopicId, index: i32 },
    #[error("the cluster includes node {other}; {ALONE}, here node {node_id}")]
    OtherNode { other: i32, node_id: i32 },
    #[error("{topic}-{index} is not assigned to this node alone; {ALONE}, here node {node_id}")]
    OtherReplica {
        topic: Text,
        index: usize,
        node_id: i32,
    },
    #[error("klamm.scram.initial.users: {0}")]
    InitialUser(ApiError),
}

/// The record cannot be read, or contradicts those before it.
#[derive(Debug, thiserror::Error)]
pub enum RecordError {
    #[error(transparent)]
    Entry(#[from] EntryError),
    #[error("metadata.version {0} is newer than Kafka 4.4's {METADATA_LEVEL}")]
    NewerMetadataVersion(i16),
    #[error("it creates a topic named {0:?}")]
    InvalidTopicName(Text),
    #[error("it creates the topic {name} ({id}) a second time")]
    DuplicateTopic { name: Text, id: TopicId },
    #[error("it names the unknown topic id {0}")]
    UnknownTopic(TopicId),
    #[error("it creates partition {0}")]
    InvalidPartition(i32),
    #[error("it changes the unknown partition {0}")]
    UnknownPartition(i32),
    #[error(transparent)]
    AclCode(#[from] UnknownAclCode),
    #[error("it creates the ACL {0} a second time")]
    DuplicateAcl(Uuid),
    #[error("it removes the unknown ACL {0}")]
    UnknownAcl(Uuid),
}
