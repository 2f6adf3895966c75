//! Why a broker cannot join its cluster, or cannot stay in it.

use crate::broker::quorum::QuorumError;
use crate::metadata::MetadataError;
use crate::network::ClientError;
use crate::types::{Offset, Text};

/// One line that names the cause and the cure.
#[derive(Debug, thiserror::Error)]
pub enum ClusterError {
    #[error(
        "no controller answered within initial.broker.registration.timeout.ms; check \
         controller.quorum.bootstrap.servers and controller.quorum.voters. The last attempt: {0}"
    )]
    Unreachable(ClientError),
    #[error("the controller cannot be used: {0}")]
    Refused(ClientError),
    #[error(
        "{0} is not the listener of a Kafka controller; give an address from that node's \
         controller.listener.names"
    )]
    NotController(String),
    #[error(
        "the controller does not allow this broker ClusterAction; add the broker's principal to \
         the controllers' super.users"
    )]
    NotAuthorized,
    #[error("the controller does not tell this broker the cluster's id; set klamm.cluster.id")]
    NoClusterId,
    #[error(
        "the controller does not allow this broker to ask for the cluster's id; add the broker's \
         principal to the controllers' super.users, or give it ClusterAction and set klamm.cluster.id"
    )]
    ClusterIdDenied,
    #[error("{origin} cluster {ours}, but the controller at {address} to {}; {cure}",
            theirs.as_ref().map_or("another".into(), |it| format!("cluster {it}")))]
    OtherCluster {
        origin: &'static str,
        ours: Text,
        address: String,
        theirs: Option<Text>,
        cure: &'static str,
    },
    #[error(
        "log.dirs holds a lone broker's topics, none of which this cluster knows; choose an empty \
         directory"
    )]
    LoneDirectory,
    #[error(
        "the cluster has {name} {level}, and Klamm supports {supported}; use a newer Klamm, or \
         lower that feature"
    )]
    Feature {
        name: Text,
        level: i16,
        supported: String,
    },
    #[error("node.id {0} is in use by a running broker; stop that one, or choose another id")]
    NodeIdInUse(i32),
    #[error(
        "node.id {0} has been unregistered, or registered by another process, so this broker stops"
    )]
    Replaced(i32),
    #[error("the controller's metadata log cannot be followed: {0}")]
    Metadata(#[from] MetadataError),
    #[error(
        "the controller's metadata log no longer has offset {0}, which was committed; was it \
         restored from a copy? Restart this broker"
    )]
    MetadataLost(Offset),
    #[error(transparent)]
    Quorum(#[from] QuorumError),
}
