//! Keeps what the producers did, and tells it to the history checker with what is read back.
//!
//! The checker gets one partition at a time, so a long run costs a few bytes for each transaction.

use std::fmt;

use crate::history::{
    Checker, ClientNumber, End, Line, Names, PartitionNumber, Read, RecordNumber, TxnNumber,
    Violation, Write,
};
use crate::types::{Isolation, Offset, TopicPartition, TxnResult};

/// All reads come after all writes, and no other order matters.
const PRODUCED: Line = Line::MIN;
const READ_BACK: Line = Line::MAX;
const READER: ClientNumber = ClientNumber(u32::MAX);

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

pub struct Ledger {
    checker: Checker,
    written: Written,
}

struct Written {
    partitions: Vec<TopicPartition>,
    /// What a transaction writes to each of its partitions.
    records: u32,
    /// By the checker's numbers, each with its count of acknowledged records.
    transactions: Vec<(TxnName, u32)>,
    by_producer: Vec<Vec<TxnNumber>>,
    by_partition: Vec<Vec<TxnNumber>>,
}

impl Written {
    /// `None` if nobody sent that record to that partition.
    fn find(&self, name: RecordName, partition: PartitionNumber) -> Option<RecordNumber> {
        let of_producer = self.by_producer.get(name.transaction.producer as usize)?;
        let transaction = of_producer.get(name.transaction.number as usize)?;
        let writes = &self.by_partition[partition.0 as usize];
        (name.index < self.records).then_some(RecordNumber {
            partition,
            write: writes.binary_search(transaction).ok()? as u32,
            index: name.index,
        })
    }
}

impl Names for Written {
    fn client(&self, client: ClientNumber) -> String {
        match client {
            READER => "the reader".into(),
            ClientNumber(number) => format!("producer {number}"),
        }
    }

    fn partition(&self, partition: PartitionNumber) -> String {
        self.partitions[partition.0 as usize].to_string()
    }

    fn transaction(&self, transaction: TxnNumber) -> String {
        self.transactions[transaction.0 as usize].0.to_string()
    }

    fn record(&self, record: RecordNumber) -> String {
        let number = self.by_partition[record.partition.0 as usize][record.write as usize];
        format!("record {} of {}", record.index, self.transaction(number))
    }
}

impl Ledger {
    pub fn new(partitions: &[TopicPartition], producers: u32, records: u32) -> Self {
        Self {
            checker: Checker::default(),
            written: Written {
                partitions: partitions.to_vec(),
                records,
                transactions: Vec::new(),
                by_producer: vec![Vec::new(); producers as usize],
                by_partition: vec![Vec::new(); partitions.len()],
            },
        }
    }

    /// Takes each producer's transactions in order, before any partition is opened.
    pub fn note(&mut self, sent: Sent) {
        let (checker, written) = (&mut self.checker, &mut self.written);
        let number = checker.begin();
        if sent.ending != Ending::Aborted {
            checker.ask_commit(PRODUCED, number);
        }
        if sent.ending != Ending::InDoubt {
            let result = TxnResult::from_committed(sent.ending == Ending::Committed);
            checker.conclude(PRODUCED, number, result);
        }
        written.transactions.push((sent.name, sent.acknowledged));
        written.by_producer[sent.name.producer as usize].push(number);
        for partition in sent.partitions {
            written.by_partition[partition as usize].push(number);
        }
    }

    pub fn open(&mut self, partition: PartitionNumber) {
        for &number in &self.written.by_partition[partition.0 as usize] {
            let (name, acknowledged) = self.written.transactions[number.0 as usize];
            let write = Write {
                client: ClientNumber(name.producer),
                transaction: Some(number),
                count: self.written.records,
            };
            let first = self.checker.send(PRODUCED, partition, write);
            (self.checker).acknowledge(PRODUCED, first, acknowledged, None);
        }
    }

    pub fn view(&mut self, partition: PartitionNumber, isolation: Isolation) -> View<'_> {
        (self.checker).seek(READ_BACK, partition, READER, Some(Offset(0)));
        View {
            ledger: self,
            partition,
            isolation,
        }
    }

    pub fn close(&mut self, partition: PartitionNumber) {
        self.checker.close(partition, &self.written);
        self.written.by_partition[partition.0 as usize] = Vec::new();
    }

    pub fn finish(self) -> Vec<Violation> {
        self.checker.finish(&self.written).violations
    }
}

/// One open partition, as one isolation level shows it from its start.
pub struct View<'a> {
    ledger: &'a mut Ledger,
    partition: PartitionNumber,
    isolation: Isolation,
}

impl View<'_> {
    /// A record has no name if its key or its value is not one that a producer makes.
    pub fn see(&mut self, offset: Offset, name: Option<RecordName>) {
        let read = Read {
            client: READER,
            isolation: self.isolation,
            transaction: None,
            offset,
            record: name.and_then(|it| self.ledger.written.find(it, self.partition)),
        };
        self.ledger.checker.read(READ_BACK, self.partition, read);
    }

    pub fn end(self, last_stable_offset: Offset, high_watermark: Offset) {
        let end = End {
            client: READER,
            isolation: self.isolation,
            last_stable_offset,
            high_watermark,
        };
        self.ledger.checker.end(READ_BACK, self.partition, end);
    }
}

#[cfg(test)]
mod tests {
    use super::Ending::{Aborted, Committed, InDoubt};
    use super::*;
    use crate::history::Kind::{self, *};

    const BOTH: &str = "a0 a1 b0 b1";

    /// One producer ran transactions `a` and `b`, each with records 0 and 1 for partitions 0 and 1,
    /// and `b` committed. A log is spelled as its records in order: `read_committed` hides one in
    /// capitals, only `read_committed` shows one with a `!`, and a `-` is an offset with none.
    fn verdict(a: Ending, acknowledged: u32, logs: &[&str]) -> Vec<Kind> {
        let name = |number| TxnName {
            producer: 7,
            number,
        };
        let record = |word: &str| match word.to_lowercase().as_bytes() {
            [letter, digit] | [letter, digit, b'!'] => Some(RecordName {
                transaction: name((letter - b'a').into()),
                index: (digit - b'0').into(),
            }),
            _ => None,
        };
        let partitions = [0, 1, 2].map(|it| TopicPartition::new("t", it));
        let mut ledger = Ledger::new(&partitions, 8, 2);
        for (number, ending, acknowledged) in [(0, a, acknowledged), (1, Committed, 2)] {
            ledger.note(Sent {
                name: name(number),
                ending,
                partitions: vec![1, 0],
                acknowledged,
            });
        }
        for (partition, log) in (0..).map(PartitionNumber).zip(logs) {
            ledger.open(partition);
            for isolation in [Isolation::ReadCommitted, Isolation::ReadUncommitted] {
                let is_shown = |word: &str| match isolation {
                    _ if ["-", "stuck"].contains(&word) => false,
                    Isolation::ReadCommitted => !word.starts_with(char::is_uppercase),
                    Isolation::ReadUncommitted => !word.ends_with('!'),
                };
                let mut view = ledger.view(partition, isolation);
                for (offset, word) in (0..).zip(log.split(' ')).filter(|it| is_shown(it.1)) {
                    view.see(Offset(offset), record(word));
                }
                let end = Offset(log.split(' ').count() as i64);
                view.end(end - i64::from(log.ends_with("stuck")), end);
            }
            ledger.close(partition);
        }
        ledger.finish().iter().map(|it| it.kind).collect()
    }

    #[test]
    fn faithful_logs_pass() {
        const HIDDEN: &str = "A0 A1 - b0 b1";
        for (ending, log) in [
            (Committed, BOTH),
            (Committed, "a0 - a1 b0 - b1"),
            (Aborted, HIDDEN),
            (InDoubt, BOTH),
            (InDoubt, HIDDEN),
        ] {
            assert_eq!(verdict(ending, 2, &[log; 2]), [], "{ending:?} {log}");
        }
    }

    #[test]
    fn each_violation_is_caught_within_and_between_batches() {
        let cases: &[(Ending, [&str; 2], &[Kind])] = &[
            (Committed, ["b0 b1"; 2], &[Lost]),
            (Committed, ["A0 A1 b0 b1"; 2], &[Lost]),
            (Committed, [BOTH, "a0 a1! b0 b1"], &[Lost]),
            (Committed, [BOTH, "b0 b1"], &[Torn]),
            (Committed, ["a0 b0 b1", BOTH], &[Torn]),
            (InDoubt, ["A0 A1 b0 b1", BOTH], &[Torn]),
            (Committed, ["a0 a1 a0 a1 b0 b1", BOTH], &[Doubled]),
            (Committed, ["a0 a0 b0 b1", BOTH], &[Torn, Doubled]),
            (Aborted, ["A0 A1 A1 b0 b1", "A0 A1 b0 b1"], &[Doubled]),
            (Committed, ["b0 b1 a0 a1", BOTH], &[Reordered]),
            (Committed, ["a1 a0 b0 b1", BOTH], &[Reordered]),
            (Aborted, [BOTH; 2], &[AbortedButVisible]),
            (
                Aborted,
                ["A0 a1 b0 b1", "A0 A1 b0 b1"],
                &[AbortedButVisible],
            ),
            (
                Committed,
                ["a0 a1 A2 b0 b1 C0 Garbled", BOTH],
                &[Foreign; 3],
            ),
            (Committed, ["a0 a1 b0 b1 stuck", BOTH], &[Hanging]),
        ];
        for (ending, logs, expected) in cases {
            assert_eq!(verdict(*ending, 2, logs), *expected, "{ending:?} {logs:?}");
        }
        assert_eq!(verdict(Committed, 2, &[BOTH, BOTH, "A0"]), [Foreign]);
    }

    #[test]
    fn only_acknowledged_records_must_be_in_the_log() {
        let partial = |count| verdict(Aborted, count, &["A0 A1 b0 b1", "A0 b0 b1"]);
        assert_eq!(partial(2), [Lost]);
        assert_eq!(partial(1), []);
    }
}
