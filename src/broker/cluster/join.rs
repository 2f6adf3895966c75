//! Start-up in a cluster: read the metadata, check it against the directories, register, and only
//! then write to them.

use std::sync::Arc;

use super::calls::RETRY_MS;
use super::connection::{NodeConnection, Outage};
use super::error::ClusterError;
use super::member::Member;
use super::metadata_fetcher::{FetchError, MetadataFetcher};
use super::network::{Network, Peer};
use crate::broker::environment::{Environment, Machines};
use crate::broker::recovery::{RecoveryError, open_machines, with_dynamic_settings};
use crate::config::{ClusterSettings, Config};
use crate::controller::Controller;
use crate::events::Events;
use crate::faults::Faults;
use crate::metadata::{MetadataImage, feature};
use crate::network::ClientError;
use crate::partition::Assignment;
use crate::protocol::messages::broker_registration::{
    BrokerEndpoint, BrokerFeature, BrokerRegistrationRequest,
};
use crate::storage::{Expected, StorageError, Store};
use crate::types::{ApiKey, ErrorCode, Offset, Text, Timestamp, Uuid, internal};

const ACTOR: &str = "broker";

/// A broker that has read the cluster's metadata, and has still to register.
pub struct Joining<N: Network> {
    /// With the settings that the metadata holds.
    pub config: Arc<Config>,
    settings: ClusterSettings,
    network: N,
    store: Store,
    faults: Arc<Faults>,
    fetcher: MetadataFetcher<N>,
    image: MetadataImage,
    rng: fastrand::Rng,
    gives_up_at: Timestamp,
    outage: Outage,
}

pub struct Joined<N: Network> {
    pub environment: Environment,
    pub machines: Machines,
    pub member: Member<N>,
    pub fetcher: MetadataFetcher<N>,
}

impl<N: Network> Joining<N> {
    pub async fn start(
        config: Arc<Config>,
        settings: ClusterSettings,
        store: Store,
        network: N,
        rng: fastrand::Rng,
    ) -> Result<Self, RecoveryError> {
        let mut joining = Self {
            faults: Arc::new(Faults::new(&config)?),
            store,
            fetcher: MetadataFetcher::new(config.clone(), settings.clone(), &network),
            image: MetadataImage::new(config.clone()),
            gives_up_at: network.now() + config.initial_broker_registration_timeout_ms.into(),
            outage: Outage::default(),
            config,
            settings,
            network,
            rng,
        };
        joining.find_cluster_id().await?;
        let has_features = |image: &MetadataImage| image.feature_level(feature::METADATA) > 0;
        joining.catch_up(has_features).await?;
        check_features(&joining.image)?;
        joining.config = with_dynamic_settings(&joining.config, &joining.image)?;
        let mut taken = Outage::default();
        loop {
            let is_taken = joining.image.live_broker(joining.config.node_id).is_some();
            match joining.check_directories() {
                // What seems lost may be in the directories of the broker that has this id.
                Err(RecoveryError::Loss(_)) if is_taken => {
                    joining.wait_for_node_id(&mut taken).await?;
                    joining.catch_up(|_| true).await?;
                }
                checked => return checked.map(|()| joining),
            }
        }
    }

    /// For a node that shares its fault rules with others.
    pub fn with_faults(mut self, shared: Option<Arc<Faults>>) -> Self {
        self.faults = shared.unwrap_or(self.faults);
        self
    }

    /// An empty directory takes the id of the settings, or else the controller's.
    async fn find_cluster_id(&mut self) -> Result<(), ClusterError> {
        let stored = Some(self.store.cluster_id.clone()).filter(|it| !it.is_empty());
        let mut id = stored.or_else(|| self.config.cluster_id.as_deref().map(Text::from));
        while id.is_none() {
            match self.fetcher.ask_for_cluster_id().await {
                Ok(told) => id = Some(told),
                Err(error) => self.get_over(error).await?,
            }
        }
        self.fetcher.cluster_id = id.unwrap_or_default();
        Ok(())
    }

    async fn catch_up(&mut self, has: impl Fn(&MetadataImage) -> bool) -> Result<(), ClusterError> {
        let mut wait_ms = 0;
        loop {
            match self.fetcher.fetch(wait_ms).await {
                Ok(true) => {
                    if let Some(image) = self.fetcher.replay.take_image() {
                        self.image = image;
                    }
                    if has(&self.image) {
                        self.outage.end(ACTOR, "reach the controller");
                        return Ok(());
                    }
                    wait_ms = RETRY_MS as i32;
                }
                Ok(false) => {}
                Err(error) => self.get_over(error).await?,
            }
        }
    }

    /// Returns once it is time for another attempt, if one can help.
    async fn get_over(&mut self, error: FetchError) -> Result<(), ClusterError> {
        let error = match error {
            FetchError::Fatal(error) => return Err(error),
            FetchError::OtherCluster => return Err(self.other_cluster().await),
            FetchError::Passing(error) => error,
        };
        match error {
            ClientError::Refused(_, ErrorCode::CLUSTER_AUTHORIZATION_FAILED) => {
                return Err(ClusterError::NotAuthorized);
            }
            ClientError::NoReply { .. } | ClientError::Refused(..) => {}
            _ => return Err(ClusterError::Refused(error)),
        }
        if self.network.now() >= self.gives_up_at {
            return Err(match error {
                // For good below metadata.version 3.7, and briefly while a new quorum forms.
                ClientError::Refused(ApiKey::DescribeCluster, ErrorCode::UNSUPPORTED_VERSION) => {
                    ClusterError::NoClusterId
                }
                _ => ClusterError::Unreachable(error),
            });
        }
        self.outage.begin(ACTOR, "reach the controller", &error);
        self.fetcher.try_next_controller();
        self.network.sleep_ms(RETRY_MS).await;
        Ok(())
    }

    async fn other_cluster(&mut self) -> ClusterError {
        let (origin, cure) = match self.store.cluster_id.is_empty() {
            true => (
                "klamm.cluster.id belongs to",
                "correct or remove that setting",
            ),
            false => (
                "log.dirs belongs to",
                "name this cluster's controller, or choose an empty directory",
            ),
        };
        ClusterError::OtherCluster {
            origin,
            ours: self.fetcher.cluster_id.clone(),
            address: self.fetcher.controller.route().address,
            theirs: self.fetcher.ask_for_cluster_id().await.ok(),
            cure,
        }
    }

    fn replicas(&self) -> impl Iterator<Item = Assignment> {
        let topics = self.image.topics();
        topics.flat_map(|topic| Assignment::all_of(topic, self.config.node_id))
    }

    /// A replica that is missing is fetched again, unless no other has all that is committed.
    fn check_directories(&self) -> Result<(), RecoveryError> {
        let (store, node_id) = (&self.store, self.config.node_id);
        let mut held = store.partitions();
        held.retain(|it| &*it.topic != internal::METADATA);
        let is_known = |name| {
            let id = store.topic_id_of(name).ok().flatten();
            id.is_some_and(|id| self.image.topic_by_id(id).is_some())
        };
        if store.was_alone() && !held.is_empty() && !held.iter().any(is_known) {
            return Err(ClusterError::LoneDirectory.into());
        }
        let is_only_copy = |it: &Assignment| it.registration.depends_on(node_id);
        let expected = self.replicas().filter(is_only_copy).map(|it| Expected {
            directory_id: Some(it.registration.directory_on(node_id))
                .filter(|id| id.is_directory()),
            name: it.name,
            id: it.id,
            created_at: Offset::NONE,
        });
        Ok(store.check_for_loss(&Vec::from_iter(expected))?)
    }

    pub async fn register(
        mut self,
        listeners: Vec<BrokerEndpoint>,
        events: Events,
    ) -> Result<Joined<N>, RecoveryError> {
        let (node_id, broker_epoch) = (
            self.config.node_id,
            self.send_registration(listeners).await?,
        );
        // An earlier image could still show the last process of this id as a leader.
        let is_registered = |image: &MetadataImage| {
            (image.brokers.get(&node_id)).is_some_and(|it| it.broker_epoch >= broker_epoch)
        };
        self.catch_up(is_registered).await?;

        self.store.cluster_id = self.fetcher.cluster_id.clone();
        self.store.format(&self.config)?;
        self.store.take_over()?;
        self.set_strays_aside()?;
        let (config, image) = (self.config, Arc::new(self.image));
        // It has no shard, so it answers NOT_CONTROLLER.
        let controller = Controller::new(config.clone(), events.clone(), self.rng.fork());
        let parts = (config, self.store.into(), events, self.faults);
        let (environment, machines) =
            open_machines(parts, image, controller, self.rng, self.network.now())?;
        let active = self.fetcher.controller.clone();
        Ok(Joined {
            environment,
            machines,
            member: Member::new(self.settings, broker_epoch, self.network, active),
            fetcher: self.fetcher,
        })
    }

    async fn send_registration(
        &mut self,
        listeners: Vec<BrokerEndpoint>,
    ) -> Result<i64, ClusterError> {
        let features = feature::SERVED.into_iter().chain(feature::KEPT);
        let features = features.map(|(name, levels)| BrokerFeature {
            name: name.into(),
            min_supported_version: *levels.start(),
            max_supported_version: *levels.end(),
        });
        let node_id = self.config.node_id;
        let request = BrokerRegistrationRequest {
            broker_id: node_id,
            cluster_id: self.fetcher.cluster_id.clone(),
            incarnation_id: Uuid::random(&mut self.rng),
            listeners,
            features: features.collect(),
            rack: self.config.broker_rack.as_deref().map(Text::from),
            is_migrating_zk_broker: false,
            log_dirs: self.store.directory_ids(),
            previous_broker_epoch: self.store.previous_broker_epoch().unwrap_or(-1),
        };
        let mut connection = NodeConnection::new(&self.network, Peer::Controller);
        let (limit_ms, mut taken) = (
            self.config.broker_session_timeout_ms.into(),
            Outage::default(),
        );
        loop {
            let controller = self.fetcher.controller.clone();
            // Earlier versions cannot claim a feature that may be switched off.
            let sent = connection.send_to_controller(&controller, &request, 4..=4, limit_ms);
            match sent.await.map(|it| (it.error_code, it.broker_epoch)) {
                Ok((ErrorCode::NONE, broker_epoch)) => return Ok(broker_epoch),
                Ok((ErrorCode::DUPLICATE_BROKER_REGISTRATION, _)) => {
                    self.wait_for_node_id(&mut taken).await?;
                }
                Ok((
                    code @ (ErrorCode::UNSUPPORTED_VERSION | ErrorCode::INVALID_REGISTRATION),
                    _,
                )) => {
                    let refusal = ClientError::Refused(ApiKey::BrokerRegistration, code);
                    return Err(ClusterError::Refused(refusal));
                }
                failed => {
                    let refused =
                        |(code, _)| ClientError::Refused(ApiKey::BrokerRegistration, code);
                    let error = failed.map_or_else(|error| error, refused);
                    self.get_over(error.into()).await?;
                    self.catch_up(|_| true).await?;
                }
            }
        }
    }

    /// Returns once it is time to look again.
    async fn wait_for_node_id(&self, taken: &mut Outage) -> Result<(), ClusterError> {
        let node_id = self.config.node_id;
        if self.network.now() >= self.gives_up_at {
            return Err(ClusterError::NodeIdInUse(node_id));
        }
        let problem = format!(
            "node.id {node_id} is in use by another broker, or by a session of this one that has \
             yet to run out"
        );
        taken.begin(ACTOR, "register", &problem);
        self.network.sleep_ms(RETRY_MS).await;
        Ok(())
    }

    /// As Kafka does, it keeps what was deleted or moved away while this broker was down.
    fn set_strays_aside(&self) -> Result<(), StorageError> {
        for name in self.store.partitions() {
            let partition = (self.image.topic(&name.topic)).and_then(|it| it.partition(name.index));
            let is_replica = partition.is_some_and(|it| it.replicas.contains(&self.config.node_id));
            if !is_replica && &*name.topic != internal::METADATA {
                let path = self.store.set_aside_stray(&name)?;
                tracing::warn!(
                    actor = "storage",
                    event = "log.stray",
                    "this broker no longer has a replica of {name}; its directory is now {}, and \
                     may be removed",
                    path.display(),
                );
            }
        }
        Ok(())
    }
}

fn check_features(image: &MetadataImage) -> Result<(), ClusterError> {
    for (name, level) in image.finalized_features() {
        let mut known = feature::SERVED.into_iter().chain(feature::KEPT);
        let supported = match known.find(|it| it.0 == &*name) {
            Some((_, levels)) if levels.contains(&level) => continue,
            Some((_, levels)) => format!("{} to {}", levels.start(), levels.end()),
            None => "no level of it".into(),
        };
        return Err(ClusterError::Feature {
            name,
            level,
            supported,
        });
    }
    Ok(())
}
