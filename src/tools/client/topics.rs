//! Creating, finding and deleting topics.

use std::time::Duration;

use super::{Client, Failure, NO_LEADER, TIMEOUT_MS, Target};
use crate::metadata::check_topic_name;
use crate::network::ClientError;
use crate::protocol::messages::create_topics::{CreatableTopic, CreateTopicsRequest};
use crate::protocol::messages::delete_topics::DeleteTopicsRequest;
use crate::protocol::messages::metadata::{
    MetadataRequest, MetadataRequestTopic, MetadataResponse, MetadataResponseTopic,
};
use crate::types::{ErrorCode, Text, TopicPartition};

/// How long a change may take to reach every broker of a cluster.
const PROPAGATION_LIMIT: Duration = Duration::from_secs(5);

/// `NAME` or `NAME:PARTITIONS`.
#[derive(Clone, Debug)]
pub struct NewTopic {
    pub name: Text,
    pub partitions: Option<i32>,
}

impl NewTopic {
    pub fn parse(text: &str) -> Result<Self, String> {
        let (name, count) = text.split_once(':').unzip();
        let name = name.unwrap_or(text).trim();
        check_topic_name(name).map_err(|refusal| refusal.reason.unwrap_or_default().to_string())?;
        let parse = |count: &str| {
            let count = count.trim().parse().ok().filter(|it| *it > 0);
            count.ok_or("write it as NAME:PARTITIONS, with 1 partition or more")
        };
        Ok(Self {
            name: name.into(),
            partitions: count.map(parse).transpose()?,
        })
    }

    /// What is not given is left to the broker's defaults.
    pub fn definition(&self) -> CreatableTopic {
        CreatableTopic {
            name: self.name.clone(),
            num_partitions: self.partitions.unwrap_or(-1),
            replication_factor: -1,
            ..CreatableTopic::default()
        }
    }
}

pub fn partitions_in(topic: &MetadataResponseTopic) -> Vec<TopicPartition> {
    let name = topic.name.clone().unwrap_or_default();
    let indexes = topic.partitions.iter().map(|it| it.partition_index);
    indexes
        .map(|index| TopicPartition::new(name.clone(), index))
        .collect()
}

fn metadata_request(names: Option<&[Text]>) -> MetadataRequest {
    let named = |name: &Text| MetadataRequestTopic {
        name: Some(name.clone()),
        ..MetadataRequestTopic::default()
    };
    MetadataRequest {
        topics: names.map(|names| names.iter().map(named).collect()),
        allow_auto_topic_creation: false,
        ..MetadataRequest::default()
    }
}

impl Client {
    /// These topics or all, in order. One that is missing has its error code.
    pub async fn topics(&self, names: Option<&[Text]>) -> Result<MetadataResponse, ClientError> {
        let request = metadata_request(names);
        let mut metadata = self.ask(&Target::Any, &request).await?;
        metadata.topics.sort_by(|a, b| a.name.cmp(&b.name));
        for topic in &mut metadata.topics {
            topic.partitions.sort_by_key(|it| it.partition_index);
        }
        self.learn(&metadata);
        Ok(metadata)
    }

    pub async fn topic(&self, name: &Text) -> Result<MetadataResponseTopic, Failure> {
        let found = self
            .topics(Some(std::slice::from_ref(name)))
            .await?
            .topics
            .pop();
        let topic = found.ok_or_else(|| Failure::NoTopic(name.clone()))?;
        Failure::check_topic("look up", name, topic.error_code, None)?;
        Ok(topic)
    }

    pub async fn partitions_of(&self, names: &[Text]) -> Result<Vec<TopicPartition>, Failure> {
        let mut partitions = Vec::new();
        for name in names {
            partitions.extend(partitions_in(&self.topic(name).await?));
        }
        Ok(partitions)
    }

    /// Returns once the topic can be used through any broker.
    pub async fn create(&self, topic: CreatableTopic) -> Result<MetadataResponseTopic, Failure> {
        let name = topic.name.clone();
        let request = CreateTopicsRequest {
            topics: vec![topic],
            timeout_ms: TIMEOUT_MS,
            ..CreateTopicsRequest::default()
        };
        let retries = self.retries();
        for it in self.ask(&Target::Controller, &request).await?.topics {
            let is_own =
                it.error_code == ErrorCode::TOPIC_ALREADY_EXISTS && self.retries() > retries;
            if !is_own {
                Failure::check_topic("create", &name, it.error_code, it.error_message)?;
            }
        }
        self.await_propagation(&name, true).await;
        self.discover(&Target::Leader(TopicPartition::new(name.clone(), 0)))
            .await?;
        self.topic(&name).await
    }

    pub async fn delete(&self, name: &Text) -> Result<(), Failure> {
        let request = DeleteTopicsRequest {
            topic_names: vec![name.clone()],
            timeout_ms: TIMEOUT_MS,
            ..DeleteTopicsRequest::default()
        };
        for it in self.ask(&Target::Controller, &request).await?.responses {
            Failure::check_topic("delete", name, it.error_code, it.error_message)?;
        }
        self.await_propagation(name, false).await;
        Ok(())
    }

    /// The next command may ask another broker. One that cannot be reached is not waited for.
    async fn await_propagation(&self, name: &Text, exists: bool) {
        let request = metadata_request(Some(std::slice::from_ref(name)));
        let is_behind = |reply: MetadataResponse| {
            let mut codes = reply.topics.iter().map(|it| it.error_code);
            codes.any(|code| (code == ErrorCode::UNKNOWN_TOPIC_OR_PARTITION) == exists)
        };
        let wait = self.retrying(async || {
            for broker in self.metadata().await?.brokers {
                let address = self.locate(&Target::Broker(broker.node_id)).await?;
                if self.exchange(&address, &request).await.is_ok_and(is_behind) {
                    return Err(NO_LEADER);
                }
            }
            Ok(())
        });
        let _ = tokio::time::timeout(PROPAGATION_LIMIT, wait).await;
    }

    /// The topic gets three replicas, or as many as there are brokers.
    pub async fn create_topic(&self, name: &Text, partitions: i32) -> Result<(), ClientError> {
        let mut was_sent = false;
        self.retrying(async || {
            let brokers = self.refresh_metadata(None).await?.brokers;
            let request = CreateTopicsRequest {
                topics: vec![CreatableTopic {
                    name: name.clone(),
                    num_partitions: partitions,
                    replication_factor: brokers.len().clamp(1, 3) as i16,
                    ..CreatableTopic::default()
                }],
                ..CreateTopicsRequest::default()
            };
            let is_resent = std::mem::replace(&mut was_sent, true);
            match self.call_once(&Target::Controller, &request).await {
                Err(ClientError::Refused(_, ErrorCode::TOPIC_ALREADY_EXISTS)) if is_resent => {
                    Ok(())
                }
                outcome => outcome.map(drop),
            }
        })
        .await
    }

    /// A topic that is gone already counts as deleted.
    pub async fn delete_topics(&self, names: Vec<Text>) -> Result<(), ClientError> {
        let request = DeleteTopicsRequest {
            topic_names: names,
            timeout_ms: TIMEOUT_MS,
            ..DeleteTopicsRequest::default()
        };
        self.retrying(
            async || match self.call_once(&Target::Controller, &request).await {
                Err(ClientError::Refused(_, ErrorCode::UNKNOWN_TOPIC_OR_PARTITION)) => Ok(()),
                outcome => outcome.map(drop),
            },
        )
        .await
    }
}
