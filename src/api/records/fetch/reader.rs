//! Who fetches: a consumer or a follower. That decides what it may see, and at which replica.

use crate::api::Context;
use crate::broker::Broker;
use crate::broker::cluster::Throttle;
use crate::broker::lookup::TopicKey;
use crate::metadata::MetadataImage;
use crate::metadata::quotas::Quota;
use crate::partition::{Fetch, Fetched, FollowerFetch, FollowerIdentity, ReadFrom};
use crate::protocol::messages::fetch::{FetchPartition, FetchRequest};
use crate::security::{Access, Target};
use crate::types::{Answer, ErrorCode, Offset, Operation, PartitionId, Text};

const ANY_REPLICA_SINCE: i16 = 11;

pub(super) enum Reader {
    /// Too old to read from a follower.
    LeaderOnly,
    /// With its rack, if the leader is to send it to a follower there.
    Consumer(Option<Text>),
    Follower(FollowerIdentity),
}

impl Reader {
    /// A lone broker has no followers, whatever a request says.
    pub fn of(request: &FetchRequest, broker: &impl Broker, version: i16) -> Self {
        let id = request.replica_id.max(request.replica_state.replica_id);
        match broker.member() {
            Some(_) if id >= 0 => {
                let image = broker.metadata();
                let registered = image.brokers.get(&id);
                Self::Follower(FollowerIdentity {
                    id,
                    broker_epoch: request.replica_state.replica_epoch,
                    registered_epoch: registered.map_or(-1, |it| it.broker_epoch),
                    is_active: registered.is_some_and(|it| it.is_active()),
                })
            }
            _ if version < ANY_REPLICA_SINCE => Self::LeaderOnly,
            member => {
                let is_rack_aware = member.is_some_and(|it| it.settings.is_rack_aware);
                Self::Consumer(
                    (is_rack_aware && !request.rack_id.is_empty()).then(|| request.rack_id.clone()),
                )
            }
        }
    }

    pub fn authorize(
        &self,
        topic: TopicKey<'_>,
        image: &MetadataImage,
        access: &Access,
    ) -> Result<(), ErrorCode> {
        match self {
            Self::Follower(_) => (access.require(Operation::ClusterAction, Target::Cluster))
                .or(Err(ErrorCode::TOPIC_AUTHORIZATION_FAILED)),
            _ => topic.require(Operation::Read, image, access),
        }
    }

    fn source(&self, id: PartitionId, broker: &impl Broker) -> ReadFrom {
        match self {
            Self::Consumer(None) => ReadFrom::Nearest(Vec::new()),
            Self::Consumer(rack) if broker.config().broker_rack.as_deref() != rack.as_deref() => {
                let image = broker.metadata();
                let replicas = image.partition(id).into_iter().flat_map(|it| &it.replicas);
                let is_near =
                    |id: &&i32| image.live_broker(**id).is_some_and(|it| it.rack == *rack);
                ReadFrom::Nearest(replicas.filter(is_near).copied().collect())
            }
            Self::Consumer(_) => ReadFrom::Nearest(Vec::new()),
            Self::LeaderOnly | Self::Follower(_) => ReadFrom::Leader,
        }
    }

    /// Against a consumer's quota, or the throttle of replication.
    pub fn count(&self, id: PartitionId, bytes: usize, broker: &impl Broker, context: &Context) {
        match self {
            Self::Follower(it) => _ = Throttle::Leader(it.id).spend(id, bytes, broker),
            _ => context.meter.count(Quota::Fetch, bytes, broker),
        }
    }

    pub fn ask(
        &self,
        id: PartitionId,
        mut fetch: Fetch,
        sent: &FetchPartition,
        broker: &impl Broker,
    ) -> Answer<Fetched> {
        fetch.source = self.source(id, broker);
        let Self::Follower(follower) = *self else {
            return broker.ask_partition(id, fetch);
        };
        let is_rack_aware = broker.member().is_some_and(|it| it.settings.is_rack_aware);
        let fetch = FollowerFetch {
            fetch,
            follower,
            log_start: sent.log_start_offset,
            wants_high_watermark: is_rack_aware || sent.high_watermark != Offset(i64::MAX),
            is_throttled: Throttle::Leader(follower.id).spend(id, 0, broker).is_some(),
        };
        broker.ask_partition(id, fetch)
    }
}
