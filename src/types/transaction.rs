//! The words that partitions, coordinators and logs use for transactions.

use std::fmt;

use super::Producer;

/// The discriminants are the ones that `__transaction_state` stores.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize)]
pub enum TxnState {
    Empty = 0,
    Ongoing = 1,
    PrepareCommit = 2,
    PrepareAbort = 3,
    CompleteCommit = 4,
    CompleteAbort = 5,
    Dead = 6,
}

impl TxnState {
    pub const ALL: [Self; 7] = [
        Self::Empty,
        Self::Ongoing,
        Self::PrepareCommit,
        Self::PrepareAbort,
        Self::CompleteCommit,
        Self::CompleteAbort,
        Self::Dead,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::Empty => "Empty",
            Self::Ongoing => "Ongoing",
            Self::PrepareCommit => "PrepareCommit",
            Self::PrepareAbort => "PrepareAbort",
            Self::CompleteCommit => "CompleteCommit",
            Self::CompleteAbort => "CompleteAbort",
            Self::Dead => "Dead",
        }
    }
}

impl fmt::Display for TxnState {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(self.name())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "UPPERCASE")]
pub enum TxnResult {
    Abort,
    Commit,
}

impl TxnResult {
    pub fn from_committed(committed: bool) -> Self {
        if committed { Self::Commit } else { Self::Abort }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Abort => "ABORT",
            Self::Commit => "COMMIT",
        }
    }
}

impl fmt::Display for TxnResult {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(self.name())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
pub enum TxnProtocol {
    /// Clients add partitions themselves and keep one epoch over many transactions.
    V1,
    /// KIP-890: a write adds its partition, and every transaction ends with an epoch bump.
    V2,
}

impl TxnProtocol {
    pub fn from_level(level: i16) -> Self {
        Self::of_request(level, 2)
    }

    /// A client chooses the protocol by the version of its request.
    pub fn of_request(version: i16, v2_since: i16) -> Self {
        if version >= v2_since {
            Self::V2
        } else {
            Self::V1
        }
    }
}

/// What ends a producer's transaction in one partition.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
pub struct Marker {
    pub producer: Producer,
    pub result: TxnResult,
    pub coordinator_epoch: i32,
    pub protocol: TxnProtocol,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Isolation {
    ReadUncommitted,
    ReadCommitted,
}

impl fmt::Display for Isolation {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(match self {
            Self::ReadUncommitted => "read_uncommitted",
            Self::ReadCommitted => "read_committed",
        })
    }
}

impl Isolation {
    pub fn from_level(level: i8) -> Self {
        match level {
            0 => Self::ReadUncommitted,
            _ => Self::ReadCommitted,
        }
    }
}
