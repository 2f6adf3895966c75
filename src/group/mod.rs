//! The group coordinator's state machine: who belongs to each group, and which offsets it holds.
//!
//! A request is one [`Step`] on one group. The step changes the state at once and writes records to
//! the group's partition of `__consumer_offsets`. Its replies then wait in that partition's [`Log`]
//! until everything written so far is durable, so no client learns of a state that a crash can undo.

mod admin;
mod classic;
mod commits;
mod consumer;
mod log;
mod offsets;
mod records;
mod replay;
mod retention;
mod state;
mod step;
#[cfg(test)]
mod tests;
mod unserved;

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;

pub use admin::{DeleteGroup, DescribeClassicGroup, DescribeConsumerGroup, ListGroups};
pub use commits::{Claim, CommitOffsets, InTransaction, OffsetToCommit, ReadOffsets};
pub use log::{Effect, EndTransaction, Written};
pub use offsets::GroupOffsets;
pub use records::describe;
pub use retention::DeleteOffsets;

use self::log::{Log, Sequence};
use self::state::Group;
use self::step::Step;
use crate::config::Config;
use crate::events::Events;
use crate::metadata::{Image, MetadataChanged};
use crate::types::{
    Client, ErrorCode, Handle, Machine, Outcome, PartitionId, Principal, ProducerId, Reply, Text,
    Timestamp, internal,
};

const ACTOR: &str = "group-coordinator";

/// A request that the coordinator answers whole. The handler keeps it too, to word a refusal.
#[derive(Debug)]
pub struct Asked<R> {
    pub request: Arc<R>,
    pub version: i16,
    pub client: Client,
    pub principal: Principal,
}

impl<R> Asked<R> {
    /// As Java prints an address, which is what Kafka's tools expect.
    fn client_host(&self) -> Text {
        format!("/{}", self.client.address.ip().to_canonical()).into()
    }
}

pub struct GroupCoordinator {
    config: Arc<Config>,
    events: Events,
    rng: fastrand::Rng,
    image: Arc<Image>,
    /// Counts the images that added or removed partitions or ACLs.
    topics_version: u64,
    groups: BTreeMap<Text, Group>,
    /// By partition of `__consumer_offsets`.
    logs: BTreeMap<i32, Log>,
    next_sequence: Sequence,
    /// The groups that a producer's marker concerns, in each of those partitions.
    transactions: BTreeMap<(i32, ProducerId), BTreeSet<Text>>,
    /// Each group's next deadline.
    deadlines: BTreeSet<(Timestamp, Text)>,
    next_expiry_check: Option<Timestamp>,
    effects: VecDeque<Effect>,
}

impl GroupCoordinator {
    pub fn new(config: Arc<Config>, events: Events, image: Arc<Image>, rng: fastrand::Rng) -> Self {
        Self {
            config,
            events,
            rng,
            image,
            topics_version: 0,
            groups: BTreeMap::new(),
            logs: BTreeMap::new(),
            next_sequence: 0,
            transactions: BTreeMap::new(),
            deadlines: BTreeSet::new(),
            next_expiry_check: None,
            effects: VecDeque::new(),
        }
    }

    /// The partition that stores a group, if it can be written.
    fn log_of(&self, group_id: &str) -> Outcome<PartitionId> {
        let topic = self.image.topic(internal::OFFSETS);
        let topic = topic.ok_or(ErrorCode::COORDINATOR_NOT_AVAILABLE)?;
        self.working_log(internal::partition_for(group_id, topic.partition_count()))
    }

    /// Runs a step that has its answer at once.
    fn answer<T: Send + 'static>(
        &mut self,
        group_id: &Text,
        reply: Reply<T>,
        now: Timestamp,
        operation: impl FnOnce(&mut Group, &mut Step) -> Outcome<T>,
    ) {
        self.take_up(group_id, reply, now, |group, step, reply| {
            let outcome = operation(group, step);
            step.reply(reply, outcome);
        });
    }

    /// Runs a step that may keep `reply` for a later one.
    fn take_up<T>(
        &mut self,
        group_id: &Text,
        reply: Reply<T>,
        now: Timestamp,
        operation: impl FnOnce(&mut Group, &mut Step, Reply<T>),
    ) {
        match self.log_of(group_id) {
            Ok(log) => self.run(group_id, log, now, |group, step| {
                operation(group, step, reply);
            }),
            Err(refusal) => reply.send(Err(refusal)),
        }
    }

    /// Runs a step that no client asked for.
    fn maintain(
        &mut self,
        group_id: &Text,
        now: Timestamp,
        operation: impl FnOnce(&mut Group, &mut Step),
    ) {
        if let Ok(log) = self.log_of(group_id) {
            self.run(group_id, log, now, operation);
        }
    }

    /// A group that does not exist is shown to `operation` as a vacant one.
    fn run(
        &mut self,
        group_id: &Text,
        log: PartitionId,
        now: Timestamp,
        operation: impl FnOnce(&mut Group, &mut Step),
    ) {
        let mut step = Step {
            group_id,
            now,
            config: &self.config,
            events: &self.events,
            image: &self.image,
            topics_version: self.topics_version,
            rng: &mut self.rng,
            group_count: self.groups.len(),
            sequence: self.next_sequence,
            output: Default::default(),
        };
        let group = self.groups.entry(group_id.clone()).or_default();
        operation(group, &mut step);
        let output = step.output;

        let deadline = group.next_deadline();
        if deadline != group.scheduled {
            if let Some(old) = std::mem::replace(&mut group.scheduled, deadline) {
                self.deadlines.remove(&(old, group_id.clone()));
            }
            let new = deadline.map(|deadline| (deadline, group_id.clone()));
            self.deadlines.extend(new);
        }
        if group.is_vacant() {
            self.groups.remove(group_id);
        }
        self.schedule_expiry_check(now);
        self.submit(group_id, log, output, now);
    }

    fn group_ids(&self) -> Vec<Text> {
        self.groups.keys().cloned().collect()
    }
}

impl Machine for GroupCoordinator {
    type Effect = Effect;

    fn name(&self) -> &str {
        ACTOR
    }

    fn next_effect(&mut self) -> Option<Effect> {
        self.effects.pop_front()
    }

    fn next_deadline(&self) -> Option<Timestamp> {
        let of_groups = self.deadlines.first().map(|(deadline, _)| *deadline);
        of_groups.into_iter().chain(self.next_expiry_check).min()
    }

    fn on_deadline(&mut self, now: Timestamp) {
        let later = self.deadlines.split_off(&(now + 1, Text::default()));
        for (_, group_id) in std::mem::replace(&mut self.deadlines, later) {
            self.maintain(&group_id, now, |group, step| {
                group.scheduled = None;
                group.on_deadline(step);
            });
        }
        if self.next_expiry_check.take_if(|due| *due <= now).is_some() {
            self.expire_offsets(now);
        }
    }
}

impl Handle<MetadataChanged> for GroupCoordinator {
    type Output = ();

    fn handle(&mut self, change: MetadataChanged, reply: Reply<()>, now: Timestamp) {
        let old = std::mem::replace(&mut self.image, change.0);
        let sizes = |image: &Image| -> Vec<_> {
            let topics = image.topics();
            (topics.map(|topic| (topic.id, topic.partition_count()))).collect()
        };
        if sizes(&old) != sizes(&self.image) || !Arc::ptr_eq(&old.acls, &self.image.acls) {
            self.topics_version += 1;
        }
        if (old.topics()).any(|topic| self.image.topic_by_id(topic.id).is_none()) {
            self.delete_orphaned_offsets(now);
        }
        reply.ok(());
    }
}
