//! What a story needs of a cluster: which node plays which part, and what can be done to each.

use std::time::{Duration, Instant};

use serde_json::Value;

use super::stage::{Cut, ORDERS, PAYMENTS, Played, SHIPMENTS, Stage, partition};
use crate::faults::control::{LinkOrder, NodeAction, NodeOrder};
use crate::protocol::messages::create_topics::{
    CreatableReplicaAssignment, CreatableTopic, CreatableTopicConfig,
};
use crate::protocol::messages::metadata::MetadataResponsePartition;
use crate::tools::client::Target;
use crate::tools::experiment::ExperimentError;
use crate::types::{Text, internal};

/// The transactional id of each of these stories.
pub const SHOP: &str = "shop";
const LOOK_EVERY: Duration = Duration::from_millis(10);

/// The three replicas of the log of `SHOP`'s coordinator, which also hold the story's topics.
#[derive(Clone, Copy)]
pub struct Cast {
    pub coordinator: i32,
    /// Of `orders`.
    pub leader: i32,
    pub follower: i32,
}

impl Stage {
    /// Creates `payments` and `shipments`, and leaves `orders` to the story.
    pub async fn cast(&mut self) -> Played<Cast> {
        let coordinator = self
            .reader
            .broker_of(&Target::TxnCoordinator(SHOP.into()))
            .await?;
        let log = self.replicas_of(internal::TRANSACTIONS).await?.pop();
        let mut others = log.unwrap_or_default().replica_nodes;
        others.retain(|it| *it != coordinator);
        let [leader, follower, ..] = others[..] else {
            return Err(ExperimentError::TooFewReplicas.into());
        };
        self.place(PAYMENTS, &[follower, coordinator, leader], "2")
            .await?;
        self.place(SHIPMENTS, &[coordinator, leader, follower], "2")
            .await?;
        Ok(Cast {
            coordinator,
            leader,
            follower,
        })
    }

    /// The same, with `orders` on all three.
    pub async fn usual_cast(&mut self) -> Played<Cast> {
        let cast = self.cast().await?;
        (self.place(ORDERS, &[cast.leader, cast.follower, cast.coordinator], "2")).await?;
        Ok(cast)
    }

    pub async fn place(&self, topic: &str, replicas: &[i32], in_sync_min: &str) -> Played {
        let topic = CreatableTopic {
            name: topic.into(),
            num_partitions: -1,
            replication_factor: -1,
            assignments: vec![CreatableReplicaAssignment {
                partition_index: 0,
                broker_ids: replicas.into(),
            }],
            configs: vec![CreatableTopicConfig {
                name: "min.insync.replicas".into(),
                value: Some(in_sync_min.into()),
            }],
        };
        Ok(self
            .reader
            .create(topic)
            .await
            .map(drop)
            .map_err(ExperimentError::from)?)
    }

    async fn replicas_of(&self, topic: &str) -> Played<Vec<MetadataResponsePartition>> {
        let found = self.reader.topics(Some(&[Text::from(topic)])).await?.topics;
        Ok(found.into_iter().flat_map(|it| it.partitions).collect())
    }

    /// Waits for a topic's leader or ISR to be as expected, since metadata takes a moment to spread.
    pub async fn await_partition(
        &self,
        topic: &str,
        holds: impl Fn(&MetadataResponsePartition) -> bool,
    ) -> Played {
        let began = Instant::now();
        loop {
            let found = self.replicas_of(topic).await?.pop().unwrap_or_default();
            if holds(&found) {
                return Ok(());
            }
            if began.elapsed() > self.reader.cluster().patience {
                let (name, leader, isr) = (partition(topic), found.leader_id, found.isr_nodes);
                return Err(Cut::Broken(format!(
                    "{name} stays with leader {leader} and ISR {isr:?}"
                )));
            }
            tokio::time::sleep(LOOK_EVERY).await;
        }
    }

    pub async fn claim_soon(
        &self,
        claim: &str,
        topic: &str,
        holds: impl Fn(&MetadataResponsePartition) -> bool,
    ) -> Played {
        self.await_partition(topic, holds).await?;
        self.confirm(claim)
    }

    /// Shows the log up to the election of a topic's next leader.
    pub async fn log_until_led(&mut self, topic: &str) -> Played {
        let is_election = |it: &Value| {
            it["event"] == "replica.role" && it["topic"] == topic && it["leader"] == it["node"]
        };
        self.log_until_line("an election", is_election)
            .await
            .map(drop)
    }

    pub async fn kill(&mut self, node: i32) -> Played {
        self.broker.act_on_node(NodeOrder {
            node,
            action: NodeAction::Kill,
        })?;
        self.await_death().await.map(drop)
    }

    /// Shows the log up to the death of a node, and returns which one it was.
    pub async fn await_death(&mut self) -> Played<i32> {
        let line = self
            .log_until_line("a node's death", |it| it["event"] == "node.killed")
            .await?;
        let node = line["node"].as_i64().unwrap_or_default() as i32;
        // It is dead already; this waits until its files are closed.
        let action = NodeAction::Kill;
        self.broker.act_on_node(NodeOrder { node, action })?;
        self.follow_majority()?;
        Ok(node)
    }

    pub fn start(&mut self, node: i32) -> Played {
        let action = NodeAction::Restart;
        self.broker.act_on_node(NodeOrder { node, action })?;
        self.follow_majority()
    }

    pub fn set_links(&mut self, order: &LinkOrder) -> Played {
        self.broker.act_on_links(order)?;
        self.follow_majority()
    }

    fn follow_majority(&mut self) -> Played {
        let addresses = self.broker.cluster_status()?.best_addresses();
        self.reader.cluster().move_to(addresses);
        self.reader = self.reader.sibling();
        Ok(())
    }
}
