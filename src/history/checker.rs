//! Takes the events of a history, and runs the checks.

use std::collections::BTreeMap;

use super::cycles::{Dependency, check_cycles};
use super::log::{Answer, Copied, End, Log, Pass, Read, Run, Sent, Write};
use super::names::{ClientNumber, Line, Names, PartitionNumber, RecordNumber, TxnNumber};
use super::pieces::Partition;
use super::transactions::Transactions;
use super::violation::{Kind, Verdict};
use crate::types::{Isolation, Offset, TxnResult};

/// A request is told before it is made, and an answer after it has come. A request that is never
/// answered may or may not have taken effect.
#[derive(Default)]
pub struct Checker {
    transactions: Transactions,
    logs: BTreeMap<PartitionNumber, Log>,
    rebalances: BTreeMap<ClientNumber, Line>,
    dependencies: Vec<Dependency>,
    verdict: Verdict,
}

impl Checker {
    pub fn begin(&mut self) -> TxnNumber {
        self.transactions.begin()
    }

    /// Returns the first of its records.
    pub fn send(&mut self, line: Line, partition: PartitionNumber, write: Write) -> RecordNumber {
        let writes = &mut self.log(partition).writes;
        writes.push(Sent {
            write,
            line,
            answer: None,
        });
        RecordNumber {
            partition,
            write: writes.len() as u32 - 1,
            index: 0,
        }
    }

    /// Says that what `transaction` sends at `line` is a copy. Every record of the source's
    /// partition must then reach each `destination` once, up to the last one that does.
    pub fn copy(
        &mut self,
        line: Line,
        source: RecordNumber,
        transaction: TxnNumber,
        destination: u32,
    ) {
        self.log(source.partition).copies.push(Copied {
            line,
            source,
            transaction,
            destination,
        });
    }

    /// The broker has kept `count` records of a write, from its `first` on.
    pub fn acknowledge(&mut self, line: Line, first: RecordNumber, count: u32, at: Option<Offset>) {
        let offset = at.unwrap_or(Offset::NONE);
        self.sent(first).answer = Some((line, Answer::Acknowledged { count, offset }));
    }

    /// The broker has said that it kept nothing of a write.
    pub fn refuse(&mut self, line: Line, first: RecordNumber) {
        self.sent(first).answer = Some((line, Answer::Refused));
    }

    /// A transaction that never gets this far counts as aborted.
    pub fn ask_commit(&mut self, line: Line, transaction: TxnNumber) {
        (self.transactions[transaction].commit_asked).get_or_insert(line);
    }

    pub fn conclude(&mut self, line: Line, transaction: TxnNumber, result: TxnResult) {
        self.transactions[transaction].result = Some((line, result));
    }

    /// Without an offset, the consumer may go on anywhere.
    pub fn seek(
        &mut self,
        line: Line,
        partition: PartitionNumber,
        client: ClientNumber,
        start: Option<Offset>,
    ) {
        let log = self.log(partition);
        log.current.insert(client, log.passes.len());
        log.passes.push(Pass {
            client,
            isolation: Isolation::ReadCommitted,
            line,
            start,
            runs: Vec::new(),
            end: None,
        });
    }

    /// The consumer may go on anywhere, in every partition.
    pub fn rebalance(&mut self, line: Line, client: ClientNumber) {
        self.rebalances.insert(client, line);
    }

    pub fn read(&mut self, line: Line, partition: PartitionNumber, read: Read) {
        let mut run = Run {
            line,
            offset: read.offset,
            write: 0,
            index: 0,
            count: 0,
        };
        if let Some(record) = read.record.filter(|it| it.partition == partition) {
            (run.write, run.index, run.count) = (record.write, record.index, 1);
            if read.isolation == Isolation::ReadCommitted {
                self.note_committed_read(line, record, read.transaction);
            }
        }
        (self.pass(line, partition, read.client, read.isolation)).push(run);
    }

    pub fn end(&mut self, line: Line, partition: PartitionNumber, end: End) {
        self.pass(line, partition, end.client, end.isolation).end = Some((line, end));
    }

    /// A broker has ended, and nobody made it.
    pub fn crash(&mut self, line: Line, detail: String) {
        self.verdict.report(Kind::Crash, [Some(line)], detail);
    }

    /// Checks one partition ahead of the others, which frees its memory. Its writes and reads, the
    /// reads of its copies and the ends of all transactions must have been told.
    pub fn close(&mut self, number: PartitionNumber, names: &dyn Names) {
        let log = self.logs.remove(&number).unwrap_or_default();
        let mut partition = Partition::new(
            number,
            &log,
            names,
            &mut self.transactions,
            &mut self.verdict,
        );
        partition.check_places();
        partition.check_order();
        partition.check_isolation();
        partition.check_passes();
        partition.check_copies();
    }

    pub fn finish(mut self, names: &dyn Names) -> Verdict {
        while let Some(&partition) = self.logs.keys().next() {
            self.close(partition, names);
        }
        self.transactions.check_atomicity(names, &mut self.verdict);
        check_cycles(self.dependencies, names, &mut self.verdict);
        self.verdict.violations.sort_by_key(|it| it.kind);
        self.verdict
    }

    fn log(&mut self, partition: PartitionNumber) -> &mut Log {
        self.logs.entry(partition).or_default()
    }

    fn sent(&mut self, record: RecordNumber) -> &mut Sent {
        &mut self.log(record.partition).writes[record.write as usize]
    }

    fn note_committed_read(&mut self, line: Line, record: RecordNumber, by: Option<TxnNumber>) {
        let sent = self.sent(record);
        let (lines, Some(writer)) = ([sent.line, line], sent.write.transaction) else {
            return;
        };
        self.transactions[writer].seen.get_or_insert(lines);
        if let Some(reader) = by.filter(|it| *it != writer) {
            self.dependencies.push(Dependency {
                reader,
                writer,
                lines,
            });
        }
    }

    /// The consumer's pass, which is a new one if nothing says where it should be.
    fn pass(
        &mut self,
        line: Line,
        partition: PartitionNumber,
        client: ClientNumber,
        isolation: Isolation,
    ) -> &mut Pass {
        let rebalance = self.rebalances.get(&client).copied();
        let log = self.log(partition);
        let current = log.current.get(&client).copied().filter(|index| {
            let pass = &log.passes[*index];
            pass.end.is_none()
                && Some(pass.line) >= rebalance
                && (pass.runs.is_empty() || pass.isolation == isolation)
        });
        let index = current.unwrap_or(log.passes.len());
        if current.is_none() {
            self.seek(line, partition, client, None);
        }
        let pass = &mut self.log(partition).passes[index];
        pass.isolation = isolation;
        pass
    }
}
