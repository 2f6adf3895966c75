//! KIP-848 groups: the coordinator assigns, and each member follows by heartbeats, at its own pace.
//!
//! A change of members, subscriptions or topics raises the group's epoch. The next heartbeat works
//! out a target assignment for that epoch. A member reaches the epoch by giving up what is no longer
//! its own, and gets each new partition once its last owner has let go.

mod assignors;
mod heartbeat;
mod member;
mod stored;
mod target;

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use self::member::{Member, Partitions, Progress};
use super::commit_request::{Claim, CommitOffsets};
use super::records::{EpochValue, Record};
use super::step::Step;
use crate::protocol::messages::consumer_group_describe as describe;
use crate::protocol::messages::leave_group::MemberIdentity;
use crate::types::{ApiResult, ErrorCode, PartitionId, Text, Timestamp, TopicId};

/// Members join with epoch 0, and Kafka keeps 1 for a group that has no assignment yet.
const FIRST_EPOCH: i32 = 1;

pub struct Consumer {
    epoch: i32,
    /// The epoch for which `target` was worked out.
    target_epoch: i32,
    target: BTreeMap<Text, Partitions>,
    members: BTreeMap<Text, Member>,
    /// The topics that each subscribed regular expression matches.
    matches: BTreeMap<Text, BTreeSet<Text>>,
    /// The coordinator's `topics_version` when `matches` and `target` were last checked.
    topics_version: Option<u64>,
}

impl Default for Consumer {
    fn default() -> Self {
        Self {
            epoch: FIRST_EPOCH,
            target_epoch: FIRST_EPOCH,
            target: BTreeMap::new(),
            members: BTreeMap::new(),
            matches: BTreeMap::new(),
            topics_version: None,
        }
    }
}

impl Consumer {
    pub fn has_members(&self) -> bool {
        !self.members.is_empty()
    }

    pub fn state(&self) -> &'static str {
        let has_arrived = |member: &Member| {
            member.current.progress == Progress::Stable && member.current.epoch == self.target_epoch
        };
        if self.members.is_empty() {
            "Empty"
        } else if self.epoch > self.target_epoch {
            "Assigning"
        } else if self.members.values().all(has_arrived) {
            "Stable"
        } else {
            "Reconciling"
        }
    }

    pub fn is_subscribed_to(&self, topic: &str) -> bool {
        self.matches.values().any(|topics| topics.contains(topic))
            || self.members.values().any(|member| member.names(topic))
    }

    fn member(&self, member_id: &Text, step: &Step) -> ApiResult<&Member> {
        self.members.get(member_id).ok_or_else(|| {
            let group_id = step.group_id;
            let reason = format!("group {group_id} has no member {member_id}");
            ErrorCode::UNKNOWN_MEMBER_ID.because(reason)
        })
    }

    fn owner_of(&self, instance_id: &Text) -> Option<(&Text, &Member)> {
        let mut members = self.members.iter();
        members.find(|(_, member)| member.details.instance_id.as_ref() == Some(instance_id))
    }

    fn identify(&self, id: &Text, instance_id: &Option<Text>, step: &Step) -> ApiResult<&Member> {
        let member = self.members.get(id);
        if let Some(claimed) = instance_id
            && member.is_none_or(|member| member.details.instance_id != *instance_id)
        {
            return Err(match self.owner_of(claimed) {
                Some((owner, _)) => ErrorCode::FENCED_INSTANCE_ID.because(format!(
                    "instance id {claimed} has passed from {id} to {owner}"
                )),
                None => ErrorCode::UNKNOWN_MEMBER_ID
                    .because(format!("no member has instance id {claimed}")),
            });
        }
        self.member(id, step)
    }

    /// An older epoch will do for partitions that the member has held ever since (KIP-1251).
    pub fn check_committer(&self, commit: &CommitOffsets, step: &Step) -> ApiResult<()> {
        let (claimed, member_id) = (commit.claim.epoch, &commit.claim.member_id);
        let current = &self.member(member_id, step)?.current;
        if !commit.knows_member_epochs {
            return Err(ErrorCode::UNSUPPORTED_VERSION.into());
        }
        let has_held = |partition| current.held_since(partition).is_some_and(|e| e <= claimed);
        let mut partitions = commit.offsets.iter().map(|offset| &offset.partition);
        if claimed == current.epoch || (claimed < current.epoch && partitions.all(has_held)) {
            return Ok(());
        }
        let reason = format!("{member_id} is at epoch {}, not {claimed}", current.epoch);
        Err(ErrorCode::STALE_MEMBER_EPOCH.because(reason))
    }

    pub fn check_reader(&self, claim: &Claim, step: &Step) -> ApiResult<()> {
        match self.member(&claim.member_id, step)?.current.epoch == claim.epoch {
            true => Ok(()),
            false => Err(ErrorCode::STALE_MEMBER_EPOCH.into()),
        }
    }

    /// Admin tools remove members with the classic LeaveGroup.
    pub fn expel(&mut self, leaver: &MemberIdentity, step: &mut Step) -> ApiResult<()> {
        let instance_id = &leaver.group_instance_id;
        let owner = instance_id.as_ref().and_then(|id| self.owner_of(id));
        let owner = owner.filter(|_| leaver.member_id.is_empty());
        let member_id = owner.map_or(&leaver.member_id, |(id, _)| id).clone();
        self.identify(&member_id, instance_id, step)?;
        self.remove(&member_id, "is removed by request", step);
        Ok(())
    }

    fn remove(&mut self, member_id: &Text, why: &str, step: &mut Step) {
        step.tell("group.left", format_args!("{member_id} {why}"));
        self.forget(member_id, step);
        self.drop_unused_matches(step);
        self.raise_epoch(format_args!("{member_id} is gone"), step);
        if self.members.is_empty() {
            self.assign(step);
        }
    }

    /// Takes a member and its target out. Kafka's replay insists on this order of tombstones.
    fn forget(&mut self, member_id: &Text, step: &mut Step) -> (Member, Partitions) {
        step.write(Record::Current(member_id.clone(), None));
        step.write(Record::Target(member_id.clone(), None));
        step.write(Record::Member(member_id.clone(), None));
        let member = self.members.remove(member_id).unwrap_or_default();
        (member, self.target.remove(member_id).unwrap_or_default())
    }

    fn raise_epoch(&mut self, reason: fmt::Arguments<'_>, step: &mut Step) {
        self.epoch = self.epoch.saturating_add(1);
        let epoch = self.epoch;
        step.write(Record::Epoch(Some(EpochValue { epoch })));
        let what = format_args!("rebalancing for epoch {epoch}: {reason}");
        step.tell("group.rebalance", what);
    }

    pub fn next_deadline(&self) -> Option<Timestamp> {
        self.members.values().map(Member::deadline).min()
    }

    pub fn on_deadline(&mut self, step: &mut Step) {
        let overdue: Vec<_> = (self.members.iter())
            .filter(|(_, member)| member.deadline() <= step.now)
            .map(|(member_id, member)| (member_id.clone(), member.expires_at <= step.now))
            .collect();
        for (member_id, is_silent) in overdue {
            let why = match is_silent {
                true => "is removed: no heartbeat within group.consumer.session.timeout.ms",
                false => "is removed: it kept revoked partitions beyond max.poll.interval.ms",
            };
            self.remove(&member_id, why, step);
        }
    }

    pub fn describe(&self, step: &Step) -> describe::DescribedGroup {
        let name = |(topic_id, partitions)| {
            Some(describe::TopicPartitions {
                topic_id,
                topic_name: step.image.topic_by_id(topic_id)?.name.clone(),
                partitions,
            })
        };
        let named = |topics: BTreeMap<_, _>| describe::Assignment {
            topic_partitions: topics.into_iter().filter_map(name).collect(),
        };
        let members = self.members.iter().map(|(member_id, member)| {
            let details = member.details.clone();
            describe::Member {
                member_id: member_id.clone(),
                instance_id: details.instance_id,
                rack_id: details.rack_id,
                member_epoch: member.current.epoch,
                client_id: details.client_id,
                client_host: details.client_host,
                subscribed_topic_names: details.subscribed_topic_names,
                subscribed_topic_regex: details.subscribed_topic_regex,
                assignment: named(by_topic(member.current.held())),
                target_assignment: named(by_topic(
                    self.target.get(member_id).into_iter().flatten(),
                )),
                member_type: match details.is_classic {
                    true => describe::CLASSIC_MEMBER,
                    false => describe::CONSUMER_MEMBER,
                },
            }
        });
        describe::DescribedGroup {
            group_id: step.group_id.clone(),
            group_state: self.state().into(),
            group_epoch: self.epoch,
            assignment_epoch: self.target_epoch,
            assignor_name: self.assignor(step.config).name().into(),
            members: members.collect(),
            ..Default::default()
        }
    }
}

fn by_topic<'a>(partitions: impl Iterator<Item = &'a PartitionId>) -> BTreeMap<TopicId, Vec<i32>> {
    let mut topics = BTreeMap::<_, Vec<_>>::new();
    for partition in partitions {
        topics
            .entry(partition.topic)
            .or_default()
            .push(partition.index);
    }
    topics
}

fn partitions_of(topic: TopicId, indexes: &[i32]) -> impl Iterator<Item = PartitionId> {
    indexes
        .iter()
        .map(move |&index| PartitionId { topic, index })
}
