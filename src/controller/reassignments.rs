//! Moves a partition's replicas. It has the old and the new ones until the new are in sync.

use super::elections::Occasion;
use super::partition_change::{set_replicas, without};
use super::shard::{Controller, MetadataShard};
use crate::metadata::{PartitionRegistration, Topic};
use crate::protocol::messages::alter_partition_reassignments::{
    ReassignablePartition, ReassignableTopic,
};
use crate::protocol::messages::list_partition_reassignments::{
    ListPartitionReassignmentsTopics, OngoingPartitionReassignment, OngoingTopicReassignment,
};
use crate::types::{ApiResult, ErrorCode, Handle, PartitionId, Reply, Text, Timestamp};

/// The answer has one outcome for each partition, in order.
#[derive(Debug, serde::Serialize)]
pub struct AlterPartitionReassignments {
    pub topics: Vec<ReassignableTopic>,
    pub allows_replication_factor_change: bool,
}

impl Handle<AlterPartitionReassignments> for Controller {
    type Output = Vec<ApiResult<()>>;

    fn handle(
        &mut self,
        request: AlterPartitionReassignments,
        reply: Reply<Self::Output>,
        now: Timestamp,
    ) {
        self.operate(false, reply, now, |controller| {
            let (mut outcomes, may_resize) = (Vec::new(), request.allows_replication_factor_change);
            for topic in &request.topics {
                let alter = |wanted| controller.alter_reassignment(&topic.name, wanted, may_resize);
                outcomes.extend(topic.partitions.iter().map(alter));
            }
            Ok(outcomes)
        });
    }
}

/// `None` asks for all.
#[derive(Debug, serde::Serialize)]
pub struct ListPartitionReassignments(pub Option<Vec<ListPartitionReassignmentsTopics>>);

impl Handle<ListPartitionReassignments> for Controller {
    type Output = Vec<OngoingTopicReassignment>;

    fn handle(
        &mut self,
        request: ListPartitionReassignments,
        reply: Reply<Self::Output>,
        now: Timestamp,
    ) {
        self.operate(false, reply, now, |controller| {
            let image = &controller.head;
            Ok(match request.0 {
                None => (image.topics())
                    .filter_map(|topic| ongoing(topic, 0..topic.partition_count()))
                    .collect(),
                Some(asked) => (asked.into_iter())
                    .filter_map(|it| ongoing(image.topic(&it.name)?, it.partition_indexes))
                    .collect(),
            })
        });
    }
}

fn ongoing(
    topic: &Topic,
    indexes: impl IntoIterator<Item = i32>,
) -> Option<OngoingTopicReassignment> {
    let partitions = indexes.into_iter().filter_map(|it| topic.partition(it));
    let moving = partitions.filter(|it| it.is_reassigning());
    let partitions = Vec::from_iter(moving.map(|it| OngoingPartitionReassignment {
        partition_index: it.partition_id,
        replicas: it.replicas.clone(),
        adding_replicas: it.adding_replicas.clone(),
        removing_replicas: it.removing_replicas.clone(),
    }));
    let name = topic.name.clone();
    (!partitions.is_empty()).then_some(OngoingTopicReassignment { name, partitions })
}

impl MetadataShard {
    fn alter_reassignment(
        &mut self,
        topic: &Text,
        wanted: &ReassignablePartition,
        may_resize: bool,
    ) -> ApiResult<()> {
        let (id, old) = self.find_partition(topic, wanted.partition_index)?;
        let Some(target) = &wanted.replicas else {
            return self.cancel_reassignment(id, old.clone());
        };
        self.check_replicas(target)?;
        let factor = old.replicas.len() - old.removing_replicas.len();
        if !may_resize && target.len() != factor {
            return Err(ErrorCode::INVALID_REPLICATION_FACTOR.because(format!(
                "the request forbids a change of the replication factor, here from {factor} to {}",
                target.len()
            )));
        }
        if *target == old.replicas && !old.is_reassigning() {
            return Ok(());
        }
        let mut adding = without(target, &without(&old.replicas, &old.adding_replicas));
        let mut removing = without(&old.replicas, target);
        adding.sort_unstable();
        removing.sort_unstable();
        let brokers = self.brokers().clone();
        let occasion = Occasion::because("an administrator reassigns it");
        self.change_partition(id, &occasion, |new| {
            set_replicas(new, [&target[..], &removing].concat(), &brokers);
            (new.adding_replicas, new.removing_replicas) = (adding, removing);
        });
        Ok(())
    }

    fn cancel_reassignment(
        &mut self,
        id: PartitionId,
        old: PartitionRegistration,
    ) -> ApiResult<()> {
        if !old.is_reassigning() {
            return Err(ErrorCode::NO_REASSIGNMENT_IN_PROGRESS.into());
        }
        let original = without(&old.replicas, &old.adding_replicas);
        let topic = self.head.topic_by_id(id.topic);
        let allows_loss = topic.is_some_and(|it| it.config.unclean_leader_election_enable);
        if original.is_empty() || !(allows_loss || old.electable().any(|it| original.contains(&it)))
        {
            let reason = "only the new replicas are in sync, so going back would lose records";
            return Err(ErrorCode::INVALID_REPLICA_ASSIGNMENT.because(reason));
        }
        let brokers = self.brokers().clone();
        let occasion = Occasion::because("an administrator has cancelled its reassignment");
        self.change_partition(id, &occasion, |new| {
            set_replicas(new, original, &brokers);
            (new.adding_replicas, new.removing_replicas) = Default::default();
        });
        Ok(())
    }
}
