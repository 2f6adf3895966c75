//! Reads for a Fetch request, and tells how much more there is to read.

use std::sync::Weak;

use super::fetch_waiters::Waiter;
use super::info::PartitionInfo;
use super::isr::Isr;
use super::list_offsets::end_of_epoch;
use super::machine::Partition;
use super::unified_log::{LogError, UnifiedLog};
use crate::storage::{AbortedTxn, Log, Slice, StorageError};
use crate::types::{ErrorCode, Handle, Isolation, LeaderEpoch, Offset, Reply, Timestamp};

#[derive(Debug, serde::Serialize)]
pub struct Fetch {
    pub offset: Offset,
    /// The first batch is returned whole even if it is larger.
    pub max_bytes: usize,
    pub isolation: Isolation,
    /// The leader epoch that the reader expects, or `LeaderEpoch::NONE`.
    pub leader_epoch: LeaderEpoch,
    pub source: ReadFrom,
    /// The epoch of the last batch that the reader has, if it wants that checked.
    pub last_fetched_epoch: LeaderEpoch,
    /// Notified when this reader may see more.
    #[serde(skip)]
    pub waiter: Option<Weak<Waiter>>,
    /// For a reader that is held: the `position` of its first read.
    #[serde(skip)]
    pub held_at: Option<Position>,
}

/// Which replica a consumer may read from (KIP-392).
#[derive(Clone, Debug, Default, PartialEq, Eq, serde::Serialize)]
pub enum ReadFrom {
    #[default]
    Leader,
    /// Any. The leader sends it on to the best of these followers, which are in its rack.
    Nearest(Vec<i32>),
}

/// The batch that a reader is to get next, or the log's end, and the segment that this is in.
#[derive(Clone, Copy, Debug)]
pub struct Position {
    offset: Offset,
    segment_start: Offset,
}

impl Position {
    fn of(offset: Offset, log: &Log) -> Self {
        let segment_start = log.segment_start(offset);
        Self {
            offset,
            segment_start,
        }
    }
}

/// What lies between a reader's position and the end of what it may see.
#[derive(Clone, Copy, Debug)]
pub enum Backlog {
    /// Counted as far as the read's `max_bytes`.
    Bytes(usize),
    /// That end is in a later segment, so waiting would not make the read larger.
    OlderSegment,
    /// The reader is beyond the start of an open transaction.
    PastStableOffset,
    /// A follower has yet to learn of the log's start or the high watermark.
    MovedOffsets,
    /// The reader is to ask this replica instead.
    AtReplica(i32),
}

#[derive(Debug, serde::Serialize)]
pub struct Fetched {
    pub high_watermark: Offset,
    pub last_stable_offset: Offset,
    pub log_start_offset: Offset,
    pub slice: Option<Slice>,
    /// Those that overlap the slice; for `read_committed` only.
    pub aborted: Option<Vec<AbortedTxn>>,
    /// The last epoch and offset that the reader's log has in common with this one, if they part.
    pub diverged: Option<(LeaderEpoch, Offset)>,
    #[serde(skip)]
    pub position: Position,
    #[serde(skip)]
    pub backlog: Backlog,
    /// The records were deleted while the reader was held. As in Kafka, that does not end its wait.
    pub is_out_of_range: bool,
    /// The reader has the whole log, and the same fetch gets the same answer until its waiter is woken.
    #[serde(skip)]
    pub is_caught_up: bool,
}

impl Fetched {
    pub(super) fn nothing(fetch: &Fetch, log: &UnifiedLog) -> Self {
        let start = log.local.start_offset();
        Self {
            high_watermark: log.high_watermark(),
            last_stable_offset: log.last_stable_offset(),
            log_start_offset: start,
            slice: None,
            aborted: None,
            diverged: None,
            position: Position::of(fetch.offset, &log.local),
            backlog: Backlog::Bytes(0),
            is_out_of_range: fetch.offset < start,
            is_caught_up: false,
        }
    }

    /// Whether every offset of the answer waits for an append.
    fn is_at_end(&self, fetch: &Fetch, log: &UnifiedLog) -> bool {
        let end = log.local.end_offset();
        self.diverged.is_none() && fetch.offset == end && self.last_stable_offset == end
    }
}

/// A follower serves a consumer as the leader does, up to its own high watermark.
impl Handle<Fetch> for Partition {
    type Output = Fetched;

    fn handle(&mut self, mut fetch: Fetch, reply: Reply<Fetched>, _now: Timestamp) {
        reply.send(self.with_isr(|isr, log, info| {
            info.check_epoch(fetch.leader_epoch)?;
            let nearest = match (&fetch.source, isr) {
                (ReadFrom::Leader, None) => return Err(ErrorCode::NOT_LEADER_OR_FOLLOWER.into()),
                (ReadFrom::Nearest(nearby), Some(isr)) => best_replica(nearby, fetch.offset, isr),
                _ => None,
            };
            if let Some(id) = nearest {
                let mut fetched = Fetched::nothing(&fetch, log);
                (fetched.backlog, fetched.is_out_of_range) = (Backlog::AtReplica(id), false);
                return Ok(fetched);
            }
            let mut fetched = read(&fetch, log, info)?;
            // Which follower it is sent to depends on more than the log.
            let may_move = matches!(&fetch.source, ReadFrom::Nearest(nearby) if !nearby.is_empty());
            fetched.is_caught_up = !may_move && fetched.is_at_end(&fetch, log);
            if let Some(waiter) = fetch.waiter.take() {
                // A session must also learn of a high watermark that moves alone.
                let isolation = match fetched.is_caught_up {
                    true => Isolation::ReadUncommitted,
                    false => fetch.isolation,
                };
                log.fetch_waiters.add(isolation, waiter);
            }
            Ok(fetched)
        }));
    }
}

fn best_replica(nearby: &[i32], offset: Offset, isr: &Isr) -> Option<i32> {
    let able = isr.followers.iter().filter(|it| {
        nearby.contains(&it.id)
            && isr.contains(it.id)
            && (it.log_start..=it.log_end).contains(&offset)
    });
    let best = able.max_by_key(|it| (it.log_end, it.caught_up_at, it.id));
    best.map(|it| it.id)
}

/// A read that ran elsewhere has failed. The answer is the error to give the client.
#[derive(Debug, serde::Serialize)]
pub struct ReportFailure(pub StorageError);

/// As `Infallible`, which cannot be serialized.
#[derive(Debug, serde::Serialize)]
pub enum Never {}

impl Handle<ReportFailure> for Partition {
    type Output = Never;

    fn handle(&mut self, failure: ReportFailure, reply: Reply<Self::Output>, _now: Timestamp) {
        reply.send(self.with_log(|_, _| Err(failure.0.into())));
    }
}

/// Refuses an offset that the log lacks. Gives the last epoch and offset that the reader's log has
/// in common with this one, if they part.
pub(super) fn check_position(
    fetch: &Fetch,
    log: &UnifiedLog,
    info: &PartitionInfo,
) -> Result<Option<(LeaderEpoch, Offset)>, LogError> {
    let (start, end) = (log.local.start_offset(), log.local.end_offset());
    if fetch.last_fetched_epoch != LeaderEpoch::NONE && fetch.offset >= start {
        let shared = end_of_epoch(fetch.last_fetched_epoch, &log.local, info)?;
        let (epoch, epoch_end) = shared.ok_or(ErrorCode::OFFSET_OUT_OF_RANGE)?;
        if epoch < fetch.last_fetched_epoch || epoch_end < fetch.offset {
            return Ok(shared);
        }
    }
    match fetch.offset > end || fetch.offset < start && fetch.held_at.is_none() {
        true => Err(ErrorCode::OFFSET_OUT_OF_RANGE.into()),
        false => Ok(None),
    }
}

fn read(fetch: &Fetch, log: &UnifiedLog, info: &PartitionInfo) -> Result<Fetched, LogError> {
    let (local, readable_end) = (&log.local, log.readable_end(fetch.isolation));
    let (end, mut fetched) = (local.end_offset(), Fetched::nothing(fetch, log));
    fetched.diverged = check_position(fetch, log, info)?;
    if fetched.diverged.is_some() {
        return Ok(fetched);
    }
    fetched.aborted = (fetch.isolation == Isolation::ReadCommitted).then(Vec::new);
    if !fetched.is_out_of_range {
        let offsets = fetch.offset..readable_end;
        fetched.slice = local.read(offsets, fetch.max_bytes, fetched.aborted.as_mut())?;
    }
    fetched.position = match (fetch.held_at, &fetched.slice) {
        (Some(position), _) => position,
        (None, Some(slice)) => Position::of(slice.first_batch_offset, local),
        // Most readers with nothing to read are here, and no batch needs to be looked up.
        (None, None) if fetch.offset == readable_end => fetched.position,
        (None, None) => {
            let next = local.header_at(fetch.offset)?;
            Position::of(next.map_or(end, |header| header.base_offset), local)
        }
    };
    fetched.backlog = backlog(fetch, &fetched, log)?;
    Ok(fetched)
}

fn backlog(fetch: &Fetch, fetched: &Fetched, log: &UnifiedLog) -> Result<Backlog, StorageError> {
    let from = fetched.position;
    let end = Position::of(log.readable_end(fetch.isolation), &log.local);
    if from.offset >= end.offset {
        // One that is only ahead of a sync waits for it: Kafka would have shown those records.
        let is_past = from.offset > end.offset && end.offset < log.high_watermark();
        return Ok(match is_past {
            true => Backlog::PastStableOffset,
            false => Backlog::Bytes(0),
        });
    }
    if from.segment_start < end.segment_start {
        return Ok(Backlog::OlderSegment);
    }
    let size = |slice: &Slice| slice.range.size.min(fetch.max_bytes);
    let bytes = match &fetched.slice {
        Some(slice) => size(slice),
        None => {
            let deleted = log
                .local
                .read(from.offset..end.offset, fetch.max_bytes, None)?;
            deleted.as_ref().map_or(0, size)
        }
    };
    Ok(Backlog::Bytes(bytes))
}
