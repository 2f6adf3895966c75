//! One run: warm up, produce, read everything back, and check.

use std::cell::RefCell;
use std::future::pending;
use std::rc::Rc;
use std::time::Instant;

use futures_util::future::try_join_all;

use super::ledger::Ledger;
use super::measure::{Counts, PhaseSummary, Report};
use super::payload::Payloads;
use super::plan::Plan;
use super::progress::Progress;
use super::read_back::{SETTLE_POLL, await_markers, read_back};
use super::schedule::{Length, Schedule};
use super::visibility::Visibility;
use super::worker::{Shared, Worker};
use crate::network::ClientError;
use crate::tools::client::{Client, Cluster, Reader};
use crate::types::{Isolation, Text, TopicPartition};

pub struct Load<'a> {
    cluster: &'a Cluster,
    plan: Plan,
    /// Starts the name of each topic and transactional id, and is new for every run.
    prefix: String,
    progress: &'a Progress,
}

/// What a stage of producing leaves.
struct Produced {
    counts: Counts,
    phases: Vec<PhaseSummary>,
    /// When its last transaction ended.
    ended: Instant,
}

impl<'a> Load<'a> {
    pub fn new(cluster: &'a Cluster, plan: Plan, progress: &'a Progress) -> Self {
        Self {
            cluster,
            plan,
            prefix: format!("klamm-experiment-{:08x}", fastrand::u32(..)),
            progress,
        }
    }

    pub fn topics(&self) -> Vec<Text> {
        let name = |number| format!("{}-t{number}", self.prefix).into();
        (0..self.plan.topics).map(name).collect()
    }

    pub async fn run(&self, broker: &str, repetition: u32) -> Result<Report, ClientError> {
        let plan = self.plan;
        let client = self.cluster.client("klamm-experiment", plan.protocol);
        let partitions = &self.create_topics(&client).await?;
        let payloads = &Payloads::new(plan.seed, plan.record_size as usize);
        let stopwatch = &RefCell::default();
        let shared = Shared {
            plan,
            partitions,
            payloads,
            stopwatch,
            progress: self.progress,
            visibility: Visibility::new(partitions, stopwatch, plan.reader),
            ledger: Ledger::new(partitions, plan.producers, plan.records).into(),
            counts: RefCell::default(),
        };
        let reading = async {
            if let Some(failure) = shared.visibility.read(self.cluster, plan.protocol).await {
                (self.progress).note(&format!("the reader for `visible` has stopped: {failure}"));
            }
            pending().await
        };
        let mut produced = tokio::select! {
            biased;
            never = reading => never,
            produced = self.produce(&shared) => produced?,
        };

        self.progress.begin("reading back", None);
        await_markers(&client, partitions, || self.may_wait(produced.ended)).await?;
        let mut ledger = shared.ledger.into_inner();
        for (stopwatch, elapsed) in read_back(&client, partitions, payloads, &mut ledger).await? {
            (produced.phases).extend(stopwatch.stop(elapsed, plan.record_size));
        }
        Ok(Report {
            plan,
            counts: produced.counts,
            phases: produced.phases,
            violations: ledger.finish(),
            broker: broker.to_owned(),
            repetition,
        })
    }

    fn may_wait(&self, since: Instant) -> bool {
        since.elapsed() < self.cluster.patience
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

    async fn produce(&self, shared: &Shared<'_>) -> Result<Produced, ClientError> {
        let plan = self.plan;
        let connecting = (0..plan.producers).map(|number| {
            Worker::connect(
                self.cluster,
                format!("{}-p{number}", self.prefix),
                number,
                shared,
            )
        });
        let mut workers = try_join_all(connecting).await?;
        let started = Instant::now();
        try_join_all(workers.iter_mut().map(Worker::init)).await?;
        let init = (shared.stopwatch.take()).stop(started.elapsed(), plan.record_size);

        let mut warmup_transactions = 0;
        if !plan.warmup.is_zero() {
            let length = Length::Time(plan.warmup);
            let warmup = self
                .stage("warming up", length, &mut workers, shared)
                .await?;
            warmup_transactions = warmup.counts.transactions();
        }
        let mut produced = self
            .stage("producing", plan.length(), &mut workers, shared)
            .await?;
        produced.phases.splice(..0, init);
        produced.counts.warmup_transactions = warmup_transactions;
        Ok(produced)
    }

    /// Each stage starts from the seed, so that a warm-up does not change the choices after it.
    async fn stage(
        &self,
        name: &'static str,
        length: Length,
        workers: &mut [Worker<'_>],
        shared: &Shared<'_>,
    ) -> Result<Produced, ClientError> {
        let plan = self.plan;
        let schedule = Rc::new(Schedule::start(length, plan.producers, plan.rate.0));
        self.progress.begin(name, Some(schedule.clone()));
        let mut seeds = fastrand::Rng::with_seed(plan.seed);
        try_join_all(
            workers
                .iter_mut()
                .map(|it| it.work(&schedule, seeds.fork())),
        )
        .await?;
        let (elapsed, ended) = (schedule.elapsed(), Instant::now());

        self.progress.begin("waiting for the reader", None);
        while !shared.visibility.has_caught_up() && self.may_wait(ended) {
            tokio::time::sleep(SETTLE_POLL).await;
        }
        shared.visibility.forget();
        let mut counts = shared.counts.take();
        counts.unsent = schedule
            .count()
            .map_or(0, |due| due - counts.transactions());
        Ok(Produced {
            counts,
            phases: shared.stopwatch.take().stop(elapsed, plan.record_size),
            ended,
        })
    }
}
