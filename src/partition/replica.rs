//! What a leader knows of one follower, all of it from that follower's fetches.

use std::sync::Arc;

use super::fetch_waiters::Watch;
use crate::types::{Offset, Timestamp};

pub(super) struct Replica {
    pub id: i32,
    /// -1 if it has not said.
    pub broker_epoch: i64,
    /// `Offset::NONE` until it has fetched in this leader epoch.
    pub log_end: Offset,
    pub log_start: Offset,
    /// Its broker is registered with that epoch, and neither fenced nor stopping.
    pub is_eligible: bool,
    /// When the leader's log last ended where this one's does now, or earlier.
    pub caught_up_at: Timestamp,
    /// The time of its last fetch, and the leader's log end at that time.
    last_fetch: Option<(Timestamp, Offset)>,
    /// The log start, and perhaps the high watermark, that its last fetch was answered with.
    pub told: Option<(Offset, Option<Offset>)>,
    /// Its fetch session, while that passes over this partition because it has all of it.
    pub idle_in: Option<Arc<Watch>>,
}

impl Replica {
    pub fn new(id: i32, caught_up_at: Timestamp) -> Self {
        Self {
            id,
            broker_epoch: -1,
            log_end: Offset::NONE,
            log_start: Offset::NONE,
            is_eligible: false,
            caught_up_at,
            last_fetch: None,
            told: None,
            idle_in: None,
        }
    }

    /// Under steady writes a follower never finds the log's end, but it reaches that of its last fetch.
    pub fn note_fetch(&mut self, offset: Offset, leader_end: Offset, now: Timestamp) {
        self.log_end = offset;
        match self.last_fetch.replace((now, leader_end)) {
            _ if offset >= leader_end => self.caught_up_at = now,
            Some((time, end)) if offset >= end => self.caught_up_at = self.caught_up_at.max(time),
            _ => {}
        }
    }

    /// Once the leader's log has grown, the last fetch that passed over it counts as caught up.
    pub fn note_leader_end(&mut self, leader_end: Offset) {
        if let Some(session) = self.idle_in.take_if(|_| self.log_end != leader_end) {
            self.caught_up_at = self.caught_up_at.max(session.fetched_at());
        }
    }

    /// When it will have lagged for `limit_ms`. `None` while it has all of the leader's log.
    pub fn falls_behind_at(&self, leader_end: Offset, limit_ms: i64) -> Option<Timestamp> {
        (self.log_end != leader_end).then_some(self.caught_up_at + limit_ms)
    }
}
