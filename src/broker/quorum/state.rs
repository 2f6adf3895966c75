//! What a controller keeps for its dealings with its quorum, and with the brokers that follow it.

use std::cell::{Cell, OnceCell, RefCell};
use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::rc::Rc;
use std::sync::Arc;

use openraft::async_runtime::WatchReceiver;
use tokio::sync::mpsc::UnboundedSender;
use tokio::sync::{Mutex, Notify};
use tokio_util::sync::CancellationToken;

use super::error::QuorumError;
use super::peers::Peers;
use crate::broker::cluster::Network;
use crate::protocol::messages::raft::{RaftStatusResponse, Replica};
use crate::raft::{self, Applied, Instant, Membership, Metrics, Raft};
use crate::record::Batch;
use crate::types::{Answer, ApiResult, ErrorCode, LeaderEpoch, Offset, Reply, Timestamp};

/// As in Kafka, an observer that has been silent for this long is forgotten.
pub(super) const OBSERVER_TIMEOUT_MS: i64 = 300_000;
const FETCHERS_MAX: usize = 4096;

pub struct Quorum<N: Network> {
    pub own: Replica,
    pub applied: Rc<Applied>,
    pub(super) peers: Rc<Peers<N>>,
    /// What it tells others until it has a Raft log.
    status: RaftStatusResponse,
    timeout_ms: i64,
    pub(super) raft: OnceCell<Raft>,
    /// Set while this is the active controller.
    active: RefCell<Option<Active>>,
    /// When a leader last called. `None` once that leader is known to be gone.
    pub(super) heard_at: Cell<Option<Instant>>,
    /// Tells of a change to either of those two, or to `is_to_name_voters`.
    pub changed: Notify,
    /// By connection.
    pub(super) callers: RefCell<BTreeMap<SocketAddr, Caller>>,
    pub(super) leader_disconnected: Notify,
    /// By broker id: how far it has fetched, and when.
    pub(super) fetchers: RefCell<BTreeMap<i32, (Offset, Timestamp)>>,
    /// An administrator has asked for `kraft.version` 1.
    pub(super) is_to_name_voters: Cell<bool>,
    /// Held while the replicas change.
    pub(super) changing: Arc<Mutex<()>>,
    failure: RefCell<Option<QuorumError>>,
    has_failed: CancellationToken,
}

pub(super) struct Active {
    pub epoch: LeaderEpoch,
    pub writes: UnboundedSender<(Batch, Reply<()>)>,
}

/// One whose death would be news.
#[derive(Clone, Copy)]
pub enum Caller {
    Broker(i32),
    Leader,
}

impl<N: Network> Quorum<N> {
    pub(super) fn new(
        status: RaftStatusResponse,
        peers: Peers<N>,
        applied: Applied,
        timeout_ms: i64,
    ) -> Self {
        Self {
            own: status.replica.clone(),
            applied: applied.into(),
            peers: peers.into(),
            status,
            timeout_ms,
            raft: OnceCell::new(),
            active: RefCell::default(),
            heard_at: Cell::default(),
            changed: Notify::new(),
            callers: RefCell::default(),
            leader_disconnected: Notify::new(),
            fetchers: RefCell::default(),
            is_to_name_voters: Cell::default(),
            changing: Arc::default(),
            failure: RefCell::default(),
            has_failed: CancellationToken::new(),
        }
    }

    pub fn status(&self) -> RaftStatusResponse {
        let Some(raft) = self.raft.get() else {
            return self.status.clone();
        };
        RaftStatusResponse {
            cluster_id: self.peers.cluster_id(),
            has_raft_log: true,
            is_leader: raft.is_leader(),
            ..self.status.clone()
        }
    }

    pub(super) fn raft(&self) -> ApiResult<&Raft> {
        let reason = "this controller has yet to find its quorum";
        (self.raft.get()).ok_or_else(|| ErrorCode::NOT_LEADER_OR_FOLLOWER.because(reason))
    }

    pub(super) fn metrics<T>(&self, read: impl FnOnce(&Metrics) -> T) -> Option<T> {
        Some(read(&self.raft.get()?.metrics().borrow_watched()))
    }

    /// As far as this controller's log goes, committed or not.
    pub(super) fn membership(&self) -> Membership {
        let stored = self.metrics(|it| it.membership_config.membership().clone());
        stored.unwrap_or_default()
    }

    /// In order of node id, each once also while it is being replaced.
    pub fn voters(&self) -> Vec<Replica> {
        let membership = self.membership();
        let keys = membership.get_joint_config().last().into_iter().flatten();
        keys.filter_map(|it| membership.get_node(it).cloned())
            .collect()
    }

    /// Meanwhile it takes a majority of the old voters, and one of the new.
    pub fn is_changing_voters(&self) -> bool {
        self.membership().get_joint_config().len() > 1
    }

    pub fn epoch(&self) -> LeaderEpoch {
        let term = LeaderEpoch(self.metrics(|it| it.current_term).unwrap_or(0));
        self.active_epoch().unwrap_or(term)
    }

    /// `None` unless this is the active controller.
    pub fn active_epoch(&self) -> Option<LeaderEpoch> {
        self.active.borrow().as_ref().map(|it| it.epoch)
    }

    pub(super) fn set_active(&self, active: Option<Active>) {
        self.active.replace(active);
        self.changed.notify_waiters();
    }

    pub(super) fn hears_leader(&self) -> bool {
        (self.heard_at.get()).is_some_and(|it| raft::elapsed_ms(it) < self.timeout_ms)
    }

    /// The controller that is active, or is about to be.
    pub fn leader(&self) -> Option<Replica> {
        if self.active_epoch().is_some() {
            return Some(self.own.clone());
        }
        let leader = self.metrics(|it| it.membership_config.get_node(&it.current_leader?).cloned());
        leader?.filter(|it| it.key != self.own.key && self.hears_leader())
    }

    /// The answer comes once the quorum has committed the batch, or never will under this leader.
    pub fn write(&self, epoch: LeaderEpoch, batch: Batch) -> Answer<()> {
        let (reply, answer) = Reply::channel(ErrorCode::NOT_LEADER_OR_FOLLOWER);
        if let Some(active) = self.active.borrow().as_ref().filter(|it| it.epoch == epoch) {
            let _ = active.writes.send((batch, reply));
        }
        answer
    }

    /// The connection's end will start a check of whether `caller` has died.
    pub fn note_caller(&self, connection: SocketAddr, caller: Caller) {
        self.callers.borrow_mut().insert(connection, caller);
    }

    pub fn note_fetch(&self, broker_id: i32, offset: Offset, now: Timestamp) {
        let mut fetchers = self.fetchers.borrow_mut();
        if !fetchers.contains_key(&broker_id) {
            fetchers.retain(|_, (_, time)| now - *time < OBSERVER_TIMEOUT_MS);
            if fetchers.len() >= FETCHERS_MAX {
                return;
            }
        }
        fetchers.insert(broker_id, (offset, now));
    }

    pub fn fail(&self, error: QuorumError) {
        self.failure.borrow_mut().get_or_insert(error);
        self.has_failed.cancel();
    }

    /// Ends if the controller cannot go on, and its process must stop.
    pub async fn failure(&self) -> QuorumError {
        self.has_failed.cancelled().await;
        match self.failure.take() {
            Some(error) => error,
            None => std::future::pending().await,
        }
    }
}
