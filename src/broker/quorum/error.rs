//! Why a controller cannot take its place in a quorum, or cannot keep it.

use crate::metadata::MetadataError;
use crate::raft::StoredError;
use crate::storage::{OpenError, StorageError};
use crate::types::Text;

/// One line that names the cause and the cure.
#[derive(Debug, thiserror::Error)]
pub enum QuorumError {
    #[error("the Raft log cannot be used: {0}")]
    Stored(#[from] StoredError),
    #[error(transparent)]
    Directory(#[from] OpenError),
    #[error("log.dirs: {0}")]
    Storage(#[from] StorageError),
    #[error("the records that kafka-storage.sh left cannot be used: {0}")]
    Bootstrap(MetadataError),
    #[error(
        "the Raft log is that of node {node_id} in cluster {cluster_id}, and does not belong beside \
         this meta.properties; remove it"
    )]
    ForeignLog { node_id: i32, cluster_id: Text },
    #[error("log.dirs holds a lone broker's data, which needs broker in process.roles")]
    LoneWithoutBroker,
    #[error(
        "log.dirs holds a lone broker's data, but the controller at {0} already has a quorum; choose \
         an empty directory, or start the other controllers with empty ones"
    )]
    LoneBesideQuorum(String),
    #[error(
        "nodes {0} and {1} each hold a lone broker's data, and only one can grow into a cluster; give \
         the other an empty directory"
    )]
    TwoLone(i32, i32),
    #[error(
        "the directories of node {0} have been part of a cluster, but no controller has its Raft log; \
         mount or restore that log, or empty every directory to start a new cluster"
    )]
    LogLost(i32),
    #[error(
        "this node belongs to cluster {ours}, but the controller at {address} to cluster {theirs}; \
         check klamm.cluster.id, log.dirs and the list of controllers"
    )]
    OtherCluster {
        ours: Text,
        address: String,
        theirs: Text,
    },
    #[error("{0}")]
    NodeIdInUse(Text),
    #[error(
        "no controller became active within initial.broker.registration.timeout.ms. A new quorum needs \
         every listed controller running, an existing one a majority of its voters, and each must reach \
         the others at their advertised addresses"
    )]
    NoLeader,
    #[error("the controller cannot go on: {0}")]
    Stopped(String),
}
