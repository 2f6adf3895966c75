//! The messages that read. Each is answered from one view of the partition.

use std::sync::Weak;

use tokio::sync::Notify;

use super::Partition;
use crate::record::Batch;
use crate::storage::{AbortedTxn, Log, Slice, StorageError};
use crate::types::{ErrorCode, Handle, Isolation, LeaderEpoch, Offset, Outcome, Reply, Timestamp};

#[derive(Debug)]
pub struct Fetch {
    pub offset: Offset,
    /// The first batch is returned whole even if it is larger.
    pub max_bytes: usize,
    pub isolation: Isolation,
    /// The epoch of the last batch that the reader has, if it wants that checked.
    pub last_fetched_epoch: LeaderEpoch,
    /// Notified when this reader may see more.
    pub watcher: Option<Weak<Notify>>,
    /// For a reader that is held: the `position` of its first read.
    pub held_at: Option<Position>,
}

/// The batch that a reader is to get next, or the log's end, and the segment that this is in.
#[derive(Clone, Copy, Debug)]
pub struct Position {
    offset: Offset,
    segment_start: Offset,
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

#[derive(Debug)]
pub struct Fetched {
    pub high_watermark: Offset,
    pub last_stable_offset: Offset,
    pub log_start_offset: Offset,
    pub slice: Option<Slice>,
    /// Those that overlap the slice; for `read_committed` only.
    pub aborted: Option<Vec<AbortedTxn>>,
    /// The last epoch and offset that the reader's log has in common with this one, if they part.
    pub diverged: Option<(LeaderEpoch, Offset)>,
    pub position: Position,
    pub backlog: Backlog,
    /// The records were deleted while the reader was held. As in Kafka, that does not end its wait.
    pub is_out_of_range: bool,
}

impl Handle<Fetch> for Partition {
    type Output = Fetched;

    fn handle(&mut self, mut fetch: Fetch, reply: Reply<Fetched>, _now: Timestamp) {
        if let Some(watcher) = fetch.watcher.take() {
            self.watchers.add(fetch.isolation, watcher);
        }
        reply.send(self.fetch(&fetch));
    }
}

#[derive(Clone, Copy, Debug)]
pub enum Seek {
    Earliest,
    Latest,
    MaxTimestamp,
    Time(Timestamp),
}

#[derive(Debug)]
pub struct ListOffset {
    pub seek: Seek,
    pub isolation: Isolation,
}

#[derive(Debug)]
pub enum Found {
    Nothing,
    Offset(Offset, LeaderEpoch),
    /// The first of the batches' records within `offsets` at or after `timestamp`, if there is one.
    /// The caller looks, since that may take a long decompression.
    InBatches {
        batches: Vec<Batch>,
        timestamp: Timestamp,
        offsets: std::ops::Range<Offset>,
    },
}

impl Handle<ListOffset> for Partition {
    type Output = Found;

    fn handle(&mut self, list: ListOffset, reply: Reply<Found>, _now: Timestamp) {
        let end = self.readable_end(list.isolation);
        let current_epoch = self.assignment.leader_epoch;
        reply.send(self.read(|log| {
            let start = log.start_offset();
            let (timestamp, from) = match list.seek {
                Seek::Latest => return Ok(Found::Offset(end, current_epoch)),
                Seek::Earliest => {
                    let epoch = log.header_at(start)?.map(|header| header.leader_epoch);
                    return Ok(Found::Offset(start, epoch.unwrap_or(current_epoch)));
                }
                // As in Kafka, a deleted record counts for as long as its segment does.
                Seek::MaxTimestamp => (log.max_timestamp(), log.segment_start(start)),
                Seek::Time(timestamp) => (timestamp, start),
            };
            let Some(first) = log.batch_at_time(timestamp, from)? else {
                return Ok(Found::Nothing);
            };
            // The records that match in the first may all be deleted ones.
            let second = match first.header.base_offset < from {
                true => log.batch_at_time(timestamp, first.header.next_offset())?,
                false => None,
            };
            Ok(Found::InBatches {
                batches: [first].into_iter().chain(second).collect(),
                timestamp,
                offsets: from..end,
            })
        }));
    }
}

/// Asks for the newest epoch that is not after this one, and the offset at which it ends.
#[derive(Debug)]
pub struct EndOfEpoch(pub LeaderEpoch);

impl Handle<EndOfEpoch> for Partition {
    type Output = Option<(LeaderEpoch, Offset)>;

    fn handle(&mut self, asked: EndOfEpoch, reply: Reply<Self::Output>, _now: Timestamp) {
        reply.send(self.end_of_epoch(asked.0));
    }
}

impl Partition {
    /// Nothing is shown that `kill -9` could still take back.
    pub(super) fn read<T>(
        &mut self,
        read: impl FnOnce(&Log) -> Result<T, StorageError>,
    ) -> Outcome<T> {
        let log = self.log()?;
        let result = log.write_tail().and_then(|()| read(log));
        result.map_err(|error| self.storage_failure(&error))
    }

    pub(super) fn write_tail(&mut self) -> Outcome<()> {
        self.read(|_| Ok(()))
    }

    fn readable_end(&self, isolation: Isolation) -> Offset {
        match isolation {
            Isolation::ReadUncommitted => self.high_watermark,
            Isolation::ReadCommitted => self.last_stable_offset(),
        }
    }

    fn fetch(&mut self, fetch: &Fetch) -> Outcome<Fetched> {
        let (start, end) = self.read(|log| Ok((log.start_offset(), log.end_offset())))?;
        let mut fetched = Fetched {
            high_watermark: self.high_watermark,
            last_stable_offset: self.last_stable_offset(),
            log_start_offset: start,
            slice: None,
            aborted: (fetch.isolation == Isolation::ReadCommitted).then(Vec::new),
            diverged: None,
            position: self.position(fetch.offset)?,
            backlog: Backlog::Bytes(0),
            is_out_of_range: fetch.offset < start,
        };
        if fetch.last_fetched_epoch != LeaderEpoch::NONE && fetch.offset >= start {
            let shared = self.end_of_epoch(fetch.last_fetched_epoch)?;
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
            let offsets = fetch.offset..self.readable_end(fetch.isolation);
            let aborted = fetched.aborted.as_mut();
            fetched.slice = self.read(|log| log.read(offsets, fetch.max_bytes, aborted))?;
        }
        fetched.position = match (fetch.held_at, &fetched.slice) {
            (Some(position), _) => position,
            (None, Some(slice)) => self.position(slice.first_batch_offset)?,
            // Most readers with nothing to read are here, and no batch needs to be looked up.
            (None, None) if fetch.offset == self.readable_end(fetch.isolation) => fetched.position,
            (None, None) => {
                let next = self.read(|log| log.header_at(fetch.offset))?;
                self.position(next.map_or(end, |header| header.base_offset))?
            }
        };
        fetched.backlog = self.backlog(fetch, &fetched)?;
        Ok(fetched)
    }

    fn position(&self, offset: Offset) -> Outcome<Position> {
        let segment_start = self.log()?.segment_start(offset);
        Ok(Position {
            offset,
            segment_start,
        })
    }

    fn backlog(&mut self, fetch: &Fetch, fetched: &Fetched) -> Outcome<Backlog> {
        let from = fetched.position;
        let end = self.position(self.readable_end(fetch.isolation))?;
        if from.offset >= end.offset {
            // One that is only ahead of a sync waits for it: Kafka would have shown those records.
            let is_past = from.offset > end.offset && end.offset < self.high_watermark;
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
                let deleted =
                    self.read(|log| log.read(from.offset..end.offset, fetch.max_bytes, None));
                deleted?.as_ref().map_or(0, size)
            }
        };
        Ok(Backlog::Bytes(bytes))
    }

    fn end_of_epoch(&mut self, asked: LeaderEpoch) -> Outcome<Option<(LeaderEpoch, Offset)>> {
        let current = self.assignment.leader_epoch;
        self.read(|log| {
            if asked == LeaderEpoch::NONE || asked >= current {
                return Ok((asked == current).then_some((current, log.end_offset())));
            }
            log.end_of_epoch(asked).map(Some)
        })
    }
}
