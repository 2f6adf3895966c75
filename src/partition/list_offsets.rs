//! The messages that look up an offset: by time, or by leader epoch.

use super::info::PartitionInfo;
use super::machine::Partition;
use crate::record::Batch;
use crate::storage::{Log, StorageError};
use crate::types::{ErrorCode, Handle, Isolation, LeaderEpoch, Offset, Reply, Timestamp};

#[derive(Clone, Copy, Debug, serde::Serialize)]
pub enum Seek {
    Earliest,
    Latest,
    MaxTimestamp,
    Time(Timestamp),
}

#[derive(Debug, serde::Serialize)]
pub struct ListOffset {
    pub seek: Seek,
    pub asker: OffsetAsker,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
pub enum OffsetAsker {
    Consumer(Isolation),
    /// It sees up to the log's end.
    Follower,
    /// As a follower, and it may ask any replica.
    DebuggingTool,
}

#[derive(Debug, serde::Serialize)]
pub enum Found {
    Nothing,
    Offset(Offset, LeaderEpoch),
    /// The first of the batches' records within `offsets` at or after `timestamp`, if there is one.
    /// The caller looks, since that may take a long decompression.
    InBatches {
        batches: Vec<Batch>,
        timestamp: Timestamp,
        offsets: std::ops::Range<Offset>,
        /// If there is none, an earlier leader may have shown one.
        is_unsure: bool,
    },
}

impl Handle<ListOffset> for Partition {
    type Output = Found;

    fn handle(&mut self, list: ListOffset, reply: Reply<Found>, _now: Timestamp) {
        reply.send(self.with_isr(|isr, log, info| {
            let (end, is_unsure) = match (list.asker, isr) {
                // KIP-207: until then it could give an earlier offset than the last leader did.
                (OffsetAsker::Consumer(isolation), Some(isr)) => (
                    log.readable_end(isolation),
                    log.high_watermark() < isr.epoch_start,
                ),
                (OffsetAsker::Follower, Some(_)) | (OffsetAsker::DebuggingTool, _) => {
                    (log.local.end_offset(), false)
                }
                (_, None) => return Err(ErrorCode::NOT_LEADER_OR_FOLLOWER.into()),
            };
            let log = &log.local;
            let current_epoch = info.assignment.leader_epoch;
            let start = log.start_offset();
            let (timestamp, from) = match list.seek {
                Seek::Latest if is_unsure => return Err(ErrorCode::OFFSET_NOT_AVAILABLE.into()),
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
                return match is_unsure {
                    true => Err(ErrorCode::OFFSET_NOT_AVAILABLE.into()),
                    false => Ok(Found::Nothing),
                };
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
                is_unsure,
            })
        }));
    }
}

/// Asks for the newest epoch that is not after this one, and the offset at which it ends.
#[derive(Debug, serde::Serialize)]
pub struct EndOfEpoch(pub LeaderEpoch);

impl Handle<EndOfEpoch> for Partition {
    type Output = Option<(LeaderEpoch, Offset)>;

    fn handle(&mut self, asked: EndOfEpoch, reply: Reply<Self::Output>, now: Timestamp) {
        reply.send(self.as_leader(now, |_, log, info| {
            Ok(end_of_epoch(asked.0, &log.local, info)?)
        }));
    }
}

pub(super) fn end_of_epoch(
    asked: LeaderEpoch,
    log: &Log,
    info: &PartitionInfo,
) -> Result<Option<(LeaderEpoch, Offset)>, StorageError> {
    let current = info.assignment.leader_epoch;
    if asked == LeaderEpoch::NONE || asked >= current {
        return Ok((asked == current).then_some((current, log.end_offset())));
    }
    log.end_of_epoch(asked).map(Some)
}
