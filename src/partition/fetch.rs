//! Reads for a Fetch request, and tells how much more there is to read.

use std::sync::Weak;

use tokio::sync::Notify;

use super::info::PartitionInfo;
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
    /// The epoch of the last batch that the reader has, if it wants that checked.
    pub last_fetched_epoch: LeaderEpoch,
    /// Notified when this reader may see more.
    #[serde(skip)]
    pub waiter: Option<Weak<Notify>>,
    /// For a reader that is held: the `position` of its first read.
    #[serde(skip)]
    pub held_at: Option<Position>,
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
}

impl Handle<Fetch> for Partition {
    type Output = Fetched;

    fn handle(&mut self, mut fetch: Fetch, reply: Reply<Fetched>, _now: Timestamp) {
        reply.send(self.with_leader_log(|log, info| {
            if let Some(waiter) = fetch.waiter.take() {
                log.fetch_waiters.add(fetch.isolation, waiter);
            }
            read(&fetch, log, info)
        }));
    }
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

fn read(fetch: &Fetch, log: &UnifiedLog, info: &PartitionInfo) -> Result<Fetched, LogError> {
    let (local, readable_end) = (&log.local, log.readable_end(fetch.isolation));
    let (start, end) = (local.start_offset(), local.end_offset());
    let mut fetched = Fetched {
        high_watermark: log.high_watermark(),
        last_stable_offset: log.last_stable_offset(),
        log_start_offset: start,
        slice: None,
        aborted: (fetch.isolation == Isolation::ReadCommitted).then(Vec::new),
        diverged: None,
        position: Position::of(fetch.offset, local),
        backlog: Backlog::Bytes(0),
        is_out_of_range: fetch.offset < start,
    };
    if fetch.last_fetched_epoch != LeaderEpoch::NONE && fetch.offset >= start {
        let shared = end_of_epoch(fetch.last_fetched_epoch, local, info)?;
        let (epoch, epoch_end) = shared.ok_or(ErrorCode::OFFSET_OUT_OF_RANGE)?;
        if epoch < fetch.last_fetched_epoch || epoch_end < fetch.offset {
            (fetched.diverged, fetched.aborted) = (shared, None);
            return Ok(fetched);
        }
    }
    if fetch.offset > end || fetched.is_out_of_range && fetch.held_at.is_none() {
        return Err(ErrorCode::OFFSET_OUT_OF_RANGE.into());
    }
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
