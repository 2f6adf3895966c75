//! Creating and deleting topics.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::configs;
use super::partitions::{PARTITIONS_PER_REQUEST_MAX, check_replicas, partitions};
use super::shard::{Controller, MetadataShard};
use crate::metadata::records::{RemoveTopicRecord, TopicRecord};
use crate::metadata::{Record, Resource, Settings, Topic, check_topic_name};
use crate::protocol::messages::create_topics::CreatableTopic;
use crate::types::{ApiResult, ErrorCode, Handle, Reply, Timestamp, TopicId, Uuid, internal};

/// In a count of partitions or replicas: the broker decides.
const DEFAULT: i32 = -1;

/// The answer has one outcome for each topic, in order.
#[derive(Debug, serde::Serialize)]
pub struct CreateTopics {
    pub topics: Vec<CreatableTopic>,
    pub validate_only: bool,
    /// An error if the disk has no room for new partitions.
    pub disk_room: ApiResult<()>,
}

impl Handle<CreateTopics> for Controller {
    type Output = Vec<ApiResult<Arc<Topic>>>;

    fn handle(&mut self, request: CreateTopics, reply: Reply<Self::Output>, now: Timestamp) {
        self.operate(request.validate_only, reply, now, |controller| {
            let counts = request
                .topics
                .iter()
                .map(|it| controller.partition_count(it).max(0));
            if counts.map(i64::from).sum::<i64>() > PARTITIONS_PER_REQUEST_MAX {
                let reason = "one request may create at most 10,000 partitions";
                return Err(ErrorCode::POLICY_VIOLATION.because(reason));
            }
            let create = |topic| controller.create_topic(topic, &request.disk_room, now);
            Ok(request.topics.iter().map(create).collect())
        });
    }
}

/// The answer has one outcome for each topic, in order.
#[derive(Debug, serde::Serialize)]
pub struct DeleteTopics(pub Vec<TopicId>);

impl Handle<DeleteTopics> for Controller {
    type Output = Vec<ApiResult<()>>;

    fn handle(&mut self, request: DeleteTopics, reply: Reply<Self::Output>, now: Timestamp) {
        self.operate(false, reply, now, |controller| {
            let delete = |id| controller.delete_topic(id, now);
            Ok(request.0.into_iter().map(delete).collect())
        });
    }
}

impl MetadataShard {
    fn create_topic(
        &mut self,
        topic: &CreatableTopic,
        disk_room: &ApiResult<()>,
        now: Timestamp,
    ) -> ApiResult<Arc<Topic>> {
        let name = &topic.name;
        self.check_name_is_free(name)?;
        let settings = settings_of(topic)?;
        configs::check_topic_settings(self.head.topic_defaults(), &settings)?;
        match topic.assignments.is_empty() {
            true => check_counts(topic)?,
            false => check_assignments(topic, self.config.node_id)?,
        }

        let count = self.partition_count(topic);
        if !internal::is_internal(name) {
            self.check_room_for(count)?;
        }
        disk_room.clone()?;
        let topic_id = self.unused_topic_id();
        let mut records = vec![Record::Topic(TopicRecord {
            name: name.clone(),
            topic_id,
        })];
        let resource = Resource::new(Resource::TOPIC, name.clone());
        let settings = settings.into_iter();
        records.extend(settings.map(|(key, value)| resource.record(key, Some(value))));
        records.extend(self.new_partitions(topic_id, 0..count));
        let line = format!(
            "created topic {name} ({topic_id}) with {}",
            partitions(count)
        );
        self.write(&records, "topic.created", line, now);
        Ok(self.head.topic(name).expect("it was just created").clone())
    }

    fn partition_count(&self, topic: &CreatableTopic) -> i32 {
        match (topic.assignments.len(), topic.num_partitions) {
            (0, DEFAULT) => self.config.num_partitions,
            (0, count) => count,
            (assigned, _) => assigned as i32,
        }
    }

    fn unused_topic_id(&mut self) -> TopicId {
        loop {
            let id = TopicId(Uuid::random(&mut self.rng));
            if self.head.topic_by_id(id).is_none() {
                return id;
            }
        }
    }

    fn check_name_is_free(&self, name: &str) -> ApiResult<()> {
        check_topic_name(name)?;
        if name == internal::METADATA {
            let reason = format!("the name {name} is reserved for the metadata log");
            return Err(ErrorCode::INVALID_REQUEST.because(reason));
        }
        if self.head.topic(name).is_some() {
            let reason = format!("topic {name} already exists");
            return Err(ErrorCode::TOPIC_ALREADY_EXISTS.because(reason));
        }
        // Kafka's metric names cannot tell these two characters apart.
        let unify = |byte| if byte == b'.' { b'_' } else { byte };
        let collides = |other: &str| other.bytes().map(unify).eq(name.bytes().map(unify));
        if name.contains(['.', '_'])
            && let Some(other) = self.head.topics().find(|other| collides(&other.name))
        {
            let reason = format!(
                "{name} differs from topic {} only in '.' and '_'",
                other.name
            );
            return Err(ErrorCode::INVALID_TOPIC_EXCEPTION.because(reason));
        }
        Ok(())
    }

    fn delete_topic(&mut self, topic_id: TopicId, now: Timestamp) -> ApiResult<()> {
        let topic = self.head.topic_by_id(topic_id);
        let name = &topic.ok_or(ErrorCode::UNKNOWN_TOPIC_ID)?.name;
        if matches!(&**name, internal::TRANSACTIONS | internal::OFFSETS) {
            // Kafka allows it, and is left with transactions that nothing can end.
            let reason = format!("topic {name} holds the broker's own state");
            return Err(ErrorCode::INVALID_REQUEST.because(reason));
        }
        let line = format!("deleted topic {name} ({topic_id})");
        let record = Record::RemoveTopic(RemoveTopicRecord { topic_id });
        self.write(&[record], "topic.deleted", line, now);
        Ok(())
    }
}

fn settings_of(topic: &CreatableTopic) -> ApiResult<Settings> {
    let setting = topic.configs.iter().map(|config| {
        let value = config.value.clone().ok_or_else(|| {
            let reason = format!("the setting {} has no value", config.name);
            ErrorCode::INVALID_CONFIG.because(reason)
        })?;
        Ok((config.name.clone(), value))
    });
    setting.collect()
}

fn check_counts(topic: &CreatableTopic) -> ApiResult<()> {
    let factor = i32::from(topic.replication_factor);
    if !matches!(factor, DEFAULT | 1..) {
        let reason = "the replication factor must be 1, or -1 for the default";
        return Err(ErrorCode::INVALID_REPLICATION_FACTOR.because(reason));
    }
    if !matches!(topic.num_partitions, DEFAULT | 1..) {
        let reason = "the partition count must be 1 or more, or -1 for the default";
        return Err(ErrorCode::INVALID_PARTITIONS.because(reason));
    }
    if factor > 1 {
        return Err(ErrorCode::INVALID_REPLICATION_FACTOR.because(format!(
            "a replication factor of {factor} needs more nodes than this one; use 1"
        )));
    }
    Ok(())
}

fn check_assignments(topic: &CreatableTopic, node_id: i32) -> ApiResult<()> {
    let counts = [
        ("replication factor", i32::from(topic.replication_factor)),
        ("partition count", topic.num_partitions),
    ];
    if let Some((field, _)) = counts.iter().find(|(_, count)| *count != DEFAULT) {
        return Err(ErrorCode::INVALID_REQUEST
            .because(format!("with explicit assignments, the {field} must be -1")));
    }
    let mut indexes = BTreeSet::new();
    for assignment in &topic.assignments {
        let index = assignment.partition_index;
        if !indexes.insert(index) {
            let reason = format!("partition {index} is assigned twice");
            return Err(ErrorCode::INVALID_REPLICA_ASSIGNMENT.because(reason));
        }
        check_replicas(&assignment.broker_ids, node_id)?;
    }
    if !indexes.iter().copied().eq(0..indexes.len() as i32) {
        let reason = "the assigned partitions must count up from 0 with no gap";
        return Err(ErrorCode::INVALID_REPLICA_ASSIGNMENT.because(reason));
    }
    Ok(())
}
