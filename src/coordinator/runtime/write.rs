//! What a shard writes, and where.

use crate::faults::{Point, Subject};
use crate::partition::Append;
use crate::types::{LeaderEpoch, Marker, PartitionId};

/// One shard, for as long as this node leads its partition.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
pub struct ShardId {
    pub partition: PartitionId,
    /// The partition's leader epoch, which is also the coordinator epoch.
    pub epoch: LeaderEpoch,
}

/// One batch, so a crash keeps all of it or none.
#[derive(Debug)]
pub enum Records {
    Append(Append),
    Marker(Marker),
}

#[derive(Debug)]
pub struct Write {
    pub records: Records,
    /// Where fault rules may hold it up before it is appended.
    pub fault_point: Option<Box<(Point, Subject)>>,
}

impl From<Records> for Write {
    fn from(records: Records) -> Self {
        let fault_point = None;
        Self {
            records,
            fault_point,
        }
    }
}
