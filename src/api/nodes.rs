//! The brokers as a client is told of them: by their addresses on the listener that it came through.

use std::sync::Arc;

use super::handler::Context;
use crate::broker::Broker;
use crate::config::{ADVERTISED_LISTENERS, advertised_in};
use crate::metadata::records::NO_LEADER;
use crate::metadata::{BrokerRegistration, MetadataImage, PartitionRegistration};
use crate::protocol::messages::fetch::NodeEndpoint;
use crate::types::{ErrorCode, LeaderEpoch, PartitionId, Text};

#[derive(Clone)]
pub struct Node {
    pub id: i32,
    pub host: Text,
    pub port: i32,
    pub rack: Option<Text>,
    pub is_fenced: bool,
}

impl Node {
    pub fn into_endpoint(self) -> NodeEndpoint {
        NodeEndpoint {
            node_id: self.id,
            host: self.host,
            port: self.port,
            rack: self.rack,
        }
    }
}

pub struct Nodes {
    pub image: Arc<MetadataImage>,
    listener: Text,
    /// A lone broker does not register.
    lone: Option<Node>,
}

impl Nodes {
    pub fn new(broker: &impl Broker, context: &Context) -> Self {
        let (image, config) = (broker.metadata(), broker.config());
        let lone = broker.member().is_none().then(|| {
            let mut layers = image.broker_settings().into_iter();
            let changed = layers.find_map(|settings| settings.get(ADVERTISED_LISTENERS));
            let started = &context.advertised;
            let changed = changed.and_then(|text| advertised_in(text, &started.listener));
            let (host, port) =
                changed.map_or((None, None), |it| (it.advertised_host, it.advertised_port));
            Node {
                id: config.node_id,
                host: host.map_or(started.host.clone(), Into::into),
                port: port.unwrap_or(started.port).into(),
                rack: config.broker_rack.as_deref().map(Text::from),
                is_fenced: false,
            }
        });
        let listener = context.advertised.listener.clone();
        Self {
            image,
            listener,
            lone,
        }
    }

    fn node(&self, broker: &BrokerRegistration) -> Option<Node> {
        let endpoint = broker.endpoint(&self.listener)?;
        Some(Node {
            id: broker.broker_id,
            host: endpoint.host.clone(),
            port: endpoint.port.into(),
            rack: broker.rack.clone(),
            is_fenced: broker.fenced,
        })
    }

    /// The fenced ones too.
    pub fn all(&self) -> Vec<Node> {
        match &self.lone {
            Some(lone) => vec![lone.clone()],
            None => self
                .image
                .brokers
                .values()
                .filter_map(|it| self.node(it))
                .collect(),
        }
    }

    /// `None` if it is fenced, or lacks the listener.
    pub fn live(&self, id: i32) -> Option<Node> {
        match &self.lone {
            Some(lone) => Some(lone.clone()).filter(|it| it.id == id),
            None => self.node(self.image.live_broker(id)?),
        }
    }

    /// Clients send admin requests there, and any broker forwards them.
    pub fn controller_id(&self, own_id: i32) -> i32 {
        let any = || self.all().into_iter().find(|it| !it.is_fenced);
        self.live(own_id).or_else(any).map_or(-1, |it| it.id)
    }

    /// The leader's id and the partition's error code.
    pub fn leader(&self, partition: &PartitionRegistration) -> (i32, ErrorCode) {
        match self.live(partition.leader) {
            Some(leader) => (leader.id, ErrorCode::NONE),
            None if self.lone.is_none() && self.image.live_broker(partition.leader).is_some() => {
                (NO_LEADER, ErrorCode::LISTENER_NOT_FOUND)
            }
            None => (NO_LEADER, ErrorCode::LEADER_NOT_AVAILABLE),
        }
    }

    pub fn offline_replicas(&self, partition: &PartitionRegistration) -> Vec<i32> {
        let is_online = |id: i32| {
            self.image.live_broker(id).is_some_and(|it| {
                it.endpoint(&self.listener).is_some()
                    && it.has_online_directory(partition.directory_on(id))
            })
        };
        let replicas = partition.replicas.iter().copied();
        replicas
            .filter(|id| self.lone.is_none() && !is_online(*id))
            .collect()
    }

    /// KIP-951: the leader to name with `code`, so that the client need not ask for metadata. Its
    /// address is added to `endpoints`.
    pub fn hint(
        &self,
        id: PartitionId,
        code: ErrorCode,
        endpoints: &mut Vec<Node>,
    ) -> Option<(i32, LeaderEpoch)> {
        let has_moved = [
            ErrorCode::NOT_LEADER_OR_FOLLOWER,
            ErrorCode::FENCED_LEADER_EPOCH,
        ]
        .contains(&code);
        let partition = self.image.partition(id).filter(|_| has_moved)?;
        if endpoints.iter().all(|it| it.id != partition.leader) {
            endpoints.extend(self.live(partition.leader));
        }
        Some((partition.leader, partition.leader_epoch))
    }
}
