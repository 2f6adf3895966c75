//! Why an experiment cannot be run.

use std::io;

use crate::network::ClientError;
use crate::tools::dump::FindError;

#[derive(Debug, thiserror::Error)]
pub enum ExperimentError {
    #[error(transparent)]
    Client(#[from] ClientError),
    #[error(transparent)]
    Dump(#[from] FindError),
    #[error(transparent)]
    Io(io::Error),
    #[error("cannot make a temporary directory: {0}")]
    NoDirectory(io::Error),
    #[error("cannot start a broker: {0}")]
    Spawn(io::Error),
    #[error("the temporary broker did not start: {0}")]
    NotStarted(String),
    #[error("the temporary broker did not become ready")]
    NotReady,
    #[error("the temporary Klamm has ended ({0})")]
    Ended(String),
    #[error("the experiment needs a listener named PLAINTEXT, and the broker has only {0}")]
    NoPlaintextListener(String),
    #[error("--bootstrap names two clusters: {0} and {1} are not of the same one")]
    TwoClusters(String, String),
    #[error("the broker does not offer transaction.version 2; use --protocol v1")]
    NoProtocolV2,
    #[error(
        "--partitions-per-transaction is {wanted}, but --topics {topics} and \
         --partitions {partitions} make only {}", .topics * .partitions
    )]
    TooFewPartitions {
        wanted: u32,
        topics: u32,
        partitions: u32,
    },
}
