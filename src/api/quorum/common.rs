//! The checks that the quorum's handlers share.

use std::cmp::Ordering;

use crate::broker::Broker;
use crate::broker::cluster::Network;
use crate::broker::quorum::Quorum;
use crate::types::{ApiResult, ErrorCode, LeaderEpoch, Text};

pub fn quorum_of<B: Broker>(node: &B) -> ApiResult<&Quorum<B::Network>> {
    node.quorum().ok_or(ErrorCode::NOT_CONTROLLER.into())
}

/// A controller that has yet to find its quorum cannot tell.
pub fn check_cluster_id(node: &impl Broker, claimed: Option<&Text>) -> ApiResult<()> {
    let own = node.environment().cluster_id();
    match claimed.is_some_and(|it| !own.is_empty() && *it != own) {
        true => Err(ErrorCode::INCONSISTENT_CLUSTER_ID.because(format!("this is cluster {own}"))),
        false => Ok(()),
    }
}

/// Whether this is the active controller, in the epoch that a fetcher believes.
pub fn check_leader_epoch(
    quorum: &Quorum<impl Network>,
    epoch: LeaderEpoch,
) -> Result<(), ErrorCode> {
    match epoch.cmp(&quorum.epoch()) {
        _ if epoch < LeaderEpoch(0) => Err(ErrorCode::INVALID_REQUEST),
        Ordering::Less => Err(ErrorCode::FENCED_LEADER_EPOCH),
        Ordering::Greater => Err(ErrorCode::UNKNOWN_LEADER_EPOCH),
        Ordering::Equal => {
            (quorum.active_epoch().map(drop)).ok_or(ErrorCode::NOT_LEADER_OR_FOLLOWER)
        }
    }
}
