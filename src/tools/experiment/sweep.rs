//! Runs each plan of a sweep in turn, against a given broker or a temporary one.

use std::cell::RefCell;
use std::io;
use std::time::Duration;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use super::load::Load;
use super::output::{self, Format, note, pass_on_warning};
use super::temporary::{TemporaryBroker, is_fault_rules};
use super::{ExperimentError, Options, Stop, Verdict, bootstrap};
use crate::tools::client::Cluster;
use crate::types::{Text, TxnProtocol};

/// How long an experiment that is cut short tries to delete its topics.
const CLEAN_UP_LIMIT: Duration = Duration::from_secs(5);

pub struct Sweeper<'a> {
    options: &'a Options,
    cluster: Cluster,
    /// The topics that the current run may have created.
    topics: RefCell<Vec<Text>>,
}

impl<'a> Sweeper<'a> {
    pub fn new(options: &'a Options) -> Self {
        Self {
            options,
            cluster: Cluster::new(options.bootstrap.clone(), options.timeout),
            topics: RefCell::default(),
        }
    }

    pub async fn run(&self) -> Result<Verdict, Stop> {
        if !self.options.bootstrap.is_empty() {
            let addresses = bootstrap::check(&self.options.bootstrap, self.options.timeout);
            self.cluster.move_to(addresses.await?);
            return self.run_plans().await;
        }
        let mut broker = TemporaryBroker::new(self.options.overrides.clone(), "warn")?;
        self.start(&mut broker).await?;
        tokio::select! {
            verdict = self.run_plans() => verdict,
            problem = self.keep_running(&mut broker) => Err(problem.into()),
        }
    }

    async fn start(&self, broker: &mut TemporaryBroker) -> Result<(), ExperimentError> {
        let (address, lines) = broker.start().await?;
        lines.iter().for_each(pass_on_warning);
        note(&format!("started a temporary Klamm on {address}"));
        self.cluster.move_to(vec![address]);
        Ok(())
    }

    /// Only a fault rule may crash the broker, and its rules are for the first start alone.
    async fn keep_running(&self, broker: &mut TemporaryBroker) -> ExperimentError {
        let mut may_crash = self.options.overrides.iter().any(|it| is_fault_rules(it));
        loop {
            while let Some(line) = broker.next_line().await {
                pass_on_warning(&line);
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

    async fn run_plans(&self) -> Result<Verdict, Stop> {
        let (options, format) = (self.options, self.options.format());
        let plans = options.sweep.plans(&self.protocols().await?)?;
        let mut reports = Vec::new();
        for (number, plan) in (1..).zip(&plans) {
            let transactions = u64::from(plan.producers) * u64::from(plan.transactions);
            let progress = progress_bar(format!("run {number} of {}", plans.len()), transactions);
            let load = Load::new(&self.cluster, *plan, &progress);
            self.topics.replace(load.topics());
            let report = load.run().await.map_err(ExperimentError::from)?;
            progress.finish_and_clear();
            let is_evidence = !report.violations.is_empty();
            reports.push(report);
            output::print_latest(&mut io::stdout(), format, &reports)?;
            self.remove_topics(is_evidence, options.timeout).await;
        }
        if format == Format::Table && reports.len() > 1 {
            output::print_comparison(&mut io::stdout(), &reports)?;
        }
        Ok(match reports.iter().all(|it| it.violations.is_empty()) {
            true => Verdict::Held,
            false => Verdict::Violated,
        })
    }

    async fn protocols(&self) -> Result<Vec<TxnProtocol>, ExperimentError> {
        let newest = self.cluster.newest_protocol().await?;
        match &self.options.protocol[..] {
            [] => Ok(vec![newest]),
            chosen if newest == TxnProtocol::V1 && chosen.contains(&TxnProtocol::V2) => {
                Err(ExperimentError::NoProtocolV2)
            }
            chosen => Ok(chosen.to_vec()),
        }
    }

    /// Removes what a run that was cut short has left on a given broker.
    pub async fn clean_up(&self) {
        if !self.options.bootstrap.is_empty() {
            self.remove_topics(false, CLEAN_UP_LIMIT).await;
        }
    }

    async fn remove_topics(&self, is_evidence: bool, limit: Duration) {
        let topics = self.topics.borrow().clone();
        if topics.is_empty() {
            return;
        }
        let client = self.cluster.client("klamm-experiment", TxnProtocol::V1);
        let deleting = tokio::time::timeout(limit, client.delete_topics(topics.clone()));
        let is_kept = is_evidence || self.options.keep_topics;
        let is_gone = !is_kept && deleting.await == Ok(Ok(()));
        if !is_gone && !self.options.bootstrap.is_empty() {
            note(&format!("left on the broker: {}", topics.join(", ")));
        }
        self.topics.take();
    }
}

/// Where standard error is no terminal, one line stands in for the bar.
fn progress_bar(title: String, transactions: u64) -> ProgressBar {
    let style = ProgressStyle::with_template("{prefix} {bar:30} {pos}/{len} transactions, {msg}");
    let bar = ProgressBar::new(transactions)
        .with_style(style.expect("the template is valid"))
        .with_finish(ProgressFinish::AndClear);
    if bar.is_hidden() {
        note(&format!("{title}: {transactions} transactions"));
    }
    bar.with_prefix(title)
}
