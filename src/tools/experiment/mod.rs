//! `klamm experiment`: a transactional load with its checker, and narrated scenarios.
//!
//! Everything here is a client. It reaches the broker over the wire, as any other would.

mod bootstrap;
mod brokers;
mod error;
mod ledger;
mod load;
mod measure;
mod output;
mod payload;
mod plan;
mod progress;
mod read_back;
mod report;
mod scenario;
mod schedule;
mod summary;
mod sweep;
mod temporary;
mod visibility;
mod worker;

use std::io;
use std::path::PathBuf;
use std::time::Duration;

use tokio::signal::unix::{SignalKind, signal};

use self::brokers::Brokers;
pub use self::error::ExperimentError;
use self::output::Format;
use self::plan::Sweep;
use self::scenario::Scenario;
use self::sweep::Sweeper;
use crate::embed::cluster::NodeCount;
use crate::types::TxnProtocol;

#[derive(clap::Args)]
pub struct Options {
    /// Plays a narrated story on a temporary Klamm, in place of a load
    #[arg(long, value_name = "NAME", conflicts_with_all = ["bootstrap", "name", "against", "against_config", "command_config", "client_properties", "keep_topics", "json", "csv", "report", "Sweep"])]
    scenario: Option<Scenario>,

    /// Writes one HTML file that replays the scenario step by step
    #[arg(long, value_name = "FILE.html", requires = "scenario")]
    save: Option<std::path::PathBuf>,

    #[command(flatten)]
    brokers: Brokers,

    /// Makes the temporary Klamm a cluster of 1, 3, 5, 7 or 9 nodes, as `klamm cluster` runs it
    #[arg(
        long,
        value_name = "COUNT",
        conflicts_with = "bootstrap",
        allow_negative_numbers = true
    )]
    nodes: Option<NodeCount>,

    /// Changes a setting of the temporary Klamm; may be given many times
    #[arg(
        long = "override",
        value_name = "KEY=VALUE",
        conflicts_with = "bootstrap"
    )]
    overrides: Vec<String>,

    /// The transaction protocol: v1, v2 or both [default: the newest that the broker offers]
    #[arg(long, value_name = "v1,v2", value_delimiter = ',', value_parser = parse_protocol)]
    protocol: Vec<TxnProtocol>,

    /// How long a request is retried, and how long markers may take to arrive
    #[arg(long, value_name = "DURATION", default_value = "60s", value_parser = humantime::parse_duration)]
    timeout: Duration,

    /// Leaves the experiment's topics on the broker
    #[arg(long)]
    keep_topics: bool,

    /// Prints one JSON object for each run
    #[arg(long)]
    json: bool,

    /// Prints one CSV row for each phase of each run
    #[arg(long, conflicts_with = "json")]
    csv: bool,

    /// Also writes one HTML file with plots, the settings and the verdict
    #[arg(long, value_name = "FILE.html")]
    report: Option<PathBuf>,

    #[command(flatten)]
    sweep: Sweep,
}

fn parse_protocol(text: &str) -> Result<TxnProtocol, &'static str> {
    match text.trim_start_matches(['v', 'V']) {
        "1" => Ok(TxnProtocol::V1),
        "2" => Ok(TxnProtocol::V2),
        _ => Err("expected v1 or v2"),
    }
}

impl Options {
    fn format(&self) -> Format {
        match (self.json, self.csv) {
            (true, _) => Format::Json {
                has_spread: self.sweep.repeat > 1,
            },
            (_, true) => Format::Csv,
            _ => Format::Table {
                names_brokers: self.brokers.are_several(),
            },
        }
    }
}

#[derive(PartialEq, Eq)]
pub enum Verdict {
    Held,
    Violated,
}

/// Why an experiment ended without a verdict.
pub enum Stop {
    Problem(ExperimentError),
    /// By its number. A closed standard output counts as SIGPIPE.
    Signal(i32),
}

impl From<ExperimentError> for Stop {
    fn from(error: ExperimentError) -> Self {
        Self::Problem(error)
    }
}

impl From<io::Error> for Stop {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::BrokenPipe => Self::Signal(SignalKind::pipe().as_raw_value()),
            _ => Self::Problem(ExperimentError::Io(error)),
        }
    }
}

pub fn run(options: &Options) -> Result<Verdict, Stop> {
    let mut runtime = tokio::runtime::Builder::new_current_thread();
    runtime.enable_all().build()?.block_on(async {
        let signalled = watch_signals()?;
        let sweeper = Sweeper::new(options)?;
        let work = async {
            match options.scenario {
                Some(scenario) => scenario.play(options).await,
                None => sweeper.run().await,
            }
        };
        // Dropping the work is what ends a temporary broker and removes its directory.
        let outcome = tokio::select! {
            biased;
            number = signalled => Err(Stop::Signal(number)),
            outcome = work => outcome,
        };
        let written = sweeper.finish().await;
        outcome.and_then(|verdict| Ok(written.map(|()| verdict)?))
    })
}

fn watch_signals() -> io::Result<impl Future<Output = i32>> {
    let mut waits = Vec::new();
    for kind in [
        SignalKind::interrupt(),
        SignalKind::terminate(),
        SignalKind::hangup(),
    ] {
        let mut signals = signal(kind)?;
        waits.push(Box::pin(async move {
            signals.recv().await;
            kind.as_raw_value()
        }));
    }
    Ok(async { futures_util::future::select_all(waits).await.0 })
}
