//! The messages that look up an offset: by time, or by leader epoch.

use super::info::PartitionInfo;
use super::machine::Partition;
use crate::record::Batch;
use crate::storage::{Log, StorageError};
use crate::types::{Handle, Isolation, LeaderEpoch, Offset, Reply, Timestamp};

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
    pub isolation: Isolation,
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
    },
}

impl Handle<ListOffset> for Partition {
    type Output = Found;

    fn handle(&mut self, list: ListOffset, reply: Reply<Found>, _now: Timestamp) {
        reply.send(self.with_leader_log(|log, info| {
            let (end, log) = (log.readable_end(list.isolation), &log.local);
            let current_epoch = info.assignment.leader_epoch;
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
#[derive(Debug, serde::Serialize)]
pub struct EndOfEpoch(pub LeaderEpoch);

impl Handle<EndOfEpoch> for Partition {
    type Output = Option<(LeaderEpoch, Offset)>;

    fn handle(&mut self, asked: EndOfEpoch, reply: Reply<Self::Output>, _now: Timestamp) {
        reply.send(self.with_leader_log(|log, info| Ok(end_of_epoch(asked.0, &log.local, info)?)));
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
