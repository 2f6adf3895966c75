//! The messages that show a partition to admin tools. They change nothing.

use std::ops::Range;

use super::machine::Partition;
use crate::storage::{AbortedTxn, Cursor, ProducerEntry, Replayer};
use crate::types::{Handle, Offset, Reply, Timestamp};

/// An offline partition answers with the reason.
#[derive(Debug, serde::Serialize)]
pub struct DescribePartition;

#[derive(Clone, Debug, serde::Serialize)]
pub struct PartitionDescription {
    pub log_start_offset: Offset,
    pub last_stable_offset: Offset,
    pub high_watermark: Offset,
    pub log_end_offset: Offset,
    /// Of the `.log` files.
    pub size_bytes: u64,
    /// On the leader: each follower that has fetched from it, and where its log ends.
    pub followers: Vec<(i32, Offset)>,
}

impl Handle<DescribePartition> for Partition {
    type Output = PartitionDescription;

    fn handle(&mut self, _: DescribePartition, reply: Reply<Self::Output>, _now: Timestamp) {
        reply.send(self.with_isr(|isr, log, _| {
            let followers = isr.iter().flat_map(|it| &it.followers);
            let followers = followers.filter(|it| it.log_end != Offset::NONE);
            Ok(PartitionDescription {
                followers: followers.map(|it| (it.id, it.log_end)).collect(),
                log_start_offset: log.local.start_offset(),
                last_stable_offset: log.last_stable_offset(),
                high_watermark: log.high_watermark(),
                log_end_offset: log.local.end_offset(),
                size_bytes: log.local.size_bytes(),
            })
        }));
    }
}

/// The answer is in order of producer id. A producer has a transaction open here unless its
/// `current_txn_first_offset` is `Offset::NONE`.
#[derive(Debug, serde::Serialize)]
pub struct DescribeProducers;

impl Handle<DescribeProducers> for Partition {
    type Output = Vec<ProducerEntry>;

    fn handle(&mut self, _: DescribeProducers, reply: Reply<Self::Output>, _now: Timestamp) {
        reply.send(self.with_log(|log, _| Ok(log.producers.snapshot())));
    }
}

/// Asks for all that is needed to tell whether each record is committed, aborted or open. The
/// records are then read elsewhere.
#[derive(Clone, Copy, Debug, serde::Serialize)]
pub enum ViewRecords {
    From(Offset),
    /// This many offsets before the high watermark.
    Last(i64),
    /// This many before the log's end, whether they are committed or not.
    Tail(i64),
}

#[derive(serde::Serialize)]
pub struct RecordsView {
    pub log_start_offset: Offset,
    pub last_stable_offset: Offset,
    pub high_watermark: Offset,
    pub log_end_offset: Offset,
    /// What was asked for, as far as the log holds it. All but a tail end at the high watermark.
    pub offsets: Range<Offset>,
    pub cursors: Vec<Cursor>,
    pub aborted: Vec<AbortedTxn>,
    /// The producers that have a transaction open here, oldest first.
    pub open: Vec<ProducerEntry>,
}

impl Handle<ViewRecords> for Partition {
    type Output = RecordsView;

    fn handle(&mut self, view: ViewRecords, reply: Reply<RecordsView>, _now: Timestamp) {
        reply.send(self.with_log(|log, _| {
            let (start, log_end_offset) = (log.local.start_offset(), log.local.end_offset());
            let end = match view {
                ViewRecords::Tail(_) => log_end_offset,
                _ => log.high_watermark(),
            };
            let first = match view {
                ViewRecords::From(offset) => offset,
                ViewRecords::Last(count) | ViewRecords::Tail(count) => end - count,
            };
            let offsets = first.max(start).min(end)..end;
            let (cursors, aborted) = match offsets.is_empty() {
                true => Default::default(),
                false => (
                    log.local.cursors_from(offsets.start)?,
                    log.local.aborted_within(offsets.clone())?,
                ),
            };
            let mut open = log.producers.snapshot();
            open.retain(|it| it.current_txn_first_offset != Offset::NONE);
            open.sort_by_key(|it| it.current_txn_first_offset);
            Ok(RecordsView {
                log_start_offset: start,
                last_stable_offset: log.last_stable_offset(),
                high_watermark: log.high_watermark(),
                log_end_offset,
                offsets,
                cursors,
                aborted,
                open,
            })
        }));
    }
}
