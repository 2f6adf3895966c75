//! A request to commit offsets, and the member for which it speaks.

use super::step::InTransaction;
use crate::types::{LeaderEpoch, Offset, PartitionId, Text};

/// The member for which a request speaks.
#[derive(Debug, serde::Serialize)]
pub struct Claim {
    pub member_id: Text,
    pub instance_id: Option<Text>,
    /// A classic group's generation, or a member epoch.
    pub epoch: i32,
}

impl Claim {
    /// As from an admin tool, or from a producer that predates KIP-447.
    pub(super) fn is_anonymous(&self) -> bool {
        self.epoch < 0 && self.member_id.is_empty() && self.instance_id.is_none()
    }
}

/// Answered with a code for each offset. Errors are those of the newest API versions.
#[derive(Debug, serde::Serialize)]
pub struct CommitOffsets {
    pub group_id: Text,
    pub claim: Claim,
    pub offsets: Vec<OffsetToCommit>,
    /// Old clients choose how long their offsets are kept.
    pub retention_ms: Option<i64>,
    pub knows_member_epochs: bool,
    pub transaction: Option<InTransaction>,
}

#[derive(Debug, serde::Serialize)]
pub struct OffsetToCommit {
    pub partition: PartitionId,
    pub offset: Offset,
    pub leader_epoch: LeaderEpoch,
    #[serde(skip)]
    pub metadata: Text,
}
