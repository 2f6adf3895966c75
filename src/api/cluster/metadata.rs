//! Metadata v0-13: the brokers, and topics by name, by id or all of them.
//!
//! A topic that is created by asking for it is already in the reply. Kafka answers
//! UNKNOWN_TOPIC_OR_PARTITION once, and the client sleeps before it asks again.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;
use std::sync::Arc;

use crate::api::common::{operations_if, take_denied};
use crate::api::nodes::{Node, Nodes};
use crate::api::{Api, Context};
use crate::broker::Broker;
use crate::broker::topic_creation::create_on_demand;
use crate::metadata::{PartitionRegistration, Topic, check_topic_name};
use crate::protocol::messages::metadata::{
    MetadataRequest, MetadataRequestTopic, MetadataResponse, MetadataResponseBroker,
    MetadataResponsePartition, MetadataResponseTopic,
};
use crate::security::Target;
use crate::types::{ApiError, ErrorCode, Operation, Text, TopicId, internal};

const LISTENER_ERROR_SINCE: i16 = 6;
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
            topics = create_missing(broker, names, context).await;
        }
        let nodes = Nodes::new(broker, context);
        let wants_operations = self.include_topic_authorized_operations;
        topics.extend(describe_wanted(&nodes, wanted, context, wants_operations));
        let live = nodes.all().into_iter().filter(|it| !it.is_fenced);
        let brokers = live.map(
            |Node {
                 id,
                 host,
                 port,
                 rack,
                 ..
             }| MetadataResponseBroker {
                node_id: id,
                host,
                port,
                rack,
            },
        );
        MetadataResponse {
            brokers: brokers.collect(),
            cluster_id: Some(broker.environment().cluster_id()),
            controller_id: nodes.controller_id(config.node_id),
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
    context: &Context,
) -> Vec<MetadataResponseTopic> {
    let (image, access) = (broker.metadata(), &context.access);
    let is_missing = |name: &&Text| {
        image.topic(name).is_none() && access.allows(Operation::Describe, Target::Topic(name))
    };
    let mut missing: Vec<_> = names.iter().filter(is_missing).cloned().collect();
    let denied = take_denied(&mut missing, |name| {
        access.require_either(Operation::Create, Operation::Create, Target::Topic(name))
    });
    missing.retain(|name| check_topic_name(name).is_ok());
    if !missing.is_empty() {
        create_on_demand(
            broker,
            missing.iter().map(|name| &**name),
            Some(context.sender()),
        )
        .await;
    }
    let result = |(name, denial): (Text, ApiError)| MetadataResponseTopic {
        is_internal: internal::is_internal(&name),
        ..failed(names.take(&name), TopicId::ZERO, denial.code)
    };
    denied.into_iter().map(result).collect()
}

fn describe_wanted(
    nodes: &Nodes,
    wanted: Wanted,
    context: &Context,
    wants_operations: bool,
) -> Vec<MetadataResponseTopic> {
    let (image, access) = (&nodes.image, &context.access);
    let operations = |name: &str| operations_if(wants_operations, access, Target::Topic(name));
    let require = |name: &str| access.require(Operation::Describe, Target::Topic(name));
    let found =
        |topic: &Arc<Topic>| describe(topic, nodes, context.version, operations(&topic.name));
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

fn describe(topic: &Topic, nodes: &Nodes, version: i16, operations: i32) -> MetadataResponseTopic {
    let partition = |it: &Arc<PartitionRegistration>| {
        let (leader_id, code) = nodes.leader(it);
        MetadataResponsePartition {
            error_code: match code {
                ErrorCode::LISTENER_NOT_FOUND if version < LISTENER_ERROR_SINCE => {
                    ErrorCode::LEADER_NOT_AVAILABLE
                }
                code => code,
            },
            partition_index: it.partition_id,
            leader_id,
            leader_epoch: it.leader_epoch,
            replica_nodes: it.replicas.clone(),
            isr_nodes: it.isr.clone(),
            offline_replicas: nodes.offline_replicas(it),
        }
    };
    MetadataResponseTopic {
        error_code: ErrorCode::NONE,
        name: Some(topic.name.clone()),
        topic_id: topic.id,
        is_internal: internal::is_internal(&topic.name),
        partitions: topic.partitions.iter().map(partition).collect(),
        topic_authorized_operations: operations,
    }
}
