//! The records of `__consumer_offsets`, in Kafka's formats.
//!
//! A key is its type, the group id, and what tells it from its siblings. A value is its version and
//! one of the structs below; a missing value is a tombstone.

use bytes::Bytes;
use serde_json::json;

use crate::protocol::{DecodeError, Layout, NEVER_FLEXIBLE, Reader, Wire, Writer, wire};
use crate::types::{LeaderEpoch, Offset, Text, Timestamp, TopicId, TopicPartition};

#[derive(Clone, Debug, PartialEq)]
pub enum Record {
    Offset(TopicPartition, Option<OffsetValue>),
    Classic(Option<ClassicValue>),
    /// Of a share or streams group. Its value is not decoded.
    Unserved(UnservedKey, Option<Bytes>),
    // The rest are KIP-848's. A `Text` is a member id, except that of `Regex`.
    Epoch(Option<EpochValue>),
    /// Deletes the topic list that Kafka 4.0 kept for each group.
    TopicsTombstone,
    Member(Text, Option<MemberValue>),
    TargetEpoch(Option<EpochValue>),
    Target(Text, Option<TargetValue>),
    Current(Text, Option<CurrentValue>),
    Regex(Text, Option<RegexValue>),
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct UnservedKey {
    kind: i16,
    pub member_id: Option<Text>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum UnservedType {
    Share,
    Streams,
}

impl UnservedKey {
    pub fn group_type(&self) -> UnservedType {
        match key::SHARE.contains(&self.kind) {
            true => UnservedType::Share,
            false => UnservedType::Streams,
        }
    }

    /// Whether its tombstone ends the group.
    pub fn is_group_metadata(&self) -> bool {
        key::UNSERVED_GROUP_METADATA.contains(&self.kind)
    }
}

impl UnservedType {
    pub fn name(self) -> &'static str {
        match self {
            Self::Share => "share",
            Self::Streams => "streams",
        }
    }
}

mod key {
    use std::ops::RangeInclusive;

    pub const LEGACY_OFFSET: i16 = 0;
    pub const OFFSET: i16 = 1;
    pub const CLASSIC: i16 = 2;
    pub const EPOCH: i16 = 3;
    pub const TOPICS: i16 = 4;
    pub const MEMBER: i16 = 5;
    pub const TARGET_EPOCH: i16 = 6;
    pub const TARGET: i16 = 7;
    pub const CURRENT: i16 = 8;
    pub const REGEX: i16 = 16;
    pub const SHARE: RangeInclusive<i16> = 10..=15;
    pub const STREAMS: RangeInclusive<i16> = 17..=23;
    pub const UNSERVED_GROUP_METADATA: [i16; 2] = [11, 17];
    pub const UNSERVED_WITH_MEMBER_ID: [i16; 6] = [10, 13, 14, 19, 21, 22];
}

wire! {
    pub struct OffsetValue {
        offset: Offset,
        leader_epoch: LeaderEpoch [since 3] = LeaderEpoch::NONE,
        metadata: Text,
        commit_timestamp: Timestamp,
        expire_timestamp: Timestamp [since 1, until 1] = Timestamp::NONE,
        topic_id: TopicId [since 4, tag 0],
    }

    pub struct ClassicValue {
        protocol_type: Text,
        generation: i32,
        protocol: Option<Text>,
        leader: Option<Text>,
        current_state_timestamp: Timestamp [since 2] = Timestamp::NONE,
        members: Vec<ClassicMemberValue>,
    }

    pub struct ClassicMemberValue {
        member_id: Text,
        group_instance_id: Option<Text> [since 3],
        client_id: Text,
        client_host: Text,
        rebalance_timeout: i32 [since 1] = -1,
        session_timeout: i32,
        subscription: Bytes,
        assignment: Bytes,
    }

    pub struct EpochValue {
        epoch: i32,
    }

    pub struct MemberValue {
        instance_id: Option<Text>,
        rack_id: Option<Text>,
        client_id: Text,
        client_host: Text,
        subscribed_topic_names: Vec<Text>,
        /// Kafka writes an empty one for none.
        subscribed_topic_regex: Option<Text> = Some(Text::default()),
        rebalance_timeout_ms: i32 = -1,
        server_assignor: Option<Text>,
        /// Kafka keeps a struct here for a classic client in a migrating group. This is the byte that
        /// says whether it follows, and Kafka takes a missing tag to mean that it does.
        is_classic: bool [tag 0] = true,
    }

    pub struct TargetValue {
        topic_partitions: Vec<PartitionsValue>,
    }

    pub struct CurrentValue {
        member_epoch: i32,
        previous_member_epoch: i32,
        state: i8,
        assigned_partitions: Vec<PartitionsValue>,
        partitions_pending_revocation: Vec<PartitionsValue>,
    }

    pub struct PartitionsValue {
        topic_id: TopicId,
        partitions: Vec<i32>,
        /// Only in a `CurrentValue`.
        assignment_epochs: Option<Vec<i32>> [tag 0],
    }

    pub struct RegexValue {
        topics: Vec<Text>,
        /// The offset of the metadata log at which it was resolved.
        version: Offset,
        timestamp: Timestamp,
    }
}

/// A value's versions.
trait Value: Wire {
    const NEWEST: i16 = 0;
    const FLEXIBLE_SINCE: i16 = 0;

    fn version_to_write(&self) -> i16 {
        Self::NEWEST
    }
}

impl Value for OffsetValue {
    const NEWEST: i16 = 4;
    const FLEXIBLE_SINCE: i16 = 4;

    fn version_to_write(&self) -> i16 {
        match self.expire_timestamp {
            Timestamp::NONE => 4,
            _ => 1,
        }
    }
}

impl Value for ClassicValue {
    const NEWEST: i16 = 4;
    const FLEXIBLE_SINCE: i16 = 4;

    fn version_to_write(&self) -> i16 {
        3
    }
}

impl Value for EpochValue {}
impl Value for MemberValue {}
impl Value for TargetValue {}
impl Value for CurrentValue {}
impl Value for RegexValue {}

impl Record {
    /// Returns the key and the value.
    pub fn encode(&self, group_id: &Text) -> (Bytes, Option<Bytes>) {
        let (kind, name, value) = match self {
            Self::Offset(partition, value) => (key::OFFSET, Some(&partition.topic), encode(value)),
            Self::Classic(value) => (key::CLASSIC, None, encode(value)),
            Self::Unserved(key, value) => (key.kind, key.member_id.as_ref(), value.clone()),
            Self::Epoch(value) => (key::EPOCH, None, encode(value)),
            Self::TopicsTombstone => (key::TOPICS, None, None),
            Self::Member(member_id, value) => (key::MEMBER, Some(member_id), encode(value)),
            Self::TargetEpoch(value) => (key::TARGET_EPOCH, None, encode(value)),
            Self::Target(member_id, value) => (key::TARGET, Some(member_id), encode(value)),
            Self::Current(member_id, value) => (key::CURRENT, Some(member_id), encode(value)),
            Self::Regex(pattern, value) => (key::REGEX, Some(pattern), encode(value)),
        };
        let mut key = Writer::new(Layout::new(0, NEVER_FLEXIBLE));
        key.write(&kind);
        key.write(group_id);
        if let Some(name) = name {
            key.write(name);
        }
        if let Self::Offset(partition, _) = self {
            key.write(&partition.index);
        }
        (key.into_plain_bytes(), value)
    }

    /// Returns the group id too; `None` for a type that is not kept.
    pub fn decode(key: &[u8], value: Option<&[u8]>) -> Result<Option<(Text, Self)>, DecodeError> {
        let mut key = Reader::of_stored(key, Layout::new(0, NEVER_FLEXIBLE));
        let kind = key.read()?;
        let group_id = key.read();
        let record = match kind {
            key::LEGACY_OFFSET | key::OFFSET => {
                let partition = TopicPartition::new(key.read::<Text>()?, key.read()?);
                Self::Offset(partition, decode(value)?)
            }
            key::CLASSIC => Self::Classic(decode(value)?),
            key::EPOCH => Self::Epoch(decode(value)?),
            key::MEMBER => Self::Member(key.read()?, decode(value)?),
            key::TARGET_EPOCH => Self::TargetEpoch(decode(value)?),
            key::TARGET => Self::Target(key.read()?, decode(value)?),
            key::CURRENT => Self::Current(key.read()?, decode(value)?),
            key::REGEX => Self::Regex(key.read()?, decode(value)?),
            _ if key::SHARE.contains(&kind) || key::STREAMS.contains(&kind) => {
                let has_member_id = key::UNSERVED_WITH_MEMBER_ID.contains(&kind);
                let member_id = has_member_id.then(|| key.read()).transpose()?;
                let value = value.map(Bytes::copy_from_slice);
                Self::Unserved(UnservedKey { kind, member_id }, value)
            }
            _ => return Ok(None),
        };
        Ok(Some((group_id?, record)))
    }
}

/// A record's kind and fields, for people to read. `None` for a type that is not decoded.
pub fn describe(
    stored: &crate::record::Record<'_>,
) -> Result<Option<(&'static str, serde_json::Value)>, DecodeError> {
    let stored_key = stored.key.unwrap_or_default();
    let mut reader = Reader::of_stored(stored_key, Layout::new(0, NEVER_FLEXIBLE));
    let (group_id, record) = match Record::decode(stored_key, stored.value)? {
        Some(known) => known,
        None if reader.read() == Ok(key::TOPICS) && stored.value.is_none() => {
            (reader.read()?, Record::TopicsTombstone)
        }
        None => return Ok(None),
    };
    let version = stored.value.and_then(<[u8]>::first_chunk);
    let version = version.map_or(0, |bytes| i16::from_be_bytes(*bytes));
    let member = |id: Text| Some(("member_id", id.to_string()));
    let (kind, key, value) = match record {
        Record::Offset(partition, it) => {
            let key = Some(("partition", partition.to_string()));
            ("OffsetCommit", key, it.to_json(version))
        }
        Record::Classic(it) => ("ClassicGroup", None, it.to_json(version)),
        Record::Unserved(..) => return Ok(None),
        Record::Epoch(it) => ("GroupEpoch", None, it.to_json(version)),
        Record::TopicsTombstone => ("GroupTopics", None, json!(null)),
        Record::Member(id, it) => ("Member", member(id), it.to_json(version)),
        Record::TargetEpoch(it) => ("TargetEpoch", None, it.to_json(version)),
        Record::Target(id, it) => ("TargetAssignment", member(id), it.to_json(version)),
        Record::Current(id, it) => ("CurrentAssignment", member(id), it.to_json(version)),
        Record::Regex(pattern, it) => {
            let key = Some(("pattern", pattern.to_string()));
            ("ResolvedRegex", key, it.to_json(version))
        }
    };
    let mut fields = serde_json::Map::from_iter([("group_id".to_owned(), json!(group_id))]);
    fields.extend(key.map(|(name, text)| (name.to_owned(), text.into())));
    match value {
        serde_json::Value::Object(rest) => fields.extend(rest),
        _ => fields.extend([("deleted".to_owned(), true.into())]),
    }
    Ok(Some((kind, fields.into())))
}

fn encode<V: Value>(value: &Option<V>) -> Option<Bytes> {
    let value = value.as_ref()?;
    let version = value.version_to_write();
    let mut writer = Writer::new(Layout::new(version, V::FLEXIBLE_SINCE));
    writer.write(&version);
    writer.write(value);
    Some(writer.into_plain_bytes())
}

fn decode<V: Value>(bytes: Option<&[u8]>) -> Result<Option<V>, DecodeError> {
    let Some(bytes) = bytes else { return Ok(None) };
    let (version, rest) = bytes.split_first_chunk().ok_or(DecodeError::Truncated)?;
    let version = i16::from_be_bytes(*version);
    if !(0..=V::NEWEST).contains(&version) {
        return Err(DecodeError::Invalid("its value has an unknown version"));
    }
    let layout = Layout::new(version, V::FLEXIBLE_SINCE);
    Reader::of_stored(rest, layout).read().map(Some)
}
