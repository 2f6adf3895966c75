//! What is known of each transaction, and the rule that it is all or nothing.

use std::collections::{BTreeMap, BTreeSet};

use super::names::{Line, Names, TxnNumber};
use super::violation::{Kind, Verdict};
use crate::types::TxnResult;

#[derive(Clone, Copy, Default)]
pub(super) struct Transaction {
    pub commit_asked: Option<Line>,
    pub result: Option<(Line, TxnResult)>,
    /// The first record that `read_committed` showed: where it was sent, and where it was read.
    pub seen: Option<[Line; 2]>,
}

impl Transaction {
    pub fn is_aborted(&self) -> bool {
        self.commit_asked.is_none() || matches!(self.result, Some((_, TxnResult::Abort)))
    }

    /// The events that prove that it committed, if it did.
    pub fn proof_of_commit(&self) -> Option<[Option<Line>; 3]> {
        match (self.result, self.seen) {
            _ if self.is_aborted() => None,
            (Some((line, _)), _) => Some([self.commit_asked, Some(line), None]),
            (None, Some([sent, read])) => Some([self.commit_asked, Some(sent), Some(read)]),
            (None, None) => None,
        }
    }
}

/// A record that `read_committed` never showed.
pub(super) struct Missing {
    /// `Lost` or `Unseen`.
    pub kind: Kind,
    pub detail: String,
    pub lines: Vec<Option<Line>>,
}

#[derive(Default)]
pub(super) struct Transactions {
    all: Vec<Transaction>,
    /// One record of each. Whether that is a violation depends on every other partition.
    missing: BTreeMap<TxnNumber, Missing>,
    shown_wrongly: BTreeSet<TxnNumber>,
}

impl std::ops::Index<TxnNumber> for Transactions {
    type Output = Transaction;

    fn index(&self, number: TxnNumber) -> &Transaction {
        &self.all[number.0 as usize]
    }
}

impl std::ops::IndexMut<TxnNumber> for Transactions {
    fn index_mut(&mut self, number: TxnNumber) -> &mut Transaction {
        &mut self.all[number.0 as usize]
    }
}

impl Transactions {
    pub fn begin(&mut self) -> TxnNumber {
        self.all.push(Transaction::default());
        TxnNumber(self.all.len() as u32 - 1)
    }

    /// Whether this is the first time.
    pub fn note_shown_wrongly(&mut self, number: TxnNumber) -> bool {
        self.shown_wrongly.insert(number)
    }

    pub fn note_missing(&mut self, number: TxnNumber, missing: Missing) {
        if (self.missing.get(&number)).is_none_or(|known| missing.kind < known.kind) {
            self.missing.insert(number, missing);
        }
    }

    pub fn check_atomicity(&mut self, names: &dyn Names, verdict: &mut Verdict) {
        for (number, missing) in std::mem::take(&mut self.missing) {
            let (transaction, name) = (self[number], names.transaction(number));
            let (lines, detail) = (missing.lines.into_iter(), missing.detail);
            if let (Some([sent, read]), Kind::Lost) = (transaction.seen, missing.kind) {
                verdict.report(
                    Kind::Torn,
                    lines.chain([Some(sent), transaction.commit_asked, Some(read)]),
                    format!("{name} is torn: read_committed shows a part of it, but {detail}"),
                );
            } else if let Some(proof) = transaction.proof_of_commit() {
                let detail = format!("{name} was committed, but {detail}");
                verdict.report(missing.kind, lines.chain(proof), detail);
            }
        }
    }
}
