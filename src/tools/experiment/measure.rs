//! Latencies by phase, and what a run adds up to.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::Serialize;

use super::ledger::Ending;
use super::plan::Plan;
use crate::history::Violation;

/// A latency is kept in microseconds, to this many digits. That bounds the memory of a long run.
const SIGNIFICANT_DIGITS: u32 = 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Phase {
    Init,
    /// From when a transaction was due to its first request.
    Queued,
    AddPartitions,
    Produce,
    Commit,
    Abort,
    /// From when it was due to the reply to EndTxn.
    Transaction,
    /// From sending EndTxn until the reader has the transaction on every partition.
    Visible,
    /// From when it was due until then.
    EndToEnd,
    ReadCommitted,
    ReadUncommitted,
}

#[derive(Default)]
struct Samples {
    /// How often each number of microseconds occurred.
    latencies: BTreeMap<u64, u64>,
    total: Duration,
    longest: Duration,
    records: u64,
}

/// Collects the samples of one stage of a run.
#[derive(Default)]
pub struct Stopwatch {
    phases: BTreeMap<Phase, Samples>,
}

#[derive(Debug, Serialize)]
pub struct PhaseSummary {
    pub phase: Phase,
    pub count: u64,
    pub per_second: f64,
    pub records_per_second: f64,
    pub megabytes_per_second: f64,
    pub p50_ms: f64,
    pub p90_ms: f64,
    pub p99_ms: f64,
    pub max_ms: f64,
    pub mean_ms: f64,
}

impl Stopwatch {
    pub fn note(&mut self, phase: Phase, latency: Duration, records: u64) {
        let micros = latency.as_micros() as u64;
        let digits = micros.checked_ilog10().unwrap_or(0) + 1;
        let unit = 10_u64.pow(digits.saturating_sub(SIGNIFICANT_DIGITS));
        let samples = self.phases.entry(phase).or_default();
        *samples.latencies.entry(micros / unit * unit).or_default() += 1;
        samples.total += latency;
        samples.longest = samples.longest.max(latency);
        samples.records += records;
    }

    /// Rates are over `elapsed`, the stage's wall time.
    pub fn stop(self, elapsed: Duration, record_bytes: u32) -> Vec<PhaseSummary> {
        let seconds = elapsed.as_secs_f64();
        let summarise = |(phase, samples): (Phase, Samples)| {
            let (count, records) = (
                samples.latencies.values().sum::<u64>(),
                samples.records as f64,
            );
            // The nearest rank, so every figure is a latency that occurred.
            let percentile = |percent: u64| {
                let mut seen = 0;
                let found = samples.latencies.iter().find(|(_, times)| {
                    seen += **times;
                    seen * 100 >= count * percent
                });
                found.map_or(0.0, |(micros, _)| *micros as f64 / 1e3)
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
                max_ms: rounded(samples.longest.as_secs_f64() * 1e3),
                mean_ms: rounded(samples.total.as_secs_f64() * 1e3 / count as f64),
            }
        };
        self.phases.into_iter().map(summarise).collect()
    }
}

pub fn rounded(value: f64) -> f64 {
    (value * 1e3).round() / 1e3
}

/// Of the measured transactions, except for `warmup_transactions`.
#[derive(Debug, Default, Serialize)]
pub struct Counts {
    pub committed: u64,
    pub aborted: u64,
    pub in_doubt: u64,
    pub retries: u64,
    /// How many transactions each refusal cut short.
    pub failures: BTreeMap<String, u64>,
    /// Those that were due, and not begun when the time ran out.
    pub unsent: u64,
    pub warmup_transactions: u64,
}

impl Counts {
    pub fn count(&mut self, ending: Ending) {
        *match ending {
            Ending::Committed => &mut self.committed,
            Ending::Aborted => &mut self.aborted,
            Ending::InDoubt => &mut self.in_doubt,
        } += 1;
    }

    pub fn transactions(&self) -> u64 {
        self.committed + self.aborted + self.in_doubt
    }
}

#[derive(Debug, Serialize)]
pub struct Report {
    pub plan: Plan,
    #[serde(flatten)]
    pub counts: Counts,
    pub phases: Vec<PhaseSummary>,
    pub violations: Vec<Violation>,
    pub broker: String,
    /// From 1.
    pub repetition: u32,
}

impl Report {
    pub fn phase(&self, phase: Phase) -> Option<&PhaseSummary> {
        self.phases.iter().find(|it| it.phase == phase)
    }

    /// What a reader of the figures must know, a sentence for each.
    pub fn remarks(&self) -> Vec<String> {
        let failures = self.counts.failures.iter();
        let mut remarks: Vec<_> = (failures
            .map(|(failure, count)| format!("{count} cut short because {failure}")))
        .collect();
        if let count @ 1.. = self.counts.unsent {
            remarks.push(format!(
                "behind --rate: {count} were due and not begun when the time ran out, and are in no latency"
            ));
        }
        let seen = self.phase(Phase::Visible).map_or(0, |it| it.count);
        if let count @ 1.. = self.counts.committed - seen
            && self.plan.reader
        {
            remarks.push(format!(
                "{count} committed were not seen by the reader, and are not in visible"
            ));
        }
        remarks
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn percentiles_are_nearest_ranks() {
        let mut stopwatch = Stopwatch::default();
        for ms in (1..=200).rev() {
            stopwatch.note(Phase::Commit, Duration::from_millis(ms), 0);
        }
        stopwatch.note(Phase::Abort, Duration::from_millis(7), 0);
        let ranks = |it: &PhaseSummary| [it.p50_ms, it.p90_ms, it.p99_ms, it.max_ms, it.mean_ms];
        let found: Vec<_> = (stopwatch.stop(Duration::from_secs(1), 0).iter())
            .map(ranks)
            .collect();
        assert_eq!(found, [[100.0, 180.0, 198.0, 200.0, 100.5], [7.0; 5]]);
    }

    #[test]
    fn many_latencies_take_little_memory_and_keep_four_digits() {
        let mut stopwatch = Stopwatch::default();
        for micros in 1..=246_913 {
            stopwatch.note(Phase::Commit, Duration::from_micros(micros), 0);
        }
        assert!(stopwatch.phases[&Phase::Commit].latencies.len() < 21_000);
        let summary = &stopwatch.stop(Duration::from_secs(1), 0)[0];
        assert_eq!((summary.p50_ms, summary.max_ms), (123.4, 246.913));
    }
}
