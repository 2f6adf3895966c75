//! openraft's types, with ours filled in.

use std::fmt;

use bytes::Bytes;
use openraft::type_config::alias;
use openraft::vote::leader_id_std::LeaderId;

use super::runtime::Runtime;
use crate::metadata::SnapshotId;
use crate::protocol::messages::raft::{Replica, ReplicaKey};
use crate::record::Batch;

openraft::declare_raft_types!(
    pub Types:
        D = Proposal,
        // Whether the batch was taken into the metadata log.
        R = bool,
        NodeId = ReplicaKey,
        Node = Replica,
        Term = i32,
        LeaderId = LeaderId<i32, ReplicaKey>,
        AsyncRuntime = Runtime,
);

pub type Entry = alias::EntryOf<Types>;
pub type LogId = alias::LogIdOf<Types>;
pub type Membership = openraft::Membership<ReplicaKey, Replica>;
pub type Metrics = openraft::RaftMetrics<Types>;
pub type Snapshot = alias::SnapshotOf<Types, Checkpoint>;
pub type SnapshotMeta = alias::SnapshotMetaOf<Types>;
pub type StoredMembership = alias::StoredMembershipOf<Types>;
pub type Vote = alias::VoteOf<Types>;

/// A batch with its base offset and its leader epoch.
#[derive(Clone, Debug)]
pub struct Proposal(pub Batch);

impl fmt::Display for Proposal {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "the batch at {}", self.0.header.base_offset)
    }
}

/// The metadata before an offset, as a `.checkpoint` file. At offset 0 it has no bytes.
#[derive(Clone, Debug)]
pub struct Checkpoint {
    pub id: SnapshotId,
    pub bytes: Bytes,
}
