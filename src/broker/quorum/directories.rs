//! What a controller finds in its directories as it starts.

use std::sync::Arc;

use super::error::QuorumError;
use crate::broker::cluster::ClusterError;
use crate::broker::recovery::{RecoveryError, recover_metadata};
use crate::config::Config;
use crate::events::Events;
use crate::metadata::{MetadataImage, Record, Replay, SnapshotId};
use crate::raft::{Checkpoint, Stored};
use crate::storage::{Disk, RaftFile, Store};
use crate::types::{Offset, Timestamp, internal};

pub struct Directories {
    pub(super) store: Store,
    pub(super) file: RaftFile,
    /// `None` until it has founded a quorum, or has found one.
    pub(super) stored: Option<Stored>,
    /// A lone broker's metadata, with which a new quorum would start.
    pub(super) lone: Option<Checkpoint>,
    /// The first records, if Kafka's format tool has chosen them.
    pub(super) bootstrap: Vec<Record>,
    /// If not, the directories are the controller's alone.
    pub(super) has_broker: bool,
}

impl Directories {
    /// `config` is the process's.
    pub fn open(
        config: &Arc<Config>,
        disk: Arc<Disk>,
        rng: &mut fastrand::Rng,
        now: Timestamp,
    ) -> Result<Self, RecoveryError> {
        let mut store = Store::open(disk.clone(), config, rng.fork())?;
        let mut lone = None;
        if !store.was_member() && (store.was_alone() || store.metadata_log().has_records()?) {
            if !config.is_broker() {
                return Err(ClusterError::from(QuorumError::LoneWithoutBroker).into());
            }
            // With every check of a lone start, since nobody else has this metadata.
            drop(store);
            let alone = Arc::new(config.of_lone_broker());
            let (.., shard, _) =
                recover_metadata(alone, disk.clone(), &Events::default(), rng, now)?;
            lone = Some(Checkpoint::of(&shard.image(), now));
            store = Store::open(disk, config, rng.fork())?;
        }
        Ok(Self::read(config, store, lone).map_err(ClusterError::from)?)
    }

    fn read(
        config: &Arc<Config>,
        store: Store,
        lone: Option<Checkpoint>,
    ) -> Result<Self, QuorumError> {
        let mut file = store.raft_file();
        let stored = Stored::recover(&mut file)?;
        if let Some(Stored {
            cluster_id, key, ..
        }) = &stored
            && (cluster_id, key.node_id) != (&store.cluster_id, config.node_id)
        {
            let (node_id, cluster_id) = (key.node_id, cluster_id.clone());
            return Err(QuorumError::ForeignLog {
                node_id,
                cluster_id,
            });
        }
        Ok(Self {
            bootstrap: read_bootstrap(config, &store)?,
            has_broker: config.is_broker(),
            store,
            file,
            stored,
            lone,
        })
    }

    /// Whether a new quorum here would be the end of an old one's data.
    pub(super) fn was_member(&self) -> bool {
        let mut partitions = self.store.partitions().into_iter();
        self.store.was_member()
            || self.lone.is_none() && partitions.any(|it| &*it.topic != internal::METADATA)
    }

    /// What the first voter of a new quorum starts with.
    pub(super) fn first_checkpoint(&self, config: &Arc<Config>) -> Checkpoint {
        let empty = || Checkpoint::of(&MetadataImage::new(config.clone()), Timestamp(0));
        self.lone.clone().unwrap_or_else(empty)
    }

    /// Makes `stored` this controller's Raft log. A crash before its end leaves it with none.
    pub(super) fn create(&mut self, stored: &Stored, config: &Config) -> Result<(), QuorumError> {
        self.store.cluster_id = stored.cluster_id.clone();
        match self.has_broker {
            true => self.store.format_metadata_directory(config)?,
            false => self.store.format(config)?,
        }
        self.file.replace(&stored.first_frame())?;
        if !self.has_broker {
            self.store.record_start()?;
        }
        Ok(())
    }
}

fn read_bootstrap(config: &Arc<Config>, store: &Store) -> Result<Vec<Record>, QuorumError> {
    let files = store.metadata_log();
    let is_first =
        |name: &str| SnapshotId::from_file_name(name).is_some_and(|it| it.end_offset == Offset(0));
    let mut replay = Replay::new(config.clone());
    if !files.has_records()? {
        let first = files.newest_snapshot()?.filter(|(name, _)| is_first(name));
        for bytes in [first.map(|(_, bytes)| bytes), files.bootstrap_checkpoint()?] {
            if let Some(bytes) = bytes.filter(|_| replay.needs_bootstrap()) {
                (replay.bootstrap_checkpoint(bytes)).map_err(QuorumError::Bootstrap)?;
            }
        }
    }
    Ok(replay.into_bootstrap())
}
