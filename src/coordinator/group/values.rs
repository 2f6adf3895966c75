//! The values of the records of `__consumer_offsets`, in Kafka's formats. Each follows its version.

use bytes::Bytes;

use crate::protocol::messages::consumer_group_describe::TopicPartitions as NamedPartitions;
use crate::protocol::messages::join_group::JoinGroupRequestProtocol;
use crate::protocol::messages::streams_group_heartbeat::{Endpoint, KeyValue, Topology};
use crate::protocol::{DecodeError, Layout, Reader, Shape, Wire, Writer, wire};
use crate::types::{LeaderEpoch, Offset, Text, Timestamp, TopicId};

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
        /// Kafka takes a missing tag for an empty struct, so even none is written.
        is_classic: IfClassic [tag 0] = IfClassic(Some(ClassicMetadata::default())),
    }

    pub struct ClassicMetadata {
        session_timeout_ms: i32,
        supported_protocols: Vec<JoinGroupRequestProtocol>,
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

    pub struct ShareEpochValue {
        epoch: i32,
        /// Klamm writes 0, after which Kafka raises the epoch once.
        metadata_hash: i64,
    }

    pub struct ShareMemberValue {
        rack_id: Option<Text>,
        client_id: Text,
        client_host: Text,
        subscribed_topic_names: Vec<Text>,
    }

    pub struct ShareCurrentValue {
        member_epoch: i32,
        previous_member_epoch: i32,
        state: i8,
        assigned_partitions: Vec<PartitionsValue>,
    }

    pub struct SharePartitionsValue {
        initializing_topics: Vec<NamedPartitions>,
        initialized_topics: Vec<NamedPartitions>,
        deleting_topics: Vec<NamedTopic>,
    }

    pub struct NamedTopic {
        topic_id: TopicId,
        topic_name: Text,
    }

    pub struct StreamsEpochValue {
        epoch: i32,
        metadata_hash: i64,
        validated_topology_epoch: i32 [tag 0] = -1,
        last_assignment_configs: Option<Vec<KeyValue>> [tag 1],
    }

    pub struct StreamsMemberValue {
        instance_id: Option<Text>,
        rack_id: Option<Text>,
        client_id: Text,
        client_host: Text,
        rebalance_timeout_ms: i32 = -1,
        topology_epoch: i32,
        process_id: Text,
        user_endpoint: Option<Endpoint>,
        client_tags: Vec<KeyValue>,
    }

    pub struct StreamsTargetValue {
        active_tasks: Vec<TasksValue>,
        standby_tasks: Vec<TasksValue>,
        warmup_tasks: Vec<TasksValue>,
    }

    pub struct StreamsCurrentValue {
        member_epoch: i32,
        previous_member_epoch: i32,
        state: i8,
        active_tasks: Vec<TasksValue>,
        standby_tasks: Vec<TasksValue>,
        warmup_tasks: Vec<TasksValue>,
        active_tasks_pending_revocation: Vec<TasksValue>,
        standby_tasks_pending_revocation: Vec<TasksValue>,
        warmup_tasks_pending_revocation: Vec<TasksValue>,
    }

    pub struct TasksValue {
        subtopology_id: Text,
        partitions: Vec<i32>,
        /// Only for a member's active tasks.
        assignment_epochs: Option<Vec<i32>> [tag 0],
    }
}

/// What a KIP-848 group keeps of a member that speaks the classic protocol.
#[derive(Clone, Debug, PartialEq)]
pub struct IfClassic(pub Option<ClassicMetadata>);

impl MemberValue {
    pub fn classic(&self) -> Option<&ClassicMetadata> {
        (self.is_classic.0.as_ref()).filter(|it| !it.supported_protocols.is_empty())
    }
}

/// In a tagged field, 0 and not -1 stands for no struct.
impl Wire for IfClassic {
    fn decode(reader: &mut Reader) -> Result<Self, DecodeError> {
        let is_there: bool = reader.read()?;
        is_there.then(|| reader.read()).transpose().map(Self)
    }

    fn encode(&self, writer: &mut Writer) {
        writer.write(&self.0.is_some());
        self.0.iter().for_each(|it| writer.write(it));
    }

    fn to_json(&self, _version: i16) -> serde_json::Value {
        self.0.is_some().into()
    }

    fn shape() -> Shape {
        Shape::Nullable(ClassicMetadata::shape)
    }
}

#[cfg(test)]
impl crate::protocol::testing::Arbitrary for IfClassic {
    fn arbitrary(rng: &mut fastrand::Rng, layout: Layout) -> Self {
        Self(Option::arbitrary(rng, layout))
    }
}

/// A value's versions.
pub trait Value: Wire {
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
impl Value for ShareEpochValue {}
impl Value for ShareMemberValue {}
impl Value for ShareCurrentValue {}
impl Value for SharePartitionsValue {}
impl Value for StreamsEpochValue {}
impl Value for StreamsMemberValue {}
impl Value for StreamsTargetValue {}
impl Value for StreamsCurrentValue {}
impl Value for Topology {}

pub fn encode<V: Value>(value: &Option<V>) -> Option<Bytes> {
    let value = value.as_ref()?;
    let version = value.version_to_write();
    let mut writer = Writer::new(Layout::new(version, V::FLEXIBLE_SINCE));
    writer.write(&version);
    writer.write(value);
    Some(writer.into_plain_bytes())
}

pub fn decode<V: Value>(bytes: Option<&[u8]>) -> Result<Option<V>, DecodeError> {
    let Some(bytes) = bytes else { return Ok(None) };
    let (version, rest) = bytes.split_first_chunk().ok_or(DecodeError::Truncated)?;
    let version = i16::from_be_bytes(*version);
    if !(0..=V::NEWEST).contains(&version) {
        return Err(DecodeError::Invalid("its value has an unknown version"));
    }
    let layout = Layout::new(version, V::FLEXIBLE_SINCE);
    Reader::of_stored(rest, layout).read().map(Some)
}
