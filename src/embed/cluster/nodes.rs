//! Carries out the orders for nodes and links, whoever gives them.

use std::net::SocketAddr;
use std::path::Path;
use std::sync::Arc;

use futures_util::FutureExt;
use parking_lot::Mutex;

use super::plan::PlannedNode;
use crate::embed::run::{Ending, Run, Surroundings};
use crate::faults::control::{
    ClusterStatus, ControlError, LinkOrder, LinkStatus, NodeAction, NodeOrder, NodeState,
    NodeStatus,
};
use crate::faults::{Faults, Link, LinkFault, Links};
use crate::inspect::{Control, Serving};

pub(super) struct Nodes {
    nodes: Vec<Node>,
    pub faults: Arc<Faults>,
    links: Arc<Links>,
    surroundings: Surroundings,
}

struct Node {
    planned: PlannedNode,
    run: Mutex<Run>,
}

impl Node {
    fn status(&self) -> NodeStatus {
        let status = self.run.lock().status();
        let status = status.borrow();
        NodeStatus {
            id: self.planned.config.node_id,
            state: status.state(),
            address: self.planned.listeners[0].1,
            http: self.planned.http,
            problem: status.problem.clone(),
        }
    }
}

impl Nodes {
    /// Returns at once. They start side by side, since none is ready before it has met the others.
    pub fn spawn(
        planned: Vec<PlannedNode>,
        faults: Faults,
        links: Links,
        surroundings: Surroundings,
    ) -> Self {
        let (faults, links) = (Arc::new(faults), Arc::new(links));
        let surroundings = Surroundings {
            faults: Some(faults.clone()),
            links: Some(links.clone()),
            ..surroundings
        };
        let spawn = |planned: PlannedNode| Node {
            run: Run::spawn(planned.config.clone(), surroundings.clone()).into(),
            planned,
        };
        Self {
            nodes: planned.into_iter().map(spawn).collect(),
            faults,
            links,
            surroundings,
        }
    }

    fn node(&self, node: i32) -> Result<&Node, ControlError> {
        let count = self.nodes.len();
        let found = (self.nodes.iter()).find(|it| it.planned.config.node_id == node);
        found.ok_or(ControlError::NoNode { node, count })
    }

    pub fn data_directory(&self, node: i32) -> Option<&Path> {
        Some(&self.node(node).ok()?.planned.config.log_dirs[0])
    }

    /// Every node's first listener, and then every node's second.
    pub fn listeners(&self) -> Vec<(String, SocketAddr)> {
        let places = 0..self.nodes[0].planned.listeners.len();
        let at =
            |place: usize| (self.nodes.iter()).map(move |it| it.planned.listeners[place].clone());
        places.flat_map(at).collect()
    }

    fn all_links(&self) -> impl Iterator<Item = Link> + use<> {
        let last = self.nodes.len() as i32;
        (1..=last).flat_map(move |one| (one + 1..=last).map(move |other| Link([one, other])))
    }

    /// Returns once all are down. The links are cut first, so that no node acts on another's end.
    pub fn end(&self, ending: Ending) {
        (self.links).set(&Vec::from_iter(self.all_links()), Some(LinkFault::Cut));
        (self.nodes.iter()).for_each(|it| it.run.lock().order(ending));
        (self.nodes.iter()).for_each(|it| it.run.lock().end(ending));
    }
}

impl Control for Nodes {
    fn status(&self) -> ClusterStatus {
        let link = |link: Link| LinkStatus::new(link.0, self.links.fault(link));
        ClusterStatus {
            nodes: self.nodes.iter().map(Node::status).collect(),
            links: self.all_links().map(link).collect(),
        }
    }

    fn act_on_node(&self, NodeOrder { node: id, action }: NodeOrder) -> Result<(), ControlError> {
        let node = self.node(id)?;
        let mut run = node.run.lock();
        let state = run.status().borrow().state();
        match action {
            NodeAction::Stop => run.order(Ending::Stop),
            NodeAction::Kill => run.order(Ending::Crash),
            NodeAction::Freeze | NodeAction::Thaw if state.is_down() => {
                return Err(ControlError::Down(id));
            }
            NodeAction::Freeze => run.set_frozen(true),
            NodeAction::Thaw => run.set_frozen(false),
            // Each such order would otherwise add a thread that waits for the one before it.
            NodeAction::Restart if state == NodeState::Starting && !run.is_ending() => {}
            NodeAction::Restart => {
                // It may drop a tail before it is running.
                self.surroundings.note(&format!("node {id} restarts"));
                run.restart(node.planned.config.clone(), self.surroundings.clone());
            }
        }
        Ok(())
    }

    fn act_on_links(&self, order: &LinkOrder) -> Result<(), ControlError> {
        let fault = order.fault()?;
        (order.nodes.iter()).try_for_each(|id| self.node(*id).map(drop))?;
        match order.nodes[..] {
            [one, other] if one == other => return Err(ControlError::NoLink),
            [_, _, _, ..] => return Err(ControlError::NoLink),
            _ => {}
        }
        let changes = |link: &Link| order.covers(link.0) && self.links.fault(*link) != fault;
        let links = Vec::from_iter(self.all_links().filter(changes));
        // First, so that the log has the cause before its effects.
        for link in &links {
            let status = LinkStatus::new(link.0, fault);
            tracing::info!(actor = "cluster", event = "link.changed", "{status}");
            self.surroundings.note(&status.to_string());
        }
        self.links.set(&links, fault);
        Ok(())
    }

    fn serving(&self) -> Option<Serving> {
        self.nodes.iter().find_map(|node| {
            let mut status = node.run.lock().status();
            let now = status.borrow().clone();
            let is_running = now.state() == NodeState::Running;
            let view = now.started.filter(|_| is_running)?.view?;
            let gone = async move {
                drop(status.wait_for(|it| it.state() != NodeState::Running).await);
            };
            let gone = gone.boxed_local();
            Some(Serving { view, gone })
        })
    }
}
