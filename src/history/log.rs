//! What clients sent to one partition, and what they read from it.

use std::collections::BTreeMap;

use super::names::{ClientNumber, Line, RecordNumber, TxnNumber};
use crate::types::{Isolation, Offset};

/// Records that one client sends to one partition, one after the other.
#[derive(Clone, Copy)]
pub struct Write {
    pub client: ClientNumber,
    pub transaction: Option<TxnNumber>,
    pub count: u32,
}

/// One record, as a consumer hands it to its application.
#[derive(Clone, Copy)]
pub struct Read {
    pub client: ClientNumber,
    pub isolation: Isolation,
    /// The one in which the application uses it.
    pub transaction: Option<TxnNumber>,
    pub offset: Offset,
    /// `None` if nobody sent it.
    pub record: Option<RecordNumber>,
}

/// A consumer has read all that it can, after every transaction has had time to end.
#[derive(Clone, Copy)]
pub struct End {
    pub client: ClientNumber,
    pub isolation: Isolation,
    pub last_stable_offset: Offset,
    pub high_watermark: Offset,
}

impl End {
    pub(super) fn is_stuck(&self) -> bool {
        self.isolation == Isolation::ReadCommitted && self.last_stable_offset < self.high_watermark
    }
}

#[derive(Default)]
pub(super) struct Log {
    pub writes: Vec<Sent>,
    pub passes: Vec<Pass>,
    /// Each consumer's latest pass.
    pub current: BTreeMap<ClientNumber, usize>,
    /// Of this partition's records.
    pub copies: Vec<Copied>,
}

pub(super) struct Sent {
    pub write: Write,
    pub line: Line,
    pub answer: Option<(Line, Answer)>,
}

#[derive(Clone, Copy)]
pub(super) enum Answer {
    /// The first `count` records. The offset is `NONE` if the client was not told it.
    Acknowledged {
        count: u32,
        offset: Offset,
    },
    Refused,
}

/// What one consumer read with no seek or rebalance in between.
pub(super) struct Pass {
    pub client: ClientNumber,
    pub isolation: Isolation,
    pub line: Line,
    pub start: Option<Offset>,
    pub runs: Vec<Run>,
    pub end: Option<(Line, End)>,
}

/// Consecutive records of one write, read at consecutive offsets.
#[derive(Clone, Copy)]
pub(super) struct Run {
    pub line: Line,
    pub offset: Offset,
    pub write: u32,
    pub index: u32,
    /// 0 stands for one record that nobody sent.
    pub count: u32,
}

impl Pass {
    pub fn push(&mut self, next: Run) {
        if let Some(last) = self.runs.last_mut()
            && last.count > 0
            && next.count > 0
            && (last.line, last.write) == (next.line, next.write)
            && last.index + last.count == next.index
            && last.offset + i64::from(last.count) == next.offset
        {
            last.count += next.count;
        } else {
            self.runs.push(next);
        }
    }
}

/// A transaction wrote a copy of `source`, which must reach `destination` exactly once.
pub(super) struct Copied {
    pub line: Line,
    pub source: RecordNumber,
    pub transaction: TxnNumber,
    /// Tells apart the applications that copy one partition.
    pub destination: u32,
}
