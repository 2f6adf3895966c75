//! Creates topics on first use, the coordinators' own with the settings that Kafka gives them.

use super::metadata_publisher::change_metadata;
use super::node::Broker;
use crate::config::Config;
use crate::controller::CreateTopics;
use crate::protocol::messages::create_topics::{CreatableTopic, CreatableTopicConfig};
use crate::types::{ApiResult, ErrorCode, internal};

/// Returns once `name` is in the published image.
pub async fn ensure_internal_topic(broker: &impl Broker, name: &str) -> ApiResult<()> {
    if broker.metadata().topic(name).is_none() {
        create_on_demand(broker, [name]).await;
    }
    match broker.metadata().topic(name) {
        Some(_) => Ok(()),
        None => {
            Err(ErrorCode::COORDINATOR_NOT_AVAILABLE.because(format!("{name} cannot be created")))
        }
    }
}

/// Afterwards the published image tells which of the topics exist, whoever created them.
pub async fn create_on_demand(broker: &impl Broker, names: impl IntoIterator<Item = &str>) {
    let topics = names
        .into_iter()
        .map(|name| definition(broker.config(), name));
    let _ = create_topics(broker, topics.collect()).await;
}

/// The answer has one outcome for each topic, in order.
pub async fn create_topics(
    broker: &impl Broker,
    topics: Vec<CreatableTopic>,
) -> ApiResult<Vec<ApiResult<()>>> {
    let request = CreateTopics {
        topics,
        validate_only: false,
        disk_room: disk_room(broker),
    };
    let outcomes = change_metadata(broker, request).await?;
    Ok(outcomes.into_iter().map(|it| it.map(drop)).collect())
}

fn definition(config: &Config, name: &str) -> CreatableTopic {
    let (num_partitions, settings) = match name {
        internal::TRANSACTIONS => (
            config.transaction_state_log_num_partitions,
            vec![
                ("cleanup.policy", "compact".into()),
                ("compression.type", "uncompressed".into()),
                ("min.insync.replicas", "1".into()),
                (
                    "segment.bytes",
                    config.transaction_state_log_segment_bytes.to_string(),
                ),
                ("unclean.leader.election.enable", "false".into()),
            ],
        ),
        internal::OFFSETS => (
            config.offsets_topic_num_partitions,
            vec![
                ("cleanup.policy", "compact".into()),
                ("compression.type", "producer".into()),
                (
                    "segment.bytes",
                    config.offsets_topic_segment_bytes.to_string(),
                ),
            ],
        ),
        _ => (config.num_partitions, Vec::new()),
    };
    let setting = |(name, value): (&str, String)| CreatableTopicConfig {
        name: name.into(),
        value: Some(value.into()),
    };
    CreatableTopic {
        name: name.into(),
        num_partitions,
        replication_factor: 1,
        assignments: Vec::new(),
        configs: settings.into_iter().map(setting).collect(),
    }
}

/// An error if a new partition would find the disk full.
pub fn disk_room(broker: &impl Broker) -> ApiResult<()> {
    let room = broker.environment().store.check_room();
    room.map_err(|full| (&full).into())
}
