//! Start-up is replay: the metadata log first, then every partition, then the coordinators' logs.

use std::panic::resume_unwind;
use std::sync::Arc;
use std::{io, thread};

use super::cluster::ClusterError;
use super::environment::{Environment, Machines};
use super::metadata_recovery::{self, MetadataLogError};
use crate::config::{Config, ConfigError};
use crate::controller::{Controller, MetadataShard};
use crate::coordinator::group::{self, GroupCoordinator};
use crate::coordinator::runtime::{LoadError, Shard, ShardId, load};
use crate::coordinator::share::ShareCoordinator;
use crate::coordinator::transaction::{self, TxnCoordinator};
use crate::events::Events;
use crate::faults::{Faults, SettingError};
use crate::metadata::MetadataImage;
use crate::partition::{Assignment, Partition};
use crate::storage::{Disk, Log, Loss, OpenError, StorageError, Store};
use crate::types::{Timestamp, internal};

/// Opening a log is mostly system calls, and after a crash a sync, so threads pay where there are many.
const LOGS_PER_THREAD_MIN: usize = 256;
const THREADS_MAX: usize = 8;

#[derive(Debug, thiserror::Error)]
pub enum RecoveryError {
    #[error(transparent)]
    FaultRules(#[from] SettingError),
    #[error(transparent)]
    Directory(#[from] OpenError),
    #[error("the metadata log cannot be served: {0}")]
    MetadataLog(#[from] MetadataLogError),
    #[error(transparent)]
    DynamicSettings(#[from] ConfigError),
    #[error("log.dirs: {0}")]
    Loss(#[from] Loss),
    #[error("log.dirs: {0}")]
    Storage(#[from] StorageError),
    #[error(transparent)]
    Cluster(#[from] ClusterError),
    #[error("cannot start a thread: {0}")]
    Thread(io::Error),
}

/// For a lone broker.
pub fn recover(
    config: Arc<Config>,
    disk: Arc<Disk>,
    events: Events,
    mut rng: fastrand::Rng,
    now: Timestamp,
) -> Result<(Environment, Machines), RecoveryError> {
    let faults = Arc::new(Faults::new(&config)?);
    let (config, store, controller, metadata_log) =
        recover_metadata(config, disk, &events, &mut rng, now)?;
    let image = controller.image();
    store.take_over()?;
    report_strays(&store, &image)?;

    let controller = Controller::start(controller, events.clone(), now);
    let parts = (config, store, events, faults);
    let (environment, mut machines) = open_machines(parts, image, controller, rng, now)?;
    machines.partitions.push(metadata_log);
    Ok((environment, machines))
}

/// Opens a lone broker's directories and its metadata log. The settings are with those that the log holds.
pub(super) fn recover_metadata(
    config: Arc<Config>,
    disk: Arc<Disk>,
    events: &Events,
    rng: &mut fastrand::Rng,
    now: Timestamp,
) -> Result<(Arc<Config>, Arc<Store>, MetadataShard, Partition), RecoveryError> {
    let mut store = Store::open(disk, &config, rng.fork())?;

    let mut controller = MetadataShard::empty(config.clone(), rng.fork());
    let replayed = metadata_recovery::read(&mut controller, &store, now)?;
    let image = controller.image();
    let config = with_dynamic_settings(&config, &image)?;
    let expected =
        metadata_recovery::expected_partitions(&replayed, &image, &store, config.node_id)?;
    store.check_for_loss(&expected)?;

    // Up to here a refusal has left the directories as they were.
    store.format(&config)?;
    let store = Arc::new(store);
    let open = |it| Partition::open(it, &store, config.clone(), events.clone(), now);
    let metadata_log = metadata_recovery::open(replayed, &image, &store, config.node_id, open)?;
    Ok((config, store, controller, metadata_log))
}

/// Opens this node's replicas, and loads the coordinators of those that it leads.
pub(super) fn open_machines(
    (config, store, events, faults): (Arc<Config>, Arc<Store>, Events, Arc<Faults>),
    image: Arc<MetadataImage>,
    controller: Controller,
    mut rng: fastrand::Rng,
    now: Timestamp,
) -> Result<(Environment, Machines), RecoveryError> {
    store.hold_reserves(config.disk_reserve_bytes as u64);
    let open = |it| Partition::open(it, &store, config.clone(), events.clone(), now);
    let assignments = (image.topics()).flat_map(|it| Assignment::all_of(it, config.node_id));
    let partitions = open_all(assignments.collect(), open)?;
    let offline = partitions.iter().filter(|it| it.log().is_err());
    store.discard_backlog(&Vec::from_iter(offline.map(Partition::id)))?;
    store.checkpoint()?;
    record_start(&store, &image)?;
    store.end_accepting_loss()?;

    let shared = transaction::Shared::new(faults.clone());
    let mut transactions = TxnCoordinator::new(config.clone(), events.clone(), shared);
    transactions.load_all(image.clone(), now, load_from(&partitions, now));
    let shared = group::Shared::new(rng.fork());
    let mut groups = GroupCoordinator::new(config.clone(), events.clone(), shared);
    groups.load_all(image.clone(), now, load_from(&partitions, now));
    let mut shares = ShareCoordinator::new(config.clone(), events.clone(), ());
    shares.load_all(image.clone(), now, load_from(&partitions, now));

    let environment = Environment::new(config, events, faults, Some(store), rng.fork());
    let machines = Machines {
        image,
        controller,
        transactions,
        groups,
        shares,
        partitions,
    };
    Ok((environment, machines))
}

/// A full disk is no reason to refuse where there are topics, since deleting one would free it.
fn record_start(store: &Store, image: &MetadataImage) -> Result<(), StorageError> {
    match store.record_start() {
        Err(error) if error.is_shortage() && image.topics().next().is_some() => {
            tracing::warn!(actor = "storage", event = "storage.failed", "{error}");
            Ok(())
        }
        recorded => recorded,
    }
}

pub(super) fn with_dynamic_settings(
    config: &Config,
    image: &MetadataImage,
) -> Result<Arc<Config>, ConfigError> {
    let (config, warnings) = config.with_dynamic(image.broker_settings())?;
    for warning in warnings {
        tracing::warn!(actor = "broker", event = "config.warning", "{warning}");
    }
    Ok(Arc::new(config))
}

fn open_all(
    assignments: Vec<Assignment>,
    open: impl Fn(Assignment) -> Partition + Sync,
) -> Result<Vec<Partition>, RecoveryError> {
    let share = (assignments.len().div_ceil(THREADS_MAX)).max(LOGS_PER_THREAD_MIN);
    let open_share = |share: &[Assignment]| Vec::from_iter(share.iter().cloned().map(&open));
    let (first, others) = assignments.split_at(share.min(assignments.len()));
    thread::scope(|scope| {
        let spawn = |share| thread::Builder::new().spawn_scoped(scope, move || open_share(share));
        let threads: Result<Vec<_>, _> = others.chunks(share).map(spawn).collect();
        let threads = threads.map_err(RecoveryError::Thread)?;
        let mut partitions = open_share(first);
        for thread in threads {
            partitions.extend(thread.join().unwrap_or_else(|it| resume_unwind(it)));
        }
        Ok(partitions)
    })
}

fn load_from<S: Shard>(
    partitions: &[Partition],
    now: Timestamp,
) -> impl Fn(ShardId, S) -> Result<S, LoadError> {
    move |id, shard| {
        let partition = partitions.iter().find(|it| it.id() == id.partition);
        load(
            shard,
            partition
                .expect("every partition is open")
                .log()
                .map(Log::cursors),
            now,
        )
    }
}

fn report_strays(store: &Store, image: &MetadataImage) -> Result<(), StorageError> {
    for partition in store.partitions() {
        if &*partition.topic != internal::METADATA && image.partition_id(&partition).is_none() {
            let path = store.set_aside_if_unidentified(&partition)?;
            tracing::warn!(
                actor = "storage",
                event = "log.stray",
                "the directory {} belongs to no topic, and may be removed",
                path.display(),
            );
        }
    }
    Ok(())
}
