//! The leader's side of replication. A follower's fetch both asks for more and reports what it has.

use std::sync::Weak;

use super::fetch::{Backlog, Fetch, Fetched, check_position};
use super::info::PartitionInfo;
use super::isr::Isr;
use super::machine::Partition;
use super::unified_log::{LogError, UnifiedLog};
use crate::types::{ErrorCode, Handle, LeaderEpoch, Offset, Reply, Timestamp};

/// It reads up to the log's end, so that the follower's sync runs beside the leader's.
#[derive(Debug, serde::Serialize)]
pub struct FollowerFetch {
    pub fetch: Fetch,
    pub follower: FollowerIdentity,
    pub log_start: Offset,
    /// It serves consumers, so a move of the high watermark ends its wait.
    pub wants_high_watermark: bool,
    /// It gets no records for now.
    pub is_throttled: bool,
}

#[derive(Clone, Copy, Debug, serde::Serialize)]
pub struct FollowerIdentity {
    pub id: i32,
    /// As its request says, or -1.
    pub broker_epoch: i64,
    /// As the metadata says, or -1.
    pub registered_epoch: i64,
    /// It is registered, and neither fenced nor stopping.
    pub is_active: bool,
}

impl Handle<FollowerFetch> for Partition {
    type Output = Fetched;

    fn handle(&mut self, mut request: FollowerFetch, reply: Reply<Fetched>, now: Timestamp) {
        // Two steps, so that the answer has the high watermark that this fetch brings about.
        let diverged = self.as_leader(now, |leader, log, info| {
            note_progress(&request, &mut leader.isr, log, info, now)
        });
        reply.send(diverged.and_then(|diverged| {
            self.as_leader(now, |leader, log, _| {
                let mut fetched = Fetched::nothing(&request.fetch, log);
                fetched.diverged = diverged;
                if diverged.is_none() {
                    read(&mut request, &mut fetched, &mut leader.isr, log)?;
                }
                Ok(fetched)
            })
        }));
    }
}

/// A fetch from a log that has diverged is no progress, and neither is a second look at a held one.
fn note_progress(
    request: &FollowerFetch,
    isr: &mut Isr,
    log: &UnifiedLog,
    info: &PartitionInfo,
    now: Timestamp,
) -> Result<Option<(LeaderEpoch, Offset)>, LogError> {
    let (fetch, follower) = (&request.fetch, request.follower);
    info.check_epoch(fetch.leader_epoch)?;
    // The follower may have seen its assignment before this broker has.
    let replica = isr.follower(follower.id).ok_or(match fetch.leader_epoch {
        LeaderEpoch::NONE => ErrorCode::NOT_LEADER_OR_FOLLOWER,
        _ => ErrorCode::UNKNOWN_LEADER_EPOCH,
    })?;
    let is_current = follower.broker_epoch == -1
        || follower.broker_epoch >= follower.registered_epoch.max(replica.broker_epoch);
    if !is_current {
        return Err(ErrorCode::NOT_LEADER_OR_FOLLOWER.into());
    }
    let diverged = check_position(fetch, log, info)?;
    if diverged.is_none() && fetch.held_at.is_none() {
        replica.note_fetch(fetch.offset, log.local.end_offset(), now);
        (replica.broker_epoch, replica.log_start) = (follower.broker_epoch, request.log_start);
        replica.is_eligible =
            follower.is_active && [-1, follower.registered_epoch].contains(&follower.broker_epoch);
    }
    Ok(diverged)
}

fn read(
    request: &mut FollowerFetch,
    fetched: &mut Fetched,
    isr: &mut Isr,
    log: &mut UnifiedLog,
) -> Result<(), LogError> {
    let (fetch, wants_high_watermark) = (&mut request.fetch, request.wants_high_watermark);
    if !fetched.is_out_of_range && !request.is_throttled {
        fetched.slice = log.local.read_for_replica(fetch.offset, fetch.max_bytes)?;
    }
    let offsets = (
        fetched.log_start_offset,
        wants_high_watermark.then_some(fetched.high_watermark),
    );
    // An open transaction is nothing to a follower, which works out the last stable offset itself.
    let is_at_end = [fetch.offset, fetched.high_watermark] == [log.local.end_offset(); 2];
    fetched.is_caught_up = isr.contains(request.follower.id) && is_at_end;
    let told = isr.follower(request.follower.id).and_then(|replica| {
        let waiter = fetch.waiter.as_ref().and_then(Weak::upgrade);
        replica.idle_in = (waiter.filter(|_| fetched.is_caught_up)).map(|it| it.watch.clone());
        replica.told.replace(offsets)
    });
    if let Some(waiter) = fetch.waiter.take() {
        log.fetch_waiters.add_follower(wants_high_watermark, waiter);
    }
    fetched.backlog = match told == Some(offsets) {
        true => Backlog::Bytes(fetched.slice.as_ref().map_or(0, |it| it.range.size)),
        false => Backlog::MovedOffsets,
    };
    Ok(())
}
