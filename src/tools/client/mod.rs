//! A small Kafka client over our own codec. It follows leaders and coordinators, and retries.

mod backoff;
mod calls;
mod offsets;
mod producer;
mod properties;
mod reader;

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::rc::Rc;
use std::time::Duration;

pub use backoff::Backoff;
pub use calls::Call;
pub use producer::{TxnProducer, Write, parse_compression};
pub use properties::{ClientProperties, Loaded, PropertiesError};
pub use reader::Reader;

use crate::network::{ClientError, Connection};
use crate::protocol::Request;
use crate::protocol::messages::create_topics::{CreatableTopic, CreateTopicsRequest};
use crate::protocol::messages::delete_topics::DeleteTopicsRequest;
use crate::protocol::messages::find_coordinator::FindCoordinatorRequest;
use crate::protocol::messages::metadata::{
    MetadataRequest, MetadataRequestTopic, MetadataResponse,
};
use crate::security::ClientSecurity;
use crate::types::{ErrorCode, Text, TopicPartition, TxnProtocol};

/// Kafka's default `request.timeout.ms`.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(30);
const TIMEOUT_MS: i32 = REQUEST_TIMEOUT.as_millis() as i32;

/// What all clients of one cluster share.
#[derive(Clone)]
pub struct Cluster {
    bootstrap: Rc<RefCell<Vec<String>>>,
    /// How long one request is retried.
    pub patience: Duration,
    security: ClientSecurity,
}

impl Cluster {
    pub fn new(bootstrap: Vec<String>, patience: Duration) -> Self {
        Self {
            bootstrap: Rc::new(bootstrap.into()),
            patience,
            security: ClientSecurity::default(),
        }
    }

    pub fn with_security(self, security: ClientSecurity) -> Self {
        Self { security, ..self }
    }

    /// A temporary broker comes back on another port.
    pub fn move_to(&self, addresses: Vec<String>) {
        self.bootstrap.replace(addresses);
    }

    /// Does not retry, so that a wrong address is reported at once.
    pub async fn newest_protocol(&self) -> Result<TxnProtocol, ClientError> {
        let mut failure = ClientError::Fatal("there is no bootstrap address".into());
        let addresses = self.bootstrap.borrow().clone();
        for address in addresses {
            match self.connect(&address, "klamm".into()).await {
                Ok(connection) => return Ok(connection.newest_protocol()),
                Err(latest) => failure = latest,
            }
        }
        Err(failure)
    }

    async fn connect(&self, address: &str, client_id: Text) -> Result<Connection, ClientError> {
        let timeout = REQUEST_TIMEOUT.min(self.patience);
        Connection::open(address, "klamm", client_id, timeout, &self.security).await
    }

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

/// The broker that a request is for.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Target {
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

impl Client {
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
        let idle = self.idle.borrow_mut().remove_entry(address);
        let (address, mut connection) = match idle {
            Some(idle) => idle,
            None => {
                let connection = self.cluster.connect(address, self.id.clone()).await?;
                (address.to_owned(), connection)
            }
        };
        let response = connection.send(request, R::versions(self.protocol)).await?;
        self.idle.borrow_mut().insert(address, connection);
        match R::error(&response) {
            ErrorCode::NONE => Ok(response),
            code => Err(ClientError::Refused(R::KEY, code)),
        }
    }

    async fn send_to_any<R: Call>(&self, request: &R) -> Result<R::Response, ClientError> {
        let addresses = self.cluster.bootstrap.borrow().clone();
        let address = &addresses[self.bootstrap_turn.get() % addresses.len()];
        let outcome = self.send(address, request).await;
        outcome.inspect_err(|_| self.bootstrap_turn.update(|turn| turn + 1))
    }

    pub async fn locate(&self, target: &Target) -> Result<String, ClientError> {
        let known = || self.routes.borrow().get(target).cloned();
        if known().is_none() {
            match target {
                Target::Controller => drop(self.refresh_metadata(None).await?),
                Target::Leader(it) => drop(self.refresh_metadata(Some(&it.topic)).await?),
                Target::GroupCoordinator(id) => self.find_coordinator(target, id, 0).await?,
                Target::TxnCoordinator(id) => self.find_coordinator(target, id, 1).await?,
            }
        }
        known().ok_or(ClientError::Refused(
            MetadataRequest::KEY,
            ErrorCode::LEADER_NOT_AVAILABLE,
        ))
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
        let metadata = self.send_to_any(&request).await?;
        let learn = |target, node_id| {
            if let Some(broker) = metadata.brokers.iter().find(|it| it.node_id == node_id) {
                let address = address_of(&broker.host, broker.port);
                self.routes.borrow_mut().insert(target, address);
            }
        };
        learn(Target::Controller, metadata.controller_id);
        for topic in &metadata.topics {
            let name = topic.name.clone().unwrap_or_default();
            for partition in &topic.partitions {
                let named = TopicPartition::new(name.clone(), partition.partition_index);
                learn(Target::Leader(named), partition.leader_id);
            }
        }
        Ok(metadata)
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
        let found = self.send_to_any(&request).await?;
        let address = address_of(&found.host, found.port);
        self.routes.borrow_mut().insert(target.clone(), address);
        Ok(())
    }

    /// Finds the target ahead of time, so that no measured request has to.
    pub async fn discover(&self, target: &Target) -> Result<(), ClientError> {
        self.retrying(async || self.locate(target).await.map(drop))
            .await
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

fn address_of(host: &str, port: i32) -> String {
    match host.contains(':') {
        true => format!("[{host}]:{port}"),
        false => format!("{host}:{port}"),
    }
}
