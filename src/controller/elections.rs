//! Changes of partitions, and the elections that an administrator or a timer asks for.

use super::partition_change::{Election, PartitionChangeBuilder, is_online};
use super::shard::{Controller, MetadataShard};
use super::story::PartitionStory;
use crate::metadata::records::NO_LEADER;
use crate::metadata::{PartitionRegistration, Record, Topic};
use crate::protocol::messages::elect_leaders::TopicPartitions;
use crate::types::{
    ApiResult, ErrorCode, Handle, PartitionId, Reply, Text, Timestamp, TopicPartition,
};

/// Kafka's limit, so that clients do not all look for new leaders at once.
const PREFERRED_ELECTIONS_MAX: usize = 1000;
const NEXT_ELECTIONS_MS: i64 = 10;

/// Why and how a partition is changed.
pub(super) struct Occasion {
    pub cause: Text,
    pub election: Election,
    /// A broker that may have lost records.
    pub distrusted: Option<i32>,
}

impl Occasion {
    pub fn because(cause: impl Into<Text>) -> Self {
        Self {
            cause: cause.into(),
            election: Election::Online,
            distrusted: None,
        }
    }
}

/// The answer has, for each topic, an outcome for each partition.
#[derive(Debug, serde::Serialize)]
pub struct ElectLeaders {
    pub election: Election,
    /// `None` is all, and then those that need no election are left out of the answer.
    pub topics: Option<Vec<TopicPartitions>>,
}

impl Handle<ElectLeaders> for Controller {
    type Output = Vec<(Text, Vec<(i32, ApiResult<()>)>)>;

    fn handle(&mut self, request: ElectLeaders, reply: Reply<Self::Output>, now: Timestamp) {
        self.operate(false, reply, now, |controller| {
            let occasion = Occasion {
                election: request.election,
                ..Occasion::because("an administrator asked for an election")
            };
            let topics = request.topics.unwrap_or_else(|| {
                let in_need = |topic: &Topic| TopicPartitions {
                    topic: topic.name.clone(),
                    partitions: (topic.partitions.iter())
                        .filter(|it| needs_election(it, request.election))
                        .map(|it| it.partition_id)
                        .collect(),
                };
                controller.head.topics().map(|it| in_need(it)).collect()
            });
            let of_topic = |TopicPartitions { topic, partitions }| {
                let elect = |index| (index, controller.elect(&topic, index, &occasion));
                let outcomes = partitions.into_iter().map(elect).collect();
                (topic, outcomes)
            };
            Ok(topics.into_iter().map(of_topic).collect())
        });
    }
}

fn needs_election(partition: &PartitionRegistration, election: Election) -> bool {
    match election {
        Election::Preferred => partition.replicas.first() != Some(&partition.leader),
        Election::Online | Election::Unclean => partition.leader == NO_LEADER,
    }
}

impl MetadataShard {
    fn elect(&mut self, topic: &Text, index: i32, occasion: &Occasion) -> ApiResult<()> {
        let (id, partition) = self.find_partition(topic, index)?;
        if !needs_election(partition, occasion.election) {
            let reason = format!("broker {} leads it already", partition.leader);
            return Err(ErrorCode::ELECTION_NOT_NEEDED.because(reason));
        }
        match (
            self.change_partition(id, occasion, |_| {}),
            occasion.election,
        ) {
            (true, _) => Ok(()),
            (false, Election::Preferred) => Err(ErrorCode::PREFERRED_LEADER_NOT_AVAILABLE
                .because("its first replica is offline or not in sync")),
            (false, _) => Err(ErrorCode::ELIGIBLE_LEADERS_NOT_AVAILABLE
                .because("all of its replicas are offline")),
        }
    }

    pub(super) fn find_partition(
        &self,
        topic: &Text,
        index: i32,
    ) -> ApiResult<(PartitionId, &PartitionRegistration)> {
        let topic = self.head.topic(topic);
        let found = topic.and_then(|it| Some((it.partition_id(index)?, &**it.partition(index)?)));
        let unknown =
            || ErrorCode::UNKNOWN_TOPIC_OR_PARTITION.because("No such topic or partition.");
        found.ok_or_else(unknown)
    }

    /// Gives partitions back to their first replicas, and sets the time to do so again.
    pub(super) fn balance_leaders(&mut self, now: Timestamp) {
        let due = self.partitions_where(|it| {
            let preferred = it.replicas.first().filter(|id| **id != it.leader);
            preferred.is_some_and(|id| it.isr.contains(id) && is_online(self.brokers(), it, *id))
        });
        let occasion = Occasion {
            election: Election::Preferred,
            ..Occasion::because("its preferred leader is back")
        };
        for id in due.iter().take(PREFERRED_ELECTIONS_MAX) {
            self.change_partition(*id, &occasion, |_| {});
        }
        self.schedule_balance(now);
        if due.len() > PREFERRED_ELECTIONS_MAX {
            self.balances_at = Some(now + NEXT_ELECTIONS_MS);
        }
    }

    pub(super) fn schedule_balance(&mut self, now: Timestamp) {
        let interval_s = self.config.leader_imbalance_check_interval_seconds;
        let due = now + interval_s.min(i32::MAX.into()) * 1000;
        self.balances_at = self.config.auto_leader_rebalance_enable.then_some(due);
    }

    /// Takes offline replicas out of every ISR, and elects a leader wherever there is none.
    pub(super) fn update_leaders(&mut self, cause: impl Into<Text>) {
        let occasion = Occasion::because(cause);
        let stale = self.partitions_where(|it| {
            it.leader == NO_LEADER || it.isr.iter().any(|id| !is_online(self.brokers(), it, *id))
        });
        for id in stale {
            self.drop_offline_replicas(id, &occasion, |_| {});
        }
    }

    /// Where an ISR has come to suffice, the high watermark moves on and leaves them behind.
    pub(super) fn update_eligible_leaders(&mut self, cause: impl Into<Text>) {
        let occasion = Occasion::because(cause);
        for id in self.partitions_where(|it| it.eligible_leaders().next().is_some()) {
            self.change_partition(id, &occasion, |_| {});
        }
    }

    /// As `change_partition`, and the replicas that are offline after `edit` leave the ISR.
    pub(super) fn drop_offline_replicas(
        &mut self,
        id: PartitionId,
        occasion: &Occasion,
        edit: impl FnOnce(&mut PartitionRegistration),
    ) {
        let brokers = self.brokers().clone();
        self.change_partition(id, occasion, |new| {
            edit(new);
            let online = new.isr.iter().filter(|it| is_online(&brokers, new, **it));
            new.isr = online.copied().collect();
        });
    }

    pub(super) fn partitions_where(
        &self,
        is_wanted: impl Fn(&PartitionRegistration) -> bool,
    ) -> Vec<PartitionId> {
        let mut ids = Vec::new();
        for topic in self.head.topics() {
            let wanted = (0..).zip(&topic.partitions).filter(|(_, it)| is_wanted(it));
            ids.extend(wanted.filter_map(|(index, _)| topic.partition_id(index)));
        }
        ids
    }

    /// Adds the record for `edit` and all that follows from it. Returns whether there is one.
    pub(super) fn change_partition(
        &mut self,
        id: PartitionId,
        occasion: &Occasion,
        edit: impl FnOnce(&mut PartitionRegistration),
    ) -> bool {
        let topic = self.head.topic_by_id(id.topic).expect("the id was found");
        let old = topic.partitions[id.index as usize].clone();
        let builder = PartitionChangeBuilder {
            image: &self.head,
            brokers: self.brokers(),
            min_insync_replicas: topic.config.min_insync_replicas,
            election: match occasion.election {
                Election::Online if topic.config.unclean_leader_election_enable => {
                    Election::Unclean
                }
                election => election,
            },
            distrusted: occasion.distrusted,
            old: &old,
        };
        let mut edited = PartitionRegistration::clone(&old);
        edit(&mut edited);
        let Some((record, choice)) = builder.build(edited) else {
            return false;
        };
        let name = TopicPartition::new(topic.name.clone(), id.index);
        self.add(Record::PartitionChange(record));
        self.story.partitions.push(PartitionStory {
            name,
            old,
            new: self.head.partition(id).expect("it was changed").clone(),
            choice,
            cause: occasion.cause.clone(),
        });
        true
    }
}
