//! Compares what was read back with what was sent.
//!
//! Records are counted as they pass, so a long run costs a few bytes for each transaction.

use std::collections::{BTreeMap, HashSet};
use std::fmt;

use crate::types::{Isolation, Offset, TopicPartition};

/// A producer numbers its transactions in the order that it runs them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TxnName {
    pub producer: u32,
    pub number: u32,
}

impl fmt::Display for TxnName {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { producer, number } = self;
        write!(out, "transaction {number} of producer {producer}")
    }
}

/// Within one partition.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct RecordName {
    pub transaction: TxnName,
    pub index: u32,
}

/// What the producer knows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    Committed,
    Aborted,
    /// It asked to commit and never learned the result, so either is right.
    InDoubt,
}

pub struct Sent {
    pub name: TxnName,
    pub ending: Ending,
    /// By their numbers within the run.
    pub partitions: Vec<u32>,
    /// How many records, from the first on, every partition has acknowledged.
    pub acknowledged: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Kind {
    Lost,
    Torn,
    AbortedButVisible,
    Doubled,
    Reordered,
    Foreign,
    Hanging,
}

#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize)]
pub struct Violation {
    pub kind: Kind,
    pub detail: String,
}

impl Kind {
    fn because(self, detail: String) -> Violation {
        Violation { kind: self, detail }
    }
}

/// What was sent of one transaction, and how many distinct records of it were seen.
struct Tally {
    ending: Ending,
    acknowledged: u32,
    seen_committed: u32,
    /// Under `read_uncommitted`, among the acknowledged ones.
    seen_acknowledged: u32,
    /// The latest view that had a record of it, and how many it had without a gap.
    view: u32,
    seen_in_view: u32,
}

/// One producer's transactions, in order.
#[derive(Default)]
struct History {
    tallies: Vec<Tally>,
    /// Those of each transaction in turn, sorted.
    partitions: Vec<u32>,
}

pub struct Checker {
    /// What each transaction writes: this many records to each of `width` partitions.
    records: u32,
    width: usize,
    producers: BTreeMap<u32, History>,
    views: u32,
    violations: Vec<Violation>,
}

impl Checker {
    pub fn new(records: u32, width: u32) -> Self {
        Self {
            records,
            width: width as usize,
            producers: BTreeMap::new(),
            views: 0,
            violations: Vec::new(),
        }
    }

    /// Takes each producer's transactions in order, before any view.
    pub fn note(&mut self, mut sent: Sent) {
        let history = self.producers.entry(sent.name.producer).or_default();
        sent.partitions.sort_unstable();
        history.partitions.extend(sent.partitions);
        history.tallies.push(Tally {
            ending: sent.ending,
            acknowledged: sent.acknowledged,
            seen_committed: 0,
            seen_acknowledged: 0,
            view: 0,
            seen_in_view: 0,
        });
    }

    pub fn view<'a>(
        &'a mut self,
        number: u32,
        partition: &'a TopicPartition,
        isolation: Isolation,
    ) -> View<'a> {
        self.views += 1;
        View {
            checker: self,
            number,
            partition,
            isolation,
            latest: BTreeMap::new(),
            after_gaps: HashSet::new(),
        }
    }

    /// `None` if nobody sent that record to that partition.
    fn tally_of(&mut self, name: RecordName, partition: u32) -> Option<&mut Tally> {
        let history = self.producers.get_mut(&name.transaction.producer)?;
        let number = name.transaction.number as usize;
        let partitions = history.partitions.chunks(self.width).nth(number)?;
        let was_sent = name.index < self.records && partitions.binary_search(&partition).is_ok();
        was_sent.then(|| &mut history.tallies[number])
    }

    pub fn finish(mut self) -> Vec<Violation> {
        let mut violations = std::mem::take(&mut self.violations);
        for (&producer, history) in &self.producers {
            let check = |(number, tally)| self.check_atomicity(TxnName { producer, number }, tally);
            violations.extend((0..).zip(&history.tallies).filter_map(check));
        }
        violations
    }

    fn check_atomicity(&self, name: TxnName, tally: &Tally) -> Option<Violation> {
        let everywhere = |records: u32| u64::from(records) * self.width as u64;
        let (total, acknowledged) = (everywhere(self.records), everywhere(tally.acknowledged));
        let (visible, stored) = (
            u64::from(tally.seen_committed),
            u64::from(tally.seen_acknowledged),
        );
        let shown = || format!("read_committed shows {visible} of its {total} records");
        Some(match tally.ending {
            Ending::Aborted if visible > 0 => {
                Kind::AbortedButVisible.because(format!("{name} was aborted, but {}", shown()))
            }
            _ if (1..total).contains(&visible) => {
                Kind::Torn.because(format!("{name} is torn: {}", shown()))
            }
            Ending::Committed if visible == 0 => {
                Kind::Lost.because(format!("{name} was committed, but {}", shown()))
            }
            _ if stored < acknowledged => Kind::Lost.because(format!(
                "{name} had {acknowledged} records acknowledged, but read_uncommitted shows {stored}"
            )),
            _ => return None,
        })
    }
}

/// One partition, as one isolation level shows it.
pub struct View<'a> {
    checker: &'a mut Checker,
    number: u32,
    partition: &'a TopicPartition,
    isolation: Isolation,
    /// Of each producer.
    latest: BTreeMap<u32, RecordName>,
    /// Records that came while an earlier one of their transaction was missing.
    after_gaps: HashSet<RecordName>,
}

impl View<'_> {
    /// A record has no name if its key or its value is not one that a producer makes.
    pub fn see(&mut self, offset: Offset, name: Option<RecordName>) {
        let (partition, level, view) = (self.partition, self.isolation, self.checker.views);
        let place = || format!("at offset {offset} of {partition} under {level}");
        let known = name.and_then(|it| Some((it, self.checker.tally_of(it, self.number)?)));
        let Some((name, tally)) = known else {
            return self.report(Kind::Foreign, format!("nobody sent the record {}", place()));
        };
        if std::mem::replace(&mut tally.view, view) != view {
            tally.seen_in_view = 0;
        }
        let record = || format!("record {} of {}", name.index, name.transaction);
        if name.index < tally.seen_in_view || self.after_gaps.contains(&name) {
            return self.report(
                Kind::Doubled,
                format!("{} is repeated {}", record(), place()),
            );
        }
        match name.index == tally.seen_in_view {
            true => tally.seen_in_view += 1,
            false => drop(self.after_gaps.insert(name)),
        }
        match level {
            Isolation::ReadCommitted => tally.seen_committed += 1,
            Isolation::ReadUncommitted => {
                tally.seen_acknowledged += u32::from(name.index < tally.acknowledged);
            }
        }
        if self.latest.insert(name.transaction.producer, name) > Some(name) {
            self.report(
                Kind::Reordered,
                format!("{} follows a later one {}", record(), place()),
            );
        }
    }

    /// Its last stable offset never reached the high watermark.
    pub fn note_stuck_at(&mut self, offset: Offset) {
        let partition = self.partition;
        self.report(
            Kind::Hanging,
            format!(
                "every transaction has ended, yet {partition} stays blocked at offset {offset}"
            ),
        );
    }

    fn report(&mut self, kind: Kind, detail: String) {
        self.checker.violations.push(kind.because(detail));
    }
}

#[cfg(test)]
mod tests {
    use super::Ending::{Aborted, Committed, InDoubt};
    use super::*;

    const BOTH: &str = "a0 a1 b0 b1";

    /// One producer ran transactions `a` and `b`, each with records 0 and 1 for two partitions.
    /// `b` committed.
    fn sent(a: Ending, acknowledged: u32) -> Checker {
        let mut checker = Checker::new(2, 2);
        for (number, ending, acknowledged) in [(0, a, acknowledged), (1, Committed, 2)] {
            checker.note(Sent {
                name: name(number),
                ending,
                partitions: vec![1, 0],
                acknowledged,
            });
        }
        checker
    }

    fn name(number: u32) -> TxnName {
        TxnName {
            producer: 7,
            number,
        }
    }

    /// Each partition's view is spelled as its records in order.
    fn kinds(mut checker: Checker, committed: &[&str], uncommitted: &[&str]) -> Vec<Kind> {
        let record = |word: &str| match word.as_bytes() {
            [letter, digit] => Some(RecordName {
                transaction: name((letter - b'a').into()),
                index: (digit - b'0').into(),
            }),
            _ => None,
        };
        for (isolation, spelled) in [
            (Isolation::ReadCommitted, committed),
            (Isolation::ReadUncommitted, uncommitted),
        ] {
            for (number, words) in (0..).zip(spelled) {
                let partition = TopicPartition::new("t", number as i32);
                let mut view = checker.view(number, &partition, isolation);
                for (offset, word) in (0..).map(Offset).zip(words.split_whitespace()) {
                    match word {
                        "stuck" => view.note_stuck_at(offset),
                        _ => view.see(offset, record(word)),
                    }
                }
            }
        }
        checker.finish().iter().map(|it| it.kind).collect()
    }

    fn verdict(a: Ending, committed: [&str; 2]) -> Vec<Kind> {
        kinds(sent(a, 2), &committed, &[BOTH; 2])
    }

    #[test]
    fn faithful_histories_pass() {
        assert_eq!(verdict(Committed, [BOTH; 2]), []);
        assert_eq!(verdict(Aborted, ["b0 b1"; 2]), []);
    }

    #[test]
    fn a_commit_in_doubt_may_go_either_way_but_not_both() {
        assert_eq!(verdict(InDoubt, [BOTH; 2]), []);
        assert_eq!(verdict(InDoubt, ["b0 b1"; 2]), []);
        assert_eq!(verdict(InDoubt, [BOTH, "b0 b1"]), [Kind::Torn]);
    }

    #[test]
    fn catches_a_lost_transaction() {
        assert_eq!(verdict(Committed, ["b0 b1"; 2]), [Kind::Lost]);
    }

    #[test]
    fn catches_a_torn_transaction() {
        assert_eq!(verdict(Committed, [BOTH, "b0 b1"]), [Kind::Torn]);
        assert_eq!(verdict(Committed, [BOTH, "a0 b0 b1"]), [Kind::Torn]);
    }

    #[test]
    fn catches_a_doubled_transaction() {
        let doubled = "a0 a1 a0 a1 b0 b1";
        assert_eq!(verdict(Committed, [doubled, BOTH]), [Kind::Doubled; 2]);
        let hidden = kinds(sent(Aborted, 2), &["b0 b1"; 2], &[doubled, BOTH]);
        assert_eq!(hidden, [Kind::Doubled; 2]);
        let swapped = verdict(Committed, ["a1 a0 a1 b0 b1", BOTH]);
        assert_eq!(swapped, [Kind::Reordered, Kind::Doubled]);
    }

    #[test]
    fn a_double_does_not_make_up_for_a_gap() {
        let found = verdict(Committed, ["a0 a0 b0 b1", BOTH]);
        assert_eq!(found, [Kind::Doubled, Kind::Torn]);
    }

    #[test]
    fn catches_reordered_transactions_and_records() {
        for swapped in ["b0 b1 a0 a1", "a1 a0 b0 b1"] {
            assert_eq!(verdict(Committed, [swapped, BOTH]), [Kind::Reordered]);
        }
    }

    #[test]
    fn catches_a_visible_aborted_transaction() {
        for visible in [[BOTH; 2], ["a0 b0 b1", "b0 b1"]] {
            assert_eq!(verdict(Aborted, visible), [Kind::AbortedButVisible]);
        }
    }

    #[test]
    fn only_acknowledged_records_must_be_in_the_log() {
        let partial = |count| kinds(sent(Aborted, count), &["b0 b1"; 2], &[BOTH, "a0 b0 b1"]);
        assert_eq!(partial(2), [Kind::Lost]);
        assert_eq!(partial(1), []);
    }

    #[test]
    fn catches_records_that_nobody_sent() {
        let found = verdict(Committed, ["a0 a1 a2 b0 b1 c0 garbled", BOTH]);
        assert_eq!(found, [Kind::Foreign; 3]);
        let misplaced = kinds(sent(Committed, 2), &[BOTH, BOTH, "a0"], &[BOTH; 2]);
        assert_eq!(misplaced, [Kind::Foreign]);
    }

    #[test]
    fn catches_a_hanging_partition() {
        assert_eq!(
            verdict(Committed, ["a0 a1 b0 b1 stuck", BOTH]),
            [Kind::Hanging]
        );
    }
}
