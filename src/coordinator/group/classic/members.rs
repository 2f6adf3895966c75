//! A classic group's members, indexed so that a request costs the same however many there are.

use std::collections::{BTreeMap, BTreeSet};

use bytes::Bytes;

use crate::coordinator::group::step::Step;
use crate::protocol::messages::join_group::{JoinGroupRequestProtocol, JoinGroupResponse};
use crate::protocol::messages::sync_group::SyncGroupResponse;
use crate::types::{ErrorCode, Reply, Text, Timestamp};

/// What a member said when it last joined.
#[derive(Default)]
pub struct Details {
    pub instance_id: Option<Text>,
    pub client_id: Text,
    pub client_host: Text,
    pub session_timeout_ms: i32,
    pub rebalance_timeout_ms: i32,
    /// In its order of preference.
    pub protocols: Vec<JoinGroupRequestProtocol>,
}

impl Details {
    pub fn metadata_for(&self, protocol: &str) -> Option<&Bytes> {
        let found = self.protocols.iter().find(|own| *own.name == *protocol);
        found.map(|own| &own.metadata)
    }

    pub fn metadata_bytes(&self) -> usize {
        self.protocols.iter().map(|it| it.metadata.len()).sum()
    }

    pub fn protocol_names(&self) -> BTreeSet<&Text> {
        self.protocols.iter().map(|it| &it.name).collect()
    }
}

#[derive(Default)]
pub struct Member {
    /// They are indexed, so only `Members::set_details` changes them.
    details: Details,
    pub assignment: Bytes,
    pub expires_at: Timestamp,
    /// It has not been part of a generation yet.
    pub is_new: bool,
    pub owes_sync: bool,
    pub joining: Option<Reply<JoinGroupResponse>>,
    pub syncing: Option<Reply<SyncGroupResponse>>,
}

impl Member {
    pub fn new(details: Details) -> Self {
        Self {
            details,
            ..Self::default()
        }
    }

    pub fn details(&self) -> &Details {
        &self.details
    }

    pub fn keep_alive(&mut self, now: Timestamp) {
        self.expires_at = now + i64::from(self.details.session_timeout_ms);
    }

    /// A member cannot send heartbeats while it waits for a reply.
    fn deadline(&self) -> Option<Timestamp> {
        let is_waiting = self.joining.is_some() || self.syncing.is_some();
        (self.is_new || !is_waiting).then_some(self.expires_at)
    }

    pub fn refuse_waiting(&mut self, code: ErrorCode, step: &mut Step) {
        if let Some(reply) = self.joining.take() {
            step.reply(reply, Err(code.into()));
        }
        if let Some(reply) = self.syncing.take() {
            step.reply(reply, Err(code.into()));
        }
    }
}

#[derive(Default)]
pub struct Members {
    by_id: BTreeMap<Text, Member>,
    by_instance: BTreeMap<Text, Text>,
    /// How many support each protocol.
    supporters: BTreeMap<Text, usize>,
    metadata_bytes: usize,
    waits: Waits,
}

/// The part of the index that any change to a member can touch.
#[derive(Default)]
struct Waits {
    deadlines: BTreeSet<(Timestamp, Text)>,
    joining_count: usize,
}

impl Waits {
    fn add(&mut self, id: &Text, member: &Member) {
        (self.deadlines).extend(member.deadline().map(|it| (it, id.clone())));
        self.joining_count += usize::from(member.joining.is_some());
    }

    fn remove(&mut self, id: &Text, member: &Member) {
        if let Some(deadline) = member.deadline() {
            self.deadlines.remove(&(deadline, id.clone()));
        }
        self.joining_count -= usize::from(member.joining.is_some());
    }
}

impl Members {
    pub fn all(&self) -> &BTreeMap<Text, Member> {
        &self.by_id
    }

    pub fn owner_of(&self, instance_id: &Text) -> Option<&Text> {
        self.by_instance.get(instance_id)
    }

    pub fn supporter_count(&self, protocol: &str) -> usize {
        self.supporters.get(protocol).copied().unwrap_or(0)
    }

    pub fn metadata_bytes(&self) -> usize {
        self.metadata_bytes
    }

    pub fn joining_count(&self) -> usize {
        self.waits.joining_count
    }

    /// When each session ends, the earliest first.
    pub fn deadlines(&self) -> impl Iterator<Item = &(Timestamp, Text)> {
        self.waits.deadlines.iter()
    }

    pub fn insert(&mut self, id: Text, member: Member) {
        self.remove(&id);
        let details = &member.details;
        (self.by_instance).extend(details.instance_id.clone().map(|it| (it, id.clone())));
        for name in details.protocol_names() {
            *self.supporters.entry(name.clone()).or_default() += 1;
        }
        self.metadata_bytes += details.metadata_bytes();
        self.waits.add(&id, &member);
        self.by_id.insert(id, member);
    }

    pub fn remove(&mut self, id: &Text) -> Option<Member> {
        let member = self.by_id.remove(id)?;
        let details = &member.details;
        if let Some(instance_id) = &details.instance_id {
            self.by_instance.remove(instance_id);
        }
        for name in details.protocol_names() {
            match self.supporters.get_mut(name) {
                Some(count @ 2..) => *count -= 1,
                _ => drop(self.supporters.remove(name)),
            }
        }
        self.metadata_bytes -= details.metadata_bytes();
        self.waits.remove(id, &member);
        Some(member)
    }

    /// A member keeps the instance id that it first joined with.
    pub fn set_details(&mut self, id: &Text, details: Details) {
        if let Some(mut member) = self.remove(id) {
            let instance_id = member.details.instance_id.take();
            member.details = Details {
                instance_id,
                ..details
            };
            self.insert(id.clone(), member);
        }
    }

    pub fn edit<T>(&mut self, id: &Text, edit: impl FnOnce(&mut Member) -> T) -> Option<T> {
        let member = self.by_id.get_mut(id)?;
        self.waits.remove(id, member);
        let output = edit(member);
        self.waits.add(id, member);
        Some(output)
    }

    pub fn edit_all(&mut self, mut edit: impl FnMut(&Text, &mut Member)) {
        self.waits = Waits::default();
        for (id, member) in &mut self.by_id {
            edit(id, member);
            self.waits.add(id, member);
        }
    }
}

/// The ids that were handed out with MEMBER_ID_REQUIRED, and when each lapses.
#[derive(Default)]
pub struct PromisedIds {
    by_id: BTreeMap<Text, Timestamp>,
    by_deadline: BTreeSet<(Timestamp, Text)>,
}

impl PromisedIds {
    pub fn is_empty(&self) -> bool {
        self.by_id.is_empty()
    }

    pub fn contains(&self, id: &Text) -> bool {
        self.by_id.contains_key(id)
    }

    pub fn insert(&mut self, id: Text, lapses_at: Timestamp) {
        self.by_deadline.insert((lapses_at, id.clone()));
        self.by_id.insert(id, lapses_at);
    }

    /// Says whether it was there.
    pub fn remove(&mut self, id: &Text) -> bool {
        (self.by_id.remove(id)).is_some_and(|time| self.by_deadline.remove(&(time, id.clone())))
    }

    pub fn next_deadline(&self) -> Option<Timestamp> {
        self.by_deadline.first().map(|(time, _)| *time)
    }

    pub fn lapse(&mut self, now: Timestamp) {
        while let Some((_, id)) = self.by_deadline.first().filter(|it| it.0 <= now).cloned() {
            self.remove(&id);
        }
    }
}
