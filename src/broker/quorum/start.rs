//! Starts the controller of a quorum.

use std::sync::Arc;

use futures_util::future::LocalBoxFuture;
use openraft::async_runtime::WatchReceiver;
use openraft::errors::Fatal;

use super::directories::Directories;
use super::elections::replace_dead_leaders;
use super::error::QuorumError;
use super::founding::{self, Decision};
use super::joining::stay_a_replica;
use super::leadership::follow_leadership;
use super::output::{follow_commits, keep_files};
use super::peers::{ACTOR, Links, Peers};
use super::state::Quorum;
use crate::broker::cluster::Route;
use crate::broker::environment::{Environment, Machines};
use crate::broker::node::Broker;
use crate::config::{ClusterSettings, Config};
use crate::controller::Controller;
use crate::coordinator::group::{self, GroupCoordinator};
use crate::coordinator::share::ShareCoordinator;
use crate::coordinator::transaction::{self, TxnCoordinator};
use crate::events::Events;
use crate::faults::Faults;
use crate::metadata::MetadataImage;
use crate::protocol::messages::broker_registration::BrokerEndpoint;
use crate::protocol::messages::raft::{RaftStatusResponse, Replica, ReplicaKey};
use crate::raft::{self, Applied, Stored};
use crate::storage::Store;
use crate::types::{Text, Uuid};

const STOP_LIMIT_MS: i64 = 300;

/// `config` is the controller's. Its coordinators never get a shard.
pub fn controller_machines(
    config: Arc<Config>,
    events: Events,
    rng: &mut fastrand::Rng,
) -> (Environment, Machines) {
    let faults = Arc::new(Faults::new(&config).expect("a controller has no fault rules"));
    let shared = transaction::Shared::new(faults.clone());
    let machines = Machines {
        image: MetadataImage::new(config.clone()).into(),
        controller: Controller::new(config.clone(), events.clone(), rng.fork()),
        transactions: TxnCoordinator::new(config.clone(), events.clone(), shared),
        shares: ShareCoordinator::new(config.clone(), events.clone(), ()),
        groups: GroupCoordinator::new(
            config.clone(),
            events.clone(),
            group::Shared::new(rng.fork()),
        ),
        partitions: Vec::new(),
    };
    let environment = Environment::new(config, events, faults, None, rng.fork());
    (environment, machines)
}

/// Ends once the controller has a Raft log, and gives the directories back.
pub type Starting = LocalBoxFuture<'static, Result<Store, QuorumError>>;

/// The node can answer other controllers as soon as this returns.
pub fn start_quorum<B: Broker>(
    node: &B,
    (network, mut settings): (B::Network, ClusterSettings),
    endpoint: BrokerEndpoint,
    directories: Directories,
    mut rng: fastrand::Rng,
) -> Starting {
    let config = node.environment().config.clone();
    let status = status(&config, &settings, endpoint, &directories, &mut rng);
    if settings.controllers.is_empty() {
        let Replica { host, port, .. } = &status.replica;
        settings.controllers = vec![Route::new(host, (*port).into(), 0).address];
    }
    let request_timeout_ms = config.controller_quorum_request_timeout_ms.into();
    let peers = Peers::new(network, settings, config.node_id, request_timeout_ms);
    let timeout_ms = config.quorum_timeout_ms();
    let quorum = Quorum::new(status, peers, Applied::new(config), timeout_ms);
    assert!(node.node().quorum.set(quorum).is_ok(), "it starts once");
    Box::pin(run(node.clone(), directories, rng))
}

fn status(
    config: &Config,
    settings: &ClusterSettings,
    endpoint: BrokerEndpoint,
    directories: &Directories,
    rng: &mut fastrand::Rng,
) -> RaftStatusResponse {
    let new_key = ReplicaKey {
        node_id: config.node_id,
        raft_log_id: Uuid::random(rng),
    };
    let mut replica = Replica {
        key: directories.stored.as_ref().map_or(new_key, |it| it.key),
        directory_id: directories.store.metadata_directory_id(),
        listener: endpoint.name,
        host: endpoint.host,
        port: endpoint.port,
        is_founder: false,
    };
    let listed = settings.voters.get(&config.node_id);
    if let Some((host, port)) = listed.and_then(|it| it.rsplit_once(':')) {
        replica.host = host.trim_matches(['[', ']']).into();
        replica.port = port.parse().unwrap_or(replica.port);
    }
    let mut listed: Vec<Text> = match settings.voters.is_empty() {
        true => settings
            .controllers
            .iter()
            .map(|it| it.as_str().into())
            .collect(),
        false => settings
            .voters
            .keys()
            .map(|it| it.to_string().into())
            .collect(),
    };
    listed.sort();
    let stored_id = Some(directories.store.cluster_id.clone()).filter(|it| !it.is_empty());
    let given_id = config.cluster_id.as_deref().map(Text::from);
    RaftStatusResponse {
        cluster_id: stored_id.or(given_id).unwrap_or_default(),
        replica,
        listed,
        has_raft_log: directories.stored.is_some(),
        was_alone: directories.lone.is_some(),
        was_member: directories.was_member(),
        ..Default::default()
    }
}

async fn run<B: Broker>(
    node: B,
    mut directories: Directories,
    mut rng: fastrand::Rng,
) -> Result<Store, QuorumError> {
    let quorum = node.quorum().expect("it has been set");
    let (config, key) = (&node.environment().config, quorum.own.key);
    let is_new = directories.stored.is_none();
    let stored = match directories.stored.take() {
        Some(stored) => stored,
        None => {
            let stored = match founding::decide(quorum).await? {
                Decision::Found(cluster_id, replicas) => {
                    let id =
                        cluster_id.unwrap_or_else(|| Uuid::random(&mut rng).to_string().into());
                    tell_of_founding(&id, &replicas, directories.lone.is_some());
                    Stored::first(id, key, replicas, directories.first_checkpoint(config))
                }
                Decision::Join(cluster_id) => Stored::empty(cluster_id, key),
                Decision::Wait(_) => unreachable!("it has waited"),
            };
            directories.create(&stored, config)?;
            stored
        }
    };
    let _ = quorum.peers.cluster_id.set(stored.cluster_id.clone());
    let _ = node.environment().cluster_id.set(stored.cluster_id.clone());

    let (log, links) = ((stored, directories.file), Links(quorum.peers.clone()));
    let raft = Box::pin(raft::start(config, log, quorum.applied.clone(), links)).await;
    let raft = raft.map_err(|it| QuorumError::Stopped(it.to_string()))?;
    let _ = quorum.raft.set(raft.clone());
    let (store, bootstrap) = (directories.store, directories.bootstrap);
    node.spawn_as(ACTOR, follow_commits(node.clone(), raft.clone()));
    node.spawn_as(ACTOR, keep_files(node.clone(), store.metadata_log()));
    node.spawn_as(
        ACTOR,
        follow_leadership(node.clone(), raft.clone(), bootstrap, is_new),
    );
    node.spawn_as(ACTOR, replace_dead_leaders(node.clone(), raft.clone()));
    node.spawn_as(ACTOR, stay_a_replica(node.clone()));
    node.spawn_as(ACTOR, report_failure(node.clone(), raft));
    Ok(store)
}

fn tell_of_founding(cluster_id: &str, replicas: &[Replica], was_alone: bool) {
    let ids = Vec::from_iter(replicas.iter().map(|it| it.key.node_id));
    let origin = if was_alone {
        ", from the metadata of this lone broker"
    } else {
        ""
    };
    let line = format!("founds cluster {cluster_id} with the controllers {ids:?}{origin}");
    tracing::info!(actor = ACTOR, event = "quorum.founded", "{line}");
}

async fn report_failure(node: impl Broker, raft: raft::Raft) {
    let mut metrics = raft.metrics();
    while metrics.borrow_watched().running_state.is_ok() && metrics.changed().await.is_ok() {}
    let error = metrics.borrow_watched().running_state.clone().err();
    let error = error.filter(|it| *it != Fatal::Stopped);
    if let Some((quorum, error)) = node.quorum().zip(error) {
        quorum.fail(QuorumError::Stopped(error.to_string()));
    }
}

/// With no broker beside it, a controller waits for the others for ever.
pub fn run_alone(node: &impl Broker, starting: Starting) {
    let owner = node.clone();
    node.spawn(async move {
        match starting.await {
            // It holds the locks on the directories.
            Ok(_store) => std::future::pending().await,
            Err(error) => owner.quorum().expect("it has been started").fail(error),
        }
    });
}

/// For the broker in the same process. Returns the directories, and the addresses at which to look
/// for the active controller, the likeliest first.
pub async fn await_quorum(
    node: &impl Broker,
    starting: Starting,
) -> Result<(Store, Vec<String>), QuorumError> {
    let limit_ms = node.config().initial_broker_registration_timeout_ms;
    let started = async { Ok((starting.await?, await_leader(node).await)) };
    let started = unless_failed(node, node.within(limit_ms.into(), started));
    started.await?.ok_or(QuorumError::NoLeader)?
}

pub async fn unless_failed<T>(
    node: &impl Broker,
    work: impl Future<Output = T>,
) -> Result<T, QuorumError> {
    tokio::select! {
        biased;
        error = node.quorum().expect("it has been started").failure() => Err(error),
        output = work => Ok(output),
    }
}

async fn await_leader(node: &impl Broker) -> Vec<String> {
    let quorum = node.quorum().expect("it has been started");
    loop {
        if let Some(leader) = quorum.leader() {
            let known = [&leader, &quorum.own].map(|it| quorum.peers.address_of(it));
            let mut addresses = Vec::from(known);
            addresses.dedup();
            let listed = quorum.peers.settings.controllers.iter();
            let others = Vec::from_iter(listed.filter(|it| !addresses.contains(it)).cloned());
            return [addresses, others].concat();
        }
        // A new replica hears from its leader before it knows that leader's address.
        tokio::select! {
            biased;
            () = quorum.changed.notified() => {}
            () = node.sleep_ms(10) => {}
        }
    }
}

/// All that it has promised is on disk already, so this only keeps it from acting any further.
pub async fn stop_quorum(node: &impl Broker) {
    if let Some(raft) = node.quorum().and_then(|it| it.raft.get()) {
        node.within(STOP_LIMIT_MS, raft.shutdown()).await;
    }
}
