//! Finds where in a partition each record lies, and checks the rules that follow from that alone.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use super::log::{Answer, Log, Run, Sent};
use super::names::{Line, Names, PartitionNumber, RecordNumber};
use super::transactions::Transactions;
use super::violation::{Kind, Verdict};
use crate::types::{Isolation, Offset};

/// Records of one write that were only ever acknowledged and read together, so that what holds of
/// the first holds of all.
#[derive(Clone, Copy)]
pub(super) struct Piece {
    pub write: u32,
    pub index: u32,
    pub count: u32,
    /// The first event that gave it an offset.
    pub place: Option<(Line, Offset)>,
    /// Its first read at each isolation level.
    reads: [Option<Line>; 2],
    /// Where it should be is unclear, or it has been found missing.
    pub is_reported: bool,
}

impl Piece {
    pub fn first_read(&self, isolation: Isolation) -> Option<Line> {
        self.reads[isolation as usize]
    }

    pub fn any_read(&self) -> Option<Line> {
        self.reads.into_iter().flatten().min()
    }
}

pub(super) struct Partition<'a> {
    number: PartitionNumber,
    pub name: String,
    pub log: &'a Log,
    /// In the order in which they were sent.
    pub pieces: Vec<Piece>,
    pub names: &'a dyn Names,
    pub transactions: &'a mut Transactions,
    pub verdict: &'a mut Verdict,
}

fn cut_into_pieces(log: &Log) -> Vec<Piece> {
    let mut cuts = Vec::new();
    let mut cut = |write: u32, indices: [u32; 2]| {
        let inner = 1..log.writes[write as usize].write.count;
        let indices = indices.into_iter().filter(|it| inner.contains(it));
        cuts.extend(indices.map(|index| (write, index)));
    };
    for (write, sent) in (0..).zip(&log.writes) {
        if let Some((_, Answer::Acknowledged { count, .. })) = sent.answer {
            cut(write, [0, count]);
        }
    }
    let runs = log.passes.iter().flat_map(|it| &it.runs);
    for run in runs.filter(|it| it.count > 0) {
        cut(run.write, [run.index, run.index + run.count]);
    }
    for source in log.copies.iter().map(|it| it.source) {
        cut(source.write, [source.index, source.index + 1]);
    }
    cuts.extend((0..log.writes.len() as u32).map(|write| (write, 0)));
    cuts.sort_unstable();
    cuts.dedup();
    let piece = |(at, &(write, index)): (usize, &(u32, u32))| {
        let next = cuts.get(at + 1).filter(|it| it.0 == write);
        let end = next.map_or(log.writes[write as usize].write.count, |it| it.1);
        Piece {
            write,
            index,
            count: end - index,
            place: None,
            reads: [None; 2],
            is_reported: false,
        }
    };
    cuts.iter().enumerate().map(piece).collect()
}

impl<'a> Partition<'a> {
    pub fn new(
        number: PartitionNumber,
        log: &'a Log,
        names: &'a dyn Names,
        transactions: &'a mut Transactions,
        verdict: &'a mut Verdict,
    ) -> Self {
        Self {
            number,
            name: names.partition(number),
            log,
            pieces: cut_into_pieces(log),
            names,
            transactions,
            verdict,
        }
    }

    pub fn find(&self, write: u32, index: u32) -> usize {
        (self.pieces).partition_point(|it| (it.write, it.index) < (write, index))
    }

    pub fn pieces_of(&self, run: &Run) -> Range<usize> {
        self.find(run.write, run.index)..self.find(run.write, run.index + run.count)
    }

    pub fn offset_in(&self, run: &Run, piece: usize) -> Offset {
        run.offset + i64::from(self.pieces[piece].index - run.index)
    }

    pub fn sent(&self, piece: usize) -> &'a Sent {
        &self.log.writes[self.pieces[piece].write as usize]
    }

    pub fn acknowledgement(&self, piece: usize) -> Option<(Line, Offset)> {
        match self.sent(piece).answer? {
            (line, Answer::Acknowledged { count, offset }) if self.pieces[piece].index < count => {
                Some((line, offset))
            }
            _ => None,
        }
    }

    pub fn name_of(&self, piece: usize) -> String {
        let Piece { write, index, .. } = self.pieces[piece];
        self.names.record(RecordNumber {
            partition: self.number,
            write,
            index,
        })
    }

    /// A record has one offset, and an offset has one record.
    pub fn check_places(&mut self) {
        for piece in 0..self.pieces.len() {
            if let Some((line, base @ Offset(0..))) = self.acknowledgement(piece) {
                let piece = &mut self.pieces[piece];
                piece.place = Some((line, base + i64::from(piece.index)));
            }
        }
        let mut doubles = BTreeMap::new();
        for pass in &self.log.passes {
            for run in &pass.runs {
                for piece in self.pieces_of(run) {
                    let offset = self.offset_in(run, piece);
                    let Piece { place, reads, .. } = &mut self.pieces[piece];
                    let first = reads[pass.isolation as usize].get_or_insert(run.line);
                    *first = run.line.min(*first);
                    if place.get_or_insert((run.line, offset)).1 != offset {
                        doubles.entry((offset, piece)).or_insert(run.line);
                    }
                }
            }
        }
        let mut places: Vec<_> = (self.pieces.iter().enumerate())
            .filter_map(|(piece, it)| it.place.map(|(line, offset)| (offset, piece, line)))
            .collect();
        for ((offset, piece), line) in doubles {
            self.report_doubled(piece, line, offset);
            places.push((offset, piece, line));
        }
        places.sort_unstable();
        for pair in places.windows(2) {
            let ((start, one, one_line), (offset, other, other_line)) = (pair[0], pair[1]);
            if one != other && offset - start < i64::from(self.pieces[one].count) {
                let (first, second) = (self.sent(one).line, self.sent(other).line);
                let (one, other, name) = (self.name_of(one), self.name_of(other), &self.name);
                self.verdict.report(
                    Kind::OffsetReused,
                    [first, second, one_line, other_line].map(Some),
                    format!("{one} and {other} are both at offset {offset} of {name}"),
                );
            }
        }
    }

    fn report_doubled(&mut self, piece: usize, line: Line, offset: Offset) {
        self.pieces[piece].is_reported = true;
        if let Some((first_line, first)) = self.pieces[piece].place {
            let (record, name) = (self.name_of(piece), &self.name);
            self.verdict.report(
                Kind::Doubled,
                [self.sent(piece).line, first_line, line].map(Some),
                format!("{record} is at offset {first} of {name}, and again at {offset}"),
            );
        }
    }

    /// A producer's records lie in the order in which it sent them.
    pub fn check_order(&mut self) {
        let mut latest = BTreeMap::new();
        for piece in 0..self.pieces.len() {
            let (sent, Some((line, offset))) = (self.sent(piece), self.pieces[piece].place) else {
                continue;
            };
            if let Some(&(earlier, earlier_line, earlier_offset)) = latest.get(&sent.write.client)
                && offset < earlier_offset
            {
                let (first, second) = (self.name_of(earlier), self.name_of(piece));
                self.verdict.report(
                    Kind::Reordered,
                    [self.sent(earlier).line, sent.line, earlier_line, line].map(Some),
                    format!(
                        "{first} was sent before {second}, but they are at offsets \
                         {earlier_offset} and {offset} of {}",
                        self.name
                    ),
                );
            }
            // Outside a transaction, nothing fences a write that its producer has given up on.
            if sent.write.transaction.is_some() || self.acknowledgement(piece).is_some() {
                latest.insert(sent.write.client, (piece, line, offset));
            }
        }
    }

    /// Nobody reads what was refused, and `read_committed` shows only what has been committed.
    pub fn check_isolation(&mut self) {
        let mut refused = BTreeSet::new();
        for at in 0..self.pieces.len() {
            let (piece, sent) = (self.pieces[at], self.sent(at));
            let Some((_, offset)) = piece.place else {
                continue;
            };
            if let Some((line, Answer::Refused)) = sent.answer
                && refused.insert(piece.write)
            {
                let (record, name) = (self.name_of(at), &self.name);
                self.verdict.report(
                    Kind::RefusedButKept,
                    [Some(sent.line), Some(line), piece.any_read()],
                    format!("{record} was refused, but it is at offset {offset} of {name}"),
                );
            }
            let read = piece.first_read(Isolation::ReadCommitted);
            let Some(number) = sent.write.transaction.filter(|_| read.is_some()) else {
                continue;
            };
            let transaction = self.transactions[number];
            let (kind, proof, state) = match transaction.result {
                Some((line, _)) if transaction.is_aborted() => {
                    (Kind::AbortedButVisible, Some(line), "was aborted")
                }
                _ if transaction.is_aborted() => {
                    (Kind::AbortedButVisible, None, "never asked to commit")
                }
                _ if read < transaction.commit_asked => {
                    let state = "had not yet asked to commit";
                    (Kind::ReadBeforeCommit, transaction.commit_asked, state)
                }
                _ => continue,
            };
            if self.transactions.note_shown_wrongly(number) {
                let (transaction, name) = (self.names.transaction(number), &self.name);
                self.verdict.report(
                    kind,
                    [Some(sent.line), read, proof],
                    format!(
                        "{transaction} {state}, but read_committed showed it at offset {offset} of {name}"
                    ),
                );
            }
        }
    }
}
