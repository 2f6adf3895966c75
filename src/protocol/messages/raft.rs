//! What Klamm's controllers send each other. Kafka has none of these APIs, since its controllers
//! pull their log where openraft's leader pushes it.

use std::cmp::Ordering;
use std::fmt;
use std::hash::{Hash, Hasher};

use bytes::Bytes;

use crate::protocol::{request, wire};
use crate::types::{ErrorCode, LeaderEpoch, Offset, Text, Uuid};

request!(RaftStatus: RaftStatusRequest => RaftStatusResponse, flexible since 0);
request!(RaftJoin: RaftJoinRequest => RaftJoinResponse, flexible since 0);
request!(RaftVote: RaftVoteRequest => RaftVoteResponse, flexible since 0);
request!(RaftAppend: RaftAppendRequest => RaftAppendResponse, flexible since 0);
request!(RaftSnapshot: RaftSnapshotRequest => RaftSnapshotResponse, flexible since 0);
request!(RaftTransfer: RaftTransferRequest => RaftTransferResponse, flexible since 0);

wire! {
    /// A controller that loses its Raft log comes back under another key, so no promise that it
    /// has forgotten still counts.
    pub struct ReplicaKey {
        node_id: i32 = -1,
        raft_log_id: Uuid,
    }

    pub struct Replica {
        key: ReplicaKey,
        directory_id: Uuid,
        listener: Text,
        host: Text,
        port: u16,
        /// It was there when the quorum was founded, so it is to be a voter.
        is_founder: bool,
    }

    pub struct Vote {
        term: i32 = -1,
        candidate: ReplicaKey,
        is_granted_by_majority: bool,
    }

    pub struct LogId {
        term: i32 = -1,
        index: i64 = -1,
    }

    pub struct Membership {
        /// Two while the voters change.
        voter_sets: Vec<Vec<ReplicaKey>>,
        /// The voters and the observers.
        replicas: Vec<Replica>,
    }

    /// It has a batch, or a membership, or neither.
    pub struct Entry {
        id: LogId,
        batch: Bytes,
        membership: Membership,
    }

    pub struct Snapshot {
        last_id: LogId,
        membership_id: LogId,
        membership: Membership,
        end_offset: Offset,
        epoch: LeaderEpoch,
        /// A `.checkpoint` file, or nothing at offset 0.
        checkpoint: Bytes,
    }

    /// The replica that a request is meant for.
    pub struct Target {
        cluster_id: Text,
        key: ReplicaKey,
    }

    pub struct RaftStatusRequest {
        node_id: i32,
    }

    pub struct RaftStatusResponse {
        error_code: ErrorCode,
        /// Empty if neither its directory nor its settings have one.
        cluster_id: Text,
        replica: Replica,
        /// The voters' ids in its settings, or else the bootstrap servers; in order.
        listed: Vec<Text>,
        has_raft_log: bool,
        /// It holds the metadata of a lone broker.
        was_alone: bool,
        /// It has been part of a cluster.
        was_member: bool,
        is_leader: bool,
    }

    pub struct RaftJoinRequest {
        cluster_id: Text,
        replica: Replica,
        wants_vote: bool,
    }

    pub struct RaftJoinResponse {
        error_code: ErrorCode,
        error_message: Option<Text>,
        /// With NOT_LEADER_OR_FOLLOWER, if one is known.
        leader: Replica,
    }

    pub struct RaftVoteRequest {
        target: Target,
        vote: Vote,
        last_id: LogId,
        is_pre_vote: bool,
        is_transfer: bool,
    }

    pub struct RaftVoteResponse {
        error_code: ErrorCode,
        vote: Vote,
        last_id: LogId,
        is_granted: bool,
    }

    pub struct RaftAppendRequest {
        target: Target,
        vote: Vote,
        previous_id: LogId,
        committed_id: LogId,
        entries: Vec<Entry>,
    }

    pub struct RaftAppendResponse {
        error_code: ErrorCode,
        /// The replica's log lacks `previous_id`.
        has_conflict: bool,
        /// Set if the sender no longer leads.
        higher_vote: Vote,
    }

    pub struct RaftSnapshotRequest {
        target: Target,
        vote: Vote,
        snapshot: Snapshot,
    }

    pub struct RaftSnapshotResponse {
        error_code: ErrorCode,
        vote: Vote,
    }

    pub struct RaftTransferRequest {
        target: Target,
        vote: Vote,
        successor: ReplicaKey,
        last_id: LogId,
    }

    pub struct RaftTransferResponse {
        error_code: ErrorCode,
    }
}

impl Copy for ReplicaKey {}
impl Eq for ReplicaKey {}
impl Eq for Replica {}

impl Ord for ReplicaKey {
    fn cmp(&self, other: &Self) -> Ordering {
        (self.node_id, self.raft_log_id).cmp(&(other.node_id, other.raft_log_id))
    }
}

impl PartialOrd for ReplicaKey {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Hash for ReplicaKey {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (self.node_id, self.raft_log_id).hash(state);
    }
}

impl fmt::Display for ReplicaKey {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}/{}", self.node_id, self.raft_log_id)
    }
}
