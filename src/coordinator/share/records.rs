//! The records of `__share_group_state`, in Kafka's formats.

use std::fmt;

use bytes::Bytes;
use serde_json::json;

use crate::protocol::messages::write_share_group_state::StateBatch;
use crate::protocol::{DecodeError, Layout, NEVER_FLEXIBLE, Reader, Wire, Writer, wire};
use crate::types::{LeaderEpoch, Offset, PartitionId, Text, Timestamp};

const SNAPSHOT: i16 = 0;
const UPDATE: i16 = 1;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize)]
pub struct ShareKey {
    /// First, so that the states of one topic sort together.
    pub partition: PartitionId,
    pub group_id: Text,
}

/// As FindCoordinator takes it, and as it is hashed.
impl fmt::Display for ShareKey {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let PartitionId { topic, index } = self.partition;
        write!(formatter, "{}:{topic}:{index}", self.group_id)
    }
}

impl ShareKey {
    pub fn parse(text: &str) -> Option<Self> {
        let (rest, index) = text.rsplit_once(':')?;
        let (group_id, topic) = rest.rsplit_once(':').filter(|it| !it.0.trim().is_empty())?;
        let (topic, index) = (
            crate::types::TopicId(topic.parse().ok()?),
            index.parse().ok()?,
        );
        Some(Self {
            group_id: group_id.into(),
            partition: PartitionId { topic, index },
        })
    }
}

wire! {
    pub struct Snapshot {
        snapshot_epoch: i32,
        state_epoch: i32,
        leader_epoch: LeaderEpoch,
        start_offset: Offset,
        delivery_complete_count: i32 [tag 0] = -1,
        create_timestamp: Timestamp,
        write_timestamp: Timestamp,
        state_batches: Vec<StateBatch>,
    }

    pub struct Update {
        snapshot_epoch: i32,
        leader_epoch: LeaderEpoch,
        start_offset: Offset,
        delivery_complete_count: i32 [tag 0] = -1,
        state_batches: Vec<StateBatch>,
    }
}

pub enum Record {
    Snapshot(Snapshot),
    Update(Update),
    Tombstone,
}

impl Record {
    /// Returns the key and the value.
    pub fn encode(&self, key: &ShareKey) -> (Bytes, Option<Bytes>) {
        let mut value = Writer::new(Layout::new(0, 0));
        value.write(&0_i16);
        let kind = match self {
            Self::Snapshot(snapshot) => {
                value.write(snapshot);
                SNAPSHOT
            }
            Self::Update(update) => {
                value.write(update);
                UPDATE
            }
            Self::Tombstone => SNAPSHOT,
        };
        let mut writer = Writer::new(Layout::new(0, NEVER_FLEXIBLE));
        writer.write(&kind);
        writer.write(&key.group_id);
        writer.write(&key.partition.topic);
        writer.write(&key.partition.index);
        let value = (!matches!(self, Self::Tombstone)).then(|| value.into_plain_bytes());
        (writer.into_plain_bytes(), value)
    }

    /// `None` for a type that Kafka 4.4 does not have.
    pub fn decode(
        stored: &crate::record::Record<'_>,
    ) -> Result<Option<(ShareKey, Self)>, DecodeError> {
        let key = stored.key.unwrap_or_default();
        let mut key = Reader::of_stored(key, Layout::new(0, NEVER_FLEXIBLE));
        let kind: i16 = key.read()?;
        let mut value = stored
            .value
            .map(|it| Reader::of_stored(it, Layout::new(0, 0)));
        if kind > UPDATE {
            return Ok(None);
        } else if value.as_mut().map(Reader::read::<i16>).transpose()? > Some(0) {
            return Err(DecodeError::Invalid("its value has an unknown version"));
        }
        let (group_id, topic, index) = (key.read()?, key.read()?, key.read()?);
        let record = match (kind, value) {
            (_, None) => Self::Tombstone,
            (UPDATE, Some(mut value)) => Self::Update(value.read()?),
            (_, Some(mut value)) => Self::Snapshot(value.read()?),
        };
        let partition = PartitionId { topic, index };
        Ok(Some((
            ShareKey {
                group_id,
                partition,
            },
            record,
        )))
    }
}

/// A record's kind and fields, for people to read.
pub fn describe(
    stored: &crate::record::Record<'_>,
) -> Result<Option<(&'static str, serde_json::Value)>, DecodeError> {
    Ok(Record::decode(stored)?.map(|(key, record)| {
        let (kind, value) = match record {
            Record::Snapshot(it) => ("ShareSnapshot", it.to_json(0)),
            Record::Update(it) => ("ShareUpdate", it.to_json(0)),
            Record::Tombstone => ("ShareSnapshot", json!({"deleted": true})),
        };
        let PartitionId { topic, index } = key.partition;
        let mut fields =
            json!({"group_id": key.group_id, "topic_id": topic.to_string(), "partition": index});
        (value.as_object().into_iter().flatten()).for_each(|(name, it)| fields[name] = it.clone());
        (kind, fields)
    }))
}
