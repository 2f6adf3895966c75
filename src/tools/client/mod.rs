//! A small Kafka client over our own codec. It follows leaders and coordinators, and retries.

mod arguments;
mod assignors;
mod backoff;
mod batches;
mod calls;
mod cluster;
mod consumer;
mod error;
mod member;
mod offsets;
mod partitioner;
mod producer;
mod properties;
mod reader;
mod replicas;
mod share_member;
mod topics;
mod transactions;

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

pub use arguments::{ClusterArguments, TransactionArguments};
pub use assignors::assigned_partitions;
pub use backoff::Backoff;
pub use batches::{records_of, whole_batches};
pub use calls::Call;
pub use cluster::Cluster;
pub use consumer::{Consumer, Fetched};
pub use error::Failure;
pub use member::Member;
pub use offsets::{EARLIEST, LATEST, Offsets};
pub use partitioner::Partitioner;
pub use producer::{TxnProducer, Write, parse_compression};
pub use properties::{ClientProperties, PropertiesError};
pub use reader::Reader;
pub use replicas::{Answered, Election};
pub use share_member::ShareMember;
pub use topics::{NewTopic, partitions_in};

use crate::network::{ClientError, Connection};
use crate::protocol::Request;
use crate::protocol::messages::find_coordinator::FindCoordinatorRequest;
use crate::protocol::messages::metadata::{
    MetadataRequest, MetadataRequestTopic, MetadataResponse,
};
use crate::types::{ApiKey, ErrorCode, Text, TopicPartition, TxnProtocol};

/// Kafka's default `request.timeout.ms`.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(30);
pub const TIMEOUT_MS: i32 = REQUEST_TIMEOUT.as_millis() as i32;
/// A rebalance waits for the slowest member, and others allow themselves five minutes by default.
const REBALANCE_LIMIT: Duration = Duration::from_secs(330);

const NO_LEADER: ClientError =
    ClientError::Refused(MetadataRequest::KEY, ErrorCode::LEADER_NOT_AVAILABLE);

/// The broker that a request is for.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Target {
    Any,
    Broker(i32),
    Controller,
    Leader(TopicPartition),
    TxnCoordinator(Text),
    GroupCoordinator(Text),
}

pub struct Client {
    cluster: Cluster,
    id: Text,
    pub protocol: TxnProtocol,
    /// A request takes its connection out, and puts it back unless it broke.
    idle: RefCell<HashMap<String, Connection>>,
    routes: RefCell<HashMap<Target, String>>,
    bootstrap_turn: Cell<usize>,
    retries: Cell<u64>,
}

impl Cluster {
    pub fn client(&self, id: &str, protocol: TxnProtocol) -> Client {
        Client {
            cluster: self.clone(),
            id: id.into(),
            protocol,
            idle: RefCell::default(),
            routes: RefCell::default(),
            bootstrap_turn: Cell::new(0),
            retries: Cell::new(0),
        }
    }
}

impl Client {
    /// Another client of the same cluster, with connections of its own.
    pub fn sibling(&self) -> Self {
        self.cluster.client(&self.id, self.protocol)
    }

    pub fn cluster(&self) -> &Cluster {
        &self.cluster
    }

    pub fn retries(&self) -> u64 {
        self.retries.get()
    }

    pub async fn call<R: Call>(
        &self,
        target: &Target,
        request: &R,
    ) -> Result<R::Response, ClientError> {
        self.retrying(async || self.call_once(target, request).await)
            .await
    }

    pub async fn call_once<R: Call>(
        &self,
        target: &Target,
        request: &R,
    ) -> Result<R::Response, ClientError> {
        self.send(&self.locate(target).await?, request).await
    }

    /// Like `call`, but leaves a lasting refusal in the reply, where the broker's words are.
    /// A topic that is unknown counts as one.
    pub async fn ask<R: Call>(
        &self,
        target: &Target,
        request: &R,
    ) -> Result<R::Response, ClientError> {
        self.retrying(async || {
            let response = self.exchange(&self.locate(target).await?, request).await?;
            let code = R::error(&response);
            let refusal = ClientError::Refused(R::KEY, code);
            match refusal.is_retriable() && code != ErrorCode::UNKNOWN_TOPIC_OR_PARTITION {
                true => Err(refusal),
                false => Ok(response),
            }
        })
        .await
    }

    async fn retrying<T>(
        &self,
        mut attempt: impl AsyncFnMut() -> Result<T, ClientError>,
    ) -> Result<T, ClientError> {
        let mut backoff = Backoff::new(self.cluster.patience);
        loop {
            let failure = match attempt().await {
                Ok(value) => return Ok(value),
                Err(failure) => failure,
            };
            let pause = backoff.after(&failure)?;
            self.retries.update(|retries| retries + 1);
            if failure.code() != Some(ErrorCode::CONCURRENT_TRANSACTIONS) {
                self.routes.borrow_mut().clear();
            }
            tokio::time::sleep(pause).await;
        }
    }

    pub async fn send<R: Call>(
        &self,
        address: &str,
        request: &R,
    ) -> Result<R::Response, ClientError> {
        let response = self.exchange(address, request).await?;
        match R::error(&response) {
            ErrorCode::NONE => Ok(response),
            code => Err(ClientError::Refused(R::KEY, code)),
        }
    }

    async fn exchange<R: Call>(
        &self,
        address: &str,
        request: &R,
    ) -> Result<R::Response, ClientError> {
        let idle = self.idle.borrow_mut().remove_entry(address);
        let exchange = async {
            let (address, mut connection) = match idle {
                Some(idle) => idle,
                None => {
                    let connection = self.cluster.connect(address, self.id.clone()).await?;
                    (address.to_owned(), connection)
                }
            };
            connection.request_timeout = match R::KEY {
                ApiKey::JoinGroup | ApiKey::SyncGroup => REBALANCE_LIMIT,
                _ => self.cluster.request_timeout(),
            };
            let response = connection.send(request, R::versions(self.protocol)).await?;
            self.idle.borrow_mut().insert(address, connection);
            Ok(response)
        };
        let outcome = exchange.await;
        if outcome.is_err() && address == self.any_address() {
            self.bootstrap_turn.update(|turn| turn + 1);
        }
        outcome
    }

    fn any_address(&self) -> String {
        self.cluster.address(self.bootstrap_turn.get())
    }

    fn route(&self, target: &Target) -> Option<String> {
        self.routes.borrow().get(target).cloned()
    }

    pub async fn locate(&self, target: &Target) -> Result<String, ClientError> {
        if let Some(address) = self.route(target) {
            return Ok(address);
        }
        match target {
            Target::Any => return Ok(self.any_address()),
            Target::Controller | Target::Broker(_) => drop(self.refresh_metadata(None).await?),
            Target::Leader(it) => drop(self.refresh_metadata(Some(&it.topic)).await?),
            Target::GroupCoordinator(id) => self.find_coordinator(target, id, 0).await?,
            Target::TxnCoordinator(id) => self.find_coordinator(target, id, 1).await?,
        }
        self.route(target).ok_or(NO_LEADER)
    }

    /// Groups the items by the address of their partition's leader.
    async fn by_leader<'a, T>(
        &self,
        items: Vec<(&'a TopicPartition, T)>,
    ) -> Result<BTreeMap<String, Vec<(&'a TopicPartition, T)>>, ClientError> {
        let mut groups: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for item in items {
            let leader = self.locate(&Target::Leader(item.0.clone())).await?;
            groups.entry(leader).or_default().push(item);
        }
        Ok(groups)
    }

    /// The cluster's id and brokers. Does not retry.
    pub async fn metadata(&self) -> Result<MetadataResponse, ClientError> {
        self.refresh_metadata(None).await
    }

    async fn refresh_metadata(
        &self,
        topic: Option<&Text>,
    ) -> Result<MetadataResponse, ClientError> {
        let topics = topic.map(|name| MetadataRequestTopic {
            name: Some(name.clone()),
            ..MetadataRequestTopic::default()
        });
        let request = MetadataRequest {
            topics: Some(topics.into_iter().collect()),
            allow_auto_topic_creation: false,
            ..MetadataRequest::default()
        };
        let metadata = self.send(&self.any_address(), &request).await?;
        self.learn(&metadata);
        Ok(metadata)
    }

    fn learn(&self, metadata: &MetadataResponse) {
        let brokers = metadata.brokers.iter();
        (self.cluster).learn_brokers(brokers.map(|it| address_of(&it.host, it.port)));
        let learn = |target, node_id| {
            if let Some(broker) = metadata.brokers.iter().find(|it| it.node_id == node_id) {
                let address = address_of(&broker.host, broker.port);
                self.routes.borrow_mut().insert(target, address);
            }
        };
        learn(Target::Controller, metadata.controller_id);
        for broker in &metadata.brokers {
            learn(Target::Broker(broker.node_id), broker.node_id);
        }
        for topic in &metadata.topics {
            let name = topic.name.clone().unwrap_or_default();
            for partition in &topic.partitions {
                let named = TopicPartition::new(name.clone(), partition.partition_index);
                learn(Target::Leader(named), partition.leader_id);
            }
        }
    }

    async fn find_coordinator(
        &self,
        target: &Target,
        key: &Text,
        key_type: i8,
    ) -> Result<(), ClientError> {
        let request = FindCoordinatorRequest {
            key: key.clone(),
            key_type,
            ..FindCoordinatorRequest::default()
        };
        let found = self.send(&self.any_address(), &request).await?;
        let address = address_of(&found.host, found.port);
        self.routes.borrow_mut().insert(target.clone(), address);
        Ok(())
    }

    /// The id of the broker that is the target at the moment.
    pub async fn broker_of(&self, target: &Target) -> Result<i32, ClientError> {
        self.retrying(async || {
            let address = self.locate(target).await?;
            let brokers = self.metadata().await?.brokers;
            let found = brokers
                .iter()
                .find(|it| address_of(&it.host, it.port) == address);
            found.map(|it| it.node_id).ok_or(NO_LEADER)
        })
        .await
    }

    /// Finds the target ahead of time, so that no measured request has to.
    pub async fn discover(&self, target: &Target) -> Result<(), ClientError> {
        self.retrying(async || self.locate(target).await.map(drop))
            .await
    }
}

pub fn address_of(host: &str, port: i32) -> String {
    match host.contains(':') {
        true => format!("[{host}]:{port}"),
        false => format!("{host}:{port}"),
    }
}

fn by_topic<'a, T>(
    items: impl Iterator<Item = (&'a TopicPartition, T)>,
) -> impl Iterator<Item = (Text, Vec<T>)> {
    let mut topics: BTreeMap<Text, Vec<T>> = BTreeMap::new();
    for (partition, item) in items {
        (topics.entry(partition.topic.clone()).or_default()).push(item);
    }
    topics.into_iter()
}
