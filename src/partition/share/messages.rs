//! What the members of share groups ask of a partition, and what the share coordinator answers.

use std::sync::Weak;

use super::acquire::{Acquisition, Limits, LogBatch};
use super::in_flight::{InFlight, ReturnCause, Run};
use super::share_partition::{Phase, SharePartition, Ticket};
use crate::config::{GroupConfig, OffsetReset, ShareIsolation};
use crate::partition::fetch_waiters::Waiter;
use crate::partition::info::PartitionInfo;
use crate::partition::machine::Partition;
use crate::partition::unified_log::{LogError, UnifiedLog};
use crate::protocol::messages::read_share_group_state::PartitionResult;
use crate::protocol::messages::share_acknowledge::AcknowledgementBatch;
use crate::protocol::messages::share_fetch::AcquiredRecords;
use crate::record::BatchHeader;
use crate::storage::{AbortedTxn, Slice};
use crate::types::{ApiResult, ErrorCode, Handle, Isolation, Offset, Reply, Text, Timestamp};

#[derive(Debug, serde::Serialize)]
pub struct AcquireRecords {
    pub group_id: Text,
    pub acquisition: Acquisition,
    /// It only wants to know how much there is.
    pub is_look: bool,
    pub max_bytes: usize,
    /// If so, it takes a first batch of any size.
    pub is_first: bool,
    #[serde(skip)]
    pub settings: GroupConfig,
    /// Woken when there may be more.
    #[serde(skip)]
    pub waiter: Weak<Waiter>,
}

#[derive(Debug, Default, serde::Serialize)]
pub struct Acquired {
    /// Of the batches that could be handed out, though they may turn out to be aborted.
    pub found_bytes: usize,
    pub slice: Option<Slice>,
    pub records: Vec<AcquiredRecords>,
}

impl Handle<AcquireRecords> for Partition {
    type Output = Acquired;

    fn handle(&mut self, asked: AcquireRecords, reply: Reply<Acquired>, now: Timestamp) {
        reply.send(self.with_shares(&asked.group_id, |shares, log, info| {
            let share = shares.open(&asked.group_id, asked.settings.clone(), info);
            share
                .waiters
                .add(Isolation::ReadUncommitted, asked.waiter.clone());
            match &share.phase {
                Phase::Active => acquire(&asked, share, log, now),
                Phase::Reading | Phase::Starting => Ok(Acquired::default()),
                Phase::Failed(error) => {
                    let error = error.clone();
                    shares.groups.remove(&asked.group_id);
                    Err(error.into())
                }
            }
        }));
    }
}

fn acquire(
    asked: &AcquireRecords,
    share: &mut SharePartition,
    log: &mut UnifiedLog,
    now: Timestamp,
) -> Result<Acquired, LogError> {
    let (records, settings) = (&mut share.records, &share.settings);
    let (isolation, mut aborted) = match settings.isolation_level {
        ShareIsolation::ReadCommitted => (Isolation::ReadCommitted, Some(Vec::new())),
        ShareIsolation::ReadUncommitted => (Isolation::ReadUncommitted, None),
    };
    let limits = Limits {
        locked_until: now + settings.record_lock_duration_ms.into(),
        max_locks: settings.max_record_locks.into(),
        delivery_limit: settings.delivery_count_limit,
    };
    records.start_at(log.local.start_offset());
    let wanted = records.wanted(asked.acquisition.max_records, limits.max_locks);
    if wanted.is_empty() {
        return Ok(Acquired::default());
    }
    log.fetch_waiters.add(isolation, asked.waiter.clone());
    let readable = wanted.start..log.readable_end(isolation);
    let slice = (log.local).read(readable, asked.max_bytes, aborted.as_mut())?;
    let fits = |it: &Slice| asked.is_first || it.first_batch_bytes <= asked.max_bytes;
    let Some(mut slice) = slice.filter(fits) else {
        return Ok(Acquired::default());
    };
    let mut found = Acquired {
        found_bytes: slice.range.size,
        ..Acquired::default()
    };
    if asked.is_look {
        return Ok(found);
    }
    let headers = log.local.headers_in(&slice, wanted.end)?;
    let batch = |header: &BatchHeader| LogBatch {
        offsets: header.base_offset..header.next_offset(),
        is_aborted: aborted.iter().flatten().any(|it| is_part_of(it, header)),
    };
    let batches = Vec::from_iter(headers.iter().map(batch));
    found.records = records.acquire(&batches, &asked.acquisition, &limits);
    if let Some(last) = found.records.last() {
        let sent = headers
            .iter()
            .filter(|it| it.base_offset <= last.last_offset);
        slice.range.size = sent.map(|it| it.size_bytes).sum();
        found.slice = Some(slice);
    }
    Ok(found)
}

fn is_part_of(aborted: &AbortedTxn, header: &BatchHeader) -> bool {
    header.producer.id == aborted.producer_id
        && (aborted.first_offset..aborted.last_offset).contains(&header.base_offset)
        && header.is_transactional()
}

/// Answered once the share coordinator has stored it.
#[derive(Debug, serde::Serialize)]
pub struct Acknowledge {
    pub group_id: Text,
    pub member_id: Text,
    pub batches: Vec<AcknowledgementBatch>,
}

impl Handle<Acknowledge> for Partition {
    type Output = ();

    fn handle(&mut self, asked: Acknowledge, reply: Reply<()>, now: Timestamp) {
        let mut reply = Some(reply);
        let outcome = self.with_shares(&asked.group_id, |shares, _, _| {
            let share = shares.groups.get_mut(&asked.group_id).ok_or_else(|| {
                let reason = "this leader has delivered none of the group's records";
                ErrorCode::UNKNOWN_TOPIC_OR_PARTITION.because(reason)
            })?;
            let settings = &share.settings;
            let until = now + settings.record_lock_duration_ms.into();
            let stored = share.records.acknowledge(
                &asked.member_id,
                &asked.batches,
                (share.write_count, settings.delivery_count_limit),
                settings.renew_enable.then_some(until),
            )?;
            if !stored.is_empty() {
                share.next_write.batches.extend(stored);
                share.next_write.replies.extend(reply.take());
            }
            Ok(())
        });
        reply.into_iter().for_each(|it| it.send(outcome.clone()));
    }
}

/// A share session no longer has this partition.
#[derive(Debug, serde::Serialize)]
pub struct LeaveShare {
    pub group_id: Text,
    /// If the session has ended, its member's records are taken back.
    pub member_id: Option<Text>,
    /// No other session of the group has it.
    pub is_last: bool,
}

impl Handle<LeaveShare> for Partition {
    type Output = ();

    fn handle(&mut self, left: LeaveShare, reply: Reply<()>, _now: Timestamp) {
        reply.send(self.with_shares(&left.group_id, |shares, _, info| {
            if let Some(share) = shares.groups.get_mut(&left.group_id) {
                let is_own = |member: &Text, _| left.member_id.as_ref() == Some(member);
                share.take_back(ReturnCause::SessionEnded, info, is_own);
                share.is_unused = left.is_last;
            }
            Ok(())
        }));
    }
}

/// The completion of `ShareEffect::Read`.
#[derive(Debug, serde::Serialize)]
pub struct ShareStateRead(pub Ticket, pub ApiResult<PartitionResult>);

impl Handle<ShareStateRead> for Partition {
    type Output = ();

    fn handle(
        &mut self,
        ShareStateRead(ticket, read): ShareStateRead,
        reply: Reply<()>,
        now: Timestamp,
    ) {
        reply.send(self.with_shares(&ticket.group_id, |shares, log, info| {
            let Some(share) = shares.find(&ticket) else {
                return Ok(());
            };
            share.waiters.wake_all();
            share.phase = Phase::Failed(ErrorCode::KAFKA_STORAGE_ERROR.into());
            let stored = read.inspect_err(|it| share.phase = Phase::Failed(it.clone()))?;
            let (start, phase) = match stored.start_offset {
                start if start >= Offset(0) => (start, Phase::Active),
                _ => (
                    first_offset(&share.settings, log, info, now)?,
                    Phase::Starting,
                ),
            };
            share.records = InFlight::new(start, &stored.state_batches);
            (share.state_epoch, share.phase) = (stored.state_epoch, phase);
            Ok(())
        }));
    }
}

fn first_offset(
    settings: &GroupConfig,
    log: &UnifiedLog,
    info: &PartitionInfo,
    now: Timestamp,
) -> Result<Offset, LogError> {
    let (start, end) = (log.local.start_offset(), log.high_watermark());
    let since = match settings.auto_offset_reset {
        OffsetReset::Earliest => return Ok(start),
        OffsetReset::Latest => return Ok(end),
        OffsetReset::ByDuration(age_ms, _) => Timestamp(now.0.saturating_sub(age_ms).max(0)),
    };
    let Some(batch) = log.local.batch_at_time(since, start)? else {
        return Ok(end);
    };
    let max_bytes = info.broker_config.batch_max_decompressed_bytes as usize;
    let first = batch.decompress(max_bytes).ok().and_then(|data| {
        let found = data.records().flatten().find(|it| it.timestamp >= since);
        found.map(|it| it.offset)
    });
    Ok(first
        .unwrap_or(batch.header.base_offset)
        .min(end)
        .max(start))
}

/// The completion of `ShareEffect::Write`.
#[derive(Debug, serde::Serialize)]
pub struct ShareStateWritten(pub Ticket, pub ApiResult<()>);

impl Handle<ShareStateWritten> for Partition {
    type Output = ();

    fn handle(&mut self, written: ShareStateWritten, reply: Reply<()>, _now: Timestamp) {
        let ShareStateWritten(ticket, outcome) = written;
        reply.send(self.with_shares(&ticket.group_id, |shares, _, _| {
            if shares
                .find(&ticket)
                .is_some_and(|it| !it.end_write(&outcome))
            {
                shares.groups.remove(&ticket.group_id);
            }
            Ok(())
        }));
    }
}

/// Answered with `None` unless members of this group read here.
#[derive(Debug, serde::Serialize)]
pub struct DescribeShare(pub Text);

#[derive(Debug, serde::Serialize)]
pub struct ShareDescription {
    pub start_offset: Offset,
    /// Whether no new record is handed out until the first is done.
    pub is_full: bool,
    pub delivery_limit: i32,
    pub runs: Vec<Run>,
}

impl Handle<DescribeShare> for Partition {
    type Output = Option<ShareDescription>;

    fn handle(
        &mut self,
        DescribeShare(group_id): DescribeShare,
        reply: Reply<Self::Output>,
        _: Timestamp,
    ) {
        reply.send(self.with_shares(&group_id, |shares, _, _| {
            let share = shares.groups.get(&group_id);
            let share = share.filter(|it| matches!(it.phase, Phase::Active));
            Ok(share.map(|it| {
                let offsets = &it.records.offsets;
                ShareDescription {
                    start_offset: offsets.start,
                    is_full: offsets.end - offsets.start >= it.settings.max_record_locks.into(),
                    delivery_limit: it.settings.delivery_count_limit,
                    runs: it.records.runs.values().cloned().collect(),
                }
            }))
        }));
    }
}
