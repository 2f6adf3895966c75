//! Metadata v0-13: this broker, and topics by name, by id or all of them.
//!
//! A topic that is created by asking for it is already in the reply. Kafka answers
//! UNKNOWN_TOPIC_OR_PARTITION once, and the client sleeps before it asks again.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;

use super::admin::{CLUSTER_OPERATIONS, TOPIC_OPERATIONS, operations_if};
use super::advertised::advertised;
use super::internal_topics::create_on_demand;
use super::{Api, Broker, Context};
use crate::metadata::{Image, Topic, check_topic_name};
use crate::protocol::messages::metadata::{
    MetadataRequest, MetadataRequestTopic, MetadataResponse, MetadataResponseBroker,
    MetadataResponsePartition, MetadataResponseTopic,
};
use crate::types::{ErrorCode, Text, TopicId, internal};

const TOPIC_IDS_SINCE: i16 = 12;

enum Wanted {
    All,
    Names(BTreeSet<Text>),
    Ids(BTreeSet<TopicId>),
}

impl Api for MetadataRequest {
    const VERSIONS: RangeInclusive<i16> = 0..=13;

    async fn serve(self, broker: &impl Broker, context: &Context) -> MetadataResponse {
        let Some(wanted) = wanted(self.topics.as_deref(), context.version) else {
            return self.refuse(context, ErrorCode::INVALID_REQUEST);
        };
        let config = broker.config();
        if let Wanted::Names(names) = &wanted
            && self.allow_auto_topic_creation
            && config.auto_create_topics_enable
        {
            create_missing(broker, names).await;
        }
        let operations = operations_if(self.include_topic_authorized_operations, TOPIC_OPERATIONS);
        let address = advertised(broker, context);
        MetadataResponse {
            brokers: vec![MetadataResponseBroker {
                node_id: config.node_id,
                host: address.host,
                port: address.port.into(),
                rack: config.broker_rack.as_deref().map(Text::from),
            }],
            cluster_id: Some(broker.environment().cluster_id.clone()),
            controller_id: config.node_id,
            topics: describe_wanted(&broker.metadata(), wanted, config.node_id, operations),
            cluster_authorized_operations: operations_if(
                self.include_cluster_authorized_operations,
                CLUSTER_OPERATIONS,
            ),
            ..MetadataResponse::default()
        }
    }

    fn refuse(&self, _: &Context, error_code: ErrorCode) -> MetadataResponse {
        let refuse = |topic: &MetadataRequestTopic| MetadataResponseTopic {
            error_code,
            name: Some(topic.name.clone().unwrap_or_default()),
            topic_id: topic.topic_id,
            ..MetadataResponseTopic::default()
        };
        MetadataResponse {
            topics: self.topics.iter().flatten().map(refuse).collect(),
            error_code,
            ..MetadataResponse::default()
        }
    }
}

/// `None` if the list makes no sense in this version. As in Kafka, one id hides all names.
fn wanted(topics: Option<&[MetadataRequestTopic]>, version: i16) -> Option<Wanted> {
    let Some(topics) = topics.filter(|topics| version > 0 || !topics.is_empty()) else {
        return Some(Wanted::All);
    };
    let ids = topics.iter().map(|topic| topic.topic_id);
    let ids: BTreeSet<TopicId> = ids.filter(|id| *id != TopicId::ZERO).collect();
    if !ids.is_empty() {
        return (version >= TOPIC_IDS_SINCE).then_some(Wanted::Ids(ids));
    }
    let names = topics.iter().map(|topic| topic.name.clone());
    names.collect::<Option<_>>().map(Wanted::Names)
}

async fn create_missing(broker: &impl Broker, names: &BTreeSet<Text>) {
    let image = broker.metadata();
    let is_missing = |name: &&str| image.topic(name).is_none() && check_topic_name(name).is_ok();
    let mut missing = names
        .iter()
        .map(|name| &**name)
        .filter(is_missing)
        .peekable();
    if missing.peek().is_some() {
        create_on_demand(broker, missing).await;
    }
}

fn describe_wanted(
    image: &Image,
    wanted: Wanted,
    node_id: i32,
    operations: i32,
) -> Vec<MetadataResponseTopic> {
    let by_name = |name: Text| match image.topic(&name) {
        Some(topic) => describe(topic, node_id, operations),
        None => MetadataResponseTopic {
            error_code: missing_topic_code(&name),
            is_internal: internal::is_internal(&name),
            name: Some(name),
            topic_authorized_operations: operations,
            ..MetadataResponseTopic::default()
        },
    };
    let by_id = |topic_id| match image.topic_by_id(topic_id) {
        Some(topic) => describe(topic, node_id, operations),
        None => MetadataResponseTopic {
            error_code: ErrorCode::UNKNOWN_TOPIC_ID,
            topic_id,
            ..MetadataResponseTopic::default()
        },
    };
    match wanted {
        Wanted::All => image
            .topics()
            .map(|topic| describe(topic, node_id, operations))
            .collect(),
        Wanted::Names(names) => names.into_iter().map(by_name).collect(),
        Wanted::Ids(ids) => ids.into_iter().map(by_id).collect(),
    }
}

/// The error for a name that no topic has.
pub(super) fn missing_topic_code(name: &str) -> ErrorCode {
    match check_topic_name(name) {
        Ok(()) => ErrorCode::UNKNOWN_TOPIC_OR_PARTITION,
        Err(refusal) => refusal.code,
    }
}

fn describe(topic: &Topic, node_id: i32, operations: i32) -> MetadataResponseTopic {
    let partition = |(partition_index, &leader_epoch)| MetadataResponsePartition {
        error_code: ErrorCode::NONE,
        partition_index,
        leader_id: node_id,
        leader_epoch,
        replica_nodes: vec![node_id],
        isr_nodes: vec![node_id],
        offline_replicas: Vec::new(),
    };
    MetadataResponseTopic {
        error_code: ErrorCode::NONE,
        name: Some(topic.name.clone()),
        topic_id: topic.id,
        is_internal: internal::is_internal(&topic.name),
        partitions: (0..).zip(&topic.leader_epochs).map(partition).collect(),
        topic_authorized_operations: operations,
    }
}
