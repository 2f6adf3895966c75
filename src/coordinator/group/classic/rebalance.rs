//! The join phase of a rebalance, and the timeouts that start or end one.

use std::cmp::Reverse;
use std::fmt;

use bytes::Bytes;

use super::{Classic, Member, State};
use crate::coordinator::group::step::Step;
use crate::protocol::messages::join_group::{JoinGroupResponse, JoinGroupResponseMember};
use crate::types::{ErrorCode, Text, Timestamp};

impl Classic {
    /// Starts a rebalance unless one is under way, and ends its join phase if all have joined.
    pub(super) fn rebalance(&mut self, reason: fmt::Arguments<'_>, step: &mut Step) {
        if self.state != State::PreparingRebalance {
            step.tell("group.rebalance", format_args!("rebalancing: {reason}"));
            self.members.edit_all(|_, member| {
                member.owes_sync = false;
                if let Some(reply) = member.syncing.take() {
                    member.keep_alive(step.now);
                    step.reply(reply, Err(ErrorCode::REBALANCE_IN_PROGRESS.into()));
                }
            });
            let limit = self.rebalance_deadline(step.now);
            self.phase_deadline = Some(limit);
            if self.state == State::Empty && step.config.group_initial_rebalance_delay_ms > 0 {
                self.initial_delay_until = Some(limit);
                self.wait_for_more_members(step);
            }
            self.state = State::PreparingRebalance;
        }
        self.end_join_phase_if_all_joined(step);
    }

    /// Members that start together should not cause one rebalance each.
    pub(super) fn wait_for_more_members(&mut self, step: &Step) {
        if let Some(limit) = self.initial_delay_until {
            let delay_ms = i64::from(step.config.group_initial_rebalance_delay_ms);
            self.phase_deadline = Some(limit.min(step.now + delay_ms));
        }
    }

    fn rebalance_deadline(&self, now: Timestamp) -> Timestamp {
        let timeouts = self
            .members
            .all()
            .values()
            .map(|it| it.details().rebalance_timeout_ms);
        now + i64::from(timeouts.max().unwrap_or(0))
    }

    pub(super) fn end_join_phase_if_all_joined(&mut self, step: &mut Step) {
        if self.state == State::PreparingRebalance
            && self.initial_delay_until.is_none()
            && self.promised_ids.is_empty()
            && self.members.joining_count() == self.members.all().len()
        {
            self.begin_generation(step);
        }
    }

    fn begin_generation(&mut self, step: &mut Step) {
        let members = self.members.all();
        let has_joined = |id: &&Text| members.get(*id).is_some_and(|m| m.joining.is_some());
        let mut candidates = self.leader.iter().chain(members.keys());
        let leader = candidates.find(has_joined).cloned();
        self.initial_delay_until = None;
        if leader.is_none() && !members.is_empty() {
            // Only absent static members are left. Wait until one returns or their sessions end.
            let shortest_wait = step.now + 1000;
            self.phase_deadline = Some(self.rebalance_deadline(step.now).max(shortest_wait));
            return;
        }
        self.generation = self.generation.checked_add(1).unwrap_or(1);
        self.since = step.now;
        self.protocol = self.choose_protocol();
        self.subscribed_topics = self.read_subscriptions();
        self.leader = leader.clone();
        let generation = self.generation;
        let Some(leader) = leader else {
            (self.state, self.phase_deadline) = (State::Empty, None);
            let what = format_args!("generation {generation} has no members");
            step.tell("group.empty", what);
            return self.store(step);
        };

        self.state = State::CompletingRebalance;
        self.phase_deadline = Some(self.rebalance_deadline(step.now));
        let count = self.members.all().len();
        let what = format_args!("generation {generation} has {count} member(s); {leader} assigns");
        step.tell("group.generation", what);
        let mut joined = Vec::with_capacity(count);
        self.members.edit_all(|member_id, member| {
            (member.is_new, member.owes_sync) = (false, true);
            member.assignment = Bytes::new();
            if let Some(reply) = member.joining.take() {
                member.keep_alive(step.now);
                joined.push((member_id.clone(), reply));
            }
        });
        for (member_id, reply) in joined {
            step.reply(reply, Ok(self.join_response(&member_id)));
        }
    }

    /// Each member votes for the first of its protocols that all support.
    pub(super) fn choose_protocol(&self) -> Option<Text> {
        let members = || self.members.all().values().map(Member::details);
        let mut shared: Vec<_> = (members().next()?.protocols.iter())
            .map(|protocol| (&protocol.name, 0))
            .filter(|(name, _)| self.members.supporter_count(name) == members().len())
            .collect();
        for member in members() {
            let place = |name| shared.iter().position(|(shared, _)| *shared == name);
            let vote = member.protocols.iter().find_map(|own| place(&own.name))?;
            shared[vote].1 += 1;
        }
        let winner = shared.into_iter().min_by_key(|(_, votes)| Reverse(*votes));
        winner.map(|(name, _)| name.clone())
    }

    pub(super) fn join_response(&self, member_id: &Text) -> JoinGroupResponse {
        let describe = |(member_id, member): (&Text, &Member)| JoinGroupResponseMember {
            member_id: member_id.clone(),
            group_instance_id: member.details().instance_id.clone(),
            metadata: self.metadata_of(member),
        };
        JoinGroupResponse {
            generation_id: self.generation,
            protocol_type: Some(self.protocol_type()),
            protocol_name: self.protocol.clone(),
            leader: self.leader.clone().unwrap_or_default(),
            member_id: member_id.clone(),
            members: match self.leader.as_ref() == Some(member_id) {
                true => self.members.all().iter().map(describe).collect(),
                false => Vec::new(),
            },
            ..Default::default()
        }
    }

    /// Must be followed by `rebalance`.
    pub(super) fn remove(&mut self, member_id: &Text, why: fmt::Arguments<'_>, step: &mut Step) {
        if let Some(mut member) = self.members.remove(member_id) {
            member.refuse_waiting(ErrorCode::UNKNOWN_MEMBER_ID, step);
            step.tell("group.left", format_args!("{member_id} {why}"));
        }
    }

    /// Says whether it removed any member.
    fn evict(&mut self, evicted: Vec<Text>, why: &str, step: &mut Step) -> bool {
        for member_id in &evicted {
            self.remove(member_id, format_args!("is removed: {why}"), step);
        }
        !evicted.is_empty()
    }

    fn members_that(&self, is_wanted: impl Fn(&Member) -> bool) -> Vec<Text> {
        let members = self.members.all().iter().filter(|(_, it)| is_wanted(it));
        members.map(|(member_id, _)| member_id.clone()).collect()
    }

    pub fn next_deadline(&self) -> Option<Timestamp> {
        let session = self.members.deadlines().next().map(|(time, _)| *time);
        let deadlines = [
            session,
            self.promised_ids.next_deadline(),
            self.phase_deadline,
        ];
        deadlines.into_iter().flatten().min()
    }

    pub fn on_deadline(&mut self, step: &mut Step) {
        let now = step.now;
        self.promised_ids.lapse(now);
        let ended = self.members.deadlines().take_while(|(end, _)| *end <= now);
        let silent = ended.map(|(_, member_id)| member_id.clone()).collect();
        if self.evict(silent, "no heartbeat within its session timeout", step) {
            self.rebalance(format_args!("a member's session ended"), step);
        }
        self.end_join_phase_if_all_joined(step);

        if self.phase_deadline.take_if(|end| *end <= now).is_none() {
            return;
        }
        if self.state == State::PreparingRebalance {
            let why = "it did not rejoin within the rebalance timeout (max.poll.interval.ms)";
            let late =
                self.members_that(|it| it.joining.is_none() && it.details().instance_id.is_none());
            self.evict(late, why, step);
            return self.begin_generation(step);
        }
        let unassigned = self.members_that(|it| it.owes_sync);
        if self.evict(unassigned, "it sent no SyncGroup in time", step) {
            self.rebalance(format_args!("a member did not fetch its assignment"), step);
        }
    }
}
