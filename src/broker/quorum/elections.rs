//! Has a leader replaced at once when it dies or stops. openraft's own timeouts are for one that
//! falls silent.

use futures_util::future::join_all;
use openraft::raft::TransferLeaderRequest;

use super::leadership::until;
use super::peers::ACTOR;
use super::probes::PROBE_DELAYS_MS;
use super::state::Quorum;
use crate::broker::cluster::Network;
use crate::broker::node::Broker;
use crate::protocol::messages::raft::{Replica, ReplicaKey};
use crate::raft::Raft;

/// The voters stand one after another, so that they do not split the vote. The turns grow, so
/// that an election on slow disks or links has time to end.
const TURN_MIN_MS: i64 = 15;
const TURN_MAX_MS: i64 = 250;
const HANDOVER_LIMIT_MS: i64 = 1000;
const MAJORITY_CHECK_MS: i64 = 100;

pub(super) async fn replace_dead_leaders(node: impl Broker, raft: Raft) {
    let Some(quorum) = node.quorum() else { return };
    // After a restart of all, nobody leads. If somebody does, the pre-vote disturbs nothing.
    stand(&node, quorum, &raft, None).await;
    loop {
        quorum.leader_disconnected.notified().await;
        let Some((vote, leader)) = quorum.metrics(|it| it.vote).zip(quorum.leader()) else {
            continue;
        };
        if leader.key == quorum.own.key || !has_died(&node, quorum, &leader).await {
            continue;
        }
        if quorum.metrics(|it| it.vote) == Some(vote) {
            let line = format!("the active controller, {}, is gone", leader.key.node_id);
            tracing::info!(actor = ACTOR, event = "quorum.leader_gone", "{line}");
            quorum.heard_at.set(None);
            // This ends its lease, during which this voter would refuse every candidate.
            let resignation = TransferLeaderRequest::new(vote, leader.key, None);
            let _ = raft.handle_transfer_leader(resignation).await;
            stand(&node, quorum, &raft, Some(leader.key)).await;
        }
    }
}

/// A process that has been started again in its place answers, but does not lead.
async fn has_died(node: &impl Broker, quorum: &Quorum<impl Network>, leader: &Replica) -> bool {
    let (peers, address) = (&quorum.peers, quorum.peers.address_of(leader));
    let ask = async || match peers.status_at(&address).await {
        Ok(status) => Some(!status.is_leader),
        Err(_) => peers.network.refuses(&address).await.then_some(true),
    };
    let tries = async {
        for delay_ms in PROBE_DELAYS_MS {
            node.sleep_ms(delay_ms).await;
            if let Some(has_died) = ask().await {
                return has_died;
            }
        }
        false
    };
    node.within(node.config().quorum_timeout_ms(), tries).await == Some(true)
}

/// Stands for election in its turn, until somebody leads.
async fn stand(
    node: &impl Broker,
    quorum: &Quorum<impl Network>,
    raft: &Raft,
    gone: Option<ReplicaKey>,
) {
    // The metrics show a vote only once it is on disk.
    let term = async || {
        raft.with_raft_state(|it| it.vote_ref().leader_id.term)
            .await
    };
    let (mut turn_ms, mut seen) = (TURN_MIN_MS, term().await.ok());
    loop {
        let mut voters = Vec::from_iter(quorum.membership().voter_ids());
        voters.retain(|it| Some(*it) != gone);
        let Some(turn) = voters.iter().position(|it| *it == quorum.own.key) else {
            return;
        };
        node.sleep_ms(turn as i64 * turn_ms).await;
        let Ok(term) = term().await else { return };
        if raft.is_leader() || quorum.hears_leader() {
            return;
        }
        // A term that has begun since its last turn is an election under way, perhaps its own.
        if seen.replace(term) == Some(term) && raft.trigger().elect(true).await.is_err() {
            return;
        }
        node.sleep_ms((voters.len() - turn) as i64 * turn_ms).await;
        turn_ms = (turn_ms * 2).min(TURN_MAX_MS);
    }
}

/// Before a stop: if this controller leads, the voter that is furthest along takes over.
pub async fn hand_over_quorum(node: &impl Broker) {
    let Some((quorum, raft)) = node.quorum().and_then(|it| Some((it, it.raft.get()?))) else {
        return;
    };
    if quorum.active_epoch().is_none() {
        return;
    }
    let hand_over = async {
        let (own, mut others) = (quorum.own.key, quorum.voters());
        let progress = quorum
            .metrics(|it| it.replication.clone())
            .flatten()
            .unwrap_or_default();
        others.retain(|it| it.key != own);
        let answers = join_all(others.iter().map(|it| quorum.peers.answers(it))).await;
        let running = others.iter().zip(answers).filter(|(_, answers)| *answers);
        let successor = running
            .map(|(it, _)| it.key)
            .max_by_key(|it| progress.get(it))?;
        raft.trigger().transfer_leader(successor).await.ok()?;
        until(raft, |it| it.current_leader.is_some_and(|it| it != own)).await
    };
    node.within(HANDOVER_LIMIT_MS, hand_over).await;
}

/// Ends once so many voters have stopped that nothing can be committed.
pub async fn until_majority_is_gone(node: &impl Broker) {
    loop {
        if let Some(quorum) = node.quorum() {
            let (peers, voters) = (&quorum.peers, quorum.voters());
            let refuses = async |voter: &Replica| {
                let address = peers.address_of(voter);
                node.within(MAJORITY_CHECK_MS, peers.network.refuses(&address))
                    .await
                    == Some(true)
            };
            let refusals = join_all(voters.iter().map(refuses)).await;
            if refusals.into_iter().filter(|it| *it).count() * 2 >= voters.len() {
                return;
            }
        }
        node.sleep_ms(MAJORITY_CHECK_MS).await;
    }
}
