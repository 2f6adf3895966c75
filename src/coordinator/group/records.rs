//! The records of `__consumer_offsets`.
//!
//! A key is its type, the group id, and what tells it from its siblings. A missing value is a tombstone.

use bytes::Bytes;
use serde_json::{Value as Json, json};

use super::values::*;
use crate::protocol::messages::streams_group_heartbeat::Topology;
use crate::protocol::{DecodeError, Layout, NEVER_FLEXIBLE, Reader, Wire, Writer};
use crate::types::{Text, TopicPartition};

const LEGACY_OFFSET: i16 = 0;
const OFFSET: i16 = 1;
const TOPICS: i16 = 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum GroupType {
    Classic,
    Consumer,
    Share,
    Streams,
}

/// A row is the key's type, the group's, the variant, and its name in a dump. A record of which a group
/// has many also names the text that tells them apart.
macro_rules! records {
    ($($key:literal $group:ident $variant:ident($value:ty) $(by $by:ident)? => $title:literal;)*) => {
        #[derive(Clone, Debug, PartialEq)]
        pub enum Record {
            Offset(TopicPartition, Option<OffsetValue>),
            /// Deletes the topic list that Kafka 4.0 kept for each group.
            TopicsTombstone,
            $($variant($(records!(@text $by),)? Option<$value>),)*
        }

        impl Record {
            /// The type of group that it belongs to, and whether it has a value. `None` for an offset.
            pub fn of_membership(&self) -> Option<(GroupType, bool)> {
                match self {
                    Self::Offset(..) => None,
                    Self::TopicsTombstone => Some((GroupType::Consumer, false)),
                    $(Self::$variant(.., value) => Some((GroupType::$group, value.is_some())),)*
                }
            }

            fn parts(&self) -> (i16, Option<&Text>, Option<Bytes>) {
                match self {
                    Self::Offset(partition, value) => (OFFSET, Some(&partition.topic), encode(value)),
                    Self::TopicsTombstone => (TOPICS, None, None),
                    $(Self::$variant($($by,)? value) => ($key, None$(.or(Some($by)))?, encode(value)),)*
                }
            }

            fn read(kind: i16, key: &mut Reader, value: Option<&[u8]>) -> Result<Option<Self>, DecodeError> {
                Ok(Some(match kind {
                    LEGACY_OFFSET | OFFSET => {
                        Self::Offset(TopicPartition::new(key.read::<Text>()?, key.read()?), decode(value)?)
                    }
                    TOPICS if value.is_none() => Self::TopicsTombstone,
                    $($key => Self::$variant($(key.read::<records!(@text $by)>()?,)? decode(value)?),)*
                    _ => return Ok(None),
                }))
            }

            fn described(self, version: i16) -> (&'static str, Option<(&'static str, String)>, Json) {
                match self {
                    Self::Offset(partition, value) => {
                        ("OffsetCommit", Some(("partition", partition.to_string())), value.to_json(version))
                    }
                    Self::TopicsTombstone => ("GroupTopics", None, Json::Null),
                    $(Self::$variant($($by,)? value) => {
                        ($title, None$(.or(Some((stringify!($by), $by.to_string()))))?, value.to_json(version))
                    })*
                }
            }
        }
    };
    (@text $by:ident) => { Text };
}

records! {
    2 Classic Classic(ClassicValue) => "ClassicGroup";
    3 Consumer Epoch(EpochValue) => "GroupEpoch";
    5 Consumer Member(MemberValue) by member_id => "Member";
    6 Consumer TargetEpoch(EpochValue) => "TargetEpoch";
    7 Consumer Target(TargetValue) by member_id => "TargetAssignment";
    8 Consumer Current(CurrentValue) by member_id => "CurrentAssignment";
    16 Consumer Regex(RegexValue) by pattern => "ResolvedRegex";
    10 Share ShareMember(ShareMemberValue) by member_id => "ShareMember";
    11 Share ShareEpoch(ShareEpochValue) => "ShareGroupEpoch";
    12 Share ShareTargetEpoch(EpochValue) => "ShareTargetEpoch";
    13 Share ShareTarget(TargetValue) by member_id => "ShareTargetAssignment";
    14 Share ShareCurrent(ShareCurrentValue) by member_id => "ShareCurrentAssignment";
    15 Share SharePartitions(SharePartitionsValue) => "ShareStatePartitions";
    17 Streams StreamsEpoch(StreamsEpochValue) => "StreamsGroupEpoch";
    19 Streams StreamsMember(StreamsMemberValue) by member_id => "StreamsMember";
    20 Streams StreamsTargetEpoch(EpochValue) => "StreamsTargetEpoch";
    21 Streams StreamsTarget(StreamsTargetValue) by member_id => "StreamsTargetAssignment";
    22 Streams StreamsCurrent(StreamsCurrentValue) by member_id => "StreamsCurrentAssignment";
    23 Streams StreamsTopology(Topology) => "StreamsTopology";
}

impl Record {
    /// Whether it is the tombstone that ends a group.
    pub fn ends_group(&self) -> bool {
        matches!(
            self,
            Self::Classic(None)
                | Self::Epoch(None)
                | Self::ShareEpoch(None)
                | Self::StreamsEpoch(None)
        )
    }

    /// Returns the key and the value.
    pub fn encode(&self, group_id: &Text) -> (Bytes, Option<Bytes>) {
        let (kind, name, value) = self.parts();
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
        let (kind, group_id) = (key.read()?, key.read());
        let record = Self::read(kind, &mut key, value)?;
        record.map(|it| Ok((group_id?, it))).transpose()
    }
}

/// A record's kind and fields, for people to read. `None` for a type that is not decoded.
pub fn describe(
    stored: &crate::record::Record<'_>,
) -> Result<Option<(&'static str, Json)>, DecodeError> {
    let Some((group_id, record)) = Record::decode(stored.key.unwrap_or_default(), stored.value)?
    else {
        return Ok(None);
    };
    let version = stored.value.and_then(<[u8]>::first_chunk);
    let (kind, key, value) = record.described(version.map_or(0, |it| i16::from_be_bytes(*it)));
    let mut fields = serde_json::Map::from_iter([("group_id".to_owned(), json!(group_id))]);
    fields.extend(key.map(|(name, text)| (name.to_owned(), text.into())));
    match value {
        Json::Object(rest) => fields.extend(rest),
        _ => fields.extend([("deleted".to_owned(), true.into())]),
    }
    Ok(Some((kind, fields.into())))
}
