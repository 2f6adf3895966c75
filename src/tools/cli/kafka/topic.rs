//! `klamm topic`.

use std::collections::BTreeMap;

use serde::Serialize;
use serde_json::json;

use super::output::{for_each, id_list, show};
use super::replicas::{self, Elect, Reassign};
use crate::protocol::messages::create_topics::{CreatableTopic, CreatableTopicConfig};
use crate::protocol::messages::describe_configs::{
    DescribeConfigsRequest, DescribeConfigsResource,
};
use crate::protocol::messages::metadata::MetadataResponseTopic;
use crate::tools::cli::inspect::print::{or_dash, table};
use crate::tools::client::{Client, EARLIEST, Failure, LATEST, NewTopic, Target};
use crate::tools::running::{counted, warn};
use crate::types::Isolation::{ReadCommitted, ReadUncommitted};
use crate::types::{ErrorCode, Offset, Text, TopicPartition};

/// As DescribeConfigs numbers a kind of resource, and a source of a value.
const TOPIC_RESOURCE: i8 = 2;
const SET_ON_TOPIC: i8 = 1;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Creates topics
    Create(Create),
    /// Lists the topics
    #[command(alias = "ls")]
    List {
        /// Also those in which the broker keeps its own state
        #[arg(short, long)]
        internal: bool,
    },
    /// Shows a topic's partitions with their replicas and offsets, and the settings that it was given
    Describe {
        topic: Text,
        /// Also the settings that have their default
        #[arg(short, long)]
        all: bool,
    },
    /// Deletes topics, with their records
    Delete {
        #[arg(required = true, value_name = "TOPIC")]
        topics: Vec<Text>,
    },
    /// Gives partitions back to their preferred leaders
    ElectLeaders(Elect),
    /// Changes how many replicas partitions have, or on which brokers
    Reassign(Reassign),
}

#[derive(clap::Args)]
pub struct Create {
    #[arg(required = true, value_name = "TOPIC", value_parser = NewTopic::parse)]
    topics: Vec<NewTopic>,
    /// [default: the broker's num.partitions]
    #[arg(short, long, value_name = "COUNT", default_value_t = -1, hide_default_value = true)]
    #[arg(allow_negative_numbers = true)]
    partitions: i32,
    /// Of each partition [default: the broker's default.replication.factor]
    #[arg(short, long, value_name = "COUNT", default_value_t = -1, hide_default_value = true)]
    #[arg(allow_negative_numbers = true, alias = "replication-factor")]
    replicas: i16,
    /// A setting of the topic, such as cleanup.policy=compact; may be given many times
    #[arg(short, long, value_name = "KEY=VALUE", value_parser = parse_setting, alias = "topic-config")]
    config: Vec<CreatableTopicConfig>,
    /// A topic that exists already is no error
    #[arg(long)]
    if_not_exists: bool,
}

fn parse_setting(text: &str) -> Result<CreatableTopicConfig, &'static str> {
    let (name, value) = text.split_once('=').ok_or("write it as KEY=VALUE")?;
    Ok(CreatableTopicConfig {
        name: name.trim().into(),
        value: Some(value.trim().into()),
    })
}

#[derive(Serialize)]
struct Summary {
    name: Text,
    partitions: usize,
    replicas: usize,
}

impl Summary {
    fn of(topic: &MetadataResponseTopic) -> Self {
        Self {
            name: topic.name.clone().unwrap_or_default(),
            partitions: topic.partitions.len(),
            replicas: topic
                .partitions
                .first()
                .map_or(0, |it| it.replica_nodes.len()),
        }
    }
}

#[derive(Serialize)]
struct Partition {
    partition: i32,
    leader: Option<i32>,
    replicas: Vec<i32>,
    in_sync_replicas: Vec<i32>,
    log_start_offset: Option<Offset>,
    last_stable_offset: Option<Offset>,
    high_watermark: Option<Offset>,
}

pub async fn run(command: Command, client: &Client, json: bool) -> Result<(), Failure> {
    match command {
        Command::Create(it) => {
            for_each(&it.topics, json, async |topic| {
                create(client, topic, &it).await
            })
            .await
        }
        Command::Delete { topics } => {
            let delete = async |name: &Text| {
                client.delete(name).await?;
                Ok((json!({ "name": name }), format!("deleted {name}")))
            };
            for_each(&topics, json, delete).await
        }
        Command::List { internal } => {
            let topics = client.topics(None).await?.topics;
            let shown = topics.iter().filter(|it| internal || !it.is_internal);
            let all = Vec::from_iter(shown.map(Summary::of));
            let row = |it: &Summary| {
                vec![
                    it.name.to_string(),
                    it.partitions.to_string(),
                    it.replicas.to_string(),
                ]
            };
            show(
                json,
                &all,
                table("TOPIC|PARTITIONS|REPLICAS", all.iter().map(row)),
            );
            Ok(())
        }
        Command::Describe { topic, all } => describe(client, &topic, all, json).await,
        Command::ElectLeaders(it) => replicas::elect(&it, client, json).await,
        Command::Reassign(it) => replicas::reassign(&it, client, json).await,
    }
}

async fn create(
    client: &Client,
    topic: &NewTopic,
    how: &Create,
) -> Result<(Summary, String), Failure> {
    let definition = CreatableTopic {
        num_partitions: topic.partitions.unwrap_or(how.partitions),
        replication_factor: how.replicas,
        configs: how.config.clone(),
        ..topic.definition()
    };
    let (verb, topic) = match client.create(definition).await {
        Err(it) if how.if_not_exists && it.code() == Some(ErrorCode::TOPIC_ALREADY_EXISTS) => {
            ("found", client.topic(&topic.name).await?)
        }
        created => ("created", created?),
    };
    let it = Summary::of(&topic);
    let (partitions, replicas) = (
        counted(it.partitions, "partition"),
        counted(it.replicas, "replica"),
    );
    let line = format!("{verb} {} with {partitions} and {replicas}", it.name);
    Ok((it, line))
}

async fn describe(client: &Client, name: &Text, all: bool, json: bool) -> Result<(), Failure> {
    let topic = client.topic(name).await?;
    let led = topic.partitions.iter().filter(|it| it.leader_id >= 0);
    let led = Vec::from_iter(led.map(|it| TopicPartition::new(name.clone(), it.partition_index)));
    let starts = client.list_offsets(&led, EARLIEST, ReadUncommitted).await?;
    let stable = client.list_offsets(&led, LATEST, ReadCommitted).await?;
    let ends = client.list_offsets(&led, LATEST, ReadUncommitted).await?;
    let partitions = Vec::from_iter(topic.partitions.iter().map(|it| {
        let partition = TopicPartition::new(name.clone(), it.partition_index);
        Partition {
            partition: it.partition_index,
            leader: Some(it.leader_id).filter(|id| *id >= 0),
            replicas: it.replica_nodes.clone(),
            in_sync_replicas: it.isr_nodes.clone(),
            log_start_offset: starts.get(&partition).copied(),
            last_stable_offset: stable.get(&partition).copied(),
            high_watermark: ends.get(&partition).copied(),
        }
    }));
    // Whoever may read a topic may not always read its settings.
    let settings = settings(client, name, all)
        .await
        .map_err(warn)
        .unwrap_or_default();

    let row = |it: &Partition| {
        let offsets = [
            it.log_start_offset,
            it.last_stable_offset,
            it.high_watermark,
        ];
        let mut row = vec![format!("{name}-{}", it.partition), or_dash(it.leader)];
        row.extend([id_list(&it.replicas), id_list(&it.in_sync_replicas)]);
        row.extend(offsets.map(or_dash));
        row
    };
    let header = "PARTITION|LEADER|REPLICAS|IN SYNC|START|LAST STABLE|HIGH WATERMARK";
    let mut lines = table(header, partitions.iter().map(row));
    if !settings.is_empty() {
        let rows = settings
            .iter()
            .map(|(key, value)| vec![key.to_string(), or_dash(value.as_ref())]);
        lines.push(String::new());
        lines.extend(table("SETTING|VALUE", rows));
    }
    let id = topic.topic_id.to_string();
    let view = json!({ "name": name, "id": id, "partitions": partitions, "config": settings });
    show(json, &view, lines);
    Ok(())
}

async fn settings(
    client: &Client,
    name: &Text,
    all: bool,
) -> Result<BTreeMap<Text, Option<Text>>, Failure> {
    let request = DescribeConfigsRequest {
        resources: vec![DescribeConfigsResource {
            resource_type: TOPIC_RESOURCE,
            resource_name: name.clone(),
            configuration_keys: None,
        }],
        ..DescribeConfigsRequest::default()
    };
    let result = client
        .ask(&Target::Any, &request)
        .await?
        .results
        .pop()
        .unwrap_or_default();
    Failure::check_topic(
        "read the settings of",
        name,
        result.error_code,
        result.error_message,
    )?;
    let shown = result
        .configs
        .into_iter()
        .filter(|it| all || it.config_source == SET_ON_TOPIC);
    Ok(shown.map(|it| (it.name, it.value)).collect())
}
