//! Names the records of `__cluster_metadata`, and gives their fields, for people to read.

use serde_json::{Value, json};

use super::Record;
use super::records::{Entry, EntryError, layout};
use super::replay::{LeaderChange, Voters, control};
use crate::protocol::{DecodeError, Reader, Wire};
use crate::record;

/// By the number that starts each record. Kafka has retired the ones without a name.
const KINDS: [&str; 30] = [
    "RegisterBroker",
    "UnregisterBroker",
    "Topic",
    "Partition",
    "Config",
    "PartitionChange",
    "",
    "FenceBroker",
    "UnfenceBroker",
    "RemoveTopic",
    "DelegationToken",
    "UserScramCredential",
    "FeatureLevel",
    "",
    "ClientQuota",
    "ProducerIds",
    "",
    "BrokerRegistrationChange",
    "AccessControlEntry",
    "RemoveAccessControlEntry",
    "NoOp",
    "ZkMigrationState",
    "RemoveUserScramCredential",
    "BeginTransaction",
    "EndTransaction",
    "AbortTransaction",
    "RemoveDelegationToken",
    "RegisterController",
    "ClearElr",
    "UnregisterController",
];

type Described = Result<Option<(&'static str, Value)>, DecodeError>;

/// A record that Klamm does not act on is only named, and no salt or key is shown.
pub fn describe(record: &record::Record<'_>) -> Described {
    let value = record.value.unwrap_or_default();
    let entry = match Entry::decode(value) {
        Ok(entry) => entry,
        Err(EntryError::Malformed(error)) => return Err(error),
        Err(EntryError::Newer { .. }) => return Ok(None),
    };
    let mut frame = Reader::of_stored(value, layout(0));
    let [_, kind, version] = [(); 3].map(|()| frame.unsigned_varint());
    let version = version? as i16;
    let fields = match entry {
        Entry::Record(Record::Topic(it)) => it.to_json(version),
        Entry::Record(Record::RemoveTopic(it)) => it.to_json(version),
        Entry::Record(Record::Partition(it)) => it.to_json(version),
        Entry::Record(Record::PartitionChange(it)) => it.to_json(version),
        Entry::Record(Record::Config(it)) => it.to_json(version),
        Entry::Record(Record::FeatureLevel(it)) => it.to_json(version),
        Entry::Record(Record::ProducerIds(it)) => it.to_json(version),
        Entry::Record(Record::Credential(it)) => {
            json!({"name": it.name, "mechanism": it.mechanism, "iterations": it.iterations})
        }
        Entry::Record(Record::RemoveCredential(it)) => it.to_json(version),
        Entry::Record(Record::Acl(it)) => it.to_json(version),
        Entry::Record(Record::RemoveAcl(it)) => it.to_json(version),
        Entry::Record(Record::AbortTransaction(it)) => it.to_json(version),
        Entry::Record(Record::ClientQuota(it)) => it.to_json(version),
        Entry::Record(Record::ClearElr(it)) => it.to_json(version),
        Entry::Record(Record::RegisterBroker(it)) => it.to_json(version),
        Entry::Record(Record::UnregisterBroker(it)) => it.to_json(version),
        Entry::Record(Record::BrokerChange(it)) => it.to_json(version),
        _ => json!({}),
    };
    Ok(KINDS.get(kind? as usize).map(|name| (*name, fields)))
}

pub fn describe_control(record: &record::Record<'_>) -> Described {
    let mut key = Reader::of_stored(record.key.unwrap_or_default(), layout(0));
    let (_key_version, kind): (i16, i16) = (key.read()?, key.read()?);
    let value = |version| Reader::of_stored(record.value.unwrap_or_default(), layout(version));
    let version = value(0).read()?;
    Ok(Some(match kind {
        control::LEADER_CHANGE => {
            let change: LeaderChange = value(version).read()?;
            ("LeaderChange", change.to_json(version))
        }
        control::VOTERS => ("Voters", value(version).read::<Voters>()?.to_json(version)),
        control::SNAPSHOT_HEADER => ("SnapshotHeader", json!({})),
        control::SNAPSHOT_FOOTER => ("SnapshotFooter", json!({})),
        control::KRAFT_VERSION => ("KRaftVersion", json!({})),
        _ => return Ok(None),
    }))
}
