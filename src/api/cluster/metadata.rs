//! Metadata v0-13: this broker, and topics by name, by id or all of them.
//!
//! A topic that is created by asking for it is already in the reply. Kafka answers
//! UNKNOWN_TOPIC_OR_PARTITION once, and the client sleeps before it asks again.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;
use std::sync::Arc;

use super::common::advertised;
use crate::api::common::{operations_if, take_denied};
use crate::api::{Api, Context};
use crate::broker::Broker;
use crate::broker::topic_creation::create_on_demand;
use crate::metadata::{MetadataImage, Topic, check_topic_name};
use crate::protocol::messages::metadata::{
    MetadataRequest, MetadataRequestTopic, MetadataResponse, MetadataResponseBroker,
    MetadataResponsePartition, MetadataResponseTopic,
};
use crate::security::{Access, Target};
use crate::types::{ApiError, ErrorCode, Operation, Text, TopicId, internal};

const TOPIC_IDS_SINCE: i16 = 12;

enum Wanted {
    All,
    Names(BTreeSet<Text>),
    Ids(BTreeSet<TopicId>),
}

impl Api for MetadataRequest {
    const VERSIONS: RangeInclusive<i16> = 0..=13;

    async fn serve(self, broker: &impl Broker, context: &Context) -> MetadataResponse {
        let Some(mut wanted) = wanted(self.topics.as_deref(), context.version) else {
            return self.refuse(context, ErrorCode::INVALID_REQUEST);
        };
        let (config, access) = (broker.config(), &context.access);
        let mut topics = Vec::new();
        if let Wanted::Names(names) = &mut wanted
            && self.allow_auto_topic_creation
            && config.auto_create_topics_enable
        {
            topics = create_missing(broker, names, access).await;
        }
        let (image, wants_operations) =
            (broker.metadata(), self.include_topic_authorized_operations);
        topics.extend(describe_wanted(
            &image,
            wanted,
            config.node_id,
            access,
            wants_operations,
        ));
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
            topics,
            cluster_authorized_operations: operations_if(
                self.include_cluster_authorized_operations,
                access,
                Target::Cluster,
            ),
            ..MetadataResponse::default()
        }
    }

    fn refuse(&self, _: &Context, error_code: ErrorCode) -> MetadataResponse {
        let refuse = |topic: &MetadataRequestTopic| {
            failed(
                Some(topic.name.clone().unwrap_or_default()),
                topic.topic_id,
                error_code,
            )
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

/// Takes out of `names` those that the client may not create, and returns their results.
async fn create_missing(
    broker: &impl Broker,
    names: &mut BTreeSet<Text>,
    access: &Access,
) -> Vec<MetadataResponseTopic> {
    let image = broker.metadata();
    let is_missing = |name: &&Text| {
        image.topic(name).is_none() && access.allows(Operation::Describe, Target::Topic(name))
    };
    let mut missing: Vec<_> = names.iter().filter(is_missing).cloned().collect();
    let denied = take_denied(&mut missing, |name| {
        access.require_either(Operation::Create, Operation::Create, Target::Topic(name))
    });
    missing.retain(|name| check_topic_name(name).is_ok());
    if !missing.is_empty() {
        create_on_demand(broker, missing.iter().map(|name| &**name)).await;
    }
    let result = |(name, denial): (Text, ApiError)| MetadataResponseTopic {
        is_internal: internal::is_internal(&name),
        ..failed(names.take(&name), TopicId::ZERO, denial.code)
    };
    denied.into_iter().map(result).collect()
}

fn describe_wanted(
    image: &MetadataImage,
    wanted: Wanted,
    node_id: i32,
    access: &Access,
    wants_operations: bool,
) -> Vec<MetadataResponseTopic> {
    let operations = |name: &str| operations_if(wants_operations, access, Target::Topic(name));
    let require = |name: &str| access.require(Operation::Describe, Target::Topic(name));
    let found = |topic: &Arc<Topic>| describe(topic, node_id, operations(&topic.name));
    let by_name = |name: Text| match (require(&name), image.topic(&name)) {
        (Err(denial), _) => failed(Some(name), TopicId::ZERO, denial.code),
        (_, Some(topic)) => found(topic),
        (_, None) => MetadataResponseTopic {
            is_internal: internal::is_internal(&name),
            topic_authorized_operations: operations(&name),
            ..failed(Some(name.clone()), TopicId::ZERO, missing_topic_code(&name))
        },
    };
    let by_id = |id| match image.topic_by_id(id).map(|it| (require(&it.name), it)) {
        Some((Ok(()), topic)) => found(topic),
        Some((Err(denial), _)) => failed(None, id, denial.code),
        None => failed(None, id, ErrorCode::UNKNOWN_TOPIC_ID),
    };
    let is_visible = |it: &&Arc<Topic>| access.allows(Operation::Describe, Target::Topic(&it.name));
    match wanted {
        Wanted::All => image.topics().filter(is_visible).map(found).collect(),
        Wanted::Names(names) => names.into_iter().map(by_name).collect(),
        Wanted::Ids(ids) => ids.into_iter().map(by_id).collect(),
    }
}

fn failed(name: Option<Text>, topic_id: TopicId, error_code: ErrorCode) -> MetadataResponseTopic {
    MetadataResponseTopic {
        error_code,
        name,
        topic_id,
        ..MetadataResponseTopic::default()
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
