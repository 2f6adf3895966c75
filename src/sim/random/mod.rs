//! Random runs of a whole broker under faults. A seed decides everything, and so reproduces a run.
//!
//! Clients (`admin`, `producer`, `transactions`, `registers`, `reader`) talk to the broker over a
//! bad `network` and keep a `history`, which the `model` judges. `story` has the course of a run.

mod admin;
mod faults;
mod history;
mod model;
mod network;
mod producer;
mod reader;
mod registers;
mod story;
mod transactions;
mod world;

use std::fmt::{self, Write};
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};

use tracing::field::Field;
use tracing_subscriber::Layer;
use tracing_subscriber::filter::LevelFilter;
use tracing_subscriber::layer::{Context, SubscriberExt};

use self::world::{Trace, World};

/// One seed, whose trace is then printed, or a range such as `0..100000`.
const SEEDS_VARIABLE: &str = "KLAMM_SIM_SEEDS";
const QUICK_SEEDS: Range<u64> = 0..80;
const FAILURES_SHOWN_MAX: usize = 20;

/// A broken promise is a panic, like a broken invariant of the broker's own.
fn passes(seed: u64, trace: Option<Trace>) -> bool {
    let mut rng = fastrand::Rng::with_seed(seed);
    let world = World::new(faults::settings(&mut rng), rng, trace);
    let outcome = catch_unwind(AssertUnwindSafe(|| world.run(story::tell(world.clone()))));
    world.scheduler.clear();
    outcome.is_ok()
}

/// Puts the broker's log into the trace.
struct BrokerLog(Trace);

impl<S: tracing::Subscriber> Layer<S> for BrokerLog {
    fn on_event(&self, event: &tracing::Event<'_>, _: Context<'_, S>) {
        event.record(&mut |field: &Field, value: &dyn fmt::Debug| {
            if field.name() == "message" {
                let _ = writeln!(self.0.lock(), "\t{} {value:?}", event.metadata().level());
            }
        });
    }
}

type Run = fn(u64, Option<Trace>) -> bool;

fn passes_aloud(passes: Run, seed: u64) -> bool {
    let trace = Trace::default();
    let log = BrokerLog(trace.clone()).with_filter(LevelFilter::INFO);
    let subscriber = tracing_subscriber::registry().with(log);
    let passed =
        tracing::subscriber::with_default(subscriber, || passes(seed, Some(trace.clone())));
    println!("{}", trace.lock());
    passed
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

pub(super) fn check_seeds(quick: Range<u64>, passes: Run) {
    let seeds = chosen_seeds(quick);
    let fails = |seed: &u64| {
        let passed = match seeds.end - seeds.start {
            1 => passes_aloud(passes, *seed),
            _ => passes(*seed, None),
        };
        if !passed {
            eprintln!("seed {seed} failed; {SEEDS_VARIABLE}={seed} shows its trace");
        }
        !passed
    };
    let failed = Vec::from_iter(seeds.clone().filter(fails).take(FAILURES_SHOWN_MAX));
    assert!(
        failed.is_empty(),
        "of the seeds {seeds:?}, the first to fail are {failed:?}"
    );
}

#[test]
fn no_promise_is_broken() {
    check_seeds(QUICK_SEEDS, passes);
}

#[test]
fn a_seed_reproduces_its_run() {
    let trace_of = |seed| {
        let trace = Trace::default();
        passes(seed, Some(trace.clone()));
        std::mem::take(&mut *trace.lock())
    };
    let traces = Vec::from_iter((0..4).map(trace_of));
    for (seed, trace) in (0..).zip(&traces) {
        assert!(*trace == trace_of(seed), "two runs of seed {seed} differ");
    }
    assert!(traces[0] != traces[1]);
}
