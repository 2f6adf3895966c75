//! What a producer and a consumer do, as short calls on a `Sim`.

use std::collections::BTreeSet;

use bytes::Bytes;

use super::Sim;
use crate::protocol::Records;
use crate::protocol::messages::add_partitions_to_txn::*;
use crate::protocol::messages::create_topics::*;
use crate::protocol::messages::delete_topics::*;
use crate::protocol::messages::end_txn::*;
use crate::protocol::messages::fetch::*;
use crate::protocol::messages::init_producer_id::*;
use crate::protocol::messages::list_offsets::*;
use crate::protocol::messages::produce::*;
use crate::record::{Batch, BatchBuilder};
use crate::types::{
    ErrorCode, Isolation, Offset, Producer, Text, Timestamp, TxnProtocol, TxnResult,
};

pub const TIMEOUT_MS: i32 = 10_000;

/// A topic's name and a partition's index.
pub type At<'a> = (&'a str, i32);

/// A transactional producer. Cloning one makes a zombie, or a delayed request.
#[derive(Clone, Debug)]
pub struct Writer {
    pub id: Text,
    pub producer: Producer,
    pub protocol: TxnProtocol,
    pub sequences: std::collections::BTreeMap<(String, i32), i32>,
}

pub fn batch_of(builder: BatchBuilder, values: &[&str]) -> Batch {
    let mut builder = builder;
    for value in values {
        builder.push(None, Some(value.as_bytes()));
    }
    builder.finish()
}

pub fn produce_request(
    id: Option<&Text>,
    (topic, index): At<'_>,
    records: Bytes,
) -> ProduceRequest {
    let records = Records::Bytes(records);
    ProduceRequest {
        transactional_id: id.cloned(),
        acks: -1,
        timeout_ms: 1000,
        topic_data: vec![TopicProduceData {
            name: topic.into(),
            partition_data: vec![PartitionProduceData { index, records }],
            ..Default::default()
        }],
    }
}

pub fn fetch_request(from: &[(At<'_>, i64)], isolation: Isolation) -> FetchRequest {
    let of_topic = |((topic, partition), offset): &(At<'_>, i64)| FetchTopic {
        topic: (*topic).into(),
        partitions: vec![FetchPartition {
            partition: *partition,
            fetch_offset: Offset(*offset),
            partition_max_bytes: i32::MAX,
            ..Default::default()
        }],
        ..Default::default()
    };
    FetchRequest {
        min_bytes: 1,
        isolation_level: (isolation == Isolation::ReadCommitted).into(),
        topics: from.iter().map(of_topic).collect(),
        ..Default::default()
    }
}

/// The whole batches among fetched bytes.
pub fn batches(data: &PartitionData) -> Vec<Batch> {
    let mut bytes = data.records.clone().into_received();
    std::iter::from_fn(|| Batch::split_from(&mut bytes).ok()).collect()
}

/// The offsets and values that a consumer would deliver, filtered by the aborted list as Java does.
pub fn delivered(data: &PartitionData) -> Vec<(Offset, String)> {
    let mut announced = data.aborted_transactions.clone().unwrap_or_default();
    let mut aborting = BTreeSet::new();
    let mut values = Vec::new();
    for batch in batches(data) {
        let header = &batch.header;
        let begun = announced.extract_if(.., |it| it.first_offset <= header.last_offset());
        aborting.extend(begun.map(|it| it.producer_id));
        if let Some((TxnResult::Abort, _)) = batch.marker() {
            aborting.remove(&header.producer.id);
        }
        if header.is_control()
            || header.is_transactional() && aborting.contains(&header.producer.id)
        {
            continue;
        }
        for record in batch.decompress(usize::MAX).unwrap().records() {
            let record = record.unwrap();
            let value = String::from_utf8_lossy(record.value.unwrap_or_default());
            values.push((record.offset, value.into_owned()));
        }
    }
    values
}

impl Sim {
    pub fn create_topic(&self, name: &str, num_partitions: i32, settings: &[(&str, &str)]) {
        let setting = |(name, value): &(&str, &str)| CreatableTopicConfig {
            name: (*name).into(),
            value: Some((*value).into()),
        };
        let topics = vec![CreatableTopic {
            name: name.into(),
            num_partitions,
            replication_factor: 1,
            configs: settings.iter().map(setting).collect(),
            ..Default::default()
        }];
        let request = CreateTopicsRequest {
            topics,
            ..Default::default()
        };
        let result = self.call(7, request).topics.remove(0);
        assert_eq!(result.error_code, ErrorCode::NONE, "{result:?}");
    }

    pub fn delete_topic(&self, name: &str) {
        let request = DeleteTopicsRequest {
            topic_names: vec![name.into()],
            ..Default::default()
        };
        assert_eq!(
            self.call(5, request).responses[0].error_code,
            ErrorCode::NONE
        );
    }

    pub fn produce_at(&self, version: i16, request: ProduceRequest) -> PartitionProduceResponse {
        let mut response = self.call(version, request);
        response.responses.remove(0).partition_responses.remove(0)
    }

    pub fn produce(&self, at: At<'_>, batch: &Batch) -> Result<Offset, ErrorCode> {
        let result = self.produce_at(9, produce_request(None, at, batch.to_bytes()));
        unless_error(result.error_code, result.base_offset)
    }

    pub fn produce_values(&self, at: At<'_>, values: &[&str]) -> Offset {
        let batch = batch_of(BatchBuilder::new(self.now()), values);
        self.produce(at, &batch).unwrap()
    }

    pub fn fetch(&self, at: At<'_>, offset: i64, isolation: Isolation) -> PartitionData {
        let mut response = self.call(12, fetch_request(&[(at, offset)], isolation));
        response.responses.remove(0).partitions.remove(0)
    }

    /// Lets the broker finish its work, then reads from `offset` to the end.
    pub fn read_from(&self, at: At<'_>, mut offset: i64, isolation: Isolation) -> Vec<String> {
        self.advance(0);
        let mut values = Vec::new();
        loop {
            let data = self.fetch(at, offset, isolation);
            assert_eq!(data.error_code, ErrorCode::NONE);
            let wanted = delivered(&data).into_iter().filter(|it| it.0.0 >= offset);
            values.extend(wanted.map(|(_, value)| value));
            match batches(&data).last() {
                Some(last) => offset = last.header.next_offset().0,
                None => return values,
            }
        }
    }

    pub fn read_committed(&self, at: At<'_>) -> Vec<String> {
        self.read_from(at, 0, Isolation::ReadCommitted)
    }

    /// Whether every transaction in the partition has ended, once the broker has finished its work.
    pub fn is_stable(&self, at: At<'_>) -> bool {
        self.advance(0);
        let end = |isolation| self.list_offset(at, Timestamp(-1), isolation).offset;
        end(Isolation::ReadCommitted) == end(Isolation::ReadUncommitted)
    }

    pub fn list_offset(
        &self,
        (topic, partition_index): At<'_>,
        timestamp: Timestamp,
        isolation: Isolation,
    ) -> ListOffsetsPartitionResponse {
        let partitions = vec![ListOffsetsPartition {
            partition_index,
            timestamp,
            ..Default::default()
        }];
        let name = topic.into();
        let request = ListOffsetsRequest {
            replica_id: -1,
            isolation_level: (isolation == Isolation::ReadCommitted).into(),
            topics: vec![ListOffsetsTopic { name, partitions }],
            ..Default::default()
        };
        self.call(11, request).topics.remove(0).partitions.remove(0)
    }

    pub fn init_producer(&self, id: Option<&str>, claim: Producer) -> Result<Producer, ErrorCode> {
        let response = self.call(5, init_request(id, claim));
        let producer = Producer::new(response.producer_id, response.producer_epoch);
        unless_error(response.error_code, producer)
    }

    pub fn writer(&self, id: &str, protocol: TxnProtocol) -> Writer {
        Writer {
            id: id.into(),
            producer: self.init_producer(Some(id), Producer::NONE).unwrap(),
            protocol,
            sequences: Default::default(),
        }
    }
}

pub fn init_request(id: Option<&str>, claim: Producer) -> InitProducerIdRequest {
    InitProducerIdRequest {
        transactional_id: id.map(Into::into),
        transaction_timeout_ms: TIMEOUT_MS,
        producer_id: claim.id,
        producer_epoch: claim.epoch,
    }
}

impl Writer {
    pub fn add_request(&self, (topic, index): At<'_>) -> AddPartitionsToTxnRequest {
        AddPartitionsToTxnRequest {
            v3_and_below_transactional_id: self.id.clone(),
            v3_and_below_producer_id: self.producer.id,
            v3_and_below_producer_epoch: self.producer.epoch,
            v3_and_below_topics: vec![AddPartitionsToTxnTopic {
                name: topic.into(),
                partitions: vec![index],
                ..Default::default()
            }],
            ..Default::default()
        }
    }

    pub fn add_at(&self, sim: &Sim, version: i16, at: At<'_>) -> ErrorCode {
        let topics = sim
            .call(version, self.add_request(at))
            .results_by_topic_v3_and_below;
        topics[0].results_by_partition[0].partition_error_code
    }

    /// The next batch for the partition, without adding the partition or counting the batch as sent.
    pub fn produce_request(&self, sim: &Sim, at: At<'_>, value: &str) -> ProduceRequest {
        self.produce_request_at(sim.now(), at, value)
    }

    pub fn produce_request_at(&self, now: Timestamp, at: At<'_>, value: &str) -> ProduceRequest {
        let sequence = self.sequences.get(&(at.0.into(), at.1)).copied();
        let builder = BatchBuilder::new(now).producer(self.producer, sequence.unwrap_or(0));
        let batch = batch_of(builder.transactional(), &[value]);
        produce_request(Some(&self.id), at, batch.to_bytes())
    }

    pub fn write(&mut self, sim: &Sim, at: At<'_>, value: &str) -> Result<Offset, ErrorCode> {
        self.write_in_cluster(sim, sim, at, value)
    }

    pub fn write_in_cluster(
        &mut self,
        coordinator: &Sim,
        leader: &Sim,
        at: At<'_>,
        value: &str,
    ) -> Result<Offset, ErrorCode> {
        if self.protocol == TxnProtocol::V1 {
            unless_error(self.add_at(coordinator, 3, at), ())?;
        }
        let request = self.produce_request(leader, at, value);
        let result = leader.produce_at(self.version(10, 12), request);
        let offset = unless_error(result.error_code, result.base_offset)?;
        *self.sequences.entry((at.0.into(), at.1)).or_default() += 1;
        Ok(offset)
    }

    pub fn end_request(&self, result: TxnResult) -> EndTxnRequest {
        EndTxnRequest {
            transactional_id: self.id.clone(),
            producer_id: self.producer.id,
            producer_epoch: self.producer.epoch,
            committed: result == TxnResult::Commit,
        }
    }

    pub fn end(&mut self, sim: &Sim, result: TxnResult) -> Result<(), ErrorCode> {
        let response = sim.call(self.version(4, 5), self.end_request(result));
        unless_error(response.error_code, ())?;
        if self.protocol == TxnProtocol::V2 {
            self.continue_as(Producer::new(response.producer_id, response.producer_epoch));
        }
        Ok(())
    }

    /// KIP-360: asks for a new epoch, showing the old one.
    pub fn recover(&mut self, sim: &Sim) -> Result<(), ErrorCode> {
        let producer = sim.init_producer(Some(&self.id), self.producer)?;
        self.continue_as(producer);
        Ok(())
    }

    pub fn continue_as(&mut self, producer: Producer) {
        self.producer = producer;
        self.sequences.clear();
    }

    pub fn version(&self, under_v1: i16, under_v2: i16) -> i16 {
        match self.protocol {
            TxnProtocol::V1 => under_v1,
            TxnProtocol::V2 => under_v2,
        }
    }
}

pub fn unless_error<T>(code: ErrorCode, value: T) -> Result<T, ErrorCode> {
    if code.is_error() {
        Err(code)
    } else {
        Ok(value)
    }
}
