//! Runs each plan of a sweep on each broker in turn. The first broker may be a temporary one.

use std::cell::{Cell, RefCell};
use std::io;
use std::time::Duration;

use super::brokers::Measured;
use super::load::Load;
use super::measure::Report;
use super::output::{self, Format, note, pass_on_warning};
use super::plan::Plan;
use super::progress::Progress;
use super::temporary::{TemporaryBroker, is_fault_rules};
use super::{ExperimentError, Options, Stop, Verdict, report};
use crate::types::{Text, TxnProtocol};

/// How long an experiment that is cut short tries to delete its topics.
const CLEAN_UP_LIMIT: Duration = Duration::from_secs(5);

/// The nodes of a cluster tell of their deaths at info level.
const LOG_FILTER: &str = "warn,klamm::embed=info";

pub struct Sweeper<'a> {
    options: &'a Options,
    brokers: Vec<Measured>,
    /// The current run's broker, and the topics that it may have created.
    current: RefCell<(usize, Vec<Text>)>,
    /// 0 until the first run starts.
    runs_planned: Cell<usize>,
    reports: RefCell<Vec<Report>>,
}

impl<'a> Sweeper<'a> {
    pub fn new(options: &'a Options) -> Result<Self, ExperimentError> {
        Ok(Self {
            options,
            brokers: options.brokers.list(
                options.timeout,
                !options.overrides.is_empty() || options.nodes.is_some(),
            )?,
            current: RefCell::default(),
            runs_planned: Cell::new(0),
            reports: RefCell::default(),
        })
    }

    pub async fn run(&self) -> Result<Verdict, Stop> {
        if !self.brokers[0].is_temporary() {
            return self.run_plans().await;
        }
        let mut broker = TemporaryBroker::new(
            self.options.overrides.clone(),
            self.options.nodes,
            LOG_FILTER,
        )?;
        self.start(&mut broker).await?;
        tokio::select! {
            verdict = self.run_plans() => verdict,
            problem = self.keep_running(&mut broker) => Err(problem.into()),
        }
    }

    async fn start(&self, broker: &mut TemporaryBroker) -> Result<(), ExperimentError> {
        let (addresses, lines) = broker.start().await?;
        lines.iter().for_each(pass_on_warning);
        note(&format!(
            "started a temporary Klamm on {}",
            addresses.join(", ")
        ));
        self.brokers[0].cluster.move_to(addresses);
        Ok(())
    }

    /// Only a fault rule may crash the broker, and its rules are for the first start alone.
    async fn keep_running(&self, broker: &mut TemporaryBroker) -> ExperimentError {
        let mut may_crash = self.options.overrides.iter().any(|it| is_fault_rules(it));
        loop {
            while let Some(line) = broker.next_line().await {
                pass_on_warning(&line);
                if line["event"] == "node.killed"
                    && let Err(problem) = revive(broker, &line)
                {
                    return problem;
                }
            }
            let ending = ExperimentError::Ended(broker.reap());
            if !std::mem::take(&mut may_crash) {
                return ending;
            }
            note(&ending.to_string());
            if let Err(problem) = self.start(broker).await {
                return problem;
            }
        }
    }

    /// Brokers alternate and repetitions are far apart, so that a change in the machine's pace
    /// widens the spread, and favours no broker and no plan.
    async fn run_plans(&self) -> Result<Verdict, Stop> {
        let (sweep, format) = (&self.options.sweep, self.options.format());
        let plans = sweep.plans(&self.protocols().await?)?;
        let runs = sweep.repeat as usize * plans.len() * self.brokers.len();
        if self.options.report.is_some() {
            for broker in &self.brokers {
                broker.describe().await;
            }
            // A path that cannot be written must not cost a whole sweep.
            self.write_report(runs)?;
        }
        self.runs_planned.set(runs);
        for repetition in 1..=sweep.repeat {
            for plan in &plans {
                for index in 0..self.brokers.len() {
                    let report = self.run_one(index, plan, repetition).await?;
                    let is_evidence = !report.violations.is_empty();
                    self.reports.borrow_mut().push(report);
                    output::print_latest(&mut io::stdout(), format, &self.reports.borrow())?;
                    self.remove_topics(is_evidence, self.options.timeout).await;
                }
            }
        }
        let reports = self.reports.borrow();
        if matches!(format, Format::Table { .. }) && runs > 1 {
            output::print_comparison(&mut io::stdout(), &reports)?;
        }
        Ok(match reports.iter().all(|it| it.violations.is_empty()) {
            true => Verdict::Held,
            false => Verdict::Violated,
        })
    }

    async fn run_one(
        &self,
        index: usize,
        plan: &Plan,
        repetition: u32,
    ) -> Result<Report, ExperimentError> {
        let (broker, number) = (&self.brokers[index], self.reports.borrow().len() + 1);
        let mut title = format!("run {number} of {}", self.runs_planned.get());
        if self.brokers.len() > 1 {
            title = format!("{title}, on {}", broker.name);
        }
        let progress = Progress::start(title, plan);
        let load = Load::new(&broker.cluster, *plan, &progress);
        self.current.replace((index, load.topics()));
        tokio::select! {
            report = load.run(&broker.name, repetition) => report.map_err(|it| self.blame(broker, it.into())),
            never = progress.show() => match never {},
        }
    }

    fn blame(&self, broker: &Measured, problem: ExperimentError) -> ExperimentError {
        match self.brokers.len() {
            1 => problem,
            _ => ExperimentError::OfBroker(broker.name.clone(), problem.into()),
        }
    }

    /// Reaches every broker. By default they all run the newest protocol that they all offer.
    async fn protocols(&self) -> Result<Vec<TxnProtocol>, ExperimentError> {
        let (chosen, mut newest) = (&self.options.protocol, TxnProtocol::V2);
        for broker in &self.brokers {
            if broker.reach().await.map_err(|it| self.blame(broker, it))? == TxnProtocol::V1 {
                if chosen.contains(&TxnProtocol::V2) {
                    return Err(self.blame(broker, ExperimentError::NoProtocolV2));
                }
                newest = TxnProtocol::V1;
            }
        }
        Ok(if chosen.is_empty() {
            vec![newest]
        } else {
            chosen.clone()
        })
    }

    /// Writes the report, and removes what a run that was cut short has left on a given broker.
    pub async fn finish(&self) -> Result<(), ExperimentError> {
        let mut written = Ok(());
        if let (Some(path), runs @ 1..) = (&self.options.report, self.runs_planned.get()) {
            written =
                (self.write_report(runs)).inspect(|()| note(&format!("wrote {}", path.display())));
        }
        if !self.brokers[self.current.borrow().0].is_temporary() {
            self.remove_topics(false, CLEAN_UP_LIMIT).await;
        }
        written
    }

    fn write_report(&self, runs_planned: usize) -> Result<(), ExperimentError> {
        let Some(path) = &self.options.report else {
            return Ok(());
        };
        let page = report::page(&self.brokers, &self.reports.borrow(), runs_planned);
        let written = page.and_then(|page| std::fs::write(path, page));
        written.map_err(|error| ExperimentError::Report(path.clone(), error))
    }

    async fn remove_topics(&self, is_evidence: bool, limit: Duration) {
        let (index, topics) = self.current.borrow().clone();
        if topics.is_empty() {
            return;
        }
        let (broker, client) = (&self.brokers[index], self.brokers[index].client());
        let deleting = tokio::time::timeout(limit, client.delete_topics(topics.clone()));
        let is_kept = is_evidence || self.options.keep_topics;
        let is_gone = !is_kept && deleting.await == Ok(Ok(()));
        if !is_gone && !broker.is_temporary() {
            let place = if self.brokers.len() > 1 {
                &broker.name
            } else {
                "the broker"
            };
            note(&format!("left on {place}: {}", topics.join(", ")));
        }
        self.current.take();
    }
}

/// The load goes on meanwhile, on the other nodes.
fn revive(broker: &TemporaryBroker, death: &serde_json::Value) -> Result<(), ExperimentError> {
    let node = death["node"].as_i64().unwrap_or_default() as i32;
    note(&format!("node {node} was killed, and is started again"));
    broker.begin_restart(node)
}
