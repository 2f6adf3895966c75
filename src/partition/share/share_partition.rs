//! Each share group's state in this partition, and its way to and from the share coordinator.

use std::collections::{BTreeMap, VecDeque};
use std::mem::take;

use super::in_flight::{InFlight, RecordState, ReturnCause, Run};
use crate::config::GroupConfig;
use crate::partition::fetch_waiters::FetchWaiters;
use crate::partition::info::PartitionInfo;
use crate::protocol::messages::write_share_group_state::{PartitionData, StateBatch};
use crate::types::{ApiError, ApiResult, ErrorCode, LeaderEpoch, Reply, Text, Timestamp};

/// Names one `SharePartition`, so that no answer reaches its successor.
#[derive(Clone, Debug, PartialEq, serde::Serialize)]
pub struct Ticket {
    pub group_id: Text,
    pub leader_epoch: LeaderEpoch,
    number: u64,
}

pub enum ShareEffect {
    /// Ask the share coordinator, and answer with `ShareStateRead`.
    Read(Ticket),
    /// The same, with `ShareStateWritten`.
    Write(Ticket, PartitionData),
}

pub(super) enum Phase {
    Reading,
    /// The group's first offset is being stored, so that the next leader does not choose a later one.
    Starting,
    Active,
    /// The next fetch is told, and the one after it starts over.
    Failed(ApiError),
}

#[derive(Default)]
pub(super) struct Write {
    pub batches: Vec<StateBatch>,
    pub replies: Vec<Reply<()>>,
}

pub(super) struct SharePartition {
    pub ticket: Ticket,
    pub phase: Phase,
    /// As they were at the last fetch.
    pub settings: GroupConfig,
    pub state_epoch: i32,
    pub records: InFlight,
    pub waiters: FetchWaiters,
    /// No share session has the partition, so this ends with its last lock.
    pub is_unused: bool,
    /// One write is on its way at a time, and the next has all that comes meanwhile.
    pub next_write: Write,
    pub write_count: u64,
    writing: Option<Vec<Reply<()>>>,
    deadline: Option<Timestamp>,
}

impl SharePartition {
    pub fn take_back(
        &mut self,
        cause: ReturnCause,
        info: &PartitionInfo,
        is_due: impl Fn(&Text, Timestamp) -> bool,
    ) {
        let limit = self.settings.delivery_count_limit;
        let runs = self.records.take_back(cause, limit, is_due);
        self.next_write
            .batches
            .extend(runs.iter().map(InFlight::stored));
        if !runs.is_empty() {
            self.tell_of_return(&runs, cause, info);
            self.waiters.wake_all();
        }
    }

    fn tell_of_return(&self, runs: &[Run], cause: ReturnCause, info: &PartitionInfo) {
        let (group_id, first) = (&*self.ticket.group_id, runs[0].offsets.start);
        let count: i64 = runs.iter().map(Run::len).sum();
        let archived = runs.iter().filter(|it| it.state == RecordState::Archived);
        let outlook = match archived.map(Run::len).sum::<i64>() {
            0 => String::new(),
            count => format!("; {count} have reached share.delivery.count.limit, and are given up"),
        };
        let member = runs[0].returned.as_ref().map_or("", |it| &it.0);
        let why = match cause {
            ReturnCause::LockExpired => "the lock has run out",
            _ => "its share session has ended",
        };
        tracing::info!(
            actor = info.actor,
            event = "share.returned",
            group_id,
            "{group_id}: takes {count} record(s) from offset {first} back from {member}, as \
             {why}{outlook}"
        );
    }

    /// Returns whether this leader may go on with the state that it has.
    pub fn end_write(&mut self, outcome: &ApiResult<()>) -> bool {
        let replies = self.writing.take().unwrap_or_default();
        replies.into_iter().for_each(|it| it.send(outcome.clone()));
        (self.records).end_write(self.write_count - 1, outcome.is_ok());
        self.waiters.wake_all();
        match (outcome, &self.phase) {
            (Ok(()), _) => self.phase = Phase::Active,
            (Err(error), Phase::Starting) => self.phase = Phase::Failed(error.clone()),
            (Err(error), _) => return error.code == ErrorCode::COORDINATOR_NOT_AVAILABLE,
        }
        true
    }

    fn start_write(&mut self, index: i32) -> Option<ShareEffect> {
        let is_due = matches!(self.phase, Phase::Starting) || !self.next_write.batches.is_empty();
        if self.writing.is_some() || !is_due {
            return None;
        }
        let Write { batches, replies } = take(&mut self.next_write);
        (self.writing, self.write_count) = (Some(replies), self.write_count + 1);
        let data = PartitionData {
            partition: index,
            state_epoch: self.state_epoch,
            leader_epoch: self.ticket.leader_epoch,
            start_offset: self.records.offsets.start,
            delivery_complete_count: self.records.done_count(),
            state_batches: batches,
        };
        Some(ShareEffect::Write(self.ticket.clone(), data))
    }
}

/// Whether these acknowledgements were stored is unknown.
impl Drop for SharePartition {
    fn drop(&mut self) {
        let replies = self.writing.take().into_iter().flatten();
        for reply in replies.chain(take(&mut self.next_write.replies)) {
            reply.send(Err(ErrorCode::NOT_LEADER_OR_FOLLOWER.into()));
        }
    }
}

#[derive(Default)]
pub struct Shares {
    pub(super) groups: BTreeMap<Text, Box<SharePartition>>,
    effects: VecDeque<ShareEffect>,
    last_number: u64,
    /// No lock ends earlier.
    deadline: Option<Timestamp>,
}

impl Shares {
    pub(super) fn open(
        &mut self,
        group_id: &Text,
        settings: GroupConfig,
        info: &PartitionInfo,
    ) -> &mut SharePartition {
        let share = self.groups.entry(group_id.clone()).or_insert_with(|| {
            self.last_number += 1;
            let ticket = Ticket {
                group_id: group_id.clone(),
                leader_epoch: info.assignment.leader_epoch,
                number: self.last_number,
            };
            self.effects.push_back(ShareEffect::Read(ticket.clone()));
            Box::new(SharePartition {
                ticket,
                phase: Phase::Reading,
                settings: GroupConfig::default(),
                state_epoch: 0,
                records: InFlight::default(),
                waiters: FetchWaiters::default(),
                is_unused: false,
                next_write: Write::default(),
                write_count: 0,
                writing: None,
                deadline: None,
            })
        });
        (share.settings, share.is_unused) = (settings, false);
        share
    }

    pub(super) fn find(&mut self, ticket: &Ticket) -> Option<&mut SharePartition> {
        let share = self.groups.get_mut(&ticket.group_id)?;
        (share.ticket == *ticket).then_some(share)
    }

    /// Follows every change of a group's state.
    pub(in crate::partition) fn advance(&mut self, group_id: &Text, info: &PartitionInfo) {
        let Some(share) = self.groups.get_mut(group_id) else {
            return;
        };
        self.effects
            .extend(share.start_write(info.assignment.id.index));
        share.deadline = share.records.first_lock_end();
        self.deadline = self.deadline.into_iter().chain(share.deadline).min();
        if share.is_unused && share.deadline.is_none() && share.writing.is_none() {
            self.groups.remove(group_id);
        }
    }

    /// Another leader may have changed what is stored.
    pub fn clear(&mut self) {
        self.groups.clear();
    }

    pub fn next_effect(&mut self) -> Option<ShareEffect> {
        self.effects.pop_front()
    }

    pub fn next_deadline(&self) -> Option<Timestamp> {
        self.deadline
    }

    pub(in crate::partition) fn on_deadline(&mut self, info: &PartitionInfo, now: Timestamp) {
        if self.deadline.take_if(|it| *it <= now).is_none() {
            return;
        }
        for group_id in Vec::from_iter(self.groups.keys().cloned()) {
            if let Some(share) = self.groups.get_mut(&group_id) {
                share.take_back(ReturnCause::LockExpired, info, |_, until| until <= now);
            }
            self.advance(&group_id, info);
        }
    }
}
