//! Whether this node leads a partition, and the rule for the high watermark that follows from that.

use super::info::Assignment;
use super::leader::Leader;
use crate::types::{ApiResult, ErrorCode, Offset};

pub(super) enum Role {
    Leader(Leader),
    /// It serves no client, and its log may be truncated.
    Follower,
}

impl Role {
    pub fn of(assignment: &Assignment) -> Self {
        match assignment.is_leader {
            true => Self::Leader(Leader::default()),
            false => Self::Follower,
        }
    }

    pub fn leader(&mut self) -> ApiResult<&mut Leader> {
        match self {
            Self::Leader(leader) => Ok(leader),
            Self::Follower => Err(ErrorCode::NOT_LEADER_OR_FOLLOWER.into()),
        }
    }

    /// A record is committed once every in-sync replica has stored it, and only the leader can
    /// tell when that is. `stored_here` is how far this replica has, and it is the only one.
    pub fn high_watermark(&self, stored_here: Offset) -> Option<Offset> {
        match self {
            Self::Leader(_) => Some(stored_here),
            Self::Follower => None,
        }
    }
}
