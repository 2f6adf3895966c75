//! A cluster in this process: a thread for each node, and sockets on loopback between them.
//! `klamm cluster` and [`Cluster`] are two faces of the same `RunningCluster`.

mod nodes;
mod plan;
mod running;

use std::fmt;
use std::net::SocketAddr;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

pub use plan::{NodeCount, Plan, PlanError, PortChoice, directory_of};
pub use running::{ClusterStartError, RunningCluster};
use tempfile::TempDir;

use super::run::{OPEN_LOGS_MAX, poll};
use super::witness::Witness;
use super::{Error, Fault, Step, temporary_directory};
use crate::config::Config;
use crate::faults::control::{
    LinkAction, LinkOrder, NodeAction, NodeOrder, NodeState, SETTLE_LIMIT,
};
use crate::inspect::Control;

/// Nodes that are each a broker and a controller, numbered from 1. As a [`Broker`](super::Broker)
/// does, each runs on threads of its own.
///
/// Dropping it kills them all, and removes their temporary directory.
#[must_use = "dropping a Cluster ends it"]
pub struct Cluster {
    // The fields are dropped in this order, so the directory outlives the nodes.
    running: RunningCluster,
    witness: Arc<Witness>,
    _directory: TempDir,
}

impl Cluster {
    /// Starts 1, 3, 5, 7 or 9 nodes on free loopback ports. All of them serve when this returns.
    ///
    /// With three or more, topics have three replicas and a `min.insync.replicas` of 2.
    ///
    /// ```
    /// let cluster = klamm::Cluster::start(3)?;
    /// let bootstrap_servers = cluster.bootstrap_servers();
    /// cluster.kill(1)?;
    /// # assert_eq!(bootstrap_servers.split(',').count(), 3);
    /// # Ok::<(), klamm::Error>(())
    /// ```
    pub fn start(nodes: usize) -> Result<Self, Error> {
        Self::start_with(nodes, &[])
    }

    /// The same, with settings for every node. An unknown key is an error.
    pub fn start_with(nodes: usize, settings: &[(&str, &str)]) -> Result<Self, Error> {
        let count = NodeCount::new(nodes).map_err(Error::new)?;
        let directory = temporary_directory()?;
        let own = [
            ("listeners", "PLAINTEXT://127.0.0.1:0"),
            ("log.dirs", &directory.path().display().to_string()),
            ("klamm.http.listener", ""),
        ];
        let load = |of_node: &[(&str, &str)]| Config::from_layers(&[&own, settings, of_node]);
        let plan = Plan::new(count, PortChoice::AsSet, load).map_err(Error::new)?;
        let witness = Arc::new(Witness::of_cluster());
        let running = RunningCluster::watched(plan, OPEN_LOGS_MAX, Some(witness.clone()));
        let (running, began) = (running.map_err(Error::new)?, Instant::now());
        poll(|| {
            let is_late = began.elapsed() > SETTLE_LIMIT;
            (running.readiness()).or(is_late.then_some(Err(ClusterStartError::NotReady)))
        })
        .map_err(Error::new)?;
        Ok(Self {
            running,
            witness,
            _directory: directory,
        })
    }

    /// Every node's address, with commas between them, for a client's `bootstrap.servers`.
    pub fn bootstrap_servers(&self) -> String {
        let nodes = self.running.nodes.status().nodes;
        Vec::from_iter(nodes.iter().map(|it| it.address.to_string())).join(",")
    }

    /// The address of a node's first listener. Restarts keep it.
    pub fn address(&self, node: i32) -> Option<SocketAddr> {
        Some(self.running.nodes.status().node(node).ok()?.address)
    }

    /// The address of the web page and the HTTP API, if `klamm.http.listener` is set. It belongs to
    /// the cluster, and outlives any node.
    pub fn http_address(&self) -> Option<SocketAddr> {
        self.running.addresses().http
    }

    /// The first of a node's log directories.
    pub fn data_directory(&self, node: i32) -> Option<&Path> {
        self.running.nodes.data_directory(node)
    }

    /// Whether a node serves clients: it is not down, frozen, or still waiting for a majority.
    pub fn is_running(&self, node: i32) -> bool {
        let status = self.running.nodes.status();
        (status.node(node)).is_ok_and(|it| it.state == NodeState::Running)
    }

    /// Stops a node cleanly, as on SIGTERM: it first hands its partitions over.
    pub fn stop(&self, node: i32) -> Result<(), Error> {
        self.act(node, NodeAction::Stop)
    }

    /// Stops a node as on SIGKILL. Its connections close and its ports refuse, so the others know
    /// at once.
    pub fn kill(&self, node: i32) -> Result<(), Error> {
        self.act(node, NodeAction::Kill)
    }

    /// Holds a node still, as SIGSTOP does. Its connections stay open, so the others have to wait
    /// for their timeouts.
    pub fn freeze(&self, node: i32) -> Result<(), Error> {
        self.act(node, NodeAction::Freeze)
    }

    /// Lets a frozen node go on.
    pub fn thaw(&self, node: i32) -> Result<(), Error> {
        self.act(node, NodeAction::Thaw)
    }

    /// Starts a node again on the same ports and data. One that is still up is first stopped cleanly.
    ///
    /// It returns once the node serves. If the node cannot reach a majority, it returns at once,
    /// and the node serves when it can.
    pub fn restart(&self, node: i32) -> Result<(), Error> {
        self.act(node, NodeAction::Restart)
    }

    /// Makes the link between two nodes silent in both directions. Clients still reach both.
    pub fn cut(&self, one: i32, other: i32) -> Result<(), Error> {
        self.set_links(&LinkOrder::new(LinkAction::Cut, &[one, other]))
    }

    /// Cuts all the links of a node.
    pub fn isolate(&self, node: i32) -> Result<(), Error> {
        self.set_links(&LinkOrder::new(LinkAction::Cut, &[node]))
    }

    /// Delays what passes between two nodes, in each direction, by 1 ms to 1 hour.
    pub fn delay(&self, one: i32, other: i32, delay: Duration) -> Result<(), Error> {
        self.set_links(&LinkOrder::delay(&[one, other], delay))
    }

    /// Ends the cut or the delay between two nodes.
    pub fn heal(&self, one: i32, other: i32) -> Result<(), Error> {
        self.set_links(&LinkOrder::new(LinkAction::Heal, &[one, other]))
    }

    /// Ends every cut and delay.
    pub fn heal_all(&self) {
        let healed = self.set_links(&LinkOrder::new(LinkAction::Heal, &[]));
        healed.expect("it names no node and no delay");
    }

    /// Adds a rule, as [`Broker::add_fault`](super::Broker::add_fault) does. It holds for whichever
    /// node reaches its point, and outlasts restarts. A `crash` kills that node.
    pub fn add_fault(&self, rule: &str) -> Result<Fault, Error> {
        Fault::add(rule, &self.running.nodes.faults, &self.witness)
    }

    /// What has happened to a transactional id on all nodes, oldest first, even on those that are down.
    pub fn timeline(&self, transactional_id: &str) -> Vec<Step> {
        let story = self.running.timelines.story(transactional_id);
        story.into_iter().map(Step::new).collect()
    }

    fn act(&self, node: i32, action: NodeAction) -> Result<(), Error> {
        let (nodes, order, began) = (
            &self.running.nodes,
            NodeOrder { node, action },
            Instant::now(),
        );
        nodes.act_on_node(order).map_err(Error::new)?;
        let outcome = poll(|| nodes.status().outcome(order, began.elapsed()).transpose());
        outcome.map(drop).map_err(Error::new)
    }

    fn set_links(&self, order: &LinkOrder) -> Result<(), Error> {
        self.running.nodes.act_on_links(order).map_err(Error::new)
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        // A `Fault` may outlive the cluster, and must not wait for ever.
        self.witness.note_down();
    }
}

impl fmt::Debug for Cluster {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let status = self.running.nodes.status();
        (formatter.debug_struct("Cluster"))
            .field("nodes", &status.nodes)
            .field("links", &status.links)
            .finish_non_exhaustive()
    }
}
