//! Compares what was read back with what was sent. A pure function.

use std::collections::{HashMap, HashSet};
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

#[derive(Clone, Debug)]
pub struct Sent {
    pub name: TxnName,
    pub ending: Ending,
    pub partitions: Vec<TopicPartition>,
    /// For each of the partitions.
    pub records: u32,
    /// How many of those, from the first on, every partition has acknowledged.
    pub acknowledged: u32,
}

/// One partition, as one isolation level shows it.
#[derive(Clone, Debug)]
pub struct View {
    pub partition: TopicPartition,
    pub isolation: Isolation,
    /// A record has no name if its key or its value is not one that a producer makes.
    pub records: Vec<(Offset, Option<RecordName>)>,
    /// The last stable offset, if it never reached the high watermark.
    pub stuck_at: Option<Offset>,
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

/// How many distinct records of a transaction were seen.
#[derive(Clone, Copy, Default)]
struct Seen {
    committed: u64,
    /// Under `read_uncommitted`, among the acknowledged ones.
    acknowledged: u64,
}

pub fn check(sent: &[Sent], views: &[View]) -> Vec<Violation> {
    let mut tally: HashMap<TxnName, (&Sent, Seen)> =
        (sent.iter().map(|it| (it.name, (it, Seen::default())))).collect();
    let mut violations = Vec::new();
    for view in views {
        check_view(view, &mut tally, &mut violations);
    }
    violations.extend((sent.iter()).filter_map(|it| check_atomicity(it, tally[&it.name].1)));
    violations
}

fn check_view(
    view: &View,
    tally: &mut HashMap<TxnName, (&Sent, Seen)>,
    violations: &mut Vec<Violation>,
) {
    let (partition, level) = (&view.partition, view.isolation);
    let mut names = HashSet::with_capacity(view.records.len());
    let mut latest: HashMap<u32, RecordName> = HashMap::new();
    for &(offset, name) in &view.records {
        let place = || format!("at offset {offset} of {partition} under {level}");
        let known = name.and_then(|name| {
            let (sent, seen) = tally.get_mut(&name.transaction)?;
            let was_sent = name.index < sent.records && sent.partitions.contains(partition);
            was_sent.then_some((name, *sent, seen))
        });
        let Some((name, sent, seen)) = known else {
            violations.push(Kind::Foreign.because(format!("nobody sent the record {}", place())));
            continue;
        };
        let record = || format!("record {} of {}", name.index, name.transaction);
        if !names.insert(name) {
            violations.push(Kind::Doubled.because(format!("{} is repeated {}", record(), place())));
            continue;
        }
        if latest.insert(name.transaction.producer, name) > Some(name) {
            let detail = format!("{} follows a later one {}", record(), place());
            violations.push(Kind::Reordered.because(detail));
        }
        match view.isolation {
            Isolation::ReadCommitted => seen.committed += 1,
            Isolation::ReadUncommitted => {
                seen.acknowledged += u64::from(name.index < sent.acknowledged);
            }
        }
    }
    violations.extend(view.stuck_at.map(|offset| {
        Kind::Hanging.because(format!(
            "every transaction has ended, yet {partition} stays blocked at offset {offset}"
        ))
    }));
}

fn check_atomicity(sent: &Sent, seen: Seen) -> Option<Violation> {
    let everywhere = |records: u32| u64::from(records) * sent.partitions.len() as u64;
    let (total, acknowledged) = (everywhere(sent.records), everywhere(sent.acknowledged));
    let (name, visible) = (sent.name, seen.committed);
    let shown = || format!("read_committed shows {visible} of its {total} records");
    Some(match sent.ending {
        Ending::Aborted if visible > 0 => {
            Kind::AbortedButVisible.because(format!("{name} was aborted, but {}", shown()))
        }
        _ if (1..total).contains(&visible) => {
            Kind::Torn.because(format!("{name} is torn: {}", shown()))
        }
        Ending::Committed if visible == 0 => {
            Kind::Lost.because(format!("{name} was committed, but {}", shown()))
        }
        _ if seen.acknowledged < acknowledged => Kind::Lost.because(format!(
            "{name} had {acknowledged} records acknowledged, but read_uncommitted shows {}",
            seen.acknowledged
        )),
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use super::Ending::{Aborted, Committed, InDoubt};
    use super::*;

    const BOTH: &str = "a0 a1 b0 b1";

    /// One producer ran transactions `a` and `b`, each with records 0 and 1 for two partitions.
    /// `b` committed. Each partition's view is spelled as its records in order.
    fn history(a: Ending, committed: [&str; 2], uncommitted: [&str; 2]) -> (Vec<Sent>, Vec<View>) {
        let partitions = [0, 1].map(|index| TopicPartition::new("t", index));
        let name = |number| TxnName {
            producer: 7,
            number,
        };
        let sent = [(0, a), (1, Committed)].map(|(number, ending)| Sent {
            name: name(number),
            ending,
            partitions: partitions.to_vec(),
            records: 2,
            acknowledged: 2,
        });
        let record = |word: &str| match word.as_bytes() {
            [letter, digit] => Some(RecordName {
                transaction: name((letter - b'a').into()),
                index: (digit - b'0').into(),
            }),
            _ => None,
        };
        let levels = [
            (Isolation::ReadCommitted, committed),
            (Isolation::ReadUncommitted, uncommitted),
        ];
        let views = levels.into_iter().flat_map(|(isolation, spelled)| {
            (partitions.iter().zip(spelled)).map(move |(partition, words)| View {
                partition: partition.clone(),
                isolation,
                records: ((0..).map(Offset).zip(words.split_whitespace().map(record))).collect(),
                stuck_at: None,
            })
        });
        (sent.to_vec(), views.collect())
    }

    fn kinds((sent, views): &(Vec<Sent>, Vec<View>)) -> Vec<Kind> {
        check(sent, views).iter().map(|it| it.kind).collect()
    }

    fn verdict(a: Ending, committed: [&str; 2]) -> Vec<Kind> {
        kinds(&history(a, committed, [BOTH; 2]))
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
        let hidden = history(Aborted, ["b0 b1"; 2], [doubled, BOTH]);
        assert_eq!(kinds(&hidden), [Kind::Doubled; 2]);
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
        let mut partial = history(Aborted, ["b0 b1"; 2], [BOTH, "a0 b0 b1"]);
        assert_eq!(kinds(&partial), [Kind::Lost]);
        partial.0[0].acknowledged = 1;
        assert_eq!(kinds(&partial), []);
    }

    #[test]
    fn catches_records_that_nobody_sent() {
        let found = verdict(Committed, ["a0 a1 a2 b0 b1 c0 garbled", BOTH]);
        assert_eq!(found, [Kind::Foreign; 3]);
    }

    #[test]
    fn catches_a_hanging_partition() {
        let mut stuck = history(Committed, [BOTH; 2], [BOTH; 2]);
        stuck.1[0].stuck_at = Some(Offset(4));
        assert_eq!(kinds(&stuck), [Kind::Hanging]);
    }
}
