//! `klamm node` and `klamm link`, which the shell and the experiments use too.

use std::time::{Duration, Instant};

use serde_json::json;

use super::print::{or_dash, table};
use super::{Failure, Http};
use crate::faults::control::{
    ClusterStatus, LinkAction, LinkOrder, LinkStatus, NodeAction, NodeOrder, NodeState, NodeStatus,
    PATH,
};

const LOOK_EVERY: Duration = Duration::from_millis(5);

#[derive(clap::Subcommand)]
pub enum NodeCommand {
    /// Lists the nodes, and how each stands
    #[command(alias = "ls")]
    List,
    /// Stops a node as SIGTERM would: it first hands its partitions over
    Stop { node: String },
    /// Stops a node as SIGKILL would: the others know at once, from its closed connections
    Kill { node: String },
    /// Holds a node still as SIGSTOP would: the others have to wait for their timeouts
    Freeze { node: String },
    /// Lets a frozen node go on
    Thaw { node: String },
    /// Starts a node again on its ports and data; one that is up is first stopped
    #[command(alias = "start")]
    Restart { node: String },
}

#[derive(clap::Subcommand)]
pub enum LinkCommand {
    /// Lists the links between the nodes
    #[command(alias = "ls")]
    List,
    /// Silences the link between two nodes, or all links of one; clients still reach every node
    Cut {
        #[arg(value_name = "NODE", num_args = 1..=2, required = true)]
        nodes: Vec<String>,
    },
    /// Delays what passes between two nodes, or between one and all others, in each direction
    Delay {
        #[arg(value_name = "NODE", num_args = 1..=2, required = true)]
        nodes: Vec<String>,
        /// Such as 200ms
        #[arg(value_parser = humantime::parse_duration)]
        duration: Duration,
    },
    /// Ends the cut or the delay of one link, of a node's links, or of all
    Heal {
        #[arg(value_name = "NODE", num_args = ..=2)]
        nodes: Vec<String>,
    },
}

impl NodeCommand {
    /// With the node as the user has named it. `None` for a mere look.
    pub fn action(&self) -> Option<(NodeAction, &str)> {
        Some(match self {
            Self::List => return None,
            Self::Stop { node } => (NodeAction::Stop, node),
            Self::Kill { node } => (NodeAction::Kill, node),
            Self::Freeze { node } => (NodeAction::Freeze, node),
            Self::Thaw { node } => (NodeAction::Thaw, node),
            Self::Restart { node } => (NodeAction::Restart, node),
        })
    }
}

impl LinkCommand {
    /// As the user has named them.
    pub fn nodes(&self) -> &[String] {
        match self {
            Self::List => &[],
            Self::Cut { nodes } | Self::Delay { nodes, .. } | Self::Heal { nodes } => nodes,
        }
    }

    /// `None` for a mere look.
    pub fn order(&self, nodes: &[i32]) -> Option<LinkOrder> {
        match self {
            Self::List => None,
            Self::Cut { .. } => Some(LinkOrder::new(LinkAction::Cut, nodes)),
            Self::Delay { duration, .. } => Some(LinkOrder::delay(nodes, *duration)),
            Self::Heal { .. } => Some(LinkOrder::new(LinkAction::Heal, nodes)),
        }
    }
}

impl Http {
    pub fn cluster_status(&self) -> Result<ClusterStatus, Failure> {
        self.get(PATH, &[]).map_err(without_cluster)
    }

    /// Returns at once.
    pub fn order_node(&self, order: NodeOrder) -> Result<ClusterStatus, Failure> {
        let given = self.post(&format!("{PATH}/node"), &[], Some(json!(order)));
        given.map_err(without_cluster)
    }

    /// Returns once the order has been carried out.
    pub fn act_on_node(&self, order: NodeOrder) -> Result<NodeStatus, Failure> {
        let (mut status, began) = (self.order_node(order)?, Instant::now());
        while status.outcome(order, began.elapsed())?.is_none() {
            std::thread::sleep(LOOK_EVERY);
            status = self.cluster_status()?;
        }
        Ok(status.node(order.node)?.clone())
    }

    /// Returns the links that the order is for.
    pub fn act_on_links(&self, order: &LinkOrder) -> Result<Vec<LinkStatus>, Failure> {
        let given = self.post(&format!("{PATH}/link"), &[], Some(json!(order)));
        let ClusterStatus { mut links, .. } = given.map_err(without_cluster)?;
        links.retain(|it| order.covers(it.nodes));
        Ok(links)
    }
}

fn without_cluster(failure: Failure) -> Failure {
    match failure {
        Failure::Refused(words) if words.contains(PATH) => Failure::NoCluster,
        other => other,
    }
}

fn number(node: &str) -> Result<i32, Failure> {
    node.parse().map_err(|_| Failure::NotANode(node.into()))
}

pub(super) fn run_node(command: &NodeCommand, http: &Http) -> Result<(), Failure> {
    match command.action() {
        None => http.show(&http.cluster_status()?.nodes, |all| node_table(all)),
        Some((action, node)) => {
            let node = number(node)?;
            let status = http.act_on_node(NodeOrder { node, action })?;
            http.show(&status, |it| vec![tell_node(it)]);
        }
    }
    Ok(())
}

pub(super) fn run_link(command: &LinkCommand, http: &Http) -> Result<(), Failure> {
    let nodes = command.nodes().iter().map(|it| number(it));
    match command.order(&nodes.collect::<Result<Vec<_>, _>>()?) {
        None => http.show(&http.cluster_status()?.links, |all| link_table(all)),
        Some(order) => http.show(&http.act_on_links(&order)?, |all| tell_links(all)),
    }
    Ok(())
}

pub fn tell_node(node: &NodeStatus) -> String {
    match (node.state, &node.problem) {
        (_, Some(problem)) => format!("node {} has failed: {problem}", node.id),
        (NodeState::Starting, _) => format!(
            "node {} is starting, and serves once it reaches a majority",
            node.id
        ),
        (state, _) => format!("node {} is {state}", node.id),
    }
}

pub fn tell_links(links: &[LinkStatus]) -> Vec<String> {
    match links {
        [] => vec!["a cluster of one node has no links".into()],
        _ => links.iter().map(ToString::to_string).collect(),
    }
}

pub fn node_table(nodes: &[NodeStatus]) -> Vec<String> {
    let row = |it: &NodeStatus| {
        let (id, state) = (it.id.to_string(), it.state.to_string());
        vec![
            id,
            state,
            it.address.to_string(),
            or_dash(it.problem.as_ref()),
        ]
    };
    table("NODE|STATE|ADDRESS|PROBLEM", nodes.iter().map(row))
}

pub fn link_table(links: &[LinkStatus]) -> Vec<String> {
    let row = |it: &LinkStatus| vec![format!("{}-{}", it.nodes[0], it.nodes[1]), it.condition()];
    table("LINK|STATE", links.iter().map(row))
}
