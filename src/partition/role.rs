//! Whether this node leads a partition or follows its leader.

use super::leader::Leader;
use super::unified_log::UnifiedLog;
use crate::storage::StorageError;
use crate::types::{ApiError, ApiResult, ErrorCode, LeaderEpoch, Offset, Reply};

pub(super) enum Role {
    Leader(Box<Leader>),
    /// With the fetcher that waits for all of the log to be stored.
    Follower(Option<Reply<FetchPosition>>),
}

/// Where a follower's next fetch begins.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
pub struct FetchPosition {
    pub offset: Offset,
    /// By which the leader tells whether the two logs have diverged.
    pub last_epoch: LeaderEpoch,
    pub log_start_offset: Offset,
    /// Unless it is, the leader must not be told of it: DeleteRecords would succeed too early.
    pub is_start_stored: bool,
    pub high_watermark: Offset,
}

impl FetchPosition {
    pub(super) fn of(log: &UnifiedLog) -> Result<Self, StorageError> {
        Ok(Self {
            offset: log.local.end_offset(),
            last_epoch: log.local.last_epoch()?,
            log_start_offset: log.local.start_offset(),
            is_start_stored: log.local.is_start_stored(),
            high_watermark: log.high_watermark(),
        })
    }
}

impl Role {
    pub fn leader(&mut self) -> ApiResult<&mut Leader> {
        match self {
            Self::Leader(leader) => Ok(leader),
            Self::Follower(_) => Err(ErrorCode::NOT_LEADER_OR_FOLLOWER.into()),
        }
    }

    pub fn refuse_all(&mut self, refusal: &ApiError) {
        match self {
            Self::Leader(leader) => leader.refuse_all(refusal),
            Self::Follower(waiting) => {
                (waiting.take().into_iter()).for_each(|it| it.send(Err(refusal.clone())));
            }
        }
    }
}
