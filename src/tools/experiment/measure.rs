//! Latencies by phase, and what a run adds up to.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use serde::Serialize;

use super::check::Violation;
use super::plan::Plan;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Phase {
    Init,
    AddPartitions,
    Produce,
    Commit,
    Abort,
    /// From the first request to the reply to EndTxn.
    Transaction,
    ReadCommitted,
    ReadUncommitted,
}

#[derive(Default)]
struct Samples {
    latencies: Vec<Duration>,
    records: u64,
}

/// Collects the samples of one stage of a run. Rates are over the stage's wall time.
pub struct Stopwatch {
    started: Instant,
    phases: BTreeMap<Phase, Samples>,
}

#[derive(Debug, Serialize)]
pub struct PhaseSummary {
    pub phase: Phase,
    pub count: usize,
    pub per_second: f64,
    pub records_per_second: f64,
    pub megabytes_per_second: f64,
    pub p50_ms: f64,
    pub p90_ms: f64,
    pub p99_ms: f64,
    pub max_ms: f64,
}

impl Stopwatch {
    pub fn start() -> Self {
        Self {
            started: Instant::now(),
            phases: BTreeMap::new(),
        }
    }

    pub fn note(&mut self, phase: Phase, latency: Duration, records: u64) {
        let samples = self.phases.entry(phase).or_default();
        samples.latencies.push(latency);
        samples.records += records;
    }

    pub fn stop(self, record_bytes: u32) -> Vec<PhaseSummary> {
        let seconds = self.started.elapsed().as_secs_f64();
        let summarise = |(phase, mut samples): (Phase, Samples)| {
            samples.latencies.sort_unstable();
            let (count, records) = (samples.latencies.len(), samples.records as f64);
            // The nearest rank, so every figure is a latency that occurred.
            let percentile = |percent: usize| {
                let latency = samples.latencies[(count * percent).div_ceil(100) - 1];
                rounded(latency.as_secs_f64() * 1e3)
            };
            PhaseSummary {
                phase,
                count,
                per_second: rounded(count as f64 / seconds),
                records_per_second: rounded(records / seconds),
                megabytes_per_second: rounded(records * f64::from(record_bytes) / 1e6 / seconds),
                p50_ms: percentile(50),
                p90_ms: percentile(90),
                p99_ms: percentile(99),
                max_ms: percentile(100),
            }
        };
        self.phases.into_iter().map(summarise).collect()
    }
}

fn rounded(value: f64) -> f64 {
    (value * 1e3).round() / 1e3
}

#[derive(Debug, Serialize)]
pub struct Report {
    pub plan: Plan,
    pub committed: usize,
    pub aborted: usize,
    pub in_doubt: usize,
    pub retries: u64,
    /// How many transactions each refusal cut short.
    pub failures: BTreeMap<String, u64>,
    pub phases: Vec<PhaseSummary>,
    pub violations: Vec<Violation>,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn percentiles_are_nearest_ranks() {
        let mut stopwatch = Stopwatch::start();
        for ms in (1..=200).rev() {
            stopwatch.note(Phase::Commit, Duration::from_millis(ms), 0);
        }
        stopwatch.note(Phase::Abort, Duration::from_millis(7), 0);
        let ranks = |it: &PhaseSummary| [it.p50_ms, it.p90_ms, it.p99_ms, it.max_ms];
        let found: Vec<_> = stopwatch.stop(0).iter().map(ranks).collect();
        assert_eq!(found, [[100.0, 180.0, 198.0, 200.0], [7.0; 4]]);
    }
}
