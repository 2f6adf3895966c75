//! What a rule's filters are compared with.

use serde_json::{Map, Value};

use super::Point;
use crate::types::{ApiKey, Text, TopicId, TopicPartition};

/// FindCoordinator's `key_type` for a transactional id.
const TRANSACTION_KEY_TYPE: i64 = 1;

/// The transaction or the request that has reached a point.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Subject {
    pub api: Option<ApiKey>,
    pub transactional_ids: Vec<Text>,
    /// Topics, each with a partition unless the whole topic is meant.
    pub places: Vec<(Text, Option<i32>)>,
}

type TopicNames<'a> = &'a dyn Fn(TopicId) -> Option<Text>;

impl Subject {
    pub fn of_transaction<'a>(
        transactional_id: &Text,
        partitions: impl IntoIterator<Item = &'a TopicPartition>,
    ) -> Self {
        let place = |it: &TopicPartition| (it.topic.clone(), Some(it.index));
        Self {
            api: None,
            transactional_ids: vec![transactional_id.clone()],
            places: partitions.into_iter().map(place).collect(),
        }
    }

    /// Goes by the names of Kafka's fields, so that it serves every API.
    pub fn of_request(api: ApiKey, body: &Value, names: TopicNames<'_>) -> Self {
        let mut subject = Self {
            api: Some(api),
            ..Self::default()
        };
        if body["key_type"] == TRANSACTION_KEY_TYPE {
            for keys in [&body["key"], &body["coordinator_keys"]] {
                subject.collect("transactional_id", keys, None, names);
            }
        }
        subject.collect("", body, None, names);
        subject
    }

    /// At `after-marker`, the partition that has just got its marker.
    pub fn marked_at(&self, point: Point) -> Option<TopicPartition> {
        let (topic, index) = self
            .places
            .first()
            .filter(|_| point == Point::AfterMarker)?;
        Some(TopicPartition::new(topic.clone(), (*index)?))
    }

    fn collect(&mut self, field: &str, value: &Value, topic: Option<&Text>, names: TopicNames<'_>) {
        match value {
            Value::Array(items) => {
                (items.iter()).for_each(|item| self.collect(field, item, topic, names));
            }
            // What a fetch session forgets is not being read.
            Value::Object(_) if field == "forgotten_topics_data" => {}
            Value::Object(fields) => {
                let own = topic_of(field, fields, names);
                self.places.extend(own.clone().map(|topic| (topic, None)));
                for (field, value) in fields {
                    self.collect(field, value, own.as_ref().or(topic), names);
                }
            }
            Value::String(text) if field.trim_end_matches('s').ends_with("transactional_id") => {
                self.transactional_ids.push(text.as_str().into());
            }
            Value::String(text) if field == "topic_names" => {
                self.places.push((text.as_str().into(), None));
            }
            Value::Number(number) if is_partition_field(field) => {
                let index = number.as_i64().and_then(|it| it.try_into().ok());
                self.places.extend(topic.map(|it| (it.clone(), index)));
            }
            _ => {}
        }
    }
}

fn is_partition_field(field: &str) -> bool {
    matches!(
        field,
        "index" | "partition" | "partitions" | "partition_index" | "partition_indexes"
    )
}

/// The topic that an element of the list `field` is about.
fn topic_of(field: &str, fields: &Map<String, Value>, names: TopicNames<'_>) -> Option<Text> {
    const TOPIC_RESOURCE_TYPE: i64 = 2;
    let text = |name| fields.get(name).and_then(Value::as_str);
    if (fields.get("resource_type")).is_some_and(|it| *it == TOPIC_RESOURCE_TYPE) {
        return text("resource_name").map(Into::into);
    }
    let name = text("topic").or(text("name").filter(|_| field.contains("topic")));
    match name.filter(|name| !name.is_empty()) {
        Some(name) => Some(name.into()),
        None => names(TopicId(text("topic_id")?.parse().ok()?)),
    }
}
