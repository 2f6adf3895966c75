//! Calls the other controllers, also for openraft.

use std::cell::{OnceCell, RefCell};
use std::collections::BTreeMap;
use std::rc::Rc;

use openraft::errors::{RPCError, ReplicationClosed, StreamingError, Unreachable};
use openraft::network::RPCOption;
use openraft::raft::{
    AppendEntriesRequest, AppendEntriesResponse, SnapshotResponse, TransferLeaderRequest,
    TransferLeaderResponse, VoteRequest, VoteResponse,
};
use openraft::{RaftNetworkFactory, RaftNetworkV2};

use crate::broker::cluster::{Network, NodeConnection, Outage, Peer, Route};
use crate::config::ClusterSettings;
use crate::network::ClientError;
use crate::protocol::messages::raft::{
    RaftAppendRequest, RaftSnapshotRequest, RaftStatusRequest, RaftStatusResponse,
    RaftTransferRequest, RaftVoteRequest, Replica, ReplicaKey, Target,
};
use crate::protocol::{Request, Wire};
use crate::raft::{self, Checkpoint, Snapshot, Types, Vote, codec};
use crate::types::{ErrorCode, Text, Timestamp};

pub(super) const ACTOR: &str = "quorum";
/// Nodes that are started together do not listen at the same moment.
pub(super) const QUIET_MS: i64 = 1000;
/// A request is given more time by its size, for a link that is as slow as this.
const BYTES_PER_MS_MIN: usize = 1000;

pub struct Peers<N: Network> {
    pub network: N,
    pub settings: ClusterSettings,
    pub cluster_id: OnceCell<Text>,
    node_id: i32,
    request_timeout_ms: i64,
    /// By address.
    idle: RefCell<BTreeMap<String, Vec<NodeConnection<N>>>>,
    /// By node id, with the time of the first failure.
    outages: RefCell<BTreeMap<i32, (Timestamp, Outage)>>,
}

impl<N: Network> Peers<N> {
    pub fn new(network: N, settings: ClusterSettings, node_id: i32, timeout_ms: i64) -> Self {
        Self {
            network,
            settings,
            cluster_id: OnceCell::new(),
            node_id,
            request_timeout_ms: timeout_ms,
            idle: RefCell::default(),
            outages: RefCell::default(),
        }
    }

    pub fn cluster_id(&self) -> Text {
        self.cluster_id.get().cloned().unwrap_or_default()
    }

    /// The settings come first, so that an operator can move voters while they have no majority.
    pub fn address_of(&self, replica: &Replica) -> String {
        let configured = self.settings.voters.get(&replica.key.node_id).cloned();
        configured.unwrap_or_else(|| Route::new(&replica.host, replica.port.into(), 0).address)
    }

    /// Any of these requests may be sent twice. It is given `extra_ms` beyond the usual time.
    pub async fn call<R: Request>(
        &self,
        address: &str,
        request: &R,
        extra_ms: i64,
    ) -> Result<R::Response, ClientError> {
        let (route, limit_ms) = (Route::to(address), self.request_timeout_ms + extra_ms);
        let mut kept = self.idle.borrow_mut().get_mut(address).and_then(Vec::pop);
        loop {
            let (is_new, gives_up_at) = (kept.is_none(), self.network.now() + limit_ms);
            let new = || NodeConnection::new(&self.network, Peer::Controller);
            let mut connection = kept.take().unwrap_or_else(new);
            let response = connection.send(&route, request, 0..=0, limit_ms).await;
            let mut idle = self.idle.borrow_mut();
            if response.is_ok() {
                idle.entry(address.into()).or_default().push(connection);
                return response;
            }
            // They may all lead to a process that has since been replaced.
            idle.remove(address);
            if is_new || self.network.now() >= gives_up_at {
                return response;
            }
        }
    }

    pub async fn status_at(&self, address: &str) -> Result<RaftStatusResponse, ClientError> {
        let node_id = self.node_id;
        checked::<RaftStatusRequest>(self.call(address, &RaftStatusRequest { node_id }, 0).await)
    }

    /// Whether that very replica runs, and not another of its node id.
    pub async fn answers(&self, replica: &Replica) -> bool {
        let status = self.status_at(&self.address_of(replica)).await;
        status.is_ok_and(|it| it.replica.key == replica.key)
    }

    fn tell(&self, node_id: i32, problem: Option<&ClientError>) {
        let (mut outages, now) = (self.outages.borrow_mut(), self.network.now());
        let work = || format!("reach controller {node_id}");
        match problem {
            None => (outages.remove(&node_id).iter_mut()).for_each(|it| it.1.end(ACTOR, &work())),
            Some(problem) => {
                let (since, outage) = outages.entry(node_id).or_insert((now, Outage::default()));
                if now - *since >= QUIET_MS {
                    outage.begin(ACTOR, &work(), problem);
                }
            }
        }
    }
}

fn checked<R: Request>(
    response: Result<R::Response, ClientError>,
) -> Result<R::Response, ClientError> {
    let response = response?;
    match response.any_error() {
        None | Some(ErrorCode::NONE) => Ok(response),
        Some(code) => Err(ClientError::Refused(R::KEY, code)),
    }
}

pub(super) struct Links<N: Network>(pub Rc<Peers<N>>);

impl<N: Network> RaftNetworkFactory<Types> for Links<N> {
    type Network = Link<N>;

    async fn new_client(&mut self, key: ReplicaKey, replica: &Replica) -> Link<N> {
        let cluster_id = self.0.cluster_id();
        Link {
            peers: self.0.clone(),
            address: self.0.address_of(replica),
            target: Target { cluster_id, key },
        }
    }
}

pub(super) struct Link<N: Network> {
    peers: Rc<Peers<N>>,
    address: String,
    target: Target,
}

fn unreachable(error: impl ToString) -> Unreachable<Types> {
    Unreachable::from_string(error)
}

impl<N: Network> Link<N> {
    /// It runs in a task of its own. openraft gives a heartbeat less time than TLS and SASL may
    /// need, and a connection that it cancelled half-way would never be opened.
    async fn call<R: Request + 'static>(
        &self,
        request: R,
        size_bytes: usize,
    ) -> Result<R::Response, Unreachable<Types>> {
        let (peers, address) = (self.peers.clone(), self.address.clone());
        let (node_id, extra_ms) = (self.target.key.node_id, size_bytes / BYTES_PER_MS_MIN);
        let called = raft::spawn(async move {
            let response = checked::<R>(peers.call(&address, &request, extra_ms as i64).await);
            peers.tell(node_id, response.as_ref().err());
            response
        });
        called.await.map_err(unreachable)?.map_err(unreachable)
    }

    async fn ask_for_vote(
        &self,
        request: VoteRequest<Types>,
        is_pre_vote: bool,
    ) -> Result<VoteResponse<Types>, RPCError<Types>> {
        let request = RaftVoteRequest {
            target: self.target.clone(),
            vote: codec::write_vote(&request.vote),
            last_id: codec::write_id(request.last_log_id),
            is_pre_vote,
            is_transfer: request.leadership_transfer,
        };
        let response = self.call(request, 0).await?;
        Ok(VoteResponse {
            vote: codec::read_vote(&response.vote).map_err(unreachable)?,
            vote_granted: response.is_granted,
            last_log_id: codec::read_id(&response.last_id).map_err(unreachable)?,
        })
    }
}

impl<N: Network> RaftNetworkV2<Types> for Link<N> {
    type SnapshotData = Checkpoint;

    async fn append_entries(
        &mut self,
        request: AppendEntriesRequest<Types>,
        _: RPCOption,
    ) -> Result<AppendEntriesResponse<Types>, RPCError<Types>> {
        let entries = Vec::from_iter(request.entries.iter().map(codec::write_entry));
        let size_bytes = entries.iter().map(|it| it.batch.len()).sum();
        let sent = RaftAppendRequest {
            target: self.target.clone(),
            vote: codec::write_vote(&request.vote),
            previous_id: codec::write_id(request.prev_log_id),
            committed_id: codec::write_id(request.leader_commit),
            entries,
        };
        let response = self.call(sent, size_bytes).await?;
        Ok(match codec::read_vote(&response.higher_vote) {
            Ok(vote) => AppendEntriesResponse::HigherVote(vote),
            Err(_) if response.has_conflict => AppendEntriesResponse::Conflict,
            Err(_) => AppendEntriesResponse::Success,
        })
    }

    async fn vote(
        &mut self,
        request: VoteRequest<Types>,
        _: RPCOption,
    ) -> Result<VoteResponse<Types>, RPCError<Types>> {
        self.ask_for_vote(request, false).await
    }

    async fn pre_vote(
        &mut self,
        request: VoteRequest<Types>,
        _: RPCOption,
    ) -> Result<VoteResponse<Types>, RPCError<Types>> {
        self.ask_for_vote(request, true).await
    }

    async fn full_snapshot(
        &mut self,
        vote: Vote,
        snapshot: Snapshot,
        cancel: impl Future<Output = ReplicationClosed> + 'static,
        _: RPCOption,
    ) -> Result<SnapshotResponse<Types>, StreamingError<Types>> {
        let request = RaftSnapshotRequest {
            target: self.target.clone(),
            vote: codec::write_vote(&vote),
            snapshot: codec::write_snapshot(&snapshot),
        };
        let response = tokio::select! {
            biased;
            closed = cancel => return Err(closed.into()),
            response = self.call(request, snapshot.snapshot.bytes.len()) => response?,
        };
        let vote = codec::read_vote(&response.vote).map_err(unreachable)?;
        Ok(SnapshotResponse::new(vote))
    }

    async fn transfer_leader(
        &mut self,
        request: TransferLeaderRequest<Types>,
        _: RPCOption,
    ) -> Result<TransferLeaderResponse<Types>, RPCError<Types>> {
        let request = RaftTransferRequest {
            target: self.target.clone(),
            vote: codec::write_vote(request.from_leader()),
            successor: *request.to_node_id(),
            last_id: codec::write_id(request.last_log_id().copied()),
        };
        self.call(request, 0).await?;
        Ok(Ok(()))
    }
}
