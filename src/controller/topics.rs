//! Creating and deleting topics.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::configs;
use super::partitions::{PARTITIONS_PER_REQUEST_MAX, partitions};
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
        let count = self.partition_count(topic);
        let assignments = match topic.assignments.is_empty() {
            true => self.place(count, self.check_counts(topic)?)?,
            false => self.check_assignments(topic)?,
        };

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
        records.extend(self.new_partitions(topic_id, 0, assignments));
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
        if let Some(other) = self.head.topic_colliding_with(name) {
            let reason = format!("{name} differs from topic {other} only in '.' and '_'");
            return Err(ErrorCode::INVALID_TOPIC_EXCEPTION.because(reason));
        }
        Ok(())
    }

    fn delete_topic(&mut self, topic_id: TopicId, now: Timestamp) -> ApiResult<()> {
        let topic = self.head.topic_by_id(topic_id);
        let name = &topic.ok_or(ErrorCode::UNKNOWN_TOPIC_ID)?.name;
        if internal::is_internal(name) {
            // Kafka allows it, and is left with transactions that nothing can end.
            let reason = format!("topic {name} holds the broker's own state");
            return Err(ErrorCode::INVALID_REQUEST.because(reason));
        }
        let line = format!("deleted topic {name} ({topic_id})");
        let record = Record::RemoveTopic(RemoveTopicRecord { topic_id });
        self.write(&[record], "topic.deleted", line, now);
        Ok(())
    }

    /// Returns the replication factor.
    fn check_counts(&self, topic: &CreatableTopic) -> ApiResult<usize> {
        let factor = match i32::from(topic.replication_factor) {
            DEFAULT if self.is_lone() => 1,
            DEFAULT => self.config.default_replication_factor,
            factor => factor,
        };
        if factor < 1 {
            let least = if self.is_lone() { "1" } else { "1 or more" };
            let reason = format!("the replication factor must be {least}, or -1 for the default");
            return Err(ErrorCode::INVALID_REPLICATION_FACTOR.because(reason));
        }
        if !matches!(topic.num_partitions, DEFAULT | 1..) {
            let reason = "the partition count must be 1 or more, or -1 for the default";
            return Err(ErrorCode::INVALID_PARTITIONS.because(reason));
        }
        Ok(factor as usize)
    }

    /// Returns each partition's replicas, in the order of the partitions.
    fn check_assignments(&self, topic: &CreatableTopic) -> ApiResult<Vec<Vec<i32>>> {
        let counts = [
            ("replication factor", i32::from(topic.replication_factor)),
            ("partition count", topic.num_partitions),
        ];
        if let Some((field, _)) = counts.iter().find(|(_, count)| *count != DEFAULT) {
            return Err(ErrorCode::INVALID_REQUEST
                .because(format!("with explicit assignments, the {field} must be -1")));
        }
        let (mut replicas, factor) = (BTreeMap::new(), topic.assignments[0].broker_ids.len());
        for assignment in &topic.assignments {
            let index = assignment.partition_index;
            if replicas
                .insert(index, assignment.broker_ids.clone())
                .is_some()
            {
                let reason = format!("partition {index} is assigned twice");
                return Err(ErrorCode::INVALID_REPLICA_ASSIGNMENT.because(reason));
            }
            self.check_assignment(&assignment.broker_ids, factor)?;
        }
        if !replicas.keys().copied().eq(0..replicas.len() as i32) {
            let reason = "the assigned partitions must count up from 0 with no gap";
            return Err(ErrorCode::INVALID_REPLICA_ASSIGNMENT.because(reason));
        }
        Ok(replicas.into_values().collect())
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
