//! The repetitions of one plan on one broker, and how far their figures spread.

use serde::Serialize;

use super::measure::{Phase, PhaseSummary, Report, rounded};
use super::plan::{Plan, Setting};

pub type Figure = fn(&PhaseSummary) -> f64;

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Spread {
    pub median: f64,
    pub min: f64,
    pub max: f64,
}

impl Spread {
    fn of(mut values: Vec<f64>) -> Option<Self> {
        values.sort_by(f64::total_cmp);
        let (min, max, count) = (*values.first()?, *values.last()?, values.len());
        let median = rounded(f64::midpoint(values[(count - 1) / 2], values[count / 2]));
        Some(Self { median, min, max })
    }
}

pub struct Summary<'a> {
    pub plan: &'a Plan,
    pub broker: &'a str,
    pub runs: Vec<&'a Report>,
}

impl<'a> Summary<'a> {
    /// In the order of their first runs.
    pub fn all(reports: &'a [Report]) -> Vec<Self> {
        let firsts = reports.iter().filter(|it| it.repetition == 1);
        firsts.map(|it| Self::of(it, reports)).collect()
    }

    /// Of `report` and its repetitions among `reports`.
    pub fn of(report: &'a Report, reports: &'a [Report]) -> Self {
        let is_like = |it: &&Report| it.plan == report.plan && it.broker == report.broker;
        Self {
            plan: &report.plan,
            broker: &report.broker,
            runs: reports.iter().filter(is_like).collect(),
        }
    }

    /// `None` if no run has the phase.
    pub fn spread(&self, phase: Phase, figure: Figure) -> Option<Spread> {
        Spread::of(
            self.runs
                .iter()
                .filter_map(|it| it.phase(phase))
                .map(figure)
                .collect(),
        )
    }

    pub fn phases(&self) -> Vec<Phase> {
        let all = self.runs.iter().flat_map(|it| &it.phases);
        let mut phases: Vec<_> = all.map(|it| it.phase).collect();
        phases.sort_unstable();
        phases.dedup();
        phases
    }

    pub fn violations(&self) -> usize {
        self.runs.iter().map(|it| it.violations.len()).sum()
    }
}

/// The flags that have several values among `summaries`, each with those values in order.
pub fn varied(summaries: &[Summary<'_>]) -> Vec<(&'static str, Vec<String>)> {
    let mut all = values_by_flag(summaries);
    all.retain(|(_, values)| values.len() > 1);
    all
}

pub fn values_by_flag(summaries: &[Summary<'_>]) -> Vec<(&'static str, Vec<String>)> {
    let mut all: Vec<(_, Vec<String>)> = Vec::new();
    for Setting { flag, value } in summaries.iter().flat_map(|it| it.plan.settings()) {
        match all.iter_mut().find(|(known, _)| *known == flag) {
            Some((_, values)) if values.contains(&value) => {}
            Some((_, values)) => values.push(value),
            None => all.push((flag, vec![value])),
        }
    }
    all
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_spread_is_the_median_and_the_extremes() {
        let spread =
            |values: &[f64]| Spread::of(values.into()).map(|it| [it.min, it.median, it.max]);
        assert_eq!(spread(&[9.0, 1.0, 2.0]), Some([1.0, 2.0, 9.0]));
        assert_eq!(spread(&[9.0, 1.0, 2.0, 3.0]), Some([1.0, 2.5, 9.0]));
        assert_eq!(spread(&[]), None);
    }
}
