//! A producer: transactional under either protocol, or only idempotent.

use std::collections::{HashMap, HashSet};

use futures_util::future::join_all;

use super::{Client, TIMEOUT_MS, Target, by_topic};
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
use crate::types::{
    ApiError, ApiResult, ErrorCode, Offset, Producer, Text, TopicPartition, TxnProtocol, TxnResult,
};

/// Kafka's default `transaction.timeout.ms`.
const TRANSACTION_TIMEOUT_MS: i32 = 60_000;

pub type Write = (TopicPartition, Batch);
/// For each partition, the offset at which its batch begins.
type Outcomes = HashMap<TopicPartition, ApiResult<Offset>>;

pub struct TxnProducer {
    pub client: Client,
    pub transactional_id: Text,
    pub timeout_ms: i32,
    pub identity: Producer,
    pub compression: Compression,
    next_sequences: HashMap<TopicPartition, i32>,
    /// What `prepare_writes` has added to the open transaction.
    added: HashSet<TopicPartition>,
}

impl TxnProducer {
    /// With an empty id, which no transaction may have, the producer is only idempotent.
    pub fn new(client: Client, transactional_id: &str) -> Self {
        Self {
            client,
            transactional_id: transactional_id.into(),
            timeout_ms: TRANSACTION_TIMEOUT_MS,
            identity: Producer::NONE,
            compression: Compression::None,
            next_sequences: HashMap::new(),
            added: HashSet::new(),
        }
    }

    pub fn is_transactional(&self) -> bool {
        !self.transactional_id.is_empty()
    }

    pub fn coordinator(&self) -> Target {
        match self.is_transactional() {
            true => Target::TxnCoordinator(self.transactional_id.clone()),
            false => Target::Any,
        }
    }

    /// Starts a new incarnation, which aborts whatever the last one left open.
    pub async fn init(&mut self) -> Result<(), ClientError> {
        let request = InitProducerIdRequest {
            transactional_id: self
                .is_transactional()
                .then(|| self.transactional_id.clone()),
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
        self.added.clear();
    }

    /// Only V1 needs this; under V2 a write adds its own partition.
    pub async fn add_partitions(&self, partitions: &[TopicPartition]) -> Result<(), ClientError> {
        let topics = by_topic(partitions.iter().map(|it| (it, it.index)));
        let topics = topics.map(|(name, partitions)| AddPartitionsToTxnTopic {
            name,
            partitions,
            ..Default::default()
        });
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

    /// Does under either protocol what must come before a write to these partitions.
    pub async fn prepare_writes(
        &mut self,
        partitions: &[TopicPartition],
    ) -> Result<(), ClientError> {
        let mut new = partitions.to_vec();
        new.retain(|it| !self.added.contains(it));
        if self.is_transactional() && self.client.protocol == TxnProtocol::V1 && !new.is_empty() {
            self.add_partitions(&new).await?;
            self.added.extend(new);
        }
        Ok(())
    }

    /// Gives the records that `fill` pushes the partition's next sequence numbers.
    pub fn batch(
        &mut self,
        partition: &TopicPartition,
        fill: impl FnOnce(&mut BatchBuilder),
    ) -> Write {
        let mut builder = BatchBuilder::new(system_time()).compression(self.compression);
        if self.is_transactional() {
            builder = builder.transactional();
        }
        let sequence = self.next_sequences.entry(partition.clone()).or_default();
        let mut builder = builder.producer(self.identity, *sequence);
        fill(&mut builder);
        let batch = builder.finish();
        *sequence = batch.header.last_sequence().wrapping_add(1) & i32::MAX;
        (partition.clone(), batch)
    }

    /// Gives a batch's sequence numbers back, after a refusal that left it unwritten.
    pub fn take_back(&mut self, (partition, batch): &Write) {
        (self.next_sequences).insert(partition.clone(), batch.header.base_sequence);
    }

    /// Like `send_each`, but any refusal is an error. Returns the offsets at which the batches begin.
    pub async fn send(
        &self,
        writes: &[Write],
    ) -> Result<HashMap<TopicPartition, Offset>, ClientError> {
        let offset = |(partition, outcome): (_, ApiResult<Offset>)| match outcome {
            Ok(offset) => Ok((partition, offset)),
            Err(refusal) => Err(ClientError::Refused(ProduceRequest::KEY, refusal.code)),
        };
        self.send_each(writes)
            .await?
            .into_iter()
            .map(offset)
            .collect()
    }

    /// Sends at most one batch for each partition, in one request for each leader, and resends
    /// those that fail for a passing reason.
    pub async fn send_each(&self, writes: &[Write]) -> Result<Outcomes, ClientError> {
        let mut outcomes = Outcomes::new();
        let attempt = async || {
            let unsent = writes.iter().filter(|it| !outcomes.contains_key(&it.0));
            let unsent = unsent.map(|(partition, batch)| (partition, batch));
            let by_leader = self.client.by_leader(unsent.collect()).await?;
            let sending = by_leader.iter().map(async |(leader, writes)| {
                self.client.send(leader, &self.request(writes)).await
            });
            let replies = join_all(sending).await.into_iter();
            let noted = replies.map(|reply| note_outcomes(reply?, &mut outcomes));
            noted.collect::<Vec<_>>().into_iter().collect()
        };
        let () = self.client.retrying(attempt).await?;
        match writes.iter().find(|it| !outcomes.contains_key(&it.0)) {
            Some((partition, _)) => Err(ClientError::Fatal(format!(
                "the reply to Produce leaves out {partition}"
            ))),
            None => Ok(outcomes),
        }
    }

    fn request(&self, writes: &[(&TopicPartition, &Batch)]) -> ProduceRequest {
        let data = writes.iter().map(|(partition, batch)| {
            let (index, records) = (partition.index, Records::Bytes(batch.to_bytes()));
            (*partition, PartitionProduceData { index, records })
        });
        let topics = by_topic(data).map(|(name, partition_data)| TopicProduceData {
            name,
            partition_data,
            ..TopicProduceData::default()
        });
        ProduceRequest {
            transactional_id: self
                .is_transactional()
                .then(|| self.transactional_id.clone()),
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
        self.added.clear();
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

/// Keeps each outcome that is final, and fails if another is not.
fn note_outcomes(reply: ProduceResponse, outcomes: &mut Outcomes) -> Result<(), ClientError> {
    let mut passing = Ok(());
    for topic in reply.responses {
        for partition in topic.partition_responses {
            let failure = ClientError::Refused(ProduceRequest::KEY, partition.error_code);
            let outcome = match partition.error_code {
                ErrorCode::NONE | ErrorCode::DUPLICATE_SEQUENCE_NUMBER => Ok(partition.base_offset),
                _ if failure.is_retriable() => {
                    passing = Err(failure);
                    continue;
                }
                code => {
                    let of_record = partition.record_errors.into_iter().next();
                    let reason = of_record.and_then(|it| it.batch_index_error_message);
                    let reason = reason.or(partition.error_message);
                    Err(ApiError { code, reason })
                }
            };
            outcomes.insert(
                TopicPartition::new(topic.name.clone(), partition.index),
                outcome,
            );
        }
    }
    passing
}
