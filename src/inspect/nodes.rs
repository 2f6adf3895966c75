//! The nodes of a cluster, and which of them is the active controller.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::Inspector;
use super::problem::Checked;
use super::questions::Question;
use super::views::{Cluster, Node, Role};
use crate::broker::Broker;
use crate::broker::cluster::{Route, describe_quorum};
use crate::metadata::MetadataImage;
use crate::types::internal;

/// A node that is cut off gets no answer, and the page waits for it.
const QUORUM_LIMIT_MS: i64 = 400;

#[derive(Clone, Serialize, Deserialize)]
pub struct AskNodes;

/// What one node believes.
#[derive(Serialize, Deserialize)]
pub struct Belief {
    metadata_offset: i64,
    brokers: Vec<Node>,
    active_controller: Option<Role>,
    voters: Vec<i32>,
}

impl Question for AskNodes {
    const NAME: &str = "nodes";
    type Answer = Belief;

    async fn answer(self, inspector: &Inspector) -> Checked<Belief> {
        let (quorum, configured, image) = (inspector.remote)
            .run(async |broker| {
                let (quorum, configured) = match broker.member() {
                    Some(member) => (
                        describe_quorum(broker, QUORUM_LIMIT_MS).await,
                        member.settings.voters.keys().copied().collect(),
                    ),
                    None => (None, Vec::new()),
                };
                (quorum, configured, broker.metadata())
            })
            .await;
        let voters = quorum.as_ref().map(|it| &it.current_voters);
        Ok(Belief {
            metadata_offset: image.offset.0,
            brokers: brokers_in(&image),
            voters: voters.map_or(configured, |all| {
                all.iter().map(|it| it.replica_id).collect()
            }),
            active_controller: quorum.map(|it| Role {
                node: it.leader_id,
                epoch: it.leader_epoch.0,
            }),
        })
    }
}

pub fn brokers_in(image: &MetadataImage) -> Vec<Node> {
    let mut led = BTreeMap::<i32, usize>::new();
    let topics = image.topics().filter(|it| !internal::is_internal(&it.name));
    (topics.flat_map(|it| &it.partitions)).for_each(|it| *led.entry(it.leader).or_default() += 1);
    let nodes = image.brokers.iter().map(|(id, it)| {
        let status = match (it.fenced, it.in_controlled_shutdown) {
            (true, _) => "fenced",
            (false, true) => "stopping",
            (false, false) => "active",
        };
        Node {
            id: *id,
            status: Some(status.into()),
            address: (it.end_points.first())
                .map(|it| Route::new(&it.host, it.port.into(), 0).address),
            rack: it.rack.as_deref().map(Into::into),
            leads: led.get(id).copied().unwrap_or(0),
            ..Node::default()
        }
    });
    nodes.collect()
}

impl Inspector {
    /// A node that is cut off believes what was true, so the newest belief counts.
    pub async fn cluster(&self) -> Checked<Cluster> {
        let mut answers = self.ask_all(AskNodes).await;
        let beliefs = Vec::from_iter(answers.given()?.into_iter().map(|it| it.1));
        let epoch = |it: &&Belief| it.active_controller.map(|it| it.epoch);
        let newest = beliefs.iter().max_by_key(|it| it.metadata_offset);
        let quorum = beliefs.iter().max_by_key(epoch);
        let brokers = newest.into_iter().flat_map(|it| &it.brokers);
        let mut nodes = BTreeMap::from_iter(brokers.map(|it| (it.id, it.clone())));
        let unregistered = |id| Node {
            id,
            ..Node::default()
        };
        for &id in quorum.into_iter().flat_map(|it| &it.voters) {
            nodes.entry(id).or_insert(unregistered(id)).is_voter = true;
        }
        for it in answers.unreachable {
            nodes.entry(it.node).or_insert(unregistered(it.node)).error = Some(it.cause);
        }
        Ok(Cluster {
            nodes: nodes.into_values().collect(),
            active_controller: quorum.and_then(|it| it.active_controller),
        })
    }
}
