//! The state of each record from a share group's first unfinished one to the last that it was given.
//!
//! ```text
//! Available ⇄ Acquired → Acknowledged
//!     └──────────┴─────→ Archived
//! ```

use std::collections::BTreeMap;
use std::ops::Range;

use crate::protocol::messages::share_acknowledge::AcknowledgementBatch;
use crate::protocol::messages::write_share_group_state::StateBatch;
use crate::types::{ApiResult, ErrorCode, Offset, Text, Timestamp};

/// The numbers of Kafka's acknowledge types.
const ACCEPT: i8 = 1;
const RELEASE: i8 = 2;
const RENEW: i8 = 4;
/// The numbers of the states that are stored.
const AVAILABLE: i8 = 0;
const ACKNOWLEDGED: i8 = 2;
const ARCHIVED: i8 = 4;

#[derive(Clone, Debug, PartialEq, serde::Serialize)]
pub enum RecordState {
    Available,
    /// By a member, until its lock runs out.
    Acquired(Text, Timestamp),
    Acknowledged,
    /// Rejected, delivered too often, aborted or no longer in the log.
    Archived,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
pub enum ReturnCause {
    Released,
    LockExpired,
    SessionEnded,
}

/// Neighbouring records that are alike in every way.
#[derive(Clone, Debug, serde::Serialize)]
pub struct Run {
    pub offsets: Range<Offset>,
    pub state: RecordState,
    pub delivery_count: i16,
    /// Who last gave them back, if that was under this leader.
    pub returned: Option<(Text, ReturnCause)>,
    /// The records with which they were first handed out, and are handed out again.
    pub(super) batch: Range<Offset>,
    /// The state that they get if the write with this number succeeds.
    pending: Option<(u64, RecordState)>,
}

impl Run {
    pub(super) fn new(offsets: Range<Offset>, state: RecordState) -> Self {
        Self {
            batch: offsets.clone(),
            offsets,
            state,
            delivery_count: 0,
            returned: None,
            pending: None,
        }
    }

    pub(super) fn len(&self) -> i64 {
        self.offsets.end - self.offsets.start
    }

    fn is_done(&self) -> bool {
        self.state.is_done()
    }

    /// With the end of its lock. One whose acknowledgement is being written is held by nobody.
    fn holder(&self) -> Option<(&Text, Timestamp)> {
        match (&self.state, &self.pending) {
            (RecordState::Acquired(member, until), None) => Some((member, *until)),
            _ => None,
        }
    }

    fn give_back(&mut self, cause: ReturnCause, delivery_limit: i32) -> RecordState {
        self.returned = self.holder().map(|(member, _)| (member.clone(), cause));
        match i32::from(self.delivery_count) < delivery_limit {
            true => RecordState::Available,
            false => RecordState::Archived,
        }
    }

    fn stored_as(&self, state: &RecordState) -> StateBatch {
        StateBatch {
            first_offset: self.offsets.start,
            last_offset: self.offsets.end - 1,
            delivery_state: match state {
                RecordState::Available | RecordState::Acquired(..) => AVAILABLE,
                RecordState::Acknowledged => ACKNOWLEDGED,
                RecordState::Archived => ARCHIVED,
            },
            delivery_count: self.delivery_count,
        }
    }
}

impl RecordState {
    fn is_done(&self) -> bool {
        matches!(self, Self::Acknowledged | Self::Archived)
    }
}

#[derive(Default)]
pub(super) struct InFlight {
    /// Everything before its start is done, and nothing after its end has been handed out.
    pub offsets: Range<Offset>,
    /// By first offset. An earlier leader's records that were never stored leave gaps.
    pub runs: BTreeMap<Offset, Run>,
}

impl InFlight {
    pub fn new(start: Offset, stored: &[StateBatch]) -> Self {
        let mut all = Self {
            offsets: start..start,
            runs: BTreeMap::new(),
        };
        for batch in stored {
            let end = Offset(batch.last_offset.0.saturating_add(1));
            let state = match batch.delivery_state {
                ..ACKNOWLEDGED => RecordState::Available,
                ACKNOWLEDGED => RecordState::Acknowledged,
                _ => RecordState::Archived,
            };
            all.insert(Run {
                delivery_count: batch.delivery_count,
                ..Run::new(batch.first_offset.max(all.offsets.end)..end, state)
            });
        }
        all.drop_done();
        all
    }

    pub fn insert(&mut self, run: Run) {
        if !run.offsets.is_empty() {
            self.offsets.end = self.offsets.end.max(run.offsets.end);
            self.runs.insert(run.offsets.start, run);
        }
    }

    pub fn run_at(&self, offset: Offset) -> Option<&Run> {
        let (_, run) = self.runs.range(..=offset).next_back()?;
        run.offsets.contains(&offset).then_some(run)
    }

    fn split_at(&mut self, offset: Offset) {
        if let Some((_, run)) = self.runs.range_mut(..offset).next_back()
            && offset < run.offsets.end
        {
            let mut rest = run.clone();
            (run.offsets.end, rest.offsets.start) = (offset, offset);
            self.runs.insert(offset, rest);
        }
    }

    /// The runs of exactly these offsets.
    pub fn cut(&mut self, offsets: Range<Offset>) -> impl Iterator<Item = &mut Run> {
        self.split_at(offsets.start);
        self.split_at(offsets.end);
        self.runs.range_mut(offsets).map(|(_, run)| run)
    }

    /// The first record that may be handed out.
    pub fn next_offset(&self) -> Offset {
        let mut next = self.offsets.start;
        for run in self.runs.values() {
            if run.offsets.start > next || run.state == RecordState::Available {
                break;
            }
            next = run.offsets.end;
        }
        next
    }

    /// For records that the log no longer has.
    pub fn start_at(&mut self, start: Offset) {
        if start > self.offsets.start {
            self.split_at(start);
            self.runs = self.runs.split_off(&start);
            self.offsets = start..self.offsets.end.max(start);
            self.drop_done();
        }
    }

    pub fn drop_done(&mut self) {
        while let Some(first) = self.runs.first_entry()
            && *first.key() == self.offsets.start
            && first.get().is_done()
        {
            self.offsets.start = first.remove().offsets.end;
        }
    }

    /// With those whose acknowledgements are being written.
    pub fn done_count(&self) -> i32 {
        let is_done = |it: &&Run| it.pending.as_ref().map_or(&it.state, |it| &it.1).is_done();
        let count: i64 = self.runs.values().filter(is_done).map(Run::len).sum();
        count.try_into().unwrap_or(i32::MAX)
    }

    pub fn first_lock_end(&self) -> Option<Timestamp> {
        let holders = self.runs.values().filter_map(Run::holder);
        holders.map(|(_, until)| until).min()
    }

    /// Takes effect at once: if it is never stored, a delivery goes uncounted.
    pub fn take_back(
        &mut self,
        cause: ReturnCause,
        delivery_limit: i32,
        is_due: impl Fn(&Text, Timestamp) -> bool,
    ) -> Vec<Run> {
        let is_held = |it: &&mut Run| it.holder().is_some_and(|it| is_due(it.0, it.1));
        let take = |run: &mut Run| {
            run.state = run.give_back(cause, delivery_limit);
            run.clone()
        };
        self.runs.values_mut().filter(is_held).map(take).collect()
    }

    pub fn stored(run: &Run) -> StateBatch {
        run.stored_as(&run.state)
    }

    /// Changes nothing unless `member` holds all of them. Returns what the write `number` must store.
    pub fn acknowledge(
        &mut self,
        member: &Text,
        batches: &[AcknowledgementBatch],
        (number, delivery_limit): (u64, i32),
        renewed_until: Option<Timestamp>,
    ) -> ApiResult<Vec<StateBatch>> {
        let mut parts = Vec::from_iter(batches.iter().flat_map(by_type));
        let mut checked = self.offsets.start;
        parts.retain(|(offsets, _)| offsets.end > checked);
        for (offsets, kind) in &mut parts {
            offsets.start = offsets.start.max(self.offsets.start);
            self.check_held(member, offsets)?;
            if offsets.start < std::mem::replace(&mut checked, offsets.end) {
                return Err(invalid(format!("offset {} is named twice", offsets.start)));
            } else if *kind == RENEW && renewed_until.is_none() {
                return Err(invalid("share.renew.acknowledge.enable is false".into()));
            }
        }
        let mut stored = Vec::new();
        for (offsets, kind) in parts {
            for run in self.cut(offsets) {
                let next = match (kind, renewed_until) {
                    (RENEW, Some(until)) => {
                        run.state = RecordState::Acquired(member.clone(), until);
                        continue;
                    }
                    (ACCEPT, _) => RecordState::Acknowledged,
                    (RELEASE, _) => run.give_back(ReturnCause::Released, delivery_limit),
                    _ => RecordState::Archived,
                };
                stored.push(run.stored_as(&next));
                run.pending = Some((number, next));
            }
        }
        Ok(stored)
    }

    fn check_held(&self, member: &Text, offsets: &Range<Offset>) -> ApiResult<()> {
        if offsets.end > self.offsets.end && !self.runs.is_empty() {
            let reason = format!("offset {} has not been delivered", offsets.end - 1);
            return Err(ErrorCode::INVALID_REQUEST.because(reason));
        }
        let mut offset = offsets.start;
        while offset < offsets.end {
            let run = self.run_at(offset);
            match (run, run.and_then(Run::holder)) {
                (Some(run), Some((holder, _))) if holder == member => offset = run.offsets.end,
                (_, Some(_)) => {
                    return Err(invalid(format!("another member holds offset {offset}")));
                }
                _ => return Err(invalid(format!("nobody holds offset {offset}"))),
            }
        }
        Ok(())
    }

    /// If the write has failed, its members hold their records as before.
    pub fn end_write(&mut self, number: u64, is_stored: bool) {
        for run in self.runs.values_mut() {
            let ended = run.pending.take_if(|it| it.0 == number);
            if let Some((_, state)) = ended.filter(|_| is_stored) {
                run.state = state;
            }
        }
        self.drop_done();
    }
}

/// A batch has one type for all its offsets, or one for each.
fn by_type(batch: &AcknowledgementBatch) -> impl Iterator<Item = (Range<Offset>, i8)> {
    let (mut start, end) = (batch.first_offset.0, batch.last_offset.0.saturating_add(1));
    let types = &batch.acknowledge_types;
    types.chunk_by(i8::eq).map(move |alike| {
        let next = match types.len() {
            1 => end,
            _ => start.saturating_add(alike.len() as i64),
        };
        (
            Offset(std::mem::replace(&mut start, next))..Offset(next),
            alike[0],
        )
    })
}

fn invalid(reason: String) -> crate::types::ApiError {
    ErrorCode::INVALID_RECORD_STATE.because(reason)
}
