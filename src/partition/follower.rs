//! The follower's side of replication: what it makes of each answer from the leader.
//!
//! Every message names the leader epoch of its fetch, so an answer from an earlier one is dropped.
//! Each is answered with the position of the next fetch. The leader takes that as proof of what is
//! stored, so the answer waits for the sync.

use std::ops::Range;

use bytes::Bytes;

use super::checked_reply::CheckedReply;
use super::info::PartitionInfo;
use super::machine::Partition;
use super::reopening::Reshape;
use super::role::FetchPosition;
use super::unified_log::{LogError, UnifiedLog};
use crate::events::{Change, ClusterEvent, Event, ReplicaChange};
use crate::record::{Batch, BatchError};
use crate::types::{ApiResult, ErrorCode, Handle, LeaderEpoch, Offset, Reply, Timestamp};

/// For the first fetch, and the one after an error.
#[derive(Debug, serde::Serialize)]
pub struct GetFetchPosition(pub LeaderEpoch);

impl Handle<GetFetchPosition> for Partition {
    type Output = FetchPosition;

    fn handle(&mut self, get: GetFetchPosition, reply: Reply<FetchPosition>, now: Timestamp) {
        self.as_follower(get.0, reply, now, |_, _| Ok(None));
    }
}

/// The leader has checked these batches, so no sequence or epoch of a producer is checked again.
#[derive(serde::Serialize)]
pub struct AppendAsFollower {
    pub leader_epoch: LeaderEpoch,
    /// The last batch may be cut short.
    #[serde(skip)]
    pub records: Bytes,
    pub high_watermark: Offset,
    pub log_start_offset: Offset,
}

impl Handle<AppendAsFollower> for Partition {
    type Output = FetchPosition;

    fn handle(&mut self, append: AppendAsFollower, reply: Reply<FetchPosition>, now: Timestamp) {
        self.as_follower(append.leader_epoch, reply, now, |log, info| {
            let has_records = !append.records.is_empty();
            let checked = CheckedReply {
                batches: whole_batches(append.records, append.leader_epoch)?,
                high_watermark: append.high_watermark,
                log_start_offset: append.log_start_offset,
            };
            // Otherwise it would be fetched again at once, and for ever.
            if has_records && checked.batches.is_empty() {
                return Err(corrupt("the reply has no whole batch of its epoch".into()));
            }
            if let Some(reshape) = drop_unconfirmed_end(&checked, log, info, now)? {
                return Ok(Some(reshape));
            }
            let (start, end) = (log.local.start_offset(), log.local.end_offset());
            if let Some(first) = checked.batches.first().map(|it| it.header) {
                let base = first.base_offset;
                // The leader's log may start in the middle of a batch.
                if base < end && start == end && first.last_offset() >= end {
                    return Ok(Some(Reshape::StartWith(base, checked)));
                }
                if base < end || first.leader_epoch < log.local.last_epoch()? {
                    return Err(corrupt(format!("offset {base} does not continue the log")));
                }
                if !log.local.can_reach(first.last_offset()) {
                    return Ok(Some(Reshape::SkipTo(base, checked)));
                }
            }
            checked.store(log, &info.assignment)?;
            Ok(None)
        });
    }
}

/// The leader judges this log's end by where its own epochs begin. Once retention or compaction has
/// removed an epoch's first batches, it may take the end for committed though it never was.
fn drop_unconfirmed_end(
    reply: &CheckedReply,
    log: &UnifiedLog,
    info: &PartitionInfo,
    now: Timestamp,
) -> Result<Option<Reshape>, LogError> {
    let (committed, end) = (log.high_watermark(), log.local.end_offset());
    let next_epoch =
        (reply.batches.first()).map_or(info.assignment.leader_epoch, |it| it.header.leader_epoch);
    if committed == end || log.local.last_epoch()? >= next_epoch {
        return Ok(None);
    } else if reply.log_start_offset >= end {
        return Ok(Some(start_over(end, end, info)));
    }
    // This replica lacks committed records, so it cannot be elected while it fetches its end again.
    let is_doubtful = info.assignment.config.cleanup_policy.compact && reply.high_watermark > end;
    let cause = "the leader's log is compacted, and may no longer show where the two part";
    Ok(is_doubtful
        .then(|| cut(committed, cause, log, info, now))
        .transpose()?)
}

/// A batch of a later epoch than the fetch's was read after the leader's log had changed, so it
/// proves nothing about those before it.
fn whole_batches(mut records: Bytes, epoch: LeaderEpoch) -> Result<Vec<Batch>, LogError> {
    let mut batches: Vec<Batch> = Vec::new();
    loop {
        let batch = match Batch::split_from(&mut records) {
            Err(BatchError::Truncated) => return Ok(batches),
            split => split.and_then(|it| it.verify().map(|()| it)),
        };
        let batch = batch.map_err(|error| corrupt(error.to_string()))?;
        let (header, previous) = (batch.header, batches.last().map(|it| it.header));
        if header.leader_epoch > epoch {
            return Ok(batches);
        }
        let follows = previous.is_none_or(|it| {
            it.next_offset() <= header.base_offset && it.leader_epoch <= header.leader_epoch
        });
        let is_sound = (0..i64::MAX / 2).contains(&header.base_offset.0);
        if !follows || !is_sound || header.last_offset_delta < 0 {
            return Err(corrupt(format!(
                "offset {} is out of order",
                header.base_offset
            )));
        }
        batches.push(batch);
    }
}

fn corrupt(reason: String) -> LogError {
    ErrorCode::CORRUPT_MESSAGE.because(reason).into()
}

/// The leader's log has no more of `shared_epoch`, and of nothing earlier, from `offset` on.
///
/// It is answered once no crash can bring the removed batches back. The next fetch may show that
/// more must go.
#[derive(Debug, serde::Serialize)]
pub struct Truncate {
    pub leader_epoch: LeaderEpoch,
    pub shared_epoch: LeaderEpoch,
    pub offset: Offset,
}

impl Handle<Truncate> for Partition {
    type Output = FetchPosition;

    fn handle(&mut self, truncate: Truncate, reply: Reply<FetchPosition>, now: Timestamp) {
        self.as_follower(truncate.leader_epoch, reply, now, |log, info| {
            let (epoch, offset) = (truncate.shared_epoch, truncate.offset);
            let (_, own_end) = log.local.end_of_epoch(epoch)?;
            let cause = format!("the leader's log has epoch {epoch} up to offset {offset}");
            Ok(Some(cut(offset.min(own_end), &cause, log, info, now)?))
        });
    }
}

/// The leader has refused the fetch offset, and its log has these offsets.
#[derive(Debug, serde::Serialize)]
pub struct OutOfRange {
    pub leader_epoch: LeaderEpoch,
    pub leader: Range<Offset>,
}

impl Handle<OutOfRange> for Partition {
    type Output = FetchPosition;

    fn handle(&mut self, range: OutOfRange, reply: Reply<FetchPosition>, now: Timestamp) {
        self.as_follower(range.leader_epoch, reply, now, |log, info| {
            let (Range { start, end }, own_end) = (range.leader, log.local.end_offset());
            if own_end >= start {
                return Ok(Some(cut(
                    end,
                    "the leader's log ends there",
                    log,
                    info,
                    now,
                )?));
            }
            Ok(Some(start_over(start, own_end, info)))
        });
    }
}

fn start_over(start: Offset, own_end: Offset, info: &PartitionInfo) -> Reshape {
    tracing::info!(
        actor = info.actor,
        event = "log.restarted",
        offset = start.0,
        "starts over at offset {start}: the leader's log begins there, and this one ends at {own_end}"
    );
    match start == own_end {
        true => Reshape::Clear,
        false => Reshape::StartAt(start),
    }
}

fn cut(
    offset: Offset,
    cause: &str,
    log: &UnifiedLog,
    info: &PartitionInfo,
    now: Timestamp,
) -> ApiResult<Reshape> {
    let (end, committed) = (log.local.end_offset(), log.high_watermark());
    // A refusal makes the fetcher pause before it asks the same again.
    if !(Offset(0)..end).contains(&offset) {
        let reason = format!("a log that ends at {end} cannot be cut at {offset}, though {cause}");
        return Err(ErrorCode::OFFSET_OUT_OF_RANGE.because(reason));
    }
    let truncation = ReplicaChange {
        partition: info.name(),
        leader_epoch: info.assignment.leader_epoch,
        change: Change::Truncation {
            offset,
            log_end_offset: end,
            high_watermark: committed,
        },
        cause: cause.into(),
    };
    info.report(Event::Cluster(ClusterEvent::Changed(truncation)), now);
    Ok(match offset < log.local.start_offset() {
        true => Reshape::StartAt(offset),
        false => Reshape::Truncate(offset),
    })
}
