//! The subscriptions and assignments that consumers of the classic protocol exchange as bytes.

use bytes::Bytes;

use crate::coordinator::group::modern::partitions::{Partitions, named};
use crate::metadata::MetadataImage;
use crate::protocol::messages::join_group::JoinGroupRequestProtocol;
use crate::protocol::{Layout, NEVER_FLEXIBLE, Reader, Wire, Writer, wire};
use crate::types::{PartitionId, Text};

pub const PROTOCOL_TYPE: &str = "consumer";
/// Later versions only add fields at the end.
const NEWEST: i16 = 3;
const DECODED_MAX_BYTES: usize = 64 << 20;

wire! {
    pub struct Subscription {
        topics: Vec<Text>,
        user_data: Option<Bytes>,
        owned_partitions: Vec<TopicPartitions> [since 1],
        generation_id: i32 [since 2] = -1,
        rack_id: Option<Text> [since 3],
    }

    pub struct Assignment {
        assigned_partitions: Vec<TopicPartitions>,
        user_data: Option<Bytes>,
    }

    pub struct TopicPartitions {
        topic: Text,
        partitions: Vec<i32>,
    }
}

fn version_of(bytes: &Bytes) -> Option<i16> {
    let version = i16::from_be_bytes(*bytes.first_chunk()?);
    (version >= 0).then_some(version.min(NEWEST))
}

pub fn decode<T: Wire>(bytes: &Bytes) -> Option<T> {
    let layout = Layout::new(version_of(bytes)?, NEVER_FLEXIBLE);
    Reader::new(bytes.slice(2..), layout, DECODED_MAX_BYTES)
        .read()
        .ok()
}

/// In the version of the member's own subscription.
pub fn encode_assignment<'a>(
    partitions: impl IntoIterator<Item = &'a PartitionId>,
    protocols: &[JoinGroupRequestProtocol],
    image: &MetadataImage,
) -> Bytes {
    let version = protocols
        .first()
        .and_then(|it| version_of(&it.metadata))
        .unwrap_or(0);
    let topics = named(partitions, image).topic_partitions.into_iter();
    let topics = topics.map(|it| TopicPartitions {
        topic: it.topic_name,
        partitions: it.partitions,
    });
    let mut writer = Writer::new(Layout::new(version, NEVER_FLEXIBLE));
    writer.write(&version);
    writer.write(&Assignment {
        assigned_partitions: topics.collect(),
        user_data: None,
    });
    writer.into_plain_bytes()
}

/// Those that exist.
pub fn partitions_in(topics: &[TopicPartitions], image: &MetadataImage) -> Partitions {
    let ids = topics.iter().flat_map(|it| {
        let topic = image.topic(&it.topic);
        (it.partitions.iter()).filter_map(move |index| topic?.partition_id(*index))
    });
    ids.collect()
}
