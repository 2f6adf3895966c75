//! The records of `__cluster_metadata`, in Kafka's format.

use bytes::Bytes;

use crate::protocol::messages::alter_client_quotas::EntityData;
use crate::protocol::messages::broker_registration::{BrokerEndpoint, BrokerFeature};
use crate::protocol::{DecodeError, Layout, Reader, Wire, Writer, wire};
use crate::record::{Batch, BatchBuilder};
use crate::types::{LeaderEpoch, Text, Timestamp, TopicId, Uuid};

const FRAME_VERSION: u32 = 1;
/// Kafka's brokers read no larger batch.
const BATCH_MAX_BYTES: usize = 8 << 20;
/// More than a batch's header, and than what surrounds a record's value.
const FRAMING_MAX_BYTES: usize = 64;
/// In a partition change: the leader stays as it is.
pub const SAME_LEADER: i32 = -2;
pub const NO_LEADER: i32 = -1;
/// A leader that was not in sync when it was elected is in this state until it says otherwise.
pub const RECOVERING: i8 = 1;

/// Record types, by the number that starts each record.
mod kind {
    pub const REGISTER_BROKER: u32 = 0;
    pub const UNREGISTER_BROKER: u32 = 1;
    pub const TOPIC: u32 = 2;
    pub const PARTITION: u32 = 3;
    pub const CONFIG: u32 = 4;
    pub const PARTITION_CHANGE: u32 = 5;
    pub const FENCE_BROKER: u32 = 7;
    pub const UNFENCE_BROKER: u32 = 8;
    pub const REMOVE_TOPIC: u32 = 9;
    pub const DELEGATION_TOKEN: u32 = 10;
    pub const SCRAM_CREDENTIAL: u32 = 11;
    pub const FEATURE_LEVEL: u32 = 12;
    pub const CLIENT_QUOTA: u32 = 14;
    pub const PRODUCER_IDS: u32 = 15;
    pub const BROKER_REGISTRATION_CHANGE: u32 = 17;
    pub const ACL: u32 = 18;
    pub const REMOVE_ACL: u32 = 19;
    pub const NO_OP: u32 = 20;
    pub const ZK_MIGRATION: u32 = 21;
    pub const REMOVE_SCRAM_CREDENTIAL: u32 = 22;
    pub const BEGIN_TRANSACTION: u32 = 23;
    pub const END_TRANSACTION: u32 = 24;
    pub const ABORT_TRANSACTION: u32 = 25;
    pub const REMOVE_DELEGATION_TOKEN: u32 = 26;
    pub const REGISTER_CONTROLLER: u32 = 27;
    pub const CLEAR_ELR: u32 = 28;
    pub const UNREGISTER_CONTROLLER: u32 = 29;
}

wire! {
    pub struct TopicRecord {
        name: Text,
        topic_id: TopicId,
    }

    pub struct RemoveTopicRecord {
        topic_id: TopicId,
    }

    pub struct PartitionRecord {
        partition_id: i32,
        topic_id: TopicId,
        replicas: Vec<i32>,
        isr: Vec<i32>,
        removing_replicas: Vec<i32>,
        adding_replicas: Vec<i32>,
        leader: i32,
        leader_recovery_state: i8 [tag 0],
        leader_epoch: LeaderEpoch,
        partition_epoch: i32,
        /// One for each replica.
        directories: Vec<Uuid> [since 1],
        eligible_leader_replicas: Option<Vec<i32>> [since 2, tag 1],
        last_known_elr: Option<Vec<i32>> [since 2, tag 2],
    }

    /// A field at its default leaves that part of the partition as it is.
    pub struct PartitionChangeRecord {
        partition_id: i32,
        topic_id: TopicId,
        isr: Option<Vec<i32>> [tag 0],
        leader: i32 [tag 1] = SAME_LEADER,
        replicas: Option<Vec<i32>> [tag 2],
        removing_replicas: Option<Vec<i32>> [tag 3],
        adding_replicas: Option<Vec<i32>> [tag 4],
        leader_recovery_state: i8 [tag 5] = -1,
        eligible_leader_replicas: Option<Vec<i32>> [since 2, tag 6],
        last_known_elr: Option<Vec<i32>> [since 2, tag 7],
        directories: Option<Vec<Uuid>> [since 1, tag 8],
    }

    /// Empties the eligible leader replicas of a topic, or with no name of all topics.
    pub struct ClearElrRecord {
        topic_name: Text,
    }

    pub struct RegisterBrokerRecord {
        broker_id: i32,
        is_migrating_zk_broker: bool [since 2],
        incarnation_id: Uuid,
        broker_epoch: i64,
        end_points: Vec<BrokerEndpoint>,
        features: Vec<BrokerFeature>,
        rack: Option<Text>,
        fenced: bool = true,
        in_controlled_shutdown: bool [since 1],
        log_dirs: Vec<Uuid> [since 3, tag 0],
        /// Those of them that take no new replicas.
        cordoned_log_dirs: Option<Vec<Uuid>> [since 4, tag 1],
    }

    pub struct UnregisterBrokerRecord {
        broker_id: i32,
        broker_epoch: i64,
    }

    pub struct BrokerRegistrationChangeRecord {
        broker_id: i32,
        broker_epoch: i64,
        /// 1 fences the broker, -1 unfences it, and 0 does neither.
        fenced: i8 [tag 0],
        /// 1 if it has begun to hand its partitions over.
        in_controlled_shutdown: i8 [since 1, tag 1],
        log_dirs: Vec<Uuid> [since 2, tag 2],
        cordoned_log_dirs: Option<Vec<Uuid>> [since 3, tag 3],
    }

    pub struct ConfigRecord {
        resource_type: i8,
        resource_name: Text,
        name: Text,
        /// `None` removes the setting.
        value: Option<Text>,
    }

    pub struct FeatureLevelRecord {
        name: Text,
        feature_level: i16,
    }

    pub struct ProducerIdsRecord {
        broker_id: i32,
        broker_epoch: i64 = -1,
        next_producer_id: i64,
    }

    pub struct UserScramCredentialRecord {
        name: Text,
        mechanism: i8,
        salt: Bytes,
        stored_key: Bytes,
        server_key: Bytes,
        iterations: i32,
    }

    pub struct RemoveUserScramCredentialRecord {
        name: Text,
        mechanism: i8,
    }

    pub struct AccessControlEntryRecord {
        id: Uuid,
        resource_type: i8,
        resource_name: Text,
        pattern_type: i8,
        principal: Text,
        host: Text,
        operation: i8,
        permission_type: i8,
    }

    pub struct RemoveAccessControlEntryRecord {
        id: Uuid,
    }

    pub struct ClientQuotaRecord {
        entity: Vec<EntityData>,
        key: Text,
        value: f64,
        remove: bool,
    }

    pub struct AbortTransactionRecord {
        reason: Option<Text> [tag 0],
    }
}

/// A record that adds to the image.
#[derive(Clone, Debug, PartialEq)]
pub enum Record {
    Topic(TopicRecord),
    RemoveTopic(RemoveTopicRecord),
    Partition(PartitionRecord),
    PartitionChange(PartitionChangeRecord),
    ClearElr(ClearElrRecord),
    RegisterBroker(RegisterBrokerRecord),
    UnregisterBroker(UnregisterBrokerRecord),
    BrokerChange(BrokerRegistrationChangeRecord),
    Config(ConfigRecord),
    FeatureLevel(FeatureLevelRecord),
    ProducerIds(ProducerIdsRecord),
    Credential(UserScramCredentialRecord),
    RemoveCredential(RemoveUserScramCredentialRecord),
    Acl(AccessControlEntryRecord),
    RemoveAcl(RemoveAccessControlEntryRecord),
    ClientQuota(ClientQuotaRecord),
    /// Undoes everything since the transaction began.
    AbortTransaction(AbortTransactionRecord),
    /// A delegation token, still encoded. Klamm keeps these for Kafka.
    Foreign(Bytes),
}

/// Anything that a log can hold. Only Kafka writes what is not a `Record`.
#[derive(Debug)]
#[expect(clippy::large_enum_variant, reason = "nearly every entry is a record")]
pub(super) enum Entry {
    Record(Record),
    BeginTransaction,
    EndTransaction,
    /// It concerns only Kafka's controllers, which work it out again when they start.
    Transient,
}

#[derive(Debug, thiserror::Error)]
pub enum EntryError {
    #[error("it is malformed: {0}")]
    Malformed(#[from] DecodeError),
    #[error("it has type {kind} version {version}, which is newer than Kafka 4.4's format")]
    Newer { kind: u32, version: u32 },
}

impl Entry {
    pub fn decode(value: &[u8]) -> Result<Self, EntryError> {
        use kind::*;

        let mut reader = Reader::of_stored(value, layout(0));
        if reader.unsigned_varint()? != FRAME_VERSION {
            return Err(DecodeError::Invalid("its frame version is not 1").into());
        }
        let (kind, version) = (reader.unsigned_varint()?, reader.unsigned_varint()?);
        reader.layout = layout(version as i16);
        let record = match (kind, version) {
            (TOPIC, 0) => Record::Topic(reader.read()?),
            (REMOVE_TOPIC, 0) => Record::RemoveTopic(reader.read()?),
            (PARTITION, 0..=2) => Record::Partition(reader.read()?),
            (PARTITION_CHANGE, 0..=2) => Record::PartitionChange(reader.read()?),
            (CLEAR_ELR, 0) => Record::ClearElr(reader.read()?),
            (REGISTER_BROKER, 0..=4) => Record::RegisterBroker(reader.read()?),
            (UNREGISTER_BROKER, 0) => Record::UnregisterBroker(reader.read()?),
            (BROKER_REGISTRATION_CHANGE, 0..=3) => Record::BrokerChange(reader.read()?),
            (FENCE_BROKER | UNFENCE_BROKER, 0) => {
                Record::BrokerChange(BrokerRegistrationChangeRecord {
                    fenced: if kind == FENCE_BROKER { 1 } else { -1 },
                    ..reader.read()?
                })
            }
            (CONFIG, 0) => Record::Config(reader.read()?),
            (FEATURE_LEVEL, 0) => Record::FeatureLevel(reader.read()?),
            (PRODUCER_IDS, 0) => Record::ProducerIds(reader.read()?),
            (ABORT_TRANSACTION, 0) => Record::AbortTransaction(reader.read()?),
            (SCRAM_CREDENTIAL, 0) => Record::Credential(reader.read()?),
            (REMOVE_SCRAM_CREDENTIAL, 0) => Record::RemoveCredential(reader.read()?),
            (ACL, 0) => Record::Acl(reader.read()?),
            (REMOVE_ACL, 0) => Record::RemoveAcl(reader.read()?),
            (CLIENT_QUOTA, 0) => Record::ClientQuota(reader.read()?),
            (DELEGATION_TOKEN | REMOVE_DELEGATION_TOKEN, 0) => {
                Record::Foreign(Bytes::copy_from_slice(value))
            }
            (BEGIN_TRANSACTION, 0) => return Ok(Self::BeginTransaction),
            (END_TRANSACTION, 0) => return Ok(Self::EndTransaction),
            (REGISTER_CONTROLLER | UNREGISTER_CONTROLLER | NO_OP | ZK_MIGRATION, 0) => {
                return Ok(Self::Transient);
            }
            _ => return Err(EntryError::Newer { kind, version }),
        };
        Ok(Self::Record(record))
    }
}

impl Record {
    /// In the oldest version that holds it, so never in one that `metadata.version` does not allow.
    /// Version 0 of a partition also leaves Kafka free to find it in any of its directories.
    pub(super) fn encode(&self) -> Bytes {
        match self {
            Self::Topic(record) => frame(kind::TOPIC, 0, record),
            Self::RemoveTopic(record) => frame(kind::REMOVE_TOPIC, 0, record),
            Self::Partition(record) => {
                let version = oldest_version([
                    (1, !record.directories.is_empty()),
                    (2, record.eligible_leaders().next().is_some()),
                    (2, record.last_known_elr.iter().flatten().next().is_some()),
                ]);
                frame(kind::PARTITION, version, record)
            }
            Self::PartitionChange(record) => {
                let version = oldest_version([
                    (1, record.directories.is_some()),
                    (2, record.eligible_leader_replicas.is_some()),
                    (2, record.last_known_elr.is_some()),
                ]);
                frame(kind::PARTITION_CHANGE, version, record)
            }
            Self::ClearElr(record) => frame(kind::CLEAR_ELR, 0, record),
            Self::RegisterBroker(record) => {
                let version = oldest_version([
                    (1, true),
                    (3, !record.log_dirs.is_empty()),
                    (4, record.cordoned_log_dirs.is_some()),
                ]);
                frame(kind::REGISTER_BROKER, version, record)
            }
            Self::UnregisterBroker(record) => frame(kind::UNREGISTER_BROKER, 0, record),
            Self::BrokerChange(record) => {
                let version = oldest_version([
                    (1, record.in_controlled_shutdown != 0),
                    (2, !record.log_dirs.is_empty()),
                    (3, record.cordoned_log_dirs.is_some()),
                ]);
                frame(kind::BROKER_REGISTRATION_CHANGE, version, record)
            }
            Self::Config(record) => frame(kind::CONFIG, 0, record),
            Self::FeatureLevel(record) => frame(kind::FEATURE_LEVEL, 0, record),
            Self::ProducerIds(record) => frame(kind::PRODUCER_IDS, 0, record),
            Self::Credential(record) => frame(kind::SCRAM_CREDENTIAL, 0, record),
            Self::RemoveCredential(record) => frame(kind::REMOVE_SCRAM_CREDENTIAL, 0, record),
            Self::Acl(record) => frame(kind::ACL, 0, record),
            Self::RemoveAcl(record) => frame(kind::REMOVE_ACL, 0, record),
            Self::ClientQuota(record) => frame(kind::CLIENT_QUOTA, 0, record),
            Self::AbortTransaction(record) => frame(kind::ABORT_TRANSACTION, 0, record),
            Self::Foreign(bytes) => bytes.clone(),
        }
    }

    #[cfg(test)]
    pub fn batch(records: &[Self], now: Timestamp) -> Batch {
        let mut builder = BatchBuilder::new(now);
        for record in records {
            builder.push(None, Some(&record.encode()));
        }
        builder.finish()
    }

    /// One batch, which is replayed whole or not at all, unless Kafka could not read so large a one.
    pub fn batches(records: &[Self], now: Timestamp) -> Vec<Batch> {
        let (mut builders, mut room_bytes) = (Vec::new(), 0);
        for value in records.iter().map(Self::encode) {
            let size_bytes = value.len() + FRAMING_MAX_BYTES;
            if size_bytes > room_bytes {
                builders.push(BatchBuilder::new(now));
                room_bytes = BATCH_MAX_BYTES - FRAMING_MAX_BYTES;
            }
            room_bytes = room_bytes.saturating_sub(size_bytes);
            let builder = builders.last_mut().expect("the first record finds no room");
            builder.push(None, Some(&value));
        }
        builders.into_iter().map(BatchBuilder::finish).collect()
    }
}

/// Takes each optional field's first version, and whether the field is in use.
fn oldest_version(fields: [(i16, bool); 3]) -> i16 {
    let used = fields.into_iter().filter(|(_, is_used)| *is_used);
    used.map(|(version, _)| version).max().unwrap_or(0)
}

/// Every metadata record is flexible.
pub(super) fn layout(version: i16) -> Layout {
    Layout::new(version, 0)
}

fn frame(kind: u32, version: i16, record: &impl Wire) -> Bytes {
    let mut writer = Writer::new(layout(version));
    for number in [FRAME_VERSION, kind, version as u32] {
        writer.unsigned_varint(number);
    }
    writer.write(record);
    writer.into_plain_bytes()
}
