//! Why an experiment cannot be run.

use std::io;
use std::path::PathBuf;

use crate::network::ClientError;
use crate::tools::cli::inspect;
use crate::tools::client::{Failure, PropertiesError};
use crate::tools::dump::FindError;

#[derive(Debug, thiserror::Error)]
pub enum ExperimentError {
    #[error(transparent)]
    Client(#[from] ClientError),
    #[error(transparent)]
    Admin(#[from] Failure),
    #[error(transparent)]
    Control(#[from] inspect::Failure),
    #[error("this scenario needs 3 nodes or more, and 3 replicas of __transaction_state")]
    TooFewReplicas,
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
    #[error("{0} names two clusters: {1} and {2} are not of the same one")]
    TwoClusters(&'static str, String, String),
    #[error("{0}: {1}")]
    OfBroker(String, Box<ExperimentError>),
    #[error("two brokers are named {0:?}; give each its own name, the first one with --name")]
    SameName(String),
    #[error("--against-config names {0:?}, and no --against does")]
    UnknownName(String),
    #[error(
        "client properties are for --bootstrap and --against; a temporary Klamm is reached without them"
    )]
    UnusedProperties,
    #[error(transparent)]
    Properties(#[from] PropertiesError),
    #[error("cannot write the report {}: {}", .0.display(), .1)]
    Report(PathBuf, io::Error),
    #[error("the lists make more than {0} combinations")]
    TooManyPlans(usize),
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
