//! A transactional producer, under either protocol.

use std::collections::{BTreeMap, HashMap};

use futures_util::future::join_all;

use super::{Client, TIMEOUT_MS, Target};
use crate::actors::system_time;
use crate::network::ClientError;
use crate::protocol::messages::add_partitions_to_txn::{
    AddPartitionsToTxnRequest, AddPartitionsToTxnTopic,
};
use crate::protocol::messages::end_txn::EndTxnRequest;
use crate::protocol::messages::init_producer_id::InitProducerIdRequest;
use crate::protocol::messages::produce::{
    PartitionProduceData, ProduceRequest, ProduceResponse, TopicProduceData,
};
use crate::protocol::{Records, Request};
use crate::record::{Batch, BatchBuilder, Compression};
use crate::types::{ErrorCode, Offset, Producer, Text, TopicPartition, TxnProtocol, TxnResult};

/// Kafka's default `transaction.timeout.ms`.
const TRANSACTION_TIMEOUT_MS: i32 = 60_000;

pub type Write = (TopicPartition, Batch);

pub struct TxnProducer {
    pub client: Client,
    pub transactional_id: Text,
    pub timeout_ms: i32,
    pub identity: Producer,
    pub compression: Compression,
    next_sequences: HashMap<TopicPartition, i32>,
}

impl TxnProducer {
    pub fn new(client: Client, transactional_id: &str) -> Self {
        Self {
            client,
            transactional_id: transactional_id.into(),
            timeout_ms: TRANSACTION_TIMEOUT_MS,
            identity: Producer::NONE,
            compression: Compression::None,
            next_sequences: HashMap::new(),
        }
    }

    pub fn coordinator(&self) -> Target {
        Target::TxnCoordinator(self.transactional_id.clone())
    }

    /// Starts a new incarnation, which aborts whatever the last one left open.
    pub async fn init(&mut self) -> Result<(), ClientError> {
        let request = InitProducerIdRequest {
            transactional_id: Some(self.transactional_id.clone()),
            transaction_timeout_ms: self.timeout_ms,
            ..InitProducerIdRequest::default()
        };
        let reply = self.client.call(&self.coordinator(), &request).await?;
        self.take_identity(Producer::new(reply.producer_id, reply.producer_epoch));
        Ok(())
    }

    fn take_identity(&mut self, identity: Producer) {
        self.identity = identity;
        self.next_sequences.clear();
    }

    /// Only V1 needs this; under V2 a write adds its own partition.
    pub async fn add_partitions(&self, partitions: &[TopicPartition]) -> Result<(), ClientError> {
        let topics = by_topic(partitions.iter().map(|it| (it, it.index)));
        let topics = topics.map(|(name, partitions)| AddPartitionsToTxnTopic { name, partitions });
        let request = AddPartitionsToTxnRequest {
            v3_and_below_transactional_id: self.transactional_id.clone(),
            v3_and_below_producer_id: self.identity.id,
            v3_and_below_producer_epoch: self.identity.epoch,
            v3_and_below_topics: topics.collect(),
            ..AddPartitionsToTxnRequest::default()
        };
        let reply = self.client.call(&self.coordinator(), &request).await;
        reply.map(drop)
    }

    /// Gives the records that `fill` pushes the partition's next sequence numbers.
    pub fn batch(
        &mut self,
        partition: &TopicPartition,
        fill: impl FnOnce(&mut BatchBuilder),
    ) -> Write {
        let sequence = self.next_sequences.entry(partition.clone()).or_default();
        let builder = BatchBuilder::new(system_time()).compression(self.compression);
        let mut builder = builder.transactional().producer(self.identity, *sequence);
        fill(&mut builder);
        let batch = builder.finish();
        *sequence = batch.header.last_sequence().wrapping_add(1) & i32::MAX;
        (partition.clone(), batch)
    }

    /// Sends at most one batch for each partition, in one request for each leader, and resends
    /// those that fail for a passing reason. Returns the offsets at which they begin.
    pub async fn send(
        &self,
        writes: &[Write],
    ) -> Result<HashMap<TopicPartition, Offset>, ClientError> {
        let mut offsets = HashMap::new();
        let attempt = async || {
            let mut by_leader: BTreeMap<String, Vec<&Write>> = BTreeMap::new();
            for write in writes.iter().filter(|it| !offsets.contains_key(&it.0)) {
                let leader = self.client.locate(&Target::Leader(write.0.clone())).await?;
                by_leader.entry(leader).or_default().push(write);
            }
            let sending = by_leader.iter().map(async |(leader, writes)| {
                self.client.send(leader, &self.request(writes)).await
            });
            let replies = join_all(sending).await.into_iter();
            let outcomes = replies.map(|reply| note_offsets(reply?, &mut offsets));
            outcomes.collect::<Vec<_>>().into_iter().collect()
        };
        let () = self.client.retrying(attempt).await?;
        match writes.iter().find(|it| !offsets.contains_key(&it.0)) {
            Some((partition, _)) => Err(ClientError::Fatal(format!(
                "the reply to Produce leaves out {partition}"
            ))),
            None => Ok(offsets),
        }
    }

    fn request(&self, writes: &[&Write]) -> ProduceRequest {
        let data = writes.iter().map(|(partition, batch)| {
            let (index, records) = (partition.index, Records::Bytes(batch.to_bytes()));
            (partition, PartitionProduceData { index, records })
        });
        let topics = by_topic(data).map(|(name, partition_data)| TopicProduceData {
            name,
            partition_data,
            ..TopicProduceData::default()
        });
        ProduceRequest {
            transactional_id: Some(self.transactional_id.clone()),
            acks: -1,
            timeout_ms: TIMEOUT_MS,
            topic_data: topics.collect(),
        }
    }

    pub fn end_request(&self, result: TxnResult) -> EndTxnRequest {
        EndTxnRequest {
            transactional_id: self.transactional_id.clone(),
            producer_id: self.identity.id,
            producer_epoch: self.identity.epoch,
            committed: result == TxnResult::Commit,
        }
    }

    pub async fn end(&mut self, result: TxnResult) -> Result<(), ClientError> {
        let request = self.end_request(result);
        let reply = self.client.call(&self.coordinator(), &request).await?;
        if self.client.protocol == TxnProtocol::V2 {
            self.take_identity(Producer::new(reply.producer_id, reply.producer_epoch));
        }
        Ok(())
    }
}

pub fn parse_compression(name: &str) -> Result<Compression, &'static str> {
    let mut all = Compression::ALL.into_iter();
    all.find(|it| format!("{it:?}").eq_ignore_ascii_case(name.trim()))
        .ok_or("expected none, gzip, snappy, lz4 or zstd")
}

fn note_offsets(
    reply: ProduceResponse,
    offsets: &mut HashMap<TopicPartition, Offset>,
) -> Result<(), ClientError> {
    let mut outcome = Ok(());
    for topic in reply.responses {
        for partition in topic.partition_responses {
            let name = TopicPartition::new(topic.name.clone(), partition.index);
            match partition.error_code {
                ErrorCode::NONE | ErrorCode::DUPLICATE_SEQUENCE_NUMBER => {
                    offsets.insert(name, partition.base_offset);
                }
                code => outcome = Err(ClientError::Refused(ProduceRequest::KEY, code)),
            }
        }
    }
    outcome
}

fn by_topic<'a, T>(
    items: impl Iterator<Item = (&'a TopicPartition, T)>,
) -> impl Iterator<Item = (Text, Vec<T>)> {
    let mut topics: BTreeMap<Text, Vec<T>> = BTreeMap::new();
    for (partition, item) in items {
        (topics.entry(partition.topic.clone()).or_default()).push(item);
    }
    topics.into_iter()
}
