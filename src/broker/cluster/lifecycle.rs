//! A registered broker's life: it follows the metadata, sends heartbeats until the controller
//! unfences it and for as long as it runs, and hands its partitions over before it stops.

use std::sync::Arc;

use super::calls::{RETRY_MS, member};
use super::connection::Outage;
use super::controller_channels::{
    assign_directories, send_directories, serve_directories, serve_isr_proposals,
};
use super::error::ClusterError;
use super::metadata_fetcher::{FetchError, MetadataFetcher};
use super::network::Peer;
use super::replica_fetcher::follow_leader;
use crate::broker::metadata_publisher::publish;
use crate::broker::node::Broker;
use crate::controller::Publish;
use crate::metadata::MetadataImage;
use crate::network::ClientError;
use crate::partition::Assignment;
use crate::protocol::messages::broker_heartbeat::BrokerHeartbeatRequest;
use crate::types::{ApiKey, ErrorCode, Offset};

const ACTOR: &str = "broker";
const METADATA_WAIT_MS: i32 = 500;
/// The controller lets a broker go once all others have seen the new leaders, which one that
/// hangs can put off.
const HANDOVER_LIMIT_MS: i64 = 60_000;

/// Returns once the controller has unfenced the broker.
pub async fn take_part<B: Broker>(
    broker: &B,
    fetcher: MetadataFetcher<B::Network>,
) -> Result<(), ClusterError> {
    let (image, node_id) = (broker.metadata(), broker.config().node_id);
    let replicas = image
        .topics()
        .flat_map(|it| Assignment::all_of(it, node_id));
    let replicas = Vec::from_iter(replicas);
    for replica in &replicas {
        follow_leader(broker, replica.id, None, Some(replica));
    }
    assign_directories(broker, &replicas);
    broker.spawn_as("metadata-fetcher", follow_metadata(broker.clone(), fetcher));
    broker.spawn_as("controller-channel", serve_isr_proposals(broker.clone()));
    let become_active = async {
        // First, since the controller elects no replica whose directory it believes to be gone.
        let member = member(broker);
        let mut connection = member.connection(Peer::Controller);
        send_directories(broker, &mut connection, member.directories.take_all()).await;
        broker.spawn(serve_directories(broker.clone()));
        broker.spawn(send_heartbeats(broker.clone()));
        (broker.await_metadata(|image| image.live_broker(node_id).is_some())).await;
    };
    tokio::select! {
        biased;
        error = member(broker).failure() => return Err(error),
        () = become_active => {}
    }
    tracing::info!(
        actor = ACTOR,
        event = "cluster.joined",
        "joined cluster {} as broker {node_id} in broker epoch {}, with {} replicas",
        broker.environment().cluster_id(),
        member(broker).broker_epoch,
        replicas.len(),
    );
    Ok(())
}

async fn follow_metadata<B: Broker>(broker: B, mut fetcher: MetadataFetcher<B::Network>) {
    const WORK: &str = "reach the active controller";
    let (member, node_id, mut outage) =
        (member(&broker), broker.config().node_id, Outage::default());
    let mut was_fenced = true;
    let failure = loop {
        let problem = match fetcher.fetch(METADATA_WAIT_MS).await {
            Ok(true) => {
                outage.end(ACTOR, WORK);
                None
            }
            // It may only have been sent on, to a leader that is gone.
            Ok(false) => None,
            Err(FetchError::Fatal(error @ ClusterError::NotController(_))) => {
                Some(error.to_string())
            }
            Err(FetchError::Fatal(error)) => break error,
            Err(FetchError::OtherCluster) => Some("it belongs to another cluster".into()),
            Err(FetchError::Passing(error)) => Some(error.to_string()),
        };
        if let Some(problem) = problem {
            if !member.has_left.is_cancelled() {
                outage.begin(ACTOR, WORK, &problem);
            }
            fetcher.try_next_controller();
            broker.sleep_ms(RETRY_MS).await;
            continue;
        }
        if let Some(image) = fetcher.replay.take_image() {
            // What such an image says of this node id is meant for another process.
            if (image.brokers.get(&node_id)).is_none_or(|it| it.broker_epoch != member.broker_epoch)
            {
                break ClusterError::Replaced(node_id);
            }
            let is_fenced = image.brokers[&node_id].fenced;
            tell_of_fencing(
                &broker,
                std::mem::replace(&mut was_fenced, is_fenced),
                is_fenced,
            );
            let (image, needs_snapshot) = (Arc::new(image), false);
            publish(
                &broker,
                Publish {
                    image,
                    needs_snapshot,
                },
            );
        }
        member.metadata_offset.set(fetcher.replay.offset());
    };
    member.fail(failure);
}

/// The controller takes it to mean that the partitions have acted on all records up to there.
fn applied_offset(broker: &impl Broker) -> Offset {
    let published = broker.metadata().offset;
    match broker.environment().publishing.lock().0.is_empty() {
        true => published.max(member(broker).metadata_offset.get()),
        false => published,
    }
}

/// A broker that stops waits for the heartbeats of all others.
fn is_any_stopping(image: &MetadataImage) -> bool {
    (image.brokers.values()).any(|it| it.in_controlled_shutdown && !it.fenced)
}

async fn send_heartbeats<B: Broker>(broker: B) {
    const WORK: &str = "send a heartbeat";
    let (member, config) = (member(&broker), broker.config());
    let (mut connection, mut outage) = (member.connection(Peer::Controller), Outage::default());
    let (session_ms, mut answered_at) = (config.broker_session_timeout_ms.into(), broker.now());
    while !member.has_left.is_cancelled() {
        let want_shut_down = member.wants_shutdown.is_cancelled();
        let request = BrokerHeartbeatRequest {
            broker_id: config.node_id,
            broker_epoch: member.broker_epoch,
            current_metadata_offset: applied_offset(&broker),
            want_shut_down,
            ..Default::default()
        };
        let sent =
            connection.send_to_controller(&member.controller, &request, 0..=1, session_ms / 2);
        let response = sent.await.and_then(|it| match it.error_code {
            ErrorCode::NONE => Ok(it),
            code => Err(ClientError::Refused(ApiKey::BrokerHeartbeat, code)),
        });
        let mut is_urgent = true;
        match response {
            Ok(response) if response.should_shut_down => break,
            Ok(response) => {
                outage.end(ACTOR, WORK);
                (answered_at, is_urgent) = (broker.now(), response.is_fenced);
            }
            Err(error) if want_shut_down && broker.now() - answered_at > session_ms => {
                let event = "handover.failed";
                tracing::warn!(actor = ACTOR, event, "stops without handing over: {error}");
                break;
            }
            // The metadata fetcher tells of a controller that is gone.
            Err(
                ClientError::NoReply { .. } | ClientError::Refused(_, ErrorCode::NOT_CONTROLLER),
            ) => {}
            // STALE_BROKER_EPOCH may come from a deposed controller, so only the log ends this broker.
            Err(error) => outage.begin(ACTOR, WORK, &error),
        }
        broker.sleep_ms(RETRY_MS).await;
        if !is_urgent {
            let cause = async {
                let stopping = broker.await_metadata(is_any_stopping);
                member.wants_shutdown.run_until_cancelled(stopping).await
            };
            let interval_ms = i64::from(config.broker_heartbeat_interval_ms);
            broker.within(interval_ms - RETRY_MS, cause).await;
        }
    }
    member.has_left.cancel();
}

/// The reply to a heartbeat never shows it, since that heartbeat unfences the broker.
fn tell_of_fencing(broker: &impl Broker, was_fenced: bool, is_fenced: bool) {
    if !was_fenced && is_fenced && !member(broker).wants_shutdown.is_cancelled() {
        let line = "the controller has fenced this broker, whose heartbeats were late";
        tracing::warn!(actor = ACTOR, event = "cluster.fenced", "{line}");
    }
}

/// Returns once other brokers lead its partitions, or that has failed. It then fetches no more.
pub async fn leave_cluster(broker: &impl Broker) {
    let Some(member) = broker.member() else {
        return;
    };
    if broker.config().controlled_shutdown_enable && !member.has_left.is_cancelled() {
        let line = "asks the controller to hand its partitions over";
        tracing::info!(actor = ACTOR, event = "cluster.leaving", "{line}");
        member.wants_shutdown.cancel();
        (broker.within(HANDOVER_LIMIT_MS, member.has_left.cancelled())).await;
    }
    member.has_left.cancel();
}
