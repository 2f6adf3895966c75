//! The leader's changes to the quorum. Every controller starts as an observer, and gets a vote only
//! once it has caught up.

use std::collections::{BTreeMap, BTreeSet};

use futures_util::future::join_all;
use openraft::ChangeMembers;
use tokio::sync::OwnedMutexGuard;

use super::peers::ACTOR;
use super::state::{OBSERVER_TIMEOUT_MS, Quorum};
use crate::broker::cluster::Network;
use crate::broker::node::Broker;
use crate::metadata::{MetadataImage, Voter, VoterEndpoint};
use crate::protocol::messages::raft::{RaftJoinRequest, Replica, ReplicaKey};
use crate::raft::{self, Raft};
use crate::record::Batch;
use crate::types::{ApiError, ApiResult, ErrorCode, Timestamp, Uuid};

/// A controller that takes longer to catch up asks again.
pub(super) const JOIN_WAIT_MS: i64 = 5000;
/// Each is sent every entry, and is in every entry that changes the membership.
const REPLICAS_MAX: usize = 64;
const POLL_MS: i64 = 2;
const TEND_MS: i64 = 1000;

type Change = ChangeMembers<ReplicaKey, Replica>;

/// The right to change the replicas, which one request has at a time.
struct Turn<'a, N: Network> {
    quorum: &'a Quorum<N>,
    raft: &'a Raft,
    guard: Option<OwnedMutexGuard<()>>,
}

fn not_leader() -> ApiError {
    ErrorCode::NOT_LEADER_OR_FOLLOWER.because("this controller does not lead the quorum")
}

impl<'a, N: Network> Turn<'a, N> {
    async fn take(quorum: &'a Quorum<N>) -> ApiResult<Self> {
        let raft = quorum.raft()?;
        raft.is_leader().then_some(()).ok_or_else(not_leader)?;
        let guard = Some(quorum.changing.clone().lock_owned().await);
        let mut turn = Self {
            quorum,
            raft,
            guard,
        };
        // An earlier leader may have died half-way through a change.
        if quorum.is_changing_voters() {
            turn.set_voters(turn.voter_keys()).await?;
        }
        // One that has removed itself still leads for a moment, but must change nothing more.
        let is_voter = turn.voter_keys().contains(&quorum.own.key);
        is_voter.then_some(turn).ok_or_else(not_leader)
    }

    fn voter_keys(&self) -> BTreeSet<ReplicaKey> {
        self.quorum.voters().iter().map(|it| it.key).collect()
    }

    /// It runs to its end also if the request gives up, since a change of voters has two steps.
    async fn change(&mut self, change: Change) -> ApiResult<()> {
        let (raft, guard) = (self.raft.clone(), self.guard.take());
        let changed = raft::spawn(async move {
            let outcome = raft.change_membership(change, false).await;
            // The next turn starts from what the metrics show.
            if let Ok(response) = &outcome {
                let index = Some(response.log_id.index);
                let _ = raft.wait(None).applied_index_at_least(index, "").await;
            }
            (outcome, guard)
        });
        let (outcome, guard) = changed.await.map_err(|_| not_leader())?;
        self.guard = guard;
        let refusal = |error| match self.raft.is_leader() {
            true => ErrorCode::REQUEST_TIMED_OUT.because(format!("the quorum is busy: {error}")),
            false => not_leader(),
        };
        outcome.map(drop).map_err(refusal)
    }

    async fn set_voters(&mut self, keys: BTreeSet<ReplicaKey>) -> ApiResult<()> {
        let ids = Vec::from_iter(keys.iter().map(|it| it.node_id));
        self.change(Change::ReplaceAllVoters(keys)).await?;
        tracing::info!(
            actor = ACTOR,
            event = "quorum.voters",
            "the voters are now {ids:?}"
        );
        Ok(())
    }

    /// It takes the place of any voter with its node id.
    async fn give_vote(&mut self, key: ReplicaKey) -> ApiResult<()> {
        if self.quorum.membership().get_node(&key).is_none() {
            return Err(not_leader());
        }
        let mut keys = self.voter_keys();
        keys.retain(|it| it.node_id != key.node_id);
        keys.insert(key);
        self.set_voters(keys).await
    }
}

fn replicas(quorum: &Quorum<impl Network>) -> Vec<Replica> {
    quorum
        .membership()
        .nodes()
        .map(|(_, it)| it.clone())
        .collect()
}

fn is_voter(quorum: &Quorum<impl Network>, node_id: i32) -> bool {
    quorum.voters().iter().any(|it| it.key.node_id == node_id)
}

/// Ends once the replica has all that is in the log now.
async fn await_catch_up(node: &impl Broker, quorum: &Quorum<impl Network>, key: ReplicaKey) {
    let wanted = quorum.metrics(|it| it.last_log_index).flatten();
    let index_of = |it: &raft::Metrics| Some(it.replication.as_ref()?.get(&key)?.as_ref()?.index);
    while quorum.metrics(index_of).flatten() < wanted {
        node.sleep_ms(POLL_MS).await;
    }
}

async fn within(
    node: &impl Broker,
    limit_ms: i64,
    what: impl FnOnce() -> String,
    change: impl Future<Output = ApiResult<()>>,
) -> ApiResult<()> {
    let outcome = node.within(limit_ms, change).await;
    outcome.unwrap_or_else(|| Err(ErrorCode::REQUEST_TIMED_OUT.because(what())))
}

/// Takes a controller in, or notes its new address. It gets a vote if it asks for one, or if its
/// node id has one, or was promised one as a founder.
pub async fn admit<B: Broker>(
    node: &B,
    quorum: &Quorum<B::Network>,
    request: RaftJoinRequest,
) -> ApiResult<()> {
    quorum.raft()?;
    if request.cluster_id != quorum.peers.cluster_id() {
        let reason = format!("it belongs to cluster {}", quorum.peers.cluster_id());
        return Err(ErrorCode::INCONSISTENT_CLUSTER_ID.because(reason));
    }
    let key = request.replica.key;
    let admit = async {
        let is_founder = add_observer(quorum, request.replica).await?;
        let has_vote = quorum.voters().iter().any(|it| it.key == key);
        if !has_vote && (request.wants_vote || is_founder || is_voter(quorum, key.node_id)) {
            await_catch_up(node, quorum, key).await;
            Turn::take(quorum).await?.give_vote(key).await?;
        }
        Ok(())
    };
    let what = || "this controller has yet to catch up, or the voters have no majority".into();
    within(node, JOIN_WAIT_MS, what, admit).await
}

/// Returns whether it is a founder.
async fn add_observer(quorum: &Quorum<impl Network>, mut replica: Replica) -> ApiResult<bool> {
    let (mut turn, key) = (Turn::take(quorum).await?, replica.key);
    let (all, voters) = (replicas(quorum), turn.voter_keys());
    let namesakes = Vec::from_iter(all.iter().filter(|it| it.key.node_id == key.node_id));
    replica.is_founder = namesakes.iter().any(|it| it.is_founder);
    // It may just have restarted, and waits to hear from a leader.
    let _ = turn.raft.trigger().reset_backoff([key]).await;
    let _ = turn.raft.trigger().heartbeat().await;
    if namesakes.contains(&&replica) {
        return Ok(replica.is_founder);
    }
    for other in &namesakes {
        // A copy of a disk has the same key at another address.
        let is_elsewhere = quorum.peers.address_of(other) != quorum.peers.address_of(&replica);
        if (other.key != key || is_elsewhere && other.key != quorum.own.key)
            && quorum.peers.answers(other).await
        {
            let (id, address) = (key.node_id, quorum.peers.address_of(other));
            return Err(ErrorCode::DUPLICATE_VOTER.because(format!(
                "node.id {id} is in use by the controller at {address}; stop that one, or choose \
                 another id"
            )));
        }
    }
    if key.node_id < 0 || namesakes.is_empty() && all.len() >= REPLICAS_MAX {
        let reason = format!("a quorum has at most {REPLICAS_MAX} controllers, with ids from 0");
        return Err(ErrorCode::INVALID_REQUEST.because(reason));
    }
    let stale = namesakes.iter().map(|it| it.key);
    let stale = stale
        .filter(|it| *it != key && !voters.contains(it))
        .collect();
    let set = Change::SetNodes(BTreeMap::from([(key, replica.clone())]));
    turn.change(Change::Batch(vec![Change::RemoveNodes(stale), set]))
        .await?;
    let Replica {
        directory_id,
        host,
        port,
        ..
    } = &replica;
    tracing::info!(
        actor = ACTOR,
        event = "quorum.replica",
        "controller {} is at {host}:{port}, with the directory id {directory_id}",
        key.node_id,
    );
    Ok(replica.is_founder)
}

pub async fn add_voter<B: Broker>(
    node: &B,
    quorum: &Quorum<B::Network>,
    (node_id, directory_id): (i32, Uuid),
    limit_ms: i64,
) -> ApiResult<()> {
    let check = || match is_voter(quorum, node_id) {
        true => Err(ErrorCode::DUPLICATE_VOTER.because(format!("{node_id} is a voter already"))),
        false => Ok(()),
    };
    let is_wanted = |it: &Replica| (it.key.node_id, it.directory_id) == (node_id, directory_id);
    let add = async {
        drop(Turn::take(quorum).await?);
        check()?;
        let observer = loop {
            match replicas(quorum).into_iter().find(is_wanted) {
                Some(it) if quorum.peers.answers(&it).await => break it,
                _ => node.sleep_ms(50).await,
            }
        };
        await_catch_up(node, quorum, observer.key).await;
        let mut turn = Turn::take(quorum).await?;
        check()?;
        turn.give_vote(observer.key).await
    };
    let what = || {
        format!(
            "no controller {node_id} with the directory id {directory_id} is running and has caught \
             up, or the voters have no majority"
        )
    };
    within(node, limit_ms, what, add).await
}

pub async fn remove_voter<B: Broker>(
    node: &B,
    quorum: &Quorum<B::Network>,
    (node_id, directory_id): (i32, Uuid),
    limit_ms: i64,
) -> ApiResult<()> {
    let remove = async {
        let (mut turn, mut others) = (Turn::take(quorum).await?, quorum.voters());
        let is_wanted =
            |it: &mut Replica| (it.key.node_id, it.directory_id) == (node_id, directory_id);
        if others.extract_if(.., is_wanted).count() == 0 {
            let reason = format!("no voter {node_id} has the directory id {directory_id}");
            return Err(ErrorCode::VOTER_NOT_FOUND.because(reason));
        }
        // The change could never be committed, and nothing after it.
        let answers = join_all(others.iter().map(|it| quorum.peers.answers(it))).await;
        let running_count = answers.into_iter().filter(|it| *it).count();
        if running_count * 2 <= others.len() {
            return Err(ErrorCode::INVALID_REQUEST.because(format!(
                "without {node_id} the quorum would have no majority: {running_count} of the {} \
                 other voters answer",
                others.len()
            )));
        }
        turn.set_voters(others.iter().map(|it| it.key).collect())
            .await
    };
    within(
        node,
        limit_ms,
        || "the voters have no majority".into(),
        remove,
    )
    .await
}

/// Finishes what an earlier leader began, and forgets observers that have gone. It never ends.
pub(super) async fn tend_replicas(node: &impl Broker, quorum: &Quorum<impl Network>) {
    let started = raft::now();
    loop {
        if let Ok(mut turn) = Turn::take(quorum).await {
            let (voters, answers) = (turn.voter_keys(), quorum.metrics(|it| it.heartbeat.clone()));
            let answers = answers.flatten().unwrap_or_default();
            let is_gone = |it: &Replica| {
                let answered_at = answers.get(&it.key).and_then(|it| it.as_deref().copied());
                let silence_ms = raft::elapsed_ms(answered_at.unwrap_or(started));
                !voters.contains(&it.key) && !it.is_founder && silence_ms > OBSERVER_TIMEOUT_MS
            };
            let gone = BTreeSet::from_iter(
                replicas(quorum)
                    .into_iter()
                    .filter(is_gone)
                    .map(|it| it.key),
            );
            if !gone.is_empty() {
                let _ = turn.change(Change::RemoveNodes(gone)).await;
            }
        }
        node.sleep_ms(TEND_MS).await;
    }
}

/// Raises `kraft.version` to 1, at which the log names the voters.
pub async fn name_voters(node: &impl Broker) -> ApiResult<()> {
    let quorum = node.quorum().ok_or(ErrorCode::NOT_CONTROLLER)?;
    quorum.is_to_name_voters.set(true);
    quorum.changed.notify_waiters();
    let named = node.await_metadata(MetadataImage::has_voters);
    // The sender then asks whoever leads by now.
    (node.within(JOIN_WAIT_MS, named).await).ok_or(ErrorCode::NOT_CONTROLLER.into())
}

/// The batch that tells Kafka's brokers of the present voters, if they need it. As in Kafka, a
/// quorum of listed voters has none, until it gains a voter that is not listed.
pub(super) fn voters_record(
    quorum: &Quorum<impl Network>,
    image: &MetadataImage,
    now: Timestamp,
) -> Option<Batch> {
    let (voters, listed) = (quorum.voters(), &quorum.peers.settings.voters);
    let is_wanted = image.has_voters() || quorum.is_to_name_voters.get();
    if !is_wanted && voters.iter().all(|it| listed.contains_key(&it.key.node_id)) {
        return None;
    }
    let voters = voters.into_iter().map(|it| Voter {
        voter_id: it.key.node_id,
        voter_directory_id: it.directory_id,
        endpoints: vec![VoterEndpoint {
            name: it.listener,
            host: it.host,
            port: it.port,
        }],
        ..Default::default()
    });
    image.change_of_voters(voters.collect(), now)
}
