//! What can be done to the nodes and links of a cluster that runs in one process, and how they
//! stand. The HTTP API has these as they are.

use std::fmt;
use std::net::SocketAddr;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::links::LinkFault;
use super::rule::DELAY_MAX_MS;

pub const PATH: &str = "/api/control";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum NodeAction {
    Stop,
    Kill,
    Freeze,
    Thaw,
    Restart,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct NodeOrder {
    pub node: i32,
    pub action: NodeAction,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum LinkAction {
    Cut,
    Delay,
    Heal,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct LinkOrder {
    /// It is for each link that has all of these as its ends: one link, a node's, or all.
    pub nodes: Vec<i32>,
    pub action: LinkAction,
    pub ms: Option<u64>,
}

impl LinkOrder {
    pub fn new(action: LinkAction, nodes: &[i32]) -> Self {
        Self {
            nodes: nodes.into(),
            action,
            ms: None,
        }
    }

    pub fn delay(nodes: &[i32], delay: Duration) -> Self {
        Self {
            ms: Some(delay.as_millis().try_into().unwrap_or(u64::MAX)),
            ..Self::new(LinkAction::Delay, nodes)
        }
    }

    pub fn covers(&self, ends: [i32; 2]) -> bool {
        self.nodes.iter().all(|node| ends.contains(node))
    }

    /// `None` for healing.
    pub fn fault(&self) -> Result<Option<LinkFault>, ControlError> {
        match (self.action, self.ms) {
            (LinkAction::Cut, None) => Ok(Some(LinkFault::Cut)),
            (LinkAction::Heal, None) => Ok(None),
            (LinkAction::Delay, Some(ms)) if (1..=DELAY_MAX_MS.into()).contains(&ms) => {
                Ok(Some(LinkFault::Delay(Duration::from_millis(ms))))
            }
            (LinkAction::Delay, _) => Err(ControlError::BadDelay),
            _ => Err(ControlError::MisplacedDelay),
        }
    }
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum ControlError {
    #[error("there is no node {node}; the nodes are numbered from 1 to {count}")]
    NoNode { node: i32, count: usize },
    #[error("a link joins two different nodes")]
    NoLink,
    #[error("a delay is from 1 ms to 1 hour")]
    BadDelay,
    #[error("ms goes only with delay")]
    MisplacedDelay,
    #[error("node {0} is down, so there is nothing to freeze or thaw; restart it")]
    Down(i32),
    #[error("node {0} has failed: {1}")]
    Failed(i32, String),
    #[error("node {0} is still {1} after {limit}", limit = humantime::format_duration(SETTLE_LIMIT))]
    Unsettled(i32, NodeState),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum NodeState {
    /// It votes already, and serves clients once the controller has unfenced it.
    Starting,
    Running,
    Frozen,
    Stopping,
    Stopped,
    Killed,
    Failed,
}

impl NodeState {
    pub fn is_down(self) -> bool {
        matches!(self, Self::Stopped | Self::Killed | Self::Failed)
    }
}

impl fmt::Display for NodeState {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(out)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct NodeStatus {
    pub id: i32,
    pub state: NodeState,
    /// Of its first listener.
    pub address: SocketAddr,
    pub http: Option<SocketAddr>,
    /// Why it has failed.
    pub problem: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum LinkState {
    Up,
    Cut,
    Delayed,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct LinkStatus {
    pub nodes: [i32; 2],
    pub state: LinkState,
    pub delay_ms: u64,
}

impl LinkStatus {
    pub fn new(nodes: [i32; 2], fault: Option<LinkFault>) -> Self {
        let (state, delay_ms) = match fault {
            None => (LinkState::Up, 0),
            Some(LinkFault::Cut) => (LinkState::Cut, 0),
            Some(LinkFault::Delay(delay)) => (LinkState::Delayed, delay.as_millis() as u64),
        };
        Self {
            nodes,
            state,
            delay_ms,
        }
    }

    /// What follows "is".
    pub fn condition(&self) -> String {
        match self.state {
            LinkState::Up => "up".into(),
            LinkState::Cut => "cut".into(),
            LinkState::Delayed => format!("delayed by {} ms", self.delay_ms),
        }
    }
}

impl fmt::Display for LinkStatus {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [one, other] = self.nodes;
        write!(out, "link {one}-{other} is {}", self.condition())
    }
}

/// Above the minute for which a node may try to hand its partitions over.
pub const SETTLE_LIMIT: Duration = Duration::from_secs(120);

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ClusterStatus {
    pub nodes: Vec<NodeStatus>,
    pub links: Vec<LinkStatus>,
}

impl ClusterStatus {
    pub fn node(&self, node: i32) -> Result<&NodeStatus, ControlError> {
        let count = self.nodes.len();
        (self.nodes.iter().find(|it| it.id == node)).ok_or(ControlError::NoNode { node, count })
    }

    /// The state in which an order has left its node, or `None` while it is being carried out.
    /// `waited` is the time since it was given.
    pub fn outcome(
        &self,
        order: NodeOrder,
        waited: Duration,
    ) -> Result<Option<NodeState>, ControlError> {
        let NodeStatus {
            id, state, problem, ..
        } = self.node(order.node)?;
        let is_settled = match (order.action, state) {
            (NodeAction::Restart, NodeState::Failed) => {
                let problem = problem.clone().unwrap_or_default();
                return Err(ControlError::Failed(*id, problem));
            }
            // It may be for the next order to bring the others back.
            (NodeAction::Restart, NodeState::Starting) => !self.reaches_majority(*id),
            (NodeAction::Restart, _) => *state != NodeState::Stopping,
            (NodeAction::Stop | NodeAction::Kill, _) => state.is_down(),
            (NodeAction::Freeze, _) => *state == NodeState::Frozen || state.is_down(),
            (NodeAction::Thaw, _) => *state != NodeState::Frozen,
        };
        match is_settled || waited < SETTLE_LIMIT {
            true => Ok(is_settled.then_some(*state)),
            false => Err(ControlError::Unsettled(*id, *state)),
        }
    }

    /// For a client, best first: a node that is cut off would tell it the metadata of before.
    pub fn best_addresses(&self) -> Vec<String> {
        let mut nodes = Vec::from_iter(&self.nodes);
        nodes.sort_by_key(|it| {
            (
                it.state != NodeState::Running,
                !self.reaches_majority(it.id),
            )
        });
        nodes.iter().map(|it| it.address.to_string()).collect()
    }

    pub fn has_majority(&self) -> bool {
        (self.nodes.iter()).any(|it| it.state == NodeState::Running && self.reaches_majority(it.id))
    }

    fn reaches_majority(&self, id: i32) -> bool {
        let is_reached = |other: &&NodeStatus| {
            let ends = [id.min(other.id), id.max(other.id)];
            matches!(other.state, NodeState::Starting | NodeState::Running)
                && !(self.links.iter()).any(|it| it.nodes == ends && it.state == LinkState::Cut)
        };
        2 * self.nodes.iter().filter(is_reached).count() > self.nodes.len()
    }
}
