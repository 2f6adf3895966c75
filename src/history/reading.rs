//! Checks that each consumer got every record of a partition in turn, and that none went unread.

use std::collections::BTreeSet;

use super::log::{End, Pass, Run};
use super::names::Line;
use super::pieces::Partition;
use super::transactions::Missing;
use super::violation::Kind;
use crate::types::{Isolation, Offset};

/// The pieces that one isolation level must show. One that is found missing is taken out, so that
/// many consumers that all miss much still take linear time.
type Expected = BTreeSet<(Offset, usize)>;

/// How a consumer came to miss a record.
#[derive(Clone, Copy)]
enum Miss {
    /// Between these two events.
    PassedOver([Line; 2]),
    /// It went from the first event to the end of the partition.
    Ended(Line, (Line, End)),
}

impl Partition<'_> {
    pub fn check_passes(&mut self) {
        for isolation in [Isolation::ReadCommitted, Isolation::ReadUncommitted] {
            let all = 0..self.pieces.len();
            let expected = all.clone().filter(|it| self.is_expected(*it, isolation));
            let mut expected: Expected = (expected)
                .filter_map(|it| Some((self.pieces[it].place?.1, it)))
                .collect();
            let passes = self.log.passes.iter();
            let mut whole = None;
            for pass in passes.filter(|it| it.isolation == isolation) {
                self.check_pass(pass, &mut expected);
                if let (Some(Offset(0)), Some(end)) = (pass.start, pass.end) {
                    whole = Some((pass, Miss::Ended(pass.line, end)));
                }
            }
            // Only a reading of the whole partition shows that a record with no offset is absent.
            let Some((pass, miss)) = whole else { continue };
            for piece in all {
                if self.pieces[piece].place.is_none() && self.is_expected(piece, isolation) {
                    self.report_miss(piece, pass, miss);
                }
            }
        }
        for piece in 0..self.pieces.len() {
            let is_unread = self.pieces[piece].any_read().is_none();
            if is_unread && self.is_expected(piece, Isolation::ReadCommitted) {
                let detail = format!("nobody read {}", self.describe(piece));
                self.report_missing(piece, Kind::Unseen, Vec::new(), detail);
            }
        }
    }

    /// Under `read_committed`, that is if its transaction turns out to have committed.
    fn is_expected(&self, piece: usize, isolation: Isolation) -> bool {
        let is_hidden = isolation == Isolation::ReadCommitted
            && (self.sent(piece).write.transaction)
                .is_some_and(|it| self.transactions[it].is_aborted());
        let is_kept = self.pieces[piece].place.is_some() || self.acknowledgement(piece).is_some();
        is_kept && !is_hidden && !self.pieces[piece].is_reported
    }

    fn check_pass(&mut self, pass: &Pass, expected: &mut Expected) {
        let mut position = pass.start.map(|offset| (pass.line, offset));
        for run in &pass.runs {
            let (since, from) = position.unwrap_or((run.line, run.offset));
            let next = run.offset + i64::from(run.count.max(1));
            self.check_run(pass, run, since, from);
            let own = self.pieces_of(run);
            let passed = expected.range((from.min(run.offset), 0)..(next, 0));
            let missed: Vec<_> = passed.filter(|it| !own.contains(&it.1)).copied().collect();
            for entry in missed {
                expected.remove(&entry);
                self.report_miss(entry.1, pass, Miss::PassedOver([since, run.line]));
            }
            position = Some((run.line, next));
        }
        let Some((line, end)) = pass.end else { return };
        if end.is_stuck() {
            let (name, offset) = (&self.name, end.last_stable_offset);
            self.verdict.report(
                Kind::Hanging,
                [Some(line)],
                format!("every transaction has ended, yet {name} stays blocked at offset {offset}"),
            );
        }
        let (since, from) = position.unwrap_or((line, end.high_watermark));
        for (_, piece) in expected.split_off(&(from, 0)) {
            self.report_miss(piece, pass, Miss::Ended(since, (line, end)));
        }
    }

    fn check_run(&mut self, pass: &Pass, run: &Run, since: Line, from: Offset) {
        let (offset, name, isolation) = (run.offset, &self.name, pass.isolation);
        if run.count == 0 {
            self.verdict.report(
                Kind::Foreign,
                [Some(run.line)],
                format!("nobody sent the record at offset {offset} of {name} under {isolation}"),
            );
        }
        if offset < from {
            let client = self.names.client(pass.client);
            self.verdict.report(
                Kind::Backwards,
                [Some(since), Some(run.line)],
                format!("{client} had reached offset {from} of {name}, and then got {offset}"),
            );
        }
    }

    fn describe(&self, piece: usize) -> String {
        let (record, name) = (self.name_of(piece), &self.name);
        match self.pieces[piece].place {
            Some((_, offset)) => format!("{record} at offset {offset} of {name}"),
            None => format!("{record} in {name}"),
        }
    }

    fn report_miss(&mut self, piece: usize, pass: &Pass, miss: Miss) {
        let (client, record) = (self.names.client(pass.client), self.describe(piece));
        let read = self.pieces[piece].first_read(pass.isolation);
        let is_behind = |end: End| {
            let blocked = end.last_stable_offset..end.high_watermark;
            let place = self.pieces[piece].place;
            end.is_stuck() && place.is_none_or(|(_, offset)| blocked.contains(&offset))
        };
        let (kind, lines, what) = match miss {
            Miss::PassedOver(lines) if read.is_some() => (Kind::Skipped, lines, "passed over"),
            Miss::PassedOver(lines) => (Kind::Lost, lines, "passed over"),
            Miss::Ended(since, (line, end)) if is_behind(end) => {
                (Kind::Unseen, [since, line], "is still kept from")
            }
            Miss::Ended(since, (line, _)) => (Kind::Lost, [since, line], "reached the end without"),
        };
        let mut lines = lines.map(Some).to_vec();
        let detail = format!("{client} {what} {record}");
        if read.is_none() && pass.isolation == Isolation::ReadCommitted {
            return self.report_missing(piece, kind, lines, detail);
        }
        lines.extend(match read {
            Some(_) => [Some(self.sent(piece).line), read],
            None => self.proof_of_write(piece),
        });
        if let (Some(number), Isolation::ReadCommitted) =
            (self.sent(piece).write.transaction, pass.isolation)
        {
            lines.push(self.transactions[number].commit_asked);
        }
        self.pieces[piece].is_reported = true;
        let detail = match read {
            Some(_) => format!("{detail}, which another read got"),
            None => format!("under read_uncommitted, {detail}"),
        };
        self.verdict.report(kind, lines, detail);
    }

    fn proof_of_write(&self, piece: usize) -> [Option<Line>; 2] {
        let kept = self.pieces[piece].place.or(self.acknowledgement(piece));
        [Some(self.sent(piece).line), kept.map(|it| it.0)]
    }

    /// No `read_committed` consumer got it.
    fn report_missing(
        &mut self,
        piece: usize,
        kind: Kind,
        mut lines: Vec<Option<Line>>,
        detail: String,
    ) {
        lines.extend(self.proof_of_write(piece));
        let Some(number) = self.sent(piece).write.transaction else {
            self.pieces[piece].is_reported = true;
            return self.verdict.report(kind, lines, detail);
        };
        // A commit in doubt may excuse this, so `read_uncommitted` is still asked for the record.
        self.pieces[piece].is_reported = self.transactions[number].result.is_some();
        let missing = Missing {
            kind,
            detail,
            lines,
        };
        self.transactions.note_missing(number, missing);
    }
}
