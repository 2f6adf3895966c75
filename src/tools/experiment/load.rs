//! One run: produce, read everything back, and check.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use futures_util::future::try_join_all;
use indicatif::ProgressBar;

use super::check::{Ending, RecordName, Sent, TxnName, View, check};
use super::measure::{Phase, PhaseSummary, Report, Stopwatch};
use super::payload::Payloads;
use super::plan::Plan;
use crate::network::ClientError;
use crate::tools::client::{Client, Cluster, Reader, Target, TxnProducer};
use crate::types::{ErrorCode, Isolation, Text, TopicPartition, TxnProtocol, TxnResult};

/// A round of Produce requests carries about this much, and so stays under `message.max.bytes`.
const ROUND_BYTES: u64 = 900_000;
/// An upper bound on a record's key and framing.
const RECORD_OVERHEAD_BYTES: u64 = 48;
const SETTLE_POLL: Duration = Duration::from_millis(10);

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

pub struct Load<'a> {
    cluster: &'a Cluster,
    plan: Plan,
    /// Starts the name of each topic and transactional id, and is new for every run.
    prefix: String,
    payloads: Payloads,
    progress: &'a ProgressBar,
    stopwatch: RefCell<Stopwatch>,
    failures: RefCell<BTreeMap<String, u64>>,
}

impl<'a> Load<'a> {
    pub fn new(cluster: &'a Cluster, plan: Plan, progress: &'a ProgressBar) -> Self {
        Self {
            cluster,
            plan,
            prefix: format!("klamm-experiment-{:08x}", fastrand::u32(..)),
            payloads: Payloads::new(plan.seed, plan.record_size as usize),
            progress,
            stopwatch: Stopwatch::start().into(),
            failures: RefCell::default(),
        }
    }

    pub fn topics(&self) -> Vec<Text> {
        let name = |number| format!("{}-t{number}", self.prefix).into();
        (0..self.plan.topics).map(name).collect()
    }

    pub async fn run(&self) -> Result<Report, ClientError> {
        let plan = self.plan;
        let client = self.cluster.client("klamm-experiment", plan.protocol);
        self.progress.set_message("preparing");
        let partitions = self.create_topics(&client).await?;
        let connecting = (0..plan.producers).map(|number| self.connect(number, &partitions));
        let mut producers = try_join_all(connecting).await?;

        self.lap();
        try_join_all(producers.iter_mut().map(|producer| self.init(producer))).await?;
        let mut phases = self.lap();

        self.progress.set_message("producing");
        let retries = |all: &[TxnProducer]| all.iter().map(|it| it.client.retries()).sum::<u64>();
        let retries_before = retries(&producers);
        let mut seeds = fastrand::Rng::with_seed(plan.seed);
        let working = (0..).zip(&mut producers);
        let working = working.map(|(number, it)| self.work(number, it, &partitions, seeds.fork()));
        let sent = try_join_all(working).await?.concat();
        phases.extend(self.lap());

        self.progress.set_message("reading back");
        let views = self.read_back(&client, &partitions, &mut phases).await?;
        self.progress.set_message("checking");
        let count = |ending| sent.iter().filter(|it| it.ending == ending).count();
        Ok(Report {
            plan,
            committed: count(Ending::Committed),
            aborted: count(Ending::Aborted),
            in_doubt: count(Ending::InDoubt),
            retries: retries(&producers) - retries_before,
            failures: self.failures.take(),
            phases,
            violations: check(&sent, &views),
        })
    }

    /// Ends a stage and starts the next.
    fn lap(&self) -> Vec<PhaseSummary> {
        (self.stopwatch.replace(Stopwatch::start())).stop(self.plan.record_size)
    }

    async fn timed(
        &self,
        phase: Phase,
        records: u64,
        work: impl Future<Output = Result<(), ClientError>>,
    ) -> Result<(), ClientError> {
        let started = Instant::now();
        work.await?;
        (self.stopwatch.borrow_mut()).note(phase, started.elapsed(), records);
        Ok(())
    }

    async fn create_topics(&self, client: &Client) -> Result<Vec<TopicPartition>, ClientError> {
        let (count, mut partitions) = (self.plan.partitions as i32, Vec::new());
        for topic in self.topics() {
            client.create_topic(&topic, count).await?;
            partitions.extend((0..count).map(|index| TopicPartition::new(topic.clone(), index)));
        }
        // A new leader takes a moment to serve, which is not what is being measured.
        for partition in &partitions {
            let mut reader = Reader::new(client, partition, Isolation::ReadUncommitted);
            reader.poll(|_| ()).await?;
        }
        Ok(partitions)
    }

    async fn connect(
        &self,
        number: u32,
        partitions: &[TopicPartition],
    ) -> Result<TxnProducer, ClientError> {
        let id = format!("{}-p{number}", self.prefix);
        let producer = TxnProducer::new(self.cluster.client(&id, self.plan.protocol), &id);
        let leaders = partitions.iter().cloned().map(Target::Leader);
        for target in leaders.chain([producer.coordinator()]) {
            producer.client.discover(&target).await?;
        }
        Ok(producer)
    }

    async fn init(&self, producer: &mut TxnProducer) -> Result<(), ClientError> {
        self.timed(Phase::Init, 0, producer.init()).await
    }

    async fn work(
        &self,
        number: u32,
        producer: &mut TxnProducer,
        partitions: &[TopicPartition],
        mut rng: fastrand::Rng,
    ) -> Result<Vec<Sent>, ClientError> {
        let (plan, mut history) = (self.plan, Vec::new());
        let width = plan.partitions_per_transaction as usize;
        let records = u64::from(plan.records) * width as u64;
        let mut first_failure = None;
        let mut has_succeeded = false;
        for transaction in 0..plan.transactions {
            let chosen = rng.choose_multiple(partitions, width);
            let mut sent = Sent {
                name: TxnName {
                    producer: number,
                    number: transaction,
                },
                ending: Ending::Aborted,
                partitions: chosen.into_iter().cloned().collect(),
                records: plan.records,
                acknowledged: 0,
            };
            let result = TxnResult::from_committed(rng.f64() >= plan.abort_ratio);
            let transacting = self.transact(producer, &mut sent, result);
            match self.timed(Phase::Transaction, records, transacting).await {
                Ok(()) => has_succeeded = true,
                Err(it) if is_among(&it, ENDED_BY_BROKER) || is_among(&it, RECOVERABLE) => {
                    let failure = it.to_string();
                    *self.failures.borrow_mut().entry(failure).or_default() += 1;
                    producer.init().await?;
                    first_failure.get_or_insert(it);
                }
                Err(failure) => return Err(failure),
            }
            history.push(sent);
            self.progress.inc(1);
        }
        // With nothing written, the check would pass and mean nothing.
        match first_failure.filter(|_| !has_succeeded) {
            Some(failure) => Err(ClientError::Fatal(format!(
                "every transaction of producer {number} failed: {failure}"
            ))),
            None => Ok(history),
        }
    }

    /// Keeps `sent` equal to what the producer knows, wherever this fails.
    async fn transact(
        &self,
        producer: &mut TxnProducer,
        sent: &mut Sent,
        result: TxnResult,
    ) -> Result<(), ClientError> {
        if self.plan.protocol == TxnProtocol::V1 {
            let adding = producer.add_partitions(&sent.partitions);
            self.timed(Phase::AddPartitions, 0, adding).await?;
        }
        let records = u64::from(sent.records) * sent.partitions.len() as u64;
        (self.timed(Phase::Produce, records, self.produce(producer, sent))).await?;
        if result == TxnResult::Abort {
            return self.timed(Phase::Abort, 0, producer.end(result)).await;
        }
        let retries = producer.client.retries();
        let outcome = self.timed(Phase::Commit, 0, producer.end(result)).await;
        let was_resent = producer.client.retries() > retries;
        sent.ending = match &outcome {
            Ok(()) => Ending::Committed,
            Err(failure) if is_among(failure, ENDED_BY_BROKER) && !was_resent => Ending::Aborted,
            Err(_) => Ending::InDoubt,
        };
        outcome
    }

    async fn produce(
        &self,
        producer: &mut TxnProducer,
        sent: &mut Sent,
    ) -> Result<(), ClientError> {
        let record_bytes = u64::from(self.plan.record_size) + RECORD_OVERHEAD_BYTES;
        let per_round = (ROUND_BYTES / record_bytes / sent.partitions.len() as u64).max(1);
        let transaction = sent.name;
        while sent.acknowledged < sent.records {
            let end = (sent.acknowledged.saturating_add(per_round as u32)).min(sent.records);
            let batch = |partition| {
                producer.batch(partition, |builder| {
                    for index in sent.acknowledged..end {
                        (self.payloads).push(builder, RecordName { transaction, index });
                    }
                })
            };
            let writes: Vec<_> = sent.partitions.iter().map(batch).collect();
            producer.send(&writes).await?;
            sent.acknowledged = end;
        }
        Ok(())
    }

    async fn read_back(
        &self,
        client: &Client,
        partitions: &[TopicPartition],
        phases: &mut Vec<PhaseSummary>,
    ) -> Result<Vec<View>, ClientError> {
        // EndTxn is answered before its markers are written.
        let started = Instant::now();
        for partition in partitions {
            let mut reader = Reader::new(client, partition, Isolation::ReadCommitted);
            while reader.is_held_back().await? && started.elapsed() < self.cluster.patience {
                tokio::time::sleep(SETTLE_POLL).await;
            }
        }
        self.lap();
        let mut views = Vec::new();
        for isolation in [Isolation::ReadCommitted, Isolation::ReadUncommitted] {
            for partition in partitions {
                views.push(self.read(client, partition, isolation).await?);
            }
            phases.extend(self.lap());
        }
        Ok(views)
    }

    async fn read(
        &self,
        client: &Client,
        partition: &TopicPartition,
        isolation: Isolation,
    ) -> Result<View, ClientError> {
        let phase = match isolation {
            Isolation::ReadCommitted => Phase::ReadCommitted,
            Isolation::ReadUncommitted => Phase::ReadUncommitted,
        };
        let mut reader = Reader::new(client, partition, isolation);
        let (mut records, mut has_more) = (Vec::new(), true);
        while has_more {
            let (started, before) = (Instant::now(), records.len());
            let polling = reader.poll(|it| records.push((it.offset, self.payloads.recognise(&it))));
            has_more = polling.await?;
            let count = (records.len() - before) as u64;
            (self.stopwatch.borrow_mut()).note(phase, started.elapsed(), count);
        }
        let stable = reader.last_stable_offset;
        let is_stuck = phase == Phase::ReadCommitted && stable < reader.high_watermark;
        Ok(View {
            partition: partition.clone(),
            isolation,
            records,
            stuck_at: is_stuck.then_some(stable),
        })
    }
}

fn is_among(failure: &ClientError, codes: &[ErrorCode]) -> bool {
    failure.code().is_some_and(|code| codes.contains(&code))
}
