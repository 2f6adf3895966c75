//! Makes the controller active while its node leads the quorum, and proposes what it writes.

use futures_util::StreamExt;
use futures_util::stream::FuturesOrdered;
use openraft::async_runtime::WatchReceiver;
use openraft::impls::ProgressResponder;
use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};

use super::output::show_commits;
use super::peers::ACTOR;
use super::state::{Active, Quorum};
use super::voters::{tend_replicas, voters_record};
use crate::broker::cluster::Network;
use crate::broker::node::Broker;
use crate::controller::{Activate, Deactivate};
use crate::metadata::Record;
use crate::raft::{self, Metrics, Proposal, Raft};
use crate::record::Batch;
use crate::types::{LeaderEpoch, Offset, Reply};

const RETRY_MS: i64 = 20;
/// A new quorum waits this long for its founders to become voters, so that its first records are
/// on more than one disk.
const FOUNDERS_WAIT_MS: i64 = 5000;

pub(super) async fn follow_leadership<B: Broker>(
    node: B,
    raft: Raft,
    bootstrap: Vec<Record>,
    is_new: bool,
) {
    let Some(quorum) = node.quorum() else { return };
    if is_new {
        let have_votes = |it: &Metrics| {
            let membership = it.committed_membership_config.membership();
            let mut observers = membership
                .learner_ids()
                .filter_map(|it| membership.get_node(&it));
            membership.get_joint_config().len() == 1 && !observers.any(|it| it.is_founder)
        };
        node.within(FOUNDERS_WAIT_MS, until(&raft, have_votes))
            .await;
    }
    let mut elected_in = None;
    while let Some(term) = until(&raft, |it| it.state.is_leader()).await {
        let epoch = LeaderEpoch(term);
        let is_deposed = |it: &Metrics| !it.state.is_leader() || it.current_term != term;
        let is_ready = tokio::select! {
            biased;
            _ = until(&raft, is_deposed) => continue,
            is_ready = catch_up(&node, quorum, &raft, epoch) => is_ready,
        };
        if !is_ready {
            node.sleep_ms(RETRY_MS).await;
            continue;
        }
        if elected_in.replace(term) != Some(term) {
            let line = format!("is the active controller in epoch {epoch}");
            tracing::info!(
                actor = ACTOR,
                event = "quorum.elected",
                epoch = term,
                "{line}"
            );
        }

        show_commits(&node);
        let (image, bootstrap) = (node.metadata(), bootstrap.clone());
        let (end_offset, (writes, mut queue)) = (image.offset + 1, unbounded_channel());
        let mut waiting = Vec::new();
        quorum.set_active(Some(Active { epoch, writes }));
        node.ask_controller(Activate {
            image,
            epoch,
            bootstrap,
        });
        let reason = tokio::select! {
            biased;
            term = until(&raft, is_deposed) => {
                let runs = term.and(quorum.metrics(|it| it.running_state.is_ok()));
                (runs == Some(true)).then_some("another has been elected, or is being")
            }
            () = propose(&node, &raft, (epoch, end_offset), &mut queue, &mut waiting) => {
                Some("the quorum has refused a write")
            }
            () = until_unanswered(&node, quorum) => Some("no majority of the voters answers"),
            // The record takes an offset, which the controller must learn.
            () = until_voters_change(&node, quorum, &raft) => None,
            () = tend_replicas(&node, quorum) => None,
        };
        quorum.set_active(None);
        // Once that is answered, it writes nothing more in this epoch.
        let _ = node.ask_controller(Deactivate).await;
        drop((queue, waiting));
        if let Some(reason) = reason {
            let line = format!("is no longer the active controller: {reason}");
            tracing::info!(
                actor = ACTOR,
                event = "quorum.resigned",
                epoch = term,
                "{line}"
            );
        }
    }
}

/// Returns the term in which `is_wanted` holds, or `None` if openraft has stopped.
pub(super) async fn until(raft: &Raft, is_wanted: impl Fn(&Metrics) -> bool) -> Option<i32> {
    let mut metrics = raft.metrics();
    while !is_wanted(&metrics.borrow_and_update()) {
        metrics.changed().await.ok()?;
    }
    Some(metrics.borrow_watched().current_term)
}

/// Returns whether all that any leader has proposed is now applied or dropped, and the log names
/// the present voters.
async fn catch_up(
    node: &impl Broker,
    quorum: &Quorum<impl Network>,
    raft: &Raft,
    epoch: LeaderEpoch,
) -> bool {
    if !(raft.write_blank().await).is_ok_and(|it| it.log_id.leader_id.term == epoch.0) {
        return false;
    }
    match voters_record(quorum, &quorum.applied.image(), node.now()) {
        Some(batch) => {
            submit(raft, batch, epoch, quorum.applied.end_offset())
                .await
                .await
        }
        None => true,
    }
}

/// The batch is in line when this returns. What it returns tells whether the batch was committed.
async fn submit(
    raft: &Raft,
    mut batch: Batch,
    epoch: LeaderEpoch,
    base_offset: Offset,
) -> impl Future<Output = bool> + use<> {
    (batch.header.base_offset, batch.header.leader_epoch) = (base_offset, epoch);
    let (responder, outcome) = ProgressResponder::complete_only();
    let _ = raft
        .write(Proposal(batch))
        .responder(responder)
        .with_leader(epoch.0)
        .await;
    async move { matches!(outcome.await, Ok(Ok(response)) if response.data) }
}

/// Ends when a write fails, since every later one builds on it. Its reply is left in `waiting`.
async fn propose(
    node: &impl Broker,
    raft: &Raft,
    (epoch, mut end_offset): (LeaderEpoch, Offset),
    queue: &mut UnboundedReceiver<(Batch, Reply<()>)>,
    waiting: &mut Vec<Reply<()>>,
) {
    let mut outcomes = FuturesOrdered::new();
    loop {
        tokio::select! {
            biased;
            Some(is_committed) = outcomes.next() => {
                let true = is_committed else { return };
                show_commits(node);
                waiting.remove(0).ok(());
            }
            Some((batch, reply)) = queue.recv() => {
                let base_offset = end_offset;
                end_offset = base_offset + i64::from(batch.header.record_count);
                waiting.push(reply);
                outcomes.push_back(submit(raft, batch, epoch, base_offset).await);
            }
            else => return,
        }
    }
}

/// openraft's leader goes on leading when it is cut off, and only refuses writes.
async fn until_unanswered(node: &impl Broker, quorum: &Quorum<impl Network>) {
    let timeout_ms = node.config().quorum_timeout_ms();
    let silence_ms = || {
        let answered_at = quorum.metrics(|it| it.last_quorum_acked).flatten();
        // Nobody has to answer the only voter.
        let answered_at = answered_at.filter(|_| quorum.membership().voter_ids().count() > 1);
        answered_at.map_or(0, |it| raft::elapsed_ms(*it))
    };
    while silence_ms() < timeout_ms {
        node.sleep_ms(timeout_ms - silence_ms()).await;
    }
}

async fn until_voters_change(node: &impl Broker, quorum: &Quorum<impl Network>, raft: &Raft) {
    while voters_record(quorum, &node.metadata(), node.now()).is_none() {
        let id_of = |it: &Metrics| *it.committed_membership_config.log_id();
        let known = quorum.metrics(id_of).flatten();
        tokio::select! {
            biased;
            _ = until(raft, |it| id_of(it) != known) => {}
            () = quorum.changed.notified() => {}
        }
    }
}
