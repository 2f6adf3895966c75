//! One producer of a run, which runs a transaction whenever its schedule says.

use std::cell::RefCell;
use std::collections::HashMap;
use std::time::Instant;

use super::ledger::{Ending, Ledger, RecordName, Sent, TxnName};
use super::measure::{Counts, Phase, Stopwatch};
use super::payload::Payloads;
use super::plan::Plan;
use super::progress::Progress;
use super::schedule::Schedule;
use super::visibility::{Commit, Visibility};
use crate::network::ClientError;
use crate::tools::client::{Cluster, Target, TxnProducer};
use crate::types::{ErrorCode, Offset, TopicPartition, TxnProtocol, TxnResult};

/// A round of Produce requests carries about this much, and so stays under `message.max.bytes`.
const ROUND_BYTES: u64 = 900_000;
/// An upper bound on a record's key and framing.
const RECORD_OVERHEAD_BYTES: u64 = 48;

/// Each says that the transaction did not commit and never will.
const ENDED_BY_BROKER: &[ErrorCode] = &[
    ErrorCode::INVALID_PRODUCER_EPOCH,
    ErrorCode::PRODUCER_FENCED,
    ErrorCode::INVALID_TXN_STATE,
    ErrorCode::INVALID_PRODUCER_ID_MAPPING,
    ErrorCode::TRANSACTION_ABORTABLE,
];
/// After these, too, an application carries on with a new producer.
const RECOVERABLE: &[ErrorCode] = &[
    ErrorCode::OUT_OF_ORDER_SEQUENCE_NUMBER,
    ErrorCode::UNKNOWN_PRODUCER_ID,
    ErrorCode::UNKNOWN_SERVER_ERROR,
];

/// What the producers of a run have in common.
pub struct Shared<'a> {
    pub plan: Plan,
    pub partitions: &'a [TopicPartition],
    pub payloads: &'a Payloads,
    pub progress: &'a Progress,
    pub stopwatch: &'a RefCell<Stopwatch>,
    pub visibility: Visibility<'a>,
    pub ledger: RefCell<Ledger>,
    pub counts: RefCell<Counts>,
}

impl Shared<'_> {
    async fn timed<T>(
        &self,
        phase: Phase,
        records: u64,
        work: impl Future<Output = Result<T, ClientError>>,
    ) -> Result<T, ClientError> {
        let started = Instant::now();
        let output = work.await?;
        self.note(phase, started, records);
        Ok(output)
    }

    fn note(&self, phase: Phase, started: Instant, records: u64) {
        (self.stopwatch.borrow_mut()).note(phase, started.elapsed(), records);
    }
}

pub struct Worker<'a> {
    shared: &'a Shared<'a>,
    producer: TxnProducer,
    /// Of its next transaction.
    name: TxnName,
}

impl<'a> Worker<'a> {
    pub async fn connect(
        cluster: &Cluster,
        id: String,
        number: u32,
        shared: &'a Shared<'a>,
    ) -> Result<Self, ClientError> {
        let mut producer = TxnProducer::new(cluster.client(&id, shared.plan.protocol), &id);
        producer.compression = shared.plan.compression;
        let leaders = shared.partitions.iter().cloned().map(Target::Leader);
        for target in leaders.chain([producer.coordinator()]) {
            producer.client.discover(&target).await?;
        }
        let name = TxnName {
            producer: number,
            number: 0,
        };
        Ok(Self {
            shared,
            producer,
            name,
        })
    }

    pub async fn init(&mut self) -> Result<(), ClientError> {
        self.shared
            .timed(Phase::Init, 0, self.producer.init())
            .await
    }

    pub async fn work(
        &mut self,
        schedule: &Schedule,
        mut rng: fastrand::Rng,
    ) -> Result<(), ClientError> {
        let (shared, plan) = (self.shared, self.shared.plan);
        let (first, retries_before) = (self.name.number, self.producer.client.retries());
        let (mut first_failure, mut has_succeeded) = (None, false);
        for turn in 0..u32::MAX - first {
            // The choice takes a while among many partitions, and is no part of the latency.
            let width = plan.partitions_per_transaction as usize;
            let mut sent = Sent {
                name: self.name,
                ending: Ending::Aborted,
                partitions: rng.choose_multiple(0..shared.partitions.len() as u32, width),
                acknowledged: 0,
            };
            let result = TxnResult::from_committed(rng.f64() >= plan.abort_ratio);
            let Some(due) = schedule.next(self.name.producer, turn).await else {
                break;
            };
            match self.transact(&mut sent, result, due).await {
                Ok(()) => has_succeeded = true,
                Err(it) if is_among(&it, ENDED_BY_BROKER) || is_among(&it, RECOVERABLE) => {
                    let failure = it.to_string();
                    *shared
                        .counts
                        .borrow_mut()
                        .failures
                        .entry(failure)
                        .or_default() += 1;
                    self.producer.init().await?;
                    first_failure.get_or_insert(it);
                }
                Err(failure) => return Err(failure),
            }
            shared.counts.borrow_mut().count(sent.ending);
            shared.ledger.borrow_mut().note(sent);
            shared.progress.count_transaction();
            self.name.number += 1;
        }
        shared.counts.borrow_mut().retries += self.producer.client.retries() - retries_before;
        // With nothing written, the check would pass and mean nothing.
        match first_failure.filter(|_| !has_succeeded) {
            Some(failure) => Err(ClientError::Fatal(format!(
                "every transaction of producer {} failed: {failure}",
                self.name.producer
            ))),
            None => Ok(()),
        }
    }

    /// Keeps `sent` equal to what the producer knows, wherever this fails.
    async fn transact(
        &mut self,
        sent: &mut Sent,
        result: TxnResult,
        due: Instant,
    ) -> Result<(), ClientError> {
        let (shared, plan) = (self.shared, self.shared.plan);
        if plan.rate.0.is_some() {
            shared.note(Phase::Queued, due, 0);
        }
        let chosen = sent.partitions.iter();
        let chosen: Vec<_> = chosen
            .map(|it| shared.partitions[*it as usize].clone())
            .collect();
        if plan.protocol == TxnProtocol::V1 {
            let adding = self.producer.add_partitions(&chosen);
            shared.timed(Phase::AddPartitions, 0, adding).await?;
        }
        let records = u64::from(plan.records) * chosen.len() as u64;
        let producing = self.produce(&chosen, sent);
        let last_batches = shared.timed(Phase::Produce, records, producing).await?;
        if result == TxnResult::Abort {
            shared
                .timed(Phase::Abort, 0, self.producer.end(result))
                .await?;
        } else {
            let commit = Commit {
                name: sent.name,
                due,
                asked: Instant::now(),
                records,
            };
            shared.visibility.expect(commit, &last_batches);
            self.commit(sent).await?;
        }
        shared.note(Phase::Transaction, due, records);
        Ok(())
    }

    /// Returns where the last batch of each partition begins.
    async fn produce(
        &mut self,
        partitions: &[TopicPartition],
        sent: &mut Sent,
    ) -> Result<HashMap<TopicPartition, Offset>, ClientError> {
        let (plan, payloads, transaction) = (self.shared.plan, self.shared.payloads, sent.name);
        let record_bytes = u64::from(plan.record_size) + RECORD_OVERHEAD_BYTES;
        let per_round = (ROUND_BYTES / record_bytes / partitions.len() as u64).max(1);
        loop {
            let end = (sent.acknowledged.saturating_add(per_round as u32)).min(plan.records);
            let batch = |partition| {
                self.producer.batch(partition, |builder| {
                    for index in sent.acknowledged..end {
                        payloads.push(builder, RecordName { transaction, index });
                    }
                })
            };
            let writes: Vec<_> = partitions.iter().map(batch).collect();
            let offsets = self.producer.send(&writes).await?;
            sent.acknowledged = end;
            if end == plan.records {
                return Ok(offsets);
            }
        }
    }

    async fn commit(&mut self, sent: &mut Sent) -> Result<(), ClientError> {
        let retries = self.producer.client.retries();
        let ending = self.producer.end(TxnResult::Commit);
        let outcome = self.shared.timed(Phase::Commit, 0, ending).await;
        let was_resent = self.producer.client.retries() > retries;
        sent.ending = match &outcome {
            Ok(()) => Ending::Committed,
            Err(failure) if is_among(failure, ENDED_BY_BROKER) && !was_resent => Ending::Aborted,
            Err(_) => Ending::InDoubt,
        };
        self.shared.visibility.conclude(sent.name, outcome.is_ok());
        outcome
    }
}

fn is_among(failure: &ClientError, codes: &[ErrorCode]) -> bool {
    failure.code().is_some_and(|code| codes.contains(&code))
}
