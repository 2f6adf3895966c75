//! The nodes of a plan, with their ports and the HTTP listener that stands before them.

use std::sync::Arc;

use super::nodes::Nodes;
use super::plan::Plan;
use crate::embed::ports::Ports;
use crate::embed::reachable;
use crate::embed::run::{Ending, Surroundings};
use crate::embed::witness::Witness;
use crate::faults::control::{ClusterStatus, NodeState, NodeStatus};
use crate::faults::{Faults, Links, SettingError};
use crate::inspect::{Control, Front, HttpListener, ListenError, Timelines};
use crate::server::Addresses;

#[derive(Debug, thiserror::Error)]
pub enum ClusterStartError {
    #[error(transparent)]
    Faults(#[from] SettingError),
    #[error("klamm.http.listener: {0}")]
    Http(#[from] ListenError),
    #[error("node {0}: {1}")]
    Node(i32, String),
    #[error("the nodes did not become ready")]
    NotReady,
}

/// Dropping it kills every node.
pub struct RunningCluster {
    pub(super) nodes: Arc<Nodes>,
    pub(super) timelines: Arc<Timelines>,
    front: Option<Front>,
    _ports: Ports,
}

impl RunningCluster {
    /// Returns at once. `open_logs_max` is for all nodes together.
    pub fn spawn(plan: Plan, open_logs_max: usize) -> Result<Self, ClusterStartError> {
        Self::watched(plan, open_logs_max, None)
    }

    pub(super) fn watched(
        plan: Plan,
        open_logs_max: usize,
        witness: Option<Arc<Witness>>,
    ) -> Result<Self, ClusterStartError> {
        let (mut common, faults) = (plan.common.clone(), Faults::new(&plan.common)?);
        // As a broker that is started beside another, it leaves the page's usual port to that one.
        let listener = match HttpListener::bind(&common, None) {
            Err(ListenError::Bind { .. }) if common.is_built_in("klamm.http.listener") => {
                common.http_listener = Some("127.0.0.1:0".into());
                HttpListener::bind(&common, None)?
            }
            bound => bound?,
        };
        let timelines = Arc::<Timelines>::default();
        let surroundings = Surroundings {
            witness,
            timelines: Some(timelines.clone()),
            open_logs_max: (open_logs_max / plan.nodes.len()).max(4),
            ..Surroundings::default()
        };
        let links = Links::new(plan.node_by_port);
        let nodes = Arc::new(Nodes::spawn(plan.nodes, faults, links, surroundings));
        let front = |listener| Front::serve(listener, &common, nodes.clone());
        Ok(Self {
            front: listener.map(front).transpose()?,
            nodes,
            timelines,
            _ports: plan.ports,
        })
    }

    /// `None` while a node is still starting, and none has failed.
    pub fn readiness(&self) -> Option<Result<(), ClusterStartError>> {
        let nodes = self.status().nodes;
        let failure = |it: &NodeStatus| Some(ClusterStartError::Node(it.id, it.problem.clone()?));
        match nodes.iter().find_map(failure) {
            Some(failure) => Some(Err(failure)),
            None => (nodes.iter().all(|it| it.state != NodeState::Starting)).then_some(Ok(())),
        }
    }

    pub fn status(&self) -> ClusterStatus {
        self.nodes.status()
    }

    pub fn addresses(&self) -> Addresses {
        Addresses {
            has_broker: true,
            listeners: self.nodes.listeners(),
            http: self.front.as_ref().map(|it| reachable(it.address)),
        }
    }

    /// Stops every node cleanly, even one that is frozen or has no majority.
    pub fn shut_down(mut self) {
        self.front = None;
        self.nodes.end(Ending::Halt);
    }
}

impl Drop for RunningCluster {
    fn drop(&mut self) {
        // First, so that no order can come in between.
        self.front = None;
        self.nodes.end(Ending::Crash);
    }
}
