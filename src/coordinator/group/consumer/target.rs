//! From subscriptions and topics to the target assignment.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use super::assignors::{self, Subscriber, Topics};
use super::member::Member;
use super::{Consumer, stored};
use crate::config::{Assignor, Config};
use crate::coordinator::group::records::{EpochValue, Record, RegexValue};
use crate::coordinator::group::step::Step;
use crate::metadata::{MetadataImage, NAME_MAX_BYTES};
use crate::security::{Access, Target};
use crate::types::{ApiResult, ErrorCode, Operation, Pattern, Text};

pub fn compile(regex: &str) -> ApiResult<Pattern> {
    Pattern::for_ascii(regex, NAME_MAX_BYTES).map_err(|why| {
        ErrorCode::INVALID_REGULAR_EXPRESSION.because(format!(
            "the subscription `{regex}` does not compile: {why}"
        ))
    })
}

impl Consumer {
    /// Raises the epoch if subscribed topics have come, grown or gone.
    pub(super) fn follow_topics(&mut self, access: &Access, step: &mut Step) {
        if self.topics_version.replace(step.topics_version) == Some(step.topics_version) {
            return;
        }
        let regexes = self.members.values().filter_map(Member::regex);
        for regex in regexes.cloned().collect::<BTreeSet<_>>() {
            self.resolve(regex, access, step);
        }
        if self.epoch == self.target_epoch && !self.is_target_complete(step.image) {
            self.raise_epoch(format_args!("its topics changed"), step);
        }
    }

    /// Whether the target holds the partitions of the subscribed topics, and no others.
    fn is_target_complete(&self, image: &MetadataImage) -> bool {
        let members = self.members.values();
        let topics: Topics = members.flat_map(|m| self.topics_of(m, image)).collect();
        let mut assigned = Topics::new();
        for partition in self.target.values().flatten() {
            *assigned.entry(partition.topic).or_default() += 1;
        }
        assigned == topics
    }

    /// As in Kafka, it matches only what the member whose heartbeat this is may describe.
    pub(super) fn resolve(&mut self, regex: Text, access: &Access, step: &mut Step) {
        let mut compiled = compile(&regex);
        let is_match = |name: &Text| match &mut compiled {
            Ok(pattern) => pattern.matches(name),
            // A stored pattern that would now be refused keeps the topics that it had.
            Err(_) => self.matches.get(&regex).is_some_and(|it| it.contains(name)),
        };
        let is_visible = |name: &Text| access.allows(Operation::Describe, Target::Topic(name));
        let names = step.image.topics().map(|topic| topic.name.clone());
        let topics: BTreeSet<_> = names.filter(is_match).filter(is_visible).collect();
        if self.matches.get(&regex) != Some(&topics) {
            let value = RegexValue {
                topics: topics.iter().cloned().collect(),
                version: step.image.offset,
                timestamp: step.now,
            };
            step.write(Record::Regex(regex.clone(), Some(value)));
            self.matches.insert(regex, topics);
        }
    }

    pub(super) fn drop_unused_matches(&mut self, step: &mut Step) {
        self.matches.retain(|regex, _| {
            let is_used = self.members.values().any(|m| m.regex() == Some(regex));
            if !is_used {
                step.write(Record::Regex(regex.clone(), None));
            }
            is_used
        });
    }

    fn topics_of(&self, member: &Member, image: &MetadataImage) -> Topics {
        let matched = member.regex().and_then(|regex| self.matches.get(regex));
        let named = member.details.subscribed_topic_names.iter();
        let names = named.chain(matched.into_iter().flatten());
        let topics = names.filter_map(|name| image.topic(name));
        (topics.map(|topic| (topic.id, topic.partition_count()))).collect()
    }

    /// The one that most members ask for; on a tie, the first that is configured.
    pub(super) fn assignor(&self, config: &Config) -> Assignor {
        let votes = |assignor: &Assignor| {
            let name = Some(assignor.name());
            let members = self.members.values();
            (members.filter(|member| member.details.server_assignor.as_deref() == name)).count()
        };
        let offered = config.group_consumer_assignors.iter().copied();
        let winner = offered.min_by_key(|assignor| Reverse(votes(assignor)));
        winner.unwrap_or(Assignor::Uniform)
    }

    pub(super) fn assign(&mut self, step: &mut Step) {
        // A static member keeps its place in the order when its member id changes.
        let mut members: Vec<_> = self.members.iter().collect();
        members.sort_by_key(|&(id, member)| member.details.instance_id.as_ref().unwrap_or(id));
        let subscriber = |&(id, member): &(&Text, &Member)| Subscriber {
            topics: self.topics_of(member, step.image),
            partitions: self.target.get(id).cloned().unwrap_or_default(),
        };
        let mut subscribers: Vec<_> = members.iter().map(subscriber).collect();
        assignors::assign(self.assignor(step.config), &mut subscribers);

        let mut target = BTreeMap::new();
        for ((member_id, _), subscriber) in members.into_iter().zip(subscribers) {
            if self.target.get(member_id) != Some(&subscriber.partitions) {
                step.write(stored::target(member_id, &subscriber.partitions));
            }
            target.insert(member_id.clone(), subscriber.partitions);
        }
        (self.target, self.target_epoch) = (target, self.epoch);
        step.write(Record::TargetEpoch(Some(EpochValue { epoch: self.epoch })));
    }
}
