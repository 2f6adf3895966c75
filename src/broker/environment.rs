//! What start-up hands to a node.

use std::collections::VecDeque;
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use tokio::sync::{Notify, Semaphore};

use super::buckets::Buckets;
use super::fetch_sessions::FetchSessions;
use super::share_sessions::ShareSessions;
use crate::config::Config;
use crate::controller::Controller;
use crate::coordinator::group::GroupCoordinator;
use crate::coordinator::share::ShareCoordinator;
use crate::coordinator::transaction::TxnCoordinator;
use crate::events::Events;
use crate::faults::Faults;
use crate::metadata::MetadataImage;
use crate::partition::Partition;
use crate::storage::{Store, SyncJob};
use crate::types::{PartitionId, Reply, Text};

/// What lasts as long as the broker and belongs to no actor.
pub struct Environment {
    pub config: Arc<Config>,
    pub(super) cluster_id: OnceLock<Text>,
    pub events: Events,
    pub faults: Arc<Faults>,
    /// `None` for a controller of a quorum, which has no partitions.
    pub(super) store: Option<Arc<Store>>,
    /// By log directory.
    pub(super) syncs: Vec<DirectorySyncs>,
    /// A log has stored a producer snapshot.
    pub(super) checkpoint_wanted: Notify,
    pub publishing: Mutex<PublishQueue>,
    pub fetch_sessions: Mutex<FetchSessions>,
    pub(super) share_sessions: Mutex<ShareSessions>,
    pub(super) quotas: Mutex<Buckets>,
}

impl Environment {
    pub(super) fn new(
        config: Arc<Config>,
        events: Events,
        faults: Arc<Faults>,
        store: Option<Arc<Store>>,
        rng: fastrand::Rng,
    ) -> Self {
        let session_slots = config.max_incremental_fetch_session_cache_slots as usize;
        Self {
            cluster_id: (store.as_ref())
                .map_or_else(OnceLock::new, |it| it.cluster_id.clone().into()),
            syncs: Vec::from_iter(
                (0..store.as_ref().map_or(0, |it| it.directory_count()))
                    .map(|_| DirectorySyncs::default()),
            ),
            checkpoint_wanted: Notify::new(),
            publishing: Mutex::default(),
            fetch_sessions: FetchSessions::new(session_slots, rng).into(),
            share_sessions: Mutex::default(),
            quotas: Mutex::default(),
            config,
            events,
            faults,
            store,
        }
    }

    /// Empty for a controller that has yet to find its quorum.
    pub fn cluster_id(&self) -> Text {
        self.cluster_id.get().cloned().unwrap_or_default()
    }

    /// Of the log directories, and the metadata log's if that is another.
    pub fn directory_count(&self) -> usize {
        self.syncs.len()
    }

    pub fn store(&self) -> &Arc<Store> {
        (self.store.as_ref()).expect("a controller's listener serves no API that reads logs")
    }
}

/// The state machines as start-up recovers them, before anything drives them.
pub struct Machines {
    pub image: Arc<MetadataImage>,
    pub controller: Controller,
    pub transactions: TxnCoordinator,
    pub groups: GroupCoordinator,
    pub shares: ShareCoordinator,
    pub partitions: Vec<Partition>,
}

/// What waits for one disk.
pub(super) struct DirectorySyncs {
    pub shared: Mutex<SyncQueue>,
    /// For the syncs of the logs' own files.
    pub turns: Semaphore,
}

impl Default for DirectorySyncs {
    fn default() -> Self {
        /// A disk gains little from more than this at once.
        const TURNS: usize = 16;
        Self {
            shared: Mutex::default(),
            turns: Semaphore::new(TURNS),
        }
    }
}

/// The syncs that wait to share one of the journal.
#[derive(Default)]
pub struct SyncQueue {
    pub(super) jobs: VecDeque<(PartitionId, SyncJob)>,
    pub(super) is_being_served: bool,
}

/// The image that is being published, if any, and at most one that follows it.
#[derive(Default)]
pub struct PublishQueue(pub(super) VecDeque<Publication>);

pub(super) struct Publication {
    pub image: Arc<MetadataImage>,
    pub needs_snapshot: bool,
    pub waiters: Vec<Reply<()>>,
}
