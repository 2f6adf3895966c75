//! Which of the batches that a fetch has read its member gets.

use std::ops::Range;

use super::in_flight::{InFlight, RecordState, Run};
use crate::protocol::messages::share_fetch::AcquiredRecords;
use crate::types::{Offset, Text, Timestamp};

/// What a member asks for.
#[derive(Clone, Debug, serde::Serialize)]
pub struct Acquisition {
    pub member_id: Text,
    /// Unless it `is_strict`, the member also gets the rest of the last batch.
    pub max_records: i64,
    pub is_strict: bool,
    /// So many records are handed out, and handed out again, together.
    pub batch_size: i64,
}

pub(super) struct Limits {
    pub locked_until: Timestamp,
    pub max_locks: i64,
    pub delivery_limit: i32,
}

pub(super) struct LogBatch {
    pub offsets: Range<Offset>,
    pub is_aborted: bool,
}

struct Acquirer<'a> {
    records: &'a mut InFlight,
    asked: &'a Acquisition,
    limits: &'a Limits,
    left: i64,
    acquired: Vec<AcquiredRecords>,
}

impl InFlight {
    fn room(&self, max_locks: i64) -> i64 {
        max_locks - (self.offsets.end - self.offsets.start)
    }

    /// The offsets at which a read for so many records may find the start of a batch.
    pub fn wanted(&self, max_records: i64, max_locks: i64) -> Range<Offset> {
        self.next_offset()..self.offsets.end + max_records.min(self.room(max_locks)).max(0)
    }

    /// `batches` are those of the log from `next_offset` on.
    pub fn acquire(
        &mut self,
        batches: &[LogBatch],
        asked: &Acquisition,
        limits: &Limits,
    ) -> Vec<AcquiredRecords> {
        let (Some(first), Some(last)) = (batches.first(), batches.last()) else {
            return Vec::new();
        };
        self.skip_to(first.offsets.start);
        let (mut at, mut end) = (self.next_offset(), last.offsets.end);
        let mut room = self.room(limits.max_locks);
        if room <= 0 {
            (room, end) = (self.offsets.end - at, end.min(self.offsets.end));
        }
        let mut acquirer = Acquirer {
            records: self,
            asked,
            limits,
            left: asked.max_records.min(room),
            acquired: Vec::new(),
        };
        while at < end && acquirer.left > 0 {
            at = match acquirer.records.run_at(at).map(|it| it.batch.clone()) {
                Some(batch) => acquirer.deliver_again(at..batch.end.min(end), &batch),
                None => acquirer.deliver_first(at..acquirer.records.gap_end(at, end), batches),
            };
        }
        let acquired = acquirer.acquired;
        let acquired = self.archive_aborted(acquired, batches);
        self.drop_done();
        acquired
    }

    fn gap_end(&self, at: Offset, limit: Offset) -> Offset {
        let next = self.runs.range(at..).next();
        next.map_or(limit, |(start, _)| limit.min(*start))
    }

    /// Compaction has removed all that could have been handed out before `offset`.
    fn skip_to(&mut self, offset: Offset) {
        let mut at = self.next_offset();
        while at < offset {
            if self.run_at(at).is_none() {
                self.insert(Run::new(
                    at..self.gap_end(at, offset),
                    RecordState::Available,
                ));
            }
            let end = self
                .run_at(at)
                .map_or(offset, |it| it.offsets.end.min(offset));
            for run in self
                .cut(at..end)
                .filter(|it| it.state == RecordState::Available)
            {
                run.state = RecordState::Archived;
            }
            at = end;
        }
        self.drop_done();
    }

    /// Returns what is left of `acquired`.
    fn archive_aborted(
        &mut self,
        acquired: Vec<AcquiredRecords>,
        batches: &[LogBatch],
    ) -> Vec<AcquiredRecords> {
        let mut left = Vec::new();
        for mut rest in acquired {
            let from = batches.partition_point(|it| it.offsets.end <= rest.first_offset);
            let last = rest.last_offset;
            let within = (batches[from..].iter()).take_while(|it| it.offsets.start <= last);
            for LogBatch { offsets, .. } in within.filter(|it| it.is_aborted) {
                let aborted = offsets.start.max(rest.first_offset)..offsets.end.min(last + 1);
                (self.cut(aborted.clone())).for_each(|it| it.state = RecordState::Archived);
                left.push(AcquiredRecords {
                    last_offset: aborted.start - 1,
                    ..rest.clone()
                });
                rest.first_offset = aborted.end;
            }
            left.push(rest);
        }
        left.retain(|it| it.first_offset <= it.last_offset);
        left
    }
}

impl Acquirer<'_> {
    /// Returns the offset after those that it has dealt with.
    fn deliver_first(&mut self, gap: Range<Offset>, batches: &[LogBatch]) -> Offset {
        let mut within = batches.iter().map(|it| &it.offsets);
        let last = within.rfind(|it| it.start < gap.end.min(gap.start + self.left));
        let end = last.map(|it| it.end).filter(|it| *it > gap.start);
        // With no batch there, the client learns that these offsets have no records.
        let end = end.unwrap_or(gap.start + self.left).min(gap.end);
        let mut start = gap.start;
        let starts = batches.iter().map(|it| it.offsets.start);
        for next in starts.filter(|it| *it < end).chain([end]) {
            let is_full = !self.asked.is_strict && next - start >= self.asked.batch_size.max(1);
            if is_full || next == end {
                (self.records).insert(Run::new(start..next, RecordState::Available));
                self.take(start..next, self.strict_limit());
                start = next;
            }
        }
        end
    }

    /// A record that comes back often may be one that makes members fail. As in Kafka, it comes with
    /// half as many others each time, and alone at its last delivery.
    fn deliver_again(&mut self, offsets: Range<Offset>, batch: &Range<Offset>) -> Offset {
        let limit = self.limits.delivery_limit;
        let halvings = |count: i32| count + 1 - ((limit + 1) / 2).max(2);
        let available =
            (self.records.cut(offsets.clone())).filter(|it| it.state == RecordState::Available);
        let available =
            Vec::from_iter(available.map(|it| (it.offsets.clone(), i32::from(it.delivery_count))));
        if available.iter().all(|it| halvings(it.1) <= 0) {
            self.take(offsets.clone(), self.strict_limit());
            return offsets.end;
        }
        let (is_first, mut taken, mut most) = (self.acquired.is_empty(), 0, None);
        for (run, count) in available.into_iter().filter(|_| is_first) {
            if halvings(count) > 0 {
                most.get_or_insert(((batch.end - batch.start) >> halvings(count).min(62)).max(1));
            }
            let room = match count + 1 >= limit && limit > 2 {
                true => i64::from(taken == 0),
                false => most
                    .filter(|it| *it > taken)
                    .map_or(i64::MAX, |it| it - taken),
            };
            let (room, length) = (room.min(self.strict_limit()), run.end - run.start);
            self.take(run, room);
            if room <= length {
                break;
            }
            taken += length;
        }
        self.left = 0;
        offsets.end
    }

    fn strict_limit(&self) -> i64 {
        match self.asked.is_strict {
            true => self.left,
            false => i64::MAX,
        }
    }

    /// Locks the first `count` of `offsets` that are available.
    fn take(&mut self, offsets: Range<Offset>, mut count: i64) {
        let runs = self.records.cut(offsets);
        let available = runs.filter(|it| it.state == RecordState::Available);
        for Range { start, end } in Vec::from_iter(available.map(|it| it.offsets.clone())) {
            let taken = count.min(end - start);
            (count, self.left) = (count - taken, self.left - taken);
            for run in self.records.cut(start..start + taken) {
                let member_id = self.asked.member_id.clone();
                run.state = RecordState::Acquired(member_id, self.limits.locked_until);
                run.delivery_count = run.delivery_count.saturating_add(1);
                let (last_offset, delivery_count) = (run.offsets.end - 1, run.delivery_count);
                match self
                    .acquired
                    .last_mut()
                    .filter(|_| run.offsets != run.batch)
                {
                    Some(it)
                        if it.last_offset + 1 == start && it.delivery_count == delivery_count =>
                    {
                        it.last_offset = last_offset;
                    }
                    _ => self.acquired.push(AcquiredRecords {
                        first_offset: start,
                        last_offset,
                        delivery_count,
                    }),
                }
            }
        }
    }
}
