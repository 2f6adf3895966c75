//! What a registered broker keeps for its dealings with other nodes.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use tokio::sync::Mutex;
use tokio_util::sync::CancellationToken;

use super::connection::{ActiveController, NodeConnection};
use super::error::ClusterError;
use super::network::{Network, Peer};
use super::pool::Pools;
use super::queue::{Queue, Queues};
use crate::config::ClusterSettings;
use crate::partition::{Assignment, IsrProposal};
use crate::protocol::messages::add_partitions_to_txn::AddPartitionsToTxnTransaction;
use crate::types::{ErrorCode, Marker, Offset, PartitionId, Reply, TopicPartition, Uuid};

pub struct Member<N: Network> {
    pub settings: ClusterSettings,
    pub broker_epoch: i64,
    pub(super) network: N,
    pub(super) controller: Rc<ActiveController>,
    /// How far the metadata log has been read. The image may be older if nothing has changed since.
    pub(super) metadata_offset: Cell<Offset>,
    /// For clients' requests, which must not hold up heartbeats or changes of the ISR.
    pub(super) forwarding: Mutex<NodeConnection<N>>,
    pub(super) isr_proposals: Queue<(PartitionId, IsrProposal)>,
    pub(super) directories: Queue<(PartitionId, Uuid)>,
    /// By leader: a partition to fetch from it, or with `None` to fetch no longer.
    pub(super) fetchers: Queues<(PartitionId, Option<Assignment>)>,
    pub(super) markers: Queues<RemoteMarker>,
    pub(super) verifications: Queues<RemoteVerification>,
    pub(super) pools: Pools<N>,
    pub(super) wants_shutdown: CancellationToken,
    /// The controller has let it go, or it cannot go on. No fetcher runs after this.
    pub(super) has_left: CancellationToken,
    failure: RefCell<Option<ClusterError>>,
}

/// The answer has a code for each partition, in order.
pub(super) struct RemoteMarker {
    pub marker: Marker,
    pub partitions: Vec<TopicPartition>,
    pub reply: Reply<Vec<ErrorCode>>,
}

/// The same.
pub(super) struct RemoteVerification {
    pub transaction: AddPartitionsToTxnTransaction,
    pub partitions: Vec<TopicPartition>,
    pub reply: Reply<Vec<ErrorCode>>,
}

impl<N: Network> Member<N> {
    pub(super) fn new(
        settings: ClusterSettings,
        broker_epoch: i64,
        network: N,
        controller: Rc<ActiveController>,
    ) -> Self {
        Self {
            forwarding: NodeConnection::new(&network, Peer::Controller).into(),
            settings,
            broker_epoch,
            network,
            controller,
            metadata_offset: Cell::new(Offset::NONE),
            isr_proposals: Queue::default(),
            directories: Queue::default(),
            fetchers: Queues::default(),
            markers: Queues::default(),
            verifications: Queues::default(),
            pools: Pools::new(),
            wants_shutdown: CancellationToken::new(),
            has_left: CancellationToken::new(),
            failure: RefCell::default(),
        }
    }

    pub(super) fn connection(&self, peer: Peer) -> NodeConnection<N> {
        NodeConnection::new(&self.network, peer)
    }

    pub fn leave(&self) {
        self.has_left.cancel();
    }

    pub(super) fn fail(&self, error: ClusterError) {
        self.failure.borrow_mut().get_or_insert(error);
        self.has_left.cancel();
    }

    /// Ends if the broker cannot stay in its cluster, and must stop.
    pub async fn failure(&self) -> ClusterError {
        self.has_left.cancelled().await;
        match self.failure.take() {
            Some(error) => error,
            None => std::future::pending().await,
        }
    }
}
