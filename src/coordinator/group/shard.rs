//! The groups of one partition of `__consumer_offsets`, and how a step runs on one of them.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::groups_by_topic::GroupsByTopic;
use super::offsets::Sequence;
use super::records::Record;
use super::state::Group;
use super::step::{Output, Step};
use crate::config::Config;
use crate::coordinator::runtime::{Context, Runtime};
use crate::types::{ApiResult, ProducerId, Reply, Text, Timestamp};

pub type GroupCoordinator = Runtime<GroupShard>;
pub(super) type GroupContext<'a> = Context<'a, GroupShard>;

pub struct GroupShard {
    pub(super) config: Arc<Config>,
    pub(super) groups: BTreeMap<Text, Group>,
    /// For the next batch that is replayed or written.
    pub(super) next_sequence: Sequence,
    /// The groups that a producer's marker concerns.
    pub(super) transactions: BTreeMap<ProducerId, BTreeSet<Text>>,
    /// Each group's next deadline.
    pub(super) deadlines: BTreeSet<(Timestamp, Text)>,
    pub(super) next_expiry_check: Option<Timestamp>,
    pub(super) by_topic: GroupsByTopic,
    pub(super) sweeps: Sweeps,
}

/// What is left of the work in `sweeps.rs`.
#[derive(Default)]
pub(super) struct Sweeps {
    /// Deleted topics, each with the groups that may still have offsets in it.
    pub deleted: Vec<(Text, BTreeSet<Text>)>,
    /// The next group whose offsets are checked for their age.
    pub expiring_from: Option<Text>,
    pub next_turn: Option<Timestamp>,
}

/// What all shards share.
pub struct Shared {
    pub(super) rng: fastrand::Rng,
    /// Counts the images that added or removed partitions or ACLs.
    pub(super) topics_version: u64,
}

impl Shared {
    pub fn new(rng: fastrand::Rng) -> Self {
        let topics_version = 0;
        Self {
            rng,
            topics_version,
        }
    }
}

impl GroupCoordinator {
    /// Runs a step that has its answer at once.
    pub(super) fn answer<T: Send + 'static>(
        &mut self,
        group_id: &Text,
        reply: Reply<T>,
        now: Timestamp,
        operation: impl FnOnce(&mut Group, &mut Step) -> ApiResult<T>,
    ) {
        self.answer_later(group_id, reply, now, |group, step, reply| {
            let outcome = operation(group, step);
            step.reply(reply, outcome);
        });
    }

    /// Runs a step that may keep `reply` for a later one.
    pub(super) fn answer_later<T>(
        &mut self,
        group_id: &Text,
        reply: Reply<T>,
        now: Timestamp,
        operation: impl FnOnce(&mut Group, &mut Step, Reply<T>),
    ) {
        let partition = self.partition_for(group_id);
        self.execute_with_reply(partition, reply, now, |shard, context, reply| {
            // The sweep may not have come to this group yet.
            if !shard.sweeps.deleted.is_empty() {
                shard.step(group_id, context, Group::delete_orphaned_offsets);
            }
            shard.step(group_id, context, |group, step| {
                operation(group, step, reply)
            });
        });
    }
}

impl GroupShard {
    /// A group that does not exist is shown to `operation` as a vacant one.
    pub(super) fn step(
        &mut self,
        group_id: &Text,
        context: &mut GroupContext,
        operation: impl FnOnce(&mut Group, &mut Step),
    ) {
        let mut step = Step {
            group_id,
            now: context.now,
            config: context.config,
            events: context.events,
            image: context.image,
            topics_version: context.shared.topics_version,
            rng: &mut context.shared.rng,
            group_count: context.other_key_count + self.groups.len(),
            sequence: self.next_sequence,
            output: Output::default(),
        };
        let group = self.groups.entry(group_id.clone()).or_default();
        operation(group, &mut step);
        let output = step.output;
        for record in &output.records {
            if let Record::Offset(partition, _) = record {
                (self.by_topic).update(&partition.topic, group_id, &group.offsets);
            }
        }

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
        if !self.groups.is_empty() {
            let due = context.now + self.config.offsets_retention_check_interval_ms;
            self.next_expiry_check.get_or_insert(due);
        }
        self.write(group_id, output, context);
    }
}
