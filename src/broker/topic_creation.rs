//! Creates topics on first use, the coordinators' own with the settings that Kafka gives them.

use super::cluster::{Sender, forward_creation};
use super::metadata_publisher::change_metadata;
use super::node::Broker;
use crate::config::Config;
use crate::controller::CreateTopics;
use crate::protocol::messages::create_topics::{CreatableTopic, CreatableTopicConfig};
use crate::types::{ApiResult, ErrorCode, internal};

/// Returns once `name` is in the published image.
pub async fn ensure_internal_topic(broker: &impl Broker, name: &str) -> ApiResult<()> {
    if broker.metadata().topic(name).is_none() {
        Box::pin(create_on_demand(broker, [name], None)).await;
    }
    match broker.metadata().topic(name) {
        Some(_) => Ok(()),
        None => {
            Err(ErrorCode::COORDINATOR_NOT_AVAILABLE.because(format!("{name} cannot be created")))
        }
    }
}

/// Afterwards the published image tells which of the topics exist, whoever created them.
pub async fn create_on_demand(
    broker: &impl Broker,
    names: impl IntoIterator<Item = &str>,
    sender: Option<Sender<'_>>,
) {
    let topics = names
        .into_iter()
        .map(|name| definition(broker.config(), name));
    let _ = create_topics(broker, topics.collect(), sender).await;
}

/// The answer has one outcome for each topic, in order. With no `sender` the broker asks in its own name.
pub async fn create_topics(
    broker: &impl Broker,
    topics: Vec<CreatableTopic>,
    sender: Option<Sender<'_>>,
) -> ApiResult<Vec<ApiResult<()>>> {
    if broker.member().is_some() {
        return forward_creation(broker, topics, sender).await;
    }
    let request = CreateTopics {
        topics,
        validate_only: false,
        disk_room: disk_room(broker),
    };
    let outcomes = change_metadata(broker, request).await?;
    Ok(outcomes.into_iter().map(|it| it.map(drop)).collect())
}

fn definition(config: &Config, name: &str) -> CreatableTopic {
    let is_member = config.cluster.is_some();
    // -1 leaves it to the controller.
    let own = |key, value| {
        if is_member && !config.given.contains_key(key) {
            -1
        } else {
            value
        }
    };
    let min_isr = |wanted: i32| if is_member { wanted } else { 1 }.to_string();
    let (num_partitions, replication_factor, settings) = match name {
        internal::TRANSACTIONS => (
            config.transaction_state_log_num_partitions,
            config.transaction_state_log_replication_factor,
            vec![
                ("cleanup.policy", "compact".into()),
                ("compression.type", "uncompressed".into()),
                (
                    "min.insync.replicas",
                    min_isr(config.transaction_state_log_min_isr),
                ),
                (
                    "segment.bytes",
                    config.transaction_state_log_segment_bytes.to_string(),
                ),
                ("unclean.leader.election.enable", "false".into()),
            ],
        ),
        internal::OFFSETS => (
            config.offsets_topic_num_partitions,
            config.offsets_topic_replication_factor,
            vec![
                ("cleanup.policy", "compact".into()),
                ("compression.type", "producer".into()),
                (
                    "segment.bytes",
                    config.offsets_topic_segment_bytes.to_string(),
                ),
            ],
        ),
        internal::SHARE_STATE => (
            config.share_state_num_partitions,
            config.share_state_replication_factor,
            vec![
                ("cleanup.policy", "delete".into()),
                ("compression.type", "producer".into()),
                (
                    "min.insync.replicas",
                    min_isr(config.share_state_min_isr.into()),
                ),
                ("retention.ms", "-1".into()),
                (
                    "segment.bytes",
                    config.share_state_segment_bytes.to_string(),
                ),
            ],
        ),
        _ => (
            own("num.partitions", config.num_partitions),
            own(
                "default.replication.factor",
                config.default_replication_factor,
            ) as i16,
            Vec::new(),
        ),
    };
    let setting = |(name, value): (&str, String)| CreatableTopicConfig {
        name: name.into(),
        value: Some(value.into()),
    };
    CreatableTopic {
        name: name.into(),
        num_partitions,
        replication_factor: if is_member { replication_factor } else { 1 },
        assignments: Vec::new(),
        configs: settings.into_iter().map(setting).collect(),
    }
}

/// An error if a new partition would find the disk full.
pub fn disk_room(broker: &impl Broker) -> ApiResult<()> {
    let room = (broker.environment().store.as_ref()).map_or(Ok(()), |it| it.check_room());
    room.map_err(|full| (&full).into())
}
