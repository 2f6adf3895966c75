//! Hands the other controllers' requests to openraft.

use openraft::raft::{
    AppendEntriesRequest, AppendEntriesResponse, TransferLeaderRequest, VoteRequest,
};

use super::state::Quorum;
use crate::broker::cluster::Network;
use crate::protocol::messages::raft::*;
use crate::raft::{self, Raft, codec};
use crate::types::{ApiError, ApiResult, ErrorCode};

/// A request for a replica whose log is lost must not reach the one that has taken its address.
fn raft_for<'a>(quorum: &'a Quorum<impl Network>, target: &Target) -> ApiResult<&'a Raft> {
    let raft = quorum.raft()?;
    if target.cluster_id != quorum.peers.cluster_id() {
        Err(ErrorCode::INCONSISTENT_CLUSTER_ID.into())
    } else if target.key != quorum.own.key {
        Err(ErrorCode::INVALID_VOTER_KEY.into())
    } else {
        Ok(raft)
    }
}

fn stopped(error: impl ToString) -> ApiError {
    ErrorCode::NOT_LEADER_OR_FOLLOWER.because(error.to_string())
}

pub async fn answer_vote(
    quorum: &Quorum<impl Network>,
    request: RaftVoteRequest,
) -> ApiResult<RaftVoteResponse> {
    let raft = raft_for(quorum, &request.target)?;
    let vote = codec::read_vote(&request.vote)?;
    let asked = VoteRequest {
        last_log_id: codec::read_id_of(&vote, &request.last_id)?,
        leadership_transfer: request.is_transfer,
        vote,
    };
    let response = match request.is_pre_vote {
        true => raft.pre_vote(asked).await,
        false => raft.vote(asked).await,
    };
    let response = response.map_err(stopped)?;
    Ok(RaftVoteResponse {
        vote: codec::write_vote(&response.vote),
        last_id: codec::write_id(response.last_log_id),
        is_granted: response.vote_granted,
        ..Default::default()
    })
}

pub async fn answer_append(
    quorum: &Quorum<impl Network>,
    request: RaftAppendRequest,
) -> ApiResult<RaftAppendResponse> {
    let raft = raft_for(quorum, &request.target)?;
    let vote = read_other_leader(quorum, &request.vote)?;
    let prev_log_id = codec::read_id_of(&vote, &request.previous_id)?;
    let appended = raft.append_entries(AppendEntriesRequest {
        entries: codec::read_entries(request.entries, prev_log_id, &vote)?,
        leader_commit: codec::read_id_of(&vote, &request.committed_id)?,
        prev_log_id,
        vote,
    });
    let mut response = RaftAppendResponse::default();
    match appended.await.map_err(stopped)? {
        AppendEntriesResponse::HigherVote(vote) => response.higher_vote = codec::write_vote(&vote),
        AppendEntriesResponse::PartialSuccess(_) => return Err(stopped("it took only a part")),
        outcome => {
            response.has_conflict = matches!(outcome, AppendEntriesResponse::Conflict);
            quorum.heard_at.set(Some(raft::now()));
            quorum.changed.notify_waiters();
        }
    }
    Ok(response)
}

pub async fn answer_snapshot(
    quorum: &Quorum<impl Network>,
    request: RaftSnapshotRequest,
) -> ApiResult<RaftSnapshotResponse> {
    let raft = raft_for(quorum, &request.target)?;
    let vote = read_other_leader(quorum, &request.vote)?;
    let snapshot = codec::read_snapshot(request.snapshot, &vote)?;
    let response = raft.install_full_snapshot(vote, snapshot).await;
    Ok(RaftSnapshotResponse {
        vote: codec::write_vote(&response.map_err(stopped)?.vote),
        ..Default::default()
    })
}

pub async fn answer_transfer(
    quorum: &Quorum<impl Network>,
    request: RaftTransferRequest,
) -> ApiResult<RaftTransferResponse> {
    let raft = raft_for(quorum, &request.target)?;
    let vote = read_other_leader(quorum, &request.vote)?;
    let last_id = codec::read_id_of(&vote, &request.last_id)?;
    let transfer = TransferLeaderRequest::new(vote, request.successor, last_id);
    let outcome = raft.handle_transfer_leader(transfer).await;
    outcome.map_err(stopped)?.map_err(stopped)?;
    Ok(RaftTransferResponse::default())
}

/// A vote that names this controller would make it a leader whom nobody has elected.
fn read_other_leader(quorum: &Quorum<impl Network>, vote: &Vote) -> ApiResult<raft::Vote> {
    match vote.candidate == quorum.own.key {
        true => Err(codec::Malformed("a leader's vote").into()),
        false => Ok(codec::read_leader(vote)?),
    }
}
