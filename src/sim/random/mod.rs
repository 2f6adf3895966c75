//! Random runs of a broker or a cluster under faults. A seed decides everything, and so reproduces
//! a run.
//!
//! Clients (`admin`, `producer`, `transactions`, `registers`, `reader`, `queue`) talk to the brokers over a
//! bad `network` and keep a `history`, which the `model` judges. The `invariants` are checked after
//! every step. `story` has the course of a run.

mod admin;
mod cluster_faults;
mod coverage;
mod history;
mod invariants;
mod lone_faults;
mod model;
mod network;
mod producer;
mod queue;
mod reader;
mod recording;
mod registers;
mod routing;
mod settings;
mod settling;
mod story;
mod transactions;
mod world;

use std::fmt::{self, Write};
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};

use tracing::field::Field;
use tracing_subscriber::Layer;
use tracing_subscriber::filter::{LevelFilter, Targets};
use tracing_subscriber::layer::{Context, SubscriberExt};

use self::world::{Trace, World};
use crate::config::Config;
use crate::events::thread_node;

/// One seed, whose trace is then printed, or a range such as `0..100000`.
const SEEDS_VARIABLE: &str = "KLAMM_SIM_SEEDS";
/// The HTML file in which that one seed is saved.
const SAVE_VARIABLE: &str = "KLAMM_SIM_SAVE";
const FAILURES_SHOWN_MAX: usize = 20;
/// So many runs of clusters must reach every fault, and each of `RARE_PATHS`.
const COVERING_SEED_COUNT: u64 = 10_000;
const RARE_PATHS: [&str; 31] = [
    "RequestLost",
    "RequestLate",
    "RequestRepeated",
    "Abandoned",
    "ReplyLost",
    "ReplyLate",
    "Halt",
    "FailedWrite",
    "FailedSync",
    "FullDisk",
    "NoDescriptors",
    "FetchSnapshot",
    "RaftSnapshot",
    "RaftTransfer",
    "eligible leader elected",
    "last known leader elected",
    "cluster.fenced",
    "log.compacted",
    "log.restarted",
    "log.stray",
    "log.truncated",
    "partition.offline",
    "partition.shortage",
    "produce.duplicate",
    "quorum.leader_gone",
    "quorum.resigned",
    "quorum.voters",
    "replica.removed",
    "share.returned",
    "txn.markers_fenced",
    "txn.refused",
];

type Nodes = fn(&mut fastrand::Rng) -> Vec<Config>;

/// A broken promise is a panic, like a broken invariant of the broker's own.
fn passes(nodes: Nodes, seed: u64, trace: Option<Trace>, page: Option<&Path>) -> bool {
    let mut rng = fastrand::Rng::with_seed(seed);
    let world = World::new(nodes(&mut rng), rng, trace);
    let recording = page.map(|path| (path, world.record()));
    let outcome = catch_unwind(AssertUnwindSafe(|| world.run(story::tell(world.clone()))));
    if let Some((path, recorder)) = recording {
        let ending = match &outcome {
            Ok(()) => "no promise is broken",
            Err(panic) => (panic.downcast_ref::<String>().map(|it| &**it))
                .or(panic.downcast_ref().copied())
                .unwrap_or("the run fails"),
        };
        recorder.note(&world, ending.into());
        let written = std::fs::write(path, recorder.page(&format!("Seed {seed}")));
        written.unwrap_or_else(|error| panic!("cannot write {}: {error}", path.display()));
    }
    world.end();
    outcome.is_ok()
}

/// Puts the nodes' log into the trace.
struct NodeLog(Trace);

impl<S: tracing::Subscriber> Layer<S> for NodeLog {
    fn on_event(&self, event: &tracing::Event<'_>, _: Context<'_, S>) {
        let (mut actor, level) = (String::new(), event.metadata().level());
        let mut message = String::new();
        event.record(
            &mut |field: &Field, value: &dyn fmt::Debug| match field.name() {
                "actor" => actor = format!("{value:?}").replace('"', ""),
                "message" => message = format!("{value:?}"),
                _ => {}
            },
        );
        let node = thread_node().unwrap_or(-1);
        let _ = writeln!(self.0.lock(), "\t{level} node {node} {actor}: {message}");
    }
}

fn chosen_seeds(quick: Range<u64>) -> Range<u64> {
    let Ok(text) = std::env::var(SEEDS_VARIABLE) else {
        return quick;
    };
    let seeds = match text.split_once("..") {
        Some((start, end)) => start.parse().and_then(|start| Ok(start..end.parse()?)),
        None => text.parse().map(|seed: u64| seed..seed.saturating_add(1)),
    };
    let seeds = seeds.ok().filter(|seeds| !seeds.is_empty());
    seeds.unwrap_or_else(|| {
        panic!("{SEEDS_VARIABLE} is {text:?}: give a seed, or a range as in 0..1000")
    })
}

fn check_seeds(nodes: Nodes, seeds: Range<u64>) {
    let trace = (seeds.end - seeds.start == 1).then(Trace::default);
    let page = std::env::var_os(SAVE_VARIABLE).map(PathBuf::from);
    assert!(
        page.is_none() || trace.is_some(),
        "{SAVE_VARIABLE} needs one seed in {SEEDS_VARIABLE}"
    );
    let layers = coverage::LogEvents.and_then(trace.clone().map(NodeLog));
    let own = Targets::new()
        .with_default(LevelFilter::INFO)
        .with_target("openraft", LevelFilter::OFF);
    let subscriber = tracing_subscriber::registry().with(layers.with_filter(own));
    let _guard = tracing::subscriber::set_default(subscriber);
    let fails = |seed: &u64| {
        let passed = passes(nodes, *seed, trace.clone(), page.as_deref());
        if !passed {
            eprintln!("seed {seed} failed; {SEEDS_VARIABLE}={seed} shows its trace");
        }
        !passed
    };
    let failed = Vec::from_iter(seeds.clone().filter(fails).take(FAILURES_SHOWN_MAX));
    trace.inspect(|it| println!("{}", it.lock()));
    assert!(
        failed.is_empty(),
        "of the seeds {seeds:?}, the first to fail are {failed:?}"
    );
}

#[test]
fn a_lone_broker_breaks_no_promise() {
    check_seeds(settings::of_lone_broker, chosen_seeds(0..80));
}

#[test]
fn a_cluster_breaks_no_promise() {
    let seeds = chosen_seeds(0..12);
    check_seeds(settings::of_cluster, seeds.clone());
    let counts = coverage::take();
    counts
        .iter()
        .for_each(|(name, count)| println!("{count:>10} {name}"));
    if seeds.end - seeds.start >= COVERING_SEED_COUNT {
        let faults = cluster_faults::FAULTS.map(|it| format!("{it:?}"));
        let wanted = faults.iter().map(String::as_str).chain(RARE_PATHS);
        let missed = Vec::from_iter(wanted.filter(|it| !counts.contains_key(*it)));
        assert!(missed.is_empty(), "no run has reached {missed:?}");
    }
}

#[test]
fn a_seed_reproduces_its_run() {
    for nodes in [settings::of_lone_broker as Nodes, settings::of_cluster] {
        let trace_of = |seed| {
            let trace = Trace::default();
            passes(nodes, seed, Some(trace.clone()), None);
            std::mem::take(&mut *trace.lock())
        };
        let traces = Vec::from_iter((0..2).map(trace_of));
        for (seed, trace) in (0..).zip(&traces) {
            assert!(*trace == trace_of(seed), "two runs of seed {seed} differ");
        }
        assert!(traces[0] != traces[1]);
    }
}

#[test]
fn a_saved_seed_tells_its_faults_transactions_and_ending() {
    let file = tempfile::NamedTempFile::new().unwrap();
    assert!(passes(settings::of_cluster, 0, None, Some(file.path())));
    let page = std::fs::read_to_string(file).unwrap();
    for told in ["node 1 starts", "PrepareCommit", "no promise is broken"] {
        assert!(page.contains(told), "the page lacks {told:?}");
    }
}
