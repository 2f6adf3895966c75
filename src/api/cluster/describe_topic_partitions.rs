//! DescribeTopicPartitions v0: topics in order of name, a page at a time. It creates none.

use std::collections::BTreeSet;
use std::ops::{Range, RangeInclusive};

use super::metadata::missing_topic_code;
use crate::api::common::take_denied;
use crate::api::nodes::Nodes;
use crate::api::{Api, Context};
use crate::broker::Broker;
use crate::metadata::Topic;
use crate::protocol::messages::describe_topic_partitions::{
    Cursor, DescribeTopicPartitionsRequest, DescribeTopicPartitionsResponse,
    DescribeTopicPartitionsResponsePartition as PartitionResult,
    DescribeTopicPartitionsResponseTopic as TopicResult, TopicRequest,
};
use crate::security::Target;
use crate::types::{ErrorCode, Operation, Text, internal};

impl Api for DescribeTopicPartitionsRequest {
    const VERSIONS: RangeInclusive<i16> = 0..=0;

    async fn serve(self, broker: &impl Broker, context: &Context) -> Self::Response {
        let (nodes, config) = (Nodes::new(broker, context), broker.config());
        let image = &nodes.image;
        let names: BTreeSet<&Text> = match self.topics.is_empty() {
            true => image.topics().map(|topic| &topic.name).collect(),
            false => self.topics.iter().map(|topic| &topic.name).collect(),
        };
        if let Some(cursor) = &self.cursor
            && (cursor.partition_index < 0
                || !self.topics.is_empty() && !names.contains(&cursor.topic_name))
        {
            return self.refuse(context, ErrorCode::INVALID_REQUEST);
        }
        let start = self.cursor.clone().unwrap_or_default();
        let mut room = self
            .response_partition_limit
            .clamp(1, config.max_request_partition_size_limit);

        let access = &context.access;
        let mut names: Vec<_> = names
            .range::<&Text, _>(&start.topic_name..)
            .copied()
            .collect();
        if self.topics.is_empty() {
            names.retain(|name| access.allows(Operation::Describe, Target::Topic(name)));
        }
        let denied = take_denied(&mut names, |name| {
            access.require(Operation::Describe, Target::Topic(name))
        });

        let mut response = DescribeTopicPartitionsResponse::default();
        for name in names {
            let operations = access.operations(Target::Topic(name));
            let cursor_at = |partition_index| Cursor {
                topic_name: name.clone(),
                partition_index,
            };
            if room == 0 {
                response.next_cursor = Some(cursor_at(0));
                break;
            }
            let Some(topic) = image.topic(name) else {
                response.topics.push(TopicResult {
                    is_internal: internal::is_internal(name),
                    topic_authorized_operations: operations,
                    ..failed(name, missing_topic_code(name))
                });
                continue;
            };
            let count = topic.partition_count();
            let first = if *name == start.topic_name {
                start.partition_index.min(count)
            } else {
                0
            };
            let end = first + room.min(count - first);
            response
                .topics
                .push(describe(topic, first..end, &nodes, operations));
            room -= end - first;
            if end < count {
                response.next_cursor = Some(cursor_at(end));
                break;
            }
        }
        let denied = denied
            .iter()
            .map(|(name, denial)| failed(name, denial.code));
        response.topics.extend(denied);
        response
    }

    fn refuse(&self, _: &Context, code: ErrorCode) -> Self::Response {
        let refuse = |topic: &TopicRequest| failed(&topic.name, code);
        DescribeTopicPartitionsResponse {
            topics: self.topics.iter().map(refuse).collect(),
            ..DescribeTopicPartitionsResponse::default()
        }
    }
}

fn failed(name: &Text, error_code: ErrorCode) -> TopicResult {
    TopicResult {
        error_code,
        name: Some(name.clone()),
        ..TopicResult::default()
    }
}

fn describe(topic: &Topic, indexes: Range<i32>, nodes: &Nodes, operations: i32) -> TopicResult {
    let partition = |partition_index: i32| {
        let it = &topic.partitions[partition_index as usize];
        PartitionResult {
            error_code: ErrorCode::NONE,
            partition_index,
            leader_id: nodes.leader(it).0,
            leader_epoch: it.leader_epoch,
            replica_nodes: it.replicas.clone(),
            isr_nodes: it.isr.clone(),
            eligible_leader_replicas: Some(it.eligible_leader_replicas.clone().unwrap_or_default()),
            last_known_elr: Some(it.last_known_elr.clone().unwrap_or_default()),
            offline_replicas: nodes.offline_replicas(it),
        }
    };
    TopicResult {
        error_code: ErrorCode::NONE,
        name: Some(topic.name.clone()),
        topic_id: topic.id,
        is_internal: internal::is_internal(&topic.name),
        partitions: indexes.map(partition).collect(),
        topic_authorized_operations: operations,
    }
}
