//! Where partitions lie and who leads them, and the requests that change either.

use std::collections::BTreeSet;

use super::{Client, Failure, TIMEOUT_MS, Target, by_topic};
use crate::protocol::messages::alter_partition_reassignments::{
    AlterPartitionReassignmentsRequest, ReassignablePartition, ReassignableTopic,
};
use crate::protocol::messages::describe_cluster::{DescribeClusterBroker, DescribeClusterRequest};
use crate::protocol::messages::elect_leaders::{ElectLeadersRequest, TopicPartitions};
use crate::protocol::messages::list_partition_reassignments::ListPartitionReassignmentsRequest;
use crate::types::{ErrorCode, Text, TopicPartition};

/// Kafka's controller refuses a request that would write more than 10,000 records.
const PARTITIONS_PER_REQUEST: usize = 1000;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Election {
    Preferred = 0,
    Unclean = 1,
}

/// A partition, with the controller's answer and its words.
pub type Answered = (TopicPartition, ErrorCode, Option<Text>);

impl Client {
    /// In order. Those that are fenced are told of only by Kafka 4.0 and later.
    pub async fn brokers(&self) -> Result<Vec<DescribeClusterBroker>, Failure> {
        let request = DescribeClusterRequest {
            include_fenced_brokers: true,
            ..DescribeClusterRequest::default()
        };
        let mut reply = self.ask(&Target::Any, &request).await?;
        Failure::check(
            "list the brokers".into(),
            reply.error_code,
            reply.error_message,
        )?;
        reply.brokers.sort_by_key(|it| it.broker_id);
        Ok(reply.brokers)
    }

    pub async fn elect_leaders(
        &self,
        election: Election,
        partitions: &[TopicPartition],
    ) -> Result<Vec<Answered>, Failure> {
        let mut answers = Vec::new();
        for partitions in partitions.chunks(PARTITIONS_PER_REQUEST) {
            let topics = by_topic(partitions.iter().map(|it| (it, it.index)));
            let topics = topics.map(|(topic, partitions)| TopicPartitions { topic, partitions });
            let request = ElectLeadersRequest {
                election_type: election as i8,
                topic_partitions: Some(topics.collect()),
                timeout_ms: TIMEOUT_MS,
            };
            let reply = self.ask(&Target::Controller, &request).await?;
            Failure::check("elect leaders".into(), reply.error_code, None)?;
            for topic in reply.replica_election_results {
                answers.extend(topic.partition_result.into_iter().map(|it| {
                    let partition = TopicPartition::new(topic.topic.clone(), it.partition_id);
                    (partition, it.error_code, it.error_message)
                }));
            }
        }
        answers.sort_by(|one, other| one.0.cmp(&other.0));
        Ok(answers)
    }

    /// Returns once the moves have begun. `None` cancels one.
    pub async fn reassign(
        &self,
        moves: &[(TopicPartition, Option<Vec<i32>>)],
    ) -> Result<Vec<Answered>, Failure> {
        let mut answers = Vec::new();
        for moves in moves.chunks(PARTITIONS_PER_REQUEST) {
            let topics = by_topic(moves.iter().map(|(partition, replicas)| {
                let moved = ReassignablePartition {
                    partition_index: partition.index,
                    replicas: replicas.clone(),
                };
                (partition, moved)
            }));
            let topics = topics.map(|(name, partitions)| ReassignableTopic { name, partitions });
            let request = AlterPartitionReassignmentsRequest {
                timeout_ms: TIMEOUT_MS,
                topics: topics.collect(),
                ..AlterPartitionReassignmentsRequest::default()
            };
            let reply = self.ask(&Target::Controller, &request).await?;
            Failure::check("reassign".into(), reply.error_code, reply.error_message)?;
            for topic in reply.responses {
                answers.extend(topic.partitions.into_iter().map(|it| {
                    let partition = TopicPartition::new(topic.name.clone(), it.partition_index);
                    (partition, it.error_code, it.error_message)
                }));
            }
        }
        Ok(answers)
    }

    /// The partitions that are being moved.
    pub async fn reassignments(&self) -> Result<BTreeSet<TopicPartition>, Failure> {
        let request = ListPartitionReassignmentsRequest {
            timeout_ms: TIMEOUT_MS,
            topics: None,
        };
        let reply = self.ask(&Target::Controller, &request).await?;
        Failure::check(
            "list reassignments".into(),
            reply.error_code,
            reply.error_message,
        )?;
        let moving = reply.topics.iter().flat_map(|topic| {
            let indexes = topic.partitions.iter().map(|it| it.partition_index);
            indexes.map(|index| TopicPartition::new(topic.name.clone(), index))
        });
        Ok(moving.collect())
    }
}
