//! How one node asks all of them. A lone broker asks only itself.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Instant;

use actix_web::http::StatusCode;
use actix_web::web::{Data, Json};
use futures_util::future::join_all;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::Inspector;
use super::peer::Peer;
use super::problem::{Checked, Problem};
use super::timelines::clock_us;
use super::views::Unreachable;
use crate::broker::Broker;
use crate::types::Text;

/// What a node answers from its own state alone.
pub trait Question: Clone + Serialize + DeserializeOwned + 'static {
    /// Its path is this, under `/api/node/`.
    const NAME: &str;
    type Answer: Serialize + DeserializeOwned + Send + 'static;

    async fn answer(self, inspector: &Inspector) -> Checked<Self::Answer>;
}

pub fn path_of<Q: Question>() -> String {
    format!("/api/node/{}", Q::NAME)
}

/// It says whom it is for, so that a wrong address cannot put a stranger's steps into the story.
#[derive(Serialize, Deserialize)]
pub struct Addressed<Q> {
    cluster_id: Text,
    node: i32,
    question: Q,
}

#[derive(Serialize, Deserialize)]
pub struct Stamped<A> {
    clock_us: i64,
    answer: Result<A, (u16, String)>,
}

pub async fn serve<Q: Question>(
    inspector: Data<Inspector>,
    Json(asked): Json<Addressed<Q>>,
) -> Checked<Json<Stamped<Q::Answer>>> {
    let Peers {
        node_id,
        cluster_id,
        ..
    } = &inspector.peers;
    if (asked.node, &asked.cluster_id) != (*node_id, cluster_id) {
        let cause = format!(
            "klamm.http.nodes gives the address of node {node_id} of the cluster {cluster_id}"
        );
        return Err(Problem::conflict(cause));
    }
    let clock_us = clock_us(Instant::now());
    let answer = asked.question.answer(&inspector).await;
    let answer = answer.map_err(|Problem(status, cause)| (status.as_u16(), cause));
    Ok(Json(Stamped { clock_us, answer }))
}

pub struct Peers {
    pub node_id: i32,
    pub is_member: bool,
    cluster_id: Text,
    pub others: BTreeMap<i32, Arc<Peer>>,
}

impl Peers {
    pub fn of(broker: &impl Broker) -> Self {
        let (config, is_member) = (broker.config(), broker.member().is_some());
        let token = config.http_token.as_ref().map(|it| it.reveal());
        let others = config
            .http_nodes
            .0
            .iter()
            .filter(|(id, _)| is_member && **id != config.node_id);
        Self {
            node_id: config.node_id,
            is_member,
            cluster_id: broker.environment().cluster_id(),
            others: others
                .map(|(id, address)| (*id, Peer::new(address, token)))
                .collect(),
        }
    }
}

pub struct Answers<A> {
    /// This node's comes first.
    pub by_node: Vec<(i32, Checked<A>)>,
    pub unreachable: Vec<Unreachable>,
}

impl<A> Answers<A> {
    /// The nodes that have not refused. If all have, it is the refusal that tells most.
    pub fn given(&mut self) -> Checked<Vec<(i32, A)>> {
        let (mut given, mut refusals) = (Vec::new(), Vec::new());
        for (node, answer) in self.by_node.drain(..) {
            match answer {
                Ok(answer) => given.push((node, answer)),
                Err(refusal) => refusals.push(refusal),
            }
        }
        let refusal = refusals
            .into_iter()
            .min_by_key(|it| it.0 == StatusCode::NOT_FOUND);
        refusal.filter(|_| given.is_empty()).map_or(Ok(given), Err)
    }
}

impl Inspector {
    pub async fn ask_all<Q: Question>(&self, question: Q) -> Answers<Q::Answer> {
        self.ask_each(|_| true, question).await
    }

    pub async fn ask_each<Q: Question>(
        &self,
        is_wanted: impl Fn(i32) -> bool,
        question: Q,
    ) -> Answers<Q::Answer> {
        let mut nodes = vec![self.peers.node_id];
        if self.peers.is_member {
            let image = self.remote.run(async |broker| broker.metadata()).await;
            let mut others = Vec::from_iter(image.brokers.keys().chain(self.peers.others.keys()));
            others.sort();
            others.dedup();
            nodes.extend(others.into_iter().filter(|it| **it != self.peers.node_id));
        }
        nodes.retain(|it| is_wanted(*it));
        let outcomes = join_all(nodes.iter().map(|it| self.ask(*it, question.clone()))).await;
        let (mut by_node, mut unreachable) = (Vec::new(), Vec::new());
        for (node, outcome) in nodes.into_iter().zip(outcomes) {
            match outcome {
                Ok(answer) => by_node.push((node, answer)),
                Err(cause) => unreachable.push(Unreachable { node, cause }),
            }
        }
        Answers {
            by_node,
            unreachable,
        }
    }

    /// The outer error is why the node cannot be reached.
    pub async fn ask<Q: Question>(
        &self,
        node: i32,
        question: Q,
    ) -> Result<Checked<Q::Answer>, String> {
        if node == self.peers.node_id {
            return Ok(question.answer(self).await);
        }
        let peer = (self.peers.others.get(&node)).ok_or("klamm.http.nodes does not list it")?;
        let cluster_id = self.peers.cluster_id.clone();
        let body = serde_json::to_string(&Addressed {
            cluster_id,
            node,
            question,
        });
        let body = body.expect("a question is plain data");
        let stamped = peer.post(path_of::<Q>(), body, |it: &Stamped<Q::Answer>| it.clock_us);
        Ok(stamped.await?.answer.map_err(|(status, cause)| {
            let status = StatusCode::from_u16(status)
                .ok()
                .filter(StatusCode::is_client_error);
            Problem(status.unwrap_or(StatusCode::SERVICE_UNAVAILABLE), cause)
        }))
    }
}
