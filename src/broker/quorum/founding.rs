//! How a controller with no Raft log finds its quorum, or founds one.
//!
//! One that has lost its disk looks like one that is new. So a quorum is founded only when every
//! listed controller has said that it has no log, and they all pick the same founder.

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;

use super::error::QuorumError;
use super::peers::{ACTOR, QUIET_MS};
use super::state::Quorum;
use crate::broker::cluster::{Network, Outage};
use crate::protocol::messages::raft::{RaftStatusResponse, Replica};
use crate::types::Text;

const RETRY_MIN_MS: i64 = 2;
const RETRY_MAX_MS: i64 = 100;

#[derive(Debug, PartialEq)]
pub(super) enum Decision {
    /// With the cluster's id.
    Join(Text),
    /// With the id that any of the replicas was given.
    Found(Option<Text>, Vec<Replica>),
    /// With what it waits for.
    Wait(String),
}

/// Returns no `Wait`.
pub(super) async fn decide(quorum: &Quorum<impl Network>) -> Result<Decision, QuorumError> {
    const WORK: &str = "find or found the quorum";
    let (network, mut outage) = (&quorum.peers.network, Outage::default());
    let (started, mut retry_ms) = (network.now(), RETRY_MIN_MS);
    loop {
        match ask_all(quorum).await? {
            Decision::Wait(reason) if network.now() - started >= QUIET_MS => {
                outage.begin(ACTOR, WORK, &reason);
            }
            Decision::Wait(_) => {}
            decision => return Ok(decision),
        }
        network.sleep_ms(retry_ms).await;
        retry_ms = (retry_ms + retry_ms / 2).min(RETRY_MAX_MS);
    }
}

async fn ask_all(quorum: &Quorum<impl Network>) -> Result<Decision, QuorumError> {
    let (peers, own) = (&quorum.peers, quorum.status());
    let ask = async |address: &String| (address.clone(), peers.status_at(address).await);
    let mut asked = FuturesUnordered::from_iter(peers.settings.controllers.iter().map(ask));
    let (mut answers, mut problem) = (Vec::new(), None);
    while let Some((address, status)) = asked.next().await {
        match status {
            Ok(status) if status.has_raft_log => return join(&own, address, status),
            Ok(status) => answers.push((address, status)),
            Err(error) => problem = Some(format!("a new quorum needs all its voters, and {error}")),
        }
    }
    problem.map_or_else(|| among(&own, answers), |it| Ok(Decision::Wait(it)))
}

fn join(
    own: &RaftStatusResponse,
    address: String,
    other: RaftStatusResponse,
) -> Result<Decision, QuorumError> {
    if own.was_alone {
        return Err(QuorumError::LoneBesideQuorum(address));
    }
    check_cluster(own, &address, &other)?;
    Ok(Decision::Join(other.cluster_id))
}

fn check_cluster(
    own: &RaftStatusResponse,
    address: &str,
    other: &RaftStatusResponse,
) -> Result<(), QuorumError> {
    let (ours, theirs) = (own.cluster_id.clone(), other.cluster_id.clone());
    if ours.is_empty() || theirs.is_empty() || ours == theirs {
        return Ok(());
    }
    let address = address.into();
    Err(QuorumError::OtherCluster {
        ours,
        address,
        theirs,
    })
}

/// `answers` are those of all listed controllers, none of which has a log.
fn among(
    own: &RaftStatusResponse,
    mut answers: Vec<(String, RaftStatusResponse)>,
) -> Result<Decision, QuorumError> {
    let id_of = |status: &RaftStatusResponse| status.replica.key.node_id;
    answers.sort_by_key(|(_, it)| (!it.was_alone, it.replica.key));
    answers.dedup_by_key(|(_, it)| it.replica.key);
    for (index, (address, other)) in answers.iter().enumerate() {
        let (node_id, first) = (id_of(other), &answers[0].1);
        if other.was_member {
            return Err(QuorumError::LogLost(node_id));
        } else if other.was_alone && index > 0 {
            return Err(QuorumError::TwoLone(id_of(first), node_id));
        }
        check_cluster(own, address, other)?;
        if answers[..index].iter().any(|(_, it)| id_of(it) == node_id) {
            return Ok(Decision::Wait(format!(
                "two controllers have node.id {node_id}"
            )));
        } else if other.listed != own.listed {
            let (ours, theirs) = (own.listed.join(","), other.listed.join(","));
            let reason = format!("controller {node_id} lists {theirs}, and this one {ours}");
            return Ok(Decision::Wait(reason));
        }
    }
    let mut ids = Vec::from_iter(answers.iter().map(|(_, it)| it.cluster_id.clone()));
    ids.retain(|it| !it.is_empty());
    ids.dedup();
    Ok(match answers.first() {
        _ if ids.len() > 1 => Decision::Wait(format!("its voters are of {}", ids.join(" and "))),
        Some((_, founder)) if founder.replica == own.replica => {
            let replicas = answers.into_iter().map(|(_, it)| Replica {
                is_founder: true,
                ..it.replica
            });
            Decision::Found(ids.pop(), replicas.collect())
        }
        _ => Decision::Wait("another controller is to found it".into()),
    })
}
