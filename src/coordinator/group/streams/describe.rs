//! What a streams group tells of itself: to admin tools, and to members that serve queries.

use super::Streams;
use super::tasks::{Role, Task, listed};
use crate::coordinator::group::step::Step;
use crate::protocol::messages::streams_group_describe as describe;
use crate::protocol::messages::streams_group_heartbeat::{
    EndpointToPartitions, TopicInfo, TopicPartitions,
};

fn assignment<'a>(tasks: impl IntoIterator<Item = &'a Task>) -> describe::Assignment {
    let [active_tasks, standby_tasks, warmup_tasks] = listed(tasks);
    describe::Assignment {
        active_tasks,
        standby_tasks,
        warmup_tasks,
    }
}

impl Streams {
    pub fn describe(&self, step: &Step) -> describe::DescribedGroup {
        let members = self.members.all().iter().map(|(id, member)| {
            let details = member.details.clone();
            let [task_offsets, task_end_offsets] =
                self.own.offsets.get(id).cloned().unwrap_or_default();
            describe::Member {
                member_id: id.clone(),
                member_epoch: member.current.epoch,
                instance_id: details.instance_id,
                rack_id: details.rack_id,
                client_id: details.client_id,
                client_host: details.client_host,
                topology_epoch: details.topology_epoch,
                process_id: details.process_id,
                user_endpoint: details.user_endpoint,
                client_tags: details.client_tags,
                task_offsets,
                task_end_offsets,
                assignment: assignment(member.current.assigned.keys()),
                target_assignment: assignment(self.target.get(id).into_iter().flatten()),
                is_classic: false,
            }
        });
        let ready = self
            .own
            .configured
            .as_ref()
            .filter(|it| it.problem.is_none());
        let sized = |topics: &[TopicInfo]| {
            let size = |it: &TopicInfo| TopicInfo {
                partitions: ready.map_or(it.partitions, |ready| ready.counts[&it.name]),
                ..it.clone()
            };
            topics.iter().map(size).collect()
        };
        let subtopologies =
            self.own
                .topology
                .subtopologies
                .iter()
                .map(|it| describe::Subtopology {
                    subtopology_id: it.subtopology_id.clone(),
                    source_topics: it.source_topics.clone(),
                    repartition_sink_topics: it.repartition_sink_topics.clone(),
                    state_changelog_topics: sized(&it.state_changelog_topics),
                    repartition_source_topics: sized(&it.repartition_source_topics),
                });
        describe::DescribedGroup {
            group_id: step.group_id.clone(),
            group_state: self.streams_state().into(),
            group_epoch: self.epoch,
            assignment_epoch: self.target_epoch,
            topology: Some(describe::Topology {
                epoch: self.own.topology.epoch,
                subtopologies: Some(subtopologies.collect()),
            }),
            members: members.collect(),
            assignor_name: Some("sticky".into()),
            ..Default::default()
        }
    }

    /// For each member that has an endpoint, the partitions whose state it has.
    pub(super) fn endpoints(&self, step: &Step) -> Vec<EndpointToPartitions> {
        let partitions = |tasks: &mut dyn Iterator<Item = &Task>| {
            let mut topics = Vec::new();
            for ids in listed(tasks).into_iter().flatten() {
                let subtopology = self.own.topology.subtopology(&ids.subtopology_id);
                for topic in subtopology
                    .into_iter()
                    .flat_map(|it| it.inputs())
                    .filter_map(|it| step.image.topic(it))
                {
                    let existing = ids
                        .partitions
                        .iter()
                        .filter(|it| **it < topic.partition_count());
                    let (topic, partitions) =
                        (topic.name.clone(), Vec::from_iter(existing.copied()));
                    topics.extend(
                        (!partitions.is_empty()).then_some(TopicPartitions { topic, partitions }),
                    );
                }
            }
            topics
        };
        let members = self.members.all().values().filter_map(|member| {
            let tasks = || member.current.assigned.keys();
            Some(EndpointToPartitions {
                user_endpoint: member.details.user_endpoint.clone()?,
                active_partitions: partitions(&mut tasks().filter(|it| it.0 == Role::Active)),
                standby_partitions: partitions(&mut tasks().filter(|it| it.0 != Role::Active)),
            })
        });
        members.collect()
    }
}
