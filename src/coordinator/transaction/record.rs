//! The records of `__transaction_state`.

use std::sync::Arc;

use serde_json::{Value, json};

use super::metadata::TransactionMetadata;
use crate::coordinator::runtime::ReplayError;
use crate::protocol::{DecodeError, Layout, NEVER_FLEXIBLE, Reader, Wire, Writer, wire};
use crate::record::{Batch, BatchBuilder, BatchError, Record};
use crate::types::{
    Producer, ProducerEpoch, ProducerId, Text, Timestamp, TopicPartition, TxnProtocol, TxnState,
};

const KEY_VERSION: i16 = 0;
const VALUE_VERSION: i16 = 1;
const VALUE_FLEXIBLE_SINCE: i16 = 1;

wire! {
    pub struct TransactionLogValue {
        producer_id: ProducerId,
        previous_producer_id: ProducerId [since 1, tag 0] = ProducerId::NONE,
        next_producer_id: ProducerId [since 1, tag 1] = ProducerId::NONE,
        producer_epoch: ProducerEpoch,
        transaction_timeout_ms: i32,
        transaction_status: i8,
        transaction_partitions: Option<Vec<PartitionsSchema>>,
        transaction_last_update_timestamp_ms: Timestamp,
        transaction_start_timestamp_ms: Timestamp,
        client_transaction_version: i16 [since 1, tag 2],
    }

    pub struct PartitionsSchema {
        topic: Text,
        partition_ids: Vec<i32>,
    }
}

/// A dead id is written as a tombstone.
pub fn encode(id: &Text, transaction: &TransactionMetadata, now: Timestamp) -> Batch {
    let mut key = Writer::new(Layout::new(KEY_VERSION, NEVER_FLEXIBLE));
    key.write(&KEY_VERSION);
    key.write(id);
    let value = (transaction.state != TxnState::Dead).then(|| {
        let mut value = Writer::new(Layout::new(VALUE_VERSION, VALUE_FLEXIBLE_SINCE));
        value.write(&VALUE_VERSION);
        value.write(&to_value(transaction));
        value.into_plain_bytes()
    });
    let mut builder = BatchBuilder::new(now);
    builder.push(Some(&key.into_plain_bytes()), value.as_deref());
    builder.finish()
}

/// Each record's id, and its state unless it is a tombstone.
pub fn decode(batch: &Batch) -> Result<Vec<(Text, Option<TransactionMetadata>)>, ReplayError> {
    if batch.header.is_control() {
        return Ok(Vec::new());
    }
    let data = batch.decompress(usize::MAX)?;
    let decode = |record: Result<Record<'_>, BatchError>| {
        let record = record?;
        decode_record(&record).map_err(|error| ReplayError::Record(record.offset, error))
    };
    data.records().map(decode).collect()
}

fn decode_record(record: &Record<'_>) -> Result<(Text, Option<TransactionMetadata>), DecodeError> {
    let (id, value) = read_record(record)?;
    let transaction = value.map(|(_, value)| from_value(value)).transpose()?;
    Ok((id, transaction.filter(|it| it.state != TxnState::Dead)))
}

/// A record's kind and fields, for people to read.
pub fn describe(record: &Record<'_>) -> Result<(&'static str, Value), DecodeError> {
    let (id, value) = read_record(record)?;
    let mut fields = json!({"transactional_id": id, "state": null});
    if let Some((version, value)) = value {
        let stored = value.to_json(version);
        let state = TxnState::ALL.get(value.transaction_status as usize);
        fields["state"] = state.map_or("Unknown", |state| state.name()).into();
        for (name, field) in stored.as_object().into_iter().flatten() {
            fields[name] = field.clone();
        }
    }
    Ok(("Transaction", fields))
}

type VersionedValue = (i16, TransactionLogValue);

fn read_record(record: &Record<'_>) -> Result<(Text, Option<VersionedValue>), DecodeError> {
    const UNKNOWN_VERSION: DecodeError = DecodeError::Invalid("its version is unknown");
    let plain = Layout::new(KEY_VERSION, NEVER_FLEXIBLE);
    let mut key = Reader::of_stored(record.key.unwrap_or_default(), plain);
    if key.read::<i16>()? != KEY_VERSION {
        return Err(UNKNOWN_VERSION);
    }
    let value = record.value.map(|value| {
        let mut value = Reader::of_stored(value, plain);
        value.layout = Layout::new(value.read()?, VALUE_FLEXIBLE_SINCE);
        match value.layout.version {
            version @ 0..=VALUE_VERSION => Ok((version, value.read()?)),
            _ => Err(UNKNOWN_VERSION),
        }
    });
    Ok((key.read()?, value.transpose()?))
}

fn to_value(transaction: &TransactionMetadata) -> TransactionLogValue {
    let mut topics: Vec<PartitionsSchema> = Vec::new();
    for partition in transaction.partitions.iter() {
        match topics.last_mut().filter(|it| it.topic == partition.topic) {
            Some(topic) => topic.partition_ids.push(partition.index),
            None => topics.push(PartitionsSchema {
                topic: partition.topic.clone(),
                partition_ids: vec![partition.index],
            }),
        }
    }
    TransactionLogValue {
        producer_id: transaction.producer.id,
        previous_producer_id: transaction.previous_producer_id,
        next_producer_id: transaction.next_producer_id,
        producer_epoch: transaction.producer.epoch,
        transaction_timeout_ms: transaction.timeout_ms,
        transaction_status: transaction.state as i8,
        transaction_partitions: (transaction.state != TxnState::Empty).then_some(topics),
        transaction_last_update_timestamp_ms: transaction.updated,
        transaction_start_timestamp_ms: transaction.started,
        client_transaction_version: match transaction.protocol {
            TxnProtocol::V1 => 0,
            TxnProtocol::V2 => 2,
        },
    }
}

fn from_value(value: TransactionLogValue) -> Result<TransactionMetadata, DecodeError> {
    let state = TxnState::ALL.get(value.transaction_status as usize);
    let topics = value.transaction_partitions.into_iter().flatten();
    let partitions = topics.flat_map(|schema| {
        let indexes = schema.partition_ids.into_iter();
        indexes.map(move |index| TopicPartition::new(schema.topic.clone(), index))
    });
    let mut transaction = TransactionMetadata {
        state: *state.ok_or(DecodeError::Invalid("its state is unknown"))?,
        producer: Producer::new(value.producer_id, value.producer_epoch),
        previous_producer_id: value.previous_producer_id,
        next_producer_id: value.next_producer_id,
        protocol: TxnProtocol::from_level(value.client_transaction_version),
        partitions: Arc::new(partitions.collect()),
        timeout_ms: value.transaction_timeout_ms,
        started: value.transaction_start_timestamp_ms,
        updated: value.transaction_last_update_timestamp_ms,
        ..TransactionMetadata::unused()
    };
    infer_unlogged(&mut transaction);
    Ok(transaction)
}

/// Kafka's record has no field for the last epoch or for who aborted. Both mostly follow from the
/// rest, which lets a producer that timed out recover after a restart too.
fn infer_unlogged(transaction: &mut TransactionMetadata) {
    use TxnState::{CompleteAbort, Empty, Ongoing, PrepareAbort};
    transaction.was_forced = matches!(transaction.state, PrepareAbort | CompleteAbort)
        && transaction.updated >= transaction.times_out_at();
    let was_bumped = transaction.protocol == TxnProtocol::V2;
    if was_bumped && !matches!(transaction.state, Empty | Ongoing) {
        transaction.last_epoch = match transaction.producer.epoch.0 {
            0 => ProducerEpoch::LAST,
            epoch => ProducerEpoch(epoch - 1),
        };
    }
}
