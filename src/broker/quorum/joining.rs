//! Makes a controller known to its leader: as it starts, and whenever no leader calls it.

use super::error::QuorumError;
use super::peers::{ACTOR, QUIET_MS};
use super::state::Quorum;
use super::voters::JOIN_WAIT_MS;
use crate::broker::cluster::{Network, Outage};
use crate::broker::node::Broker;
use crate::protocol::messages::raft::RaftJoinRequest;
use crate::types::{ApiError, ErrorCode};

const RETRY_MIN_MS: i64 = 2;
const RETRY_MAX_MS: i64 = 200;

pub(super) async fn stay_a_replica(node: impl Broker) {
    const WORK: &str = "join the quorum";
    let Some(quorum) = node.quorum() else { return };
    let config = node.config();
    let mut request = RaftJoinRequest {
        cluster_id: quorum.peers.cluster_id(),
        replica: quorum.own.clone(),
        wants_vote: config.controller_quorum_auto_join_enable
            || quorum.peers.settings.voters.contains_key(&config.node_id),
    };
    let mut unheard = Outage::default();
    loop {
        let (started, mut retry_ms, mut outage) = (node.now(), RETRY_MIN_MS, Outage::default());
        while let Err(error) = join(quorum, &request).await {
            if error.code == ErrorCode::DUPLICATE_VOTER {
                return quorum.fail(QuorumError::NodeIdInUse(error.reason.unwrap_or_default()));
            } else if node.now() - started >= QUIET_MS {
                outage.begin(
                    ACTOR,
                    WORK,
                    &error.reason.as_deref().unwrap_or("it is refused"),
                );
            }
            node.sleep_ms(retry_ms).await;
            retry_ms = (retry_ms * 2).min(RETRY_MAX_MS);
        }
        outage.end(ACTOR, WORK);
        // A voter that an operator removes stays on as an observer, until it restarts.
        request.wants_vote = false;
        node.sleep_ms(config.quorum_timeout_ms() / 2).await;
        tell_whether_called(quorum, &mut unheard);
        while quorum.leader().is_some() {
            node.sleep_ms(config.quorum_timeout_ms() / 2).await;
        }
    }
}

/// For one that a leader has just taken in.
fn tell_whether_called(quorum: &Quorum<impl Network>, outage: &mut Outage) {
    const WORK: &str = "follow the active controller";
    // One that has lost its majority has only taken itself in.
    if quorum.leader().is_some() || quorum.status().is_leader {
        return outage.end(ACTOR, WORK);
    }
    let address = quorum.peers.address_of(&quorum.own);
    let problem = format!(
        "it answers, but has not called this controller at {address}; if it cannot reach that \
         address, name another in advertised.listeners"
    );
    outage.begin(ACTOR, WORK, &problem);
}

/// Asks each controller that it knows of, and the leader that any of them names.
async fn join(quorum: &Quorum<impl Network>, request: &RaftJoinRequest) -> Result<(), ApiError> {
    let peers = &quorum.peers;
    let known = quorum.voters().into_iter().chain(quorum.leader());
    let mut addresses = peers.settings.controllers.clone();
    addresses.extend(known.map(|it| peers.address_of(&it)));
    let mut failure = ErrorCode::NOT_LEADER_OR_FOLLOWER.because("no controller that answers leads");
    let mut asked = Vec::new();
    while let Some(address) = addresses.pop() {
        if asked.contains(&address) {
            continue;
        }
        let response = peers.call(&address, request, JOIN_WAIT_MS).await;
        match response.map(|it| (it.error_code, it)) {
            Ok((ErrorCode::NONE, _)) => return Ok(()),
            Ok((ErrorCode::NOT_LEADER_OR_FOLLOWER, response)) => {
                let leader = Some(response.leader).filter(|it| it.key.node_id >= 0);
                addresses.extend(leader.map(|it| peers.address_of(&it)));
            }
            Ok((code, response)) => {
                let reason = response
                    .error_message
                    .unwrap_or_else(|| code.to_string().into());
                failure = code.because(format!("the controller at {address} refuses: {reason}"));
            }
            // Those who call it tell of a controller that does not answer.
            Err(_) => {}
        }
        asked.push(address);
    }
    Err(failure)
}
