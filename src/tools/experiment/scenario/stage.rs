//! What every scenario needs: a broker, a narrator, the actor log, and claims.

use std::cell::RefCell;
use std::fmt::Debug;
use std::io::{self, Write};

use serde_json::Value;

use super::Scenario;
use super::failovers::SHORT_SESSIONS;
use super::log::LogFilter;
use super::recorder::{self, Recorder};
use crate::network::ClientError;
use crate::tools::client::{Client, Cluster, NewTopic, Reader, TxnProducer, Write as Batch};
use crate::tools::dump::{self, Fate, Line};
use crate::tools::experiment::output::pass_on_warning;
use crate::tools::experiment::temporary::TemporaryBroker;
use crate::tools::experiment::{ExperimentError, Options, Stop};
use crate::tools::recording::{CaptionKind, Recording};
use crate::types::{ErrorCode, Isolation, TopicPartition, TxnProtocol, TxnResult};

pub const ORDERS: &str = "orders";
pub const PAYMENTS: &str = "payments";
pub const SHIPMENTS: &str = "shipments";
const TOPICS: [&str; 3] = [ORDERS, PAYMENTS, SHIPMENTS];

/// Appends are logged at debug level, and the timeline before a crash at trace level.
const LOG_FILTER: &str = "klamm=info,klamm::events=debug,klamm::inspect::excerpt=trace";
/// The longest that a broker allows by default, so that no story times out by accident.
pub const TIMEOUT_MAX_MS: i32 = 900_000;
const NARRATION_WIDTH: usize = 96;

/// Why a story ends early.
pub enum Cut {
    Broken(String),
    /// A step that had to fit into a timeout did not.
    TooSlow,
    Stopped(Stop),
}

pub type Played<T = ()> = Result<T, Cut>;

impl From<ClientError> for Cut {
    fn from(failure: ClientError) -> Self {
        match failure {
            ClientError::Refused(..) => Self::Broken(failure.to_string()),
            _ => ExperimentError::from(failure).into(),
        }
    }
}

impl From<ExperimentError> for Cut {
    fn from(problem: ExperimentError) -> Self {
        Self::Stopped(problem.into())
    }
}

impl From<io::Error> for Cut {
    fn from(error: io::Error) -> Self {
        Self::Stopped(error.into())
    }
}

/// Each topic of a story has one partition.
pub fn partition(topic: &str) -> TopicPartition {
    TopicPartition::new(topic, 0)
}

pub fn batch(producer: &mut TxnProducer, topic: &str, value: &str) -> Batch {
    producer.batch(&partition(topic), |it| {
        it.push(None, Some(value.as_bytes()))
    })
}

/// Does under either protocol what a client library does for `send`.
pub async fn write(
    producer: &mut TxnProducer,
    topic: &str,
    value: &str,
) -> Result<(), ClientError> {
    announce(producer, topic).await?;
    let batch = batch(producer, topic, value);
    producer.send(&[batch]).await.map(drop)
}

pub async fn announce(producer: &TxnProducer, topic: &str) -> Result<(), ClientError> {
    match producer.client.protocol {
        TxnProtocol::V1 => producer.add_partitions(&[partition(topic)]).await,
        TxnProtocol::V2 => Ok(()),
    }
}

pub struct Stage {
    pub broker: TemporaryBroker,
    cluster: Cluster,
    pub reader: Client,
    pub protocol: TxnProtocol,
    /// The factor by which a story stretches its timeout.
    pub slowness: i32,
    steps: u32,
    log: LogFilter,
    recorder: Option<RefCell<Recorder>>,
}

impl Stage {
    pub async fn set(
        options: &Options,
        title: &str,
        protocol: TxnProtocol,
        scenario: Scenario,
        slowness: i32,
    ) -> Result<Self, ExperimentError> {
        let mut settings = vec![
            "offsets.topic.num.partitions=1".to_owned(),
            "klamm.faults.enable=true".to_owned(),
            format!("klamm.faults.rules={}", scenario.fault_rules()),
        ];
        if scenario == Scenario::ZombieCoordinator {
            settings.extend(SHORT_SESSIONS.map(Into::into));
        }
        settings.extend(options.overrides.iter().cloned());
        if scenario.needs_cluster() {
            // These stories follow the coordinator by the one partition of its log.
            settings.push("transaction.state.log.num.partitions=1".into());
        }
        let mut recorder = options.save.is_some().then(|| Recorder::new(title));
        settings.extend(
            recorder
                .iter()
                .flat_map(|_| recorder::SETTINGS.map(Into::into)),
        );
        let mut broker = TemporaryBroker::new(settings, scenario.nodes(options)?, LOG_FILTER)?;
        let (addresses, lines) = broker.start().await?;
        lines.iter().for_each(pass_on_warning);
        if let Some(recorder) = &mut recorder {
            lines.iter().for_each(|line| recorder.hear(line));
        }
        let cluster = Cluster::new(addresses, options.timeout);
        let reader = cluster.client("reader", protocol);
        for topic in TOPICS.into_iter().filter(|_| !scenario.needs_cluster()) {
            match broker.nodes {
                None => reader.create_topic(&topic.into(), 1).await?,
                Some(_) => drop(
                    reader
                        .create(
                            NewTopic {
                                name: topic.into(),
                                partitions: Some(1),
                            }
                            .definition(),
                        )
                        .await?,
                ),
            }
        }
        Ok(Self {
            broker,
            cluster,
            reader,
            protocol,
            slowness,
            steps: 0,
            log: LogFilter::default(),
            recorder: recorder.map(RefCell::new),
        })
    }

    fn record(&self, kind: CaptionKind, text: &str) -> io::Result<()> {
        (self.recorder.iter()).try_for_each(|it| it.borrow_mut().caption(kind, text))
    }

    /// With `--save`, the story up to here.
    pub fn take_recording(&mut self, verdict: &str) -> io::Result<Option<Recording>> {
        let recorder = self.recorder.take();
        recorder
            .map(|it| it.into_inner().finish(verdict))
            .transpose()
    }

    pub fn print(&self, text: &str) -> io::Result<()> {
        writeln!(io::stdout(), "{text}")
    }

    /// Begins the next step.
    pub fn say(&mut self, narration: &str) -> io::Result<()> {
        self.steps += 1;
        self.record(CaptionKind::Say, narration)?;
        let mut line = format!("\n{}.", self.steps);
        for word in narration.split_whitespace() {
            if line.len() + word.len() >= NARRATION_WIDTH {
                self.print(&std::mem::replace(&mut line, "  ".into()))?;
            }
            line.extend([" ", word]);
        }
        self.print(&line)
    }

    pub fn by_protocol<T>(&self, v1: T, v2: T) -> T {
        match self.protocol {
            TxnProtocol::V1 => v1,
            TxnProtocol::V2 => v2,
        }
    }

    /// A producer that has not yet sent InitProducerId.
    pub fn producer(&self, client_id: &str, transactional_id: &str) -> TxnProducer {
        let client = self.cluster.client(client_id, self.protocol);
        let mut producer = TxnProducer::new(client, transactional_id);
        producer.timeout_ms = TIMEOUT_MAX_MS;
        producer
    }

    pub async fn init(&mut self, client_id: &str, transactional_id: &str) -> Played<TxnProducer> {
        let mut producer = self.producer(client_id, transactional_id);
        producer.init().await?;
        self.log_until("→ Empty").await?;
        Ok(producer)
    }

    pub async fn write(&mut self, producer: &mut TxnProducer, topic: &str, value: &str) -> Played {
        write(producer, topic, value).await?;
        self.log_until_appended().await
    }

    pub async fn end(&mut self, producer: &mut TxnProducer, result: TxnResult) -> Played {
        producer.end(result).await?;
        self.log_until("→ Complete").await
    }

    pub async fn log_until_appended(&mut self) -> Played {
        self.log_until("to the open transaction").await
    }

    /// Shows the log up to the next line that contains `text`, which keeps it in step with the story.
    pub async fn log_until(&mut self, text: &str) -> Played {
        let has_text = |line: &Value| {
            line["event"] != "peer.failed"
                && line["message"].as_str().is_some_and(|it| it.contains(text))
        };
        self.log_until_line(text, has_text).await.map(drop)
    }

    pub async fn log_until_line(
        &mut self,
        awaited: &str,
        is_it: impl Fn(&Value) -> bool,
    ) -> Played<Value> {
        while let Some(line) = self.show_next_line(awaited).await? {
            if is_it(&line) {
                return Ok(line);
            }
        }
        Err(ExperimentError::Ended(self.broker.reap()).into())
    }

    async fn show_next_line(&mut self, awaited: &str) -> Played<Option<Value>> {
        let line = tokio::time::timeout(self.cluster.patience, self.broker.next_line()).await;
        let line = line.map_err(|_| Cut::Broken(format!("the log never showed {awaited:?}")))?;
        line.iter().try_for_each(|line| self.show(line))?;
        Ok(line)
    }

    fn show(&mut self, line: &Value) -> io::Result<()> {
        (self.recorder.iter()).for_each(|it| it.borrow_mut().hear(line));
        self.log
            .shown(line)
            .map_or(Ok(()), |text| self.print(&text))
    }

    /// In a cluster, returns the node that has died.
    pub async fn await_crash(&mut self) -> Played<Option<i32>> {
        if self.broker.nodes.is_some() {
            return self.await_death().await.map(Some);
        }
        while self.show_next_line("a crash").await?.is_some() {}
        let ending = self.broker.reap();
        (self.recorder.iter_mut()).for_each(|it| it.get_mut().crashed());
        self.print(&format!("   the broker is gone ({ending})"))?;
        Ok(None)
    }

    pub async fn restart(&mut self, node: Option<i32>) -> Played {
        if let Some(node) = node {
            self.start(node)?;
            return self.log_until("→ CompleteCommit").await;
        }
        let (addresses, lines) = self.broker.start().await?;
        self.cluster.move_to(addresses);
        let mut is_complete = false;
        for line in &lines {
            self.show(line)?;
            is_complete |= line["to"] == "CompleteCommit";
        }
        match is_complete {
            true => Ok(()),
            false => self.log_until("→ CompleteCommit").await,
        }
    }

    pub fn claim<T: Debug + PartialEq>(&self, claim: &str, found: T, expected: T) -> Played {
        if found != expected {
            let broken = format!("{claim}: expected {expected:?}, found {found:?}");
            return Err(Cut::Broken(broken));
        }
        self.confirm(claim)
    }

    /// For a claim that the story has waited for.
    pub fn confirm(&self, claim: &str) -> Played {
        self.record(CaptionKind::Note, &format!("✓ {claim}"))?;
        Ok(self.print(&format!("   ✓ {claim}"))?)
    }

    pub fn claim_refusal<T>(
        &self,
        of: &str,
        outcome: Result<T, ClientError>,
        code: ErrorCode,
    ) -> Played {
        let found = match outcome {
            Ok(_) => ErrorCode::NONE,
            Err(failure) => failure.code().ok_or(failure)?,
        };
        self.claim(&format!("{of} is refused with {code}"), found, code)
    }

    /// For a refusal that the broker explains in its log.
    pub async fn refused<T>(
        &mut self,
        of: &str,
        outcome: Result<T, ClientError>,
        code: ErrorCode,
    ) -> Played {
        if outcome.as_ref().is_err_and(|it| it.code() == Some(code)) {
            self.log_until("refused").await?;
        }
        self.claim_refusal(of, outcome, code)
    }

    pub async fn read(&self, topics: &[&str], isolation: Isolation) -> Played<Vec<String>> {
        let mut values = Vec::new();
        let mut keep = |value: &[u8]| values.push(String::from_utf8_lossy(value).into_owned());
        for topic in topics {
            let mut reader = Reader::new(&self.reader, &partition(topic), isolation);
            while (reader.poll(|it| keep(it.value.unwrap_or_default()))).await? {}
        }
        Ok(values)
    }

    /// Claims what a consumer of all the story's topics gets.
    pub async fn sees(&self, isolation: Isolation, expected: &[&str]) -> Played {
        self.saw(isolation, &self.read(&TOPICS, isolation).await?, expected)
    }

    pub fn saw(&self, isolation: Isolation, found: &[String], expected: &[&str]) -> Played {
        let claim = match expected {
            [] => format!("{isolation} sees nothing"),
            _ => format!("{isolation} sees {}", expected.join(", ")),
        };
        let found: Vec<_> = found.iter().map(String::as_str).collect();
        self.claim(&claim, &found[..], expected)
    }

    /// Shows the last record of each of these logs as `klamm dump` does, and returns their fates.
    pub fn dump(&self, node: Option<i32>, topics: &[&str]) -> Played<Vec<(Fate, String)>> {
        let mut lasts = Vec::new();
        for topic in topics {
            let name = partition(topic).to_string();
            let mut last = (Fate::Unknown, "no record".to_owned());
            let logs = dump::find(&self.broker.directory_of(node, &name));
            for log in logs.map_err(ExperimentError::from)? {
                log.walk(&mut |line| {
                    if let Line::Record { fate, .. } = line {
                        last = (fate, line.to_text(&name).trim().to_owned());
                    }
                    Ok(())
                })?;
            }
            self.print(&format!("   > {name:21} {}", last.1))?;
            lasts.push(last);
        }
        Ok(lasts)
    }
}
