//! From subscriptions and topics to the target assignment.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use super::assignors::{self, Subscriber, Topics};
use super::{Consumer, ConsumerMember as Member};
use crate::config::{Assignor, Config};
use crate::coordinator::group::records::Record;
use crate::coordinator::group::step::Step;
use crate::coordinator::group::values::{MemberValue, RegexValue};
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
        if !self.has_news_of_topics(step) {
            return;
        }
        let regexes = self.details().filter_map(MemberValue::regex);
        for regex in regexes.cloned().collect::<BTreeSet<_>>() {
            self.resolve(regex, access, step);
        }
        if self.epoch == self.target_epoch && !self.is_target_complete(step.image) {
            self.raise_epoch(format_args!("its topics changed"), step);
        }
    }

    /// Whether the target holds the partitions of the subscribed topics, and no others.
    fn is_target_complete(&self, image: &MetadataImage) -> bool {
        let members = self.members.all().values();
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
            Err(_) => self.own.0.get(&regex).is_some_and(|it| it.contains(name)),
        };
        let is_visible = |name: &Text| access.allows(Operation::Describe, Target::Topic(name));
        let names = step.image.topics().map(|topic| topic.name.clone());
        let topics: BTreeSet<_> = names.filter(is_match).filter(is_visible).collect();
        if self.own.0.get(&regex) != Some(&topics) {
            let value = RegexValue {
                topics: topics.iter().cloned().collect(),
                version: step.image.offset,
                timestamp: step.now,
            };
            step.write(Record::Regex(regex.clone(), Some(value)));
            self.own.0.insert(regex, topics);
        }
    }

    pub(super) fn drop_unused_matches(&mut self, step: &mut Step) {
        self.own.0.retain(|regex, _| {
            let is_used = self
                .members
                .all()
                .values()
                .any(|m| m.details.regex() == Some(regex));
            if !is_used {
                step.write(Record::Regex(regex.clone(), None));
            }
            is_used
        });
    }

    fn topics_of(&self, member: &Member, image: &MetadataImage) -> Topics {
        let matched = member
            .details
            .regex()
            .and_then(|regex| self.own.0.get(regex));
        let named = member.details.subscribed_topic_names.iter();
        let names = named.chain(matched.into_iter().flatten());
        let topics = names.filter_map(|name| image.topic(name));
        (topics.map(|topic| (topic.id, topic.partition_count()))).collect()
    }

    /// The one that most members ask for; on a tie, the first that is configured.
    pub(super) fn assignor(&self, config: &Config) -> Assignor {
        let votes = |assignor: &Assignor| {
            let name = Some(assignor.name());
            let members = self.members.all().values();
            (members.filter(|member| member.details.server_assignor.as_deref() == name)).count()
        };
        let offered = config.group_consumer_assignors.iter().copied();
        let winner = offered.min_by_key(|assignor| Reverse(votes(assignor)));
        winner.unwrap_or(Assignor::Uniform)
    }

    pub(super) fn assign(&mut self, step: &mut Step) {
        // A static member keeps its place in the order when its member id changes.
        let mut members: Vec<_> = self.members.all().iter().collect();
        members.sort_by_key(|&(id, member)| member.details.instance_id.as_ref().unwrap_or(id));
        let subscriber = |&(id, member): &(&Text, &Member)| Subscriber {
            topics: self.topics_of(member, step.image),
            partitions: self.target.get(id).cloned().unwrap_or_default(),
        };
        let mut subscribers: Vec<_> = members.iter().map(subscriber).collect();
        assignors::assign(self.assignor(step.config), &mut subscribers);

        let ids = members.into_iter().map(|(id, _)| id.clone());
        let target = ids
            .zip(subscribers.into_iter().map(|it| it.partitions))
            .collect();
        self.set_target(target, step);
    }
}
