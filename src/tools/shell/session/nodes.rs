//! The shell on a `klamm cluster`: its nodes and links.

use std::time::Duration;

use super::commands::usage;
use super::{OBSERVER_PATIENCE, Session};
use crate::faults::control::{NodeAction, NodeOrder, NodeState};
use crate::tools::cli::inspect::control::{
    LinkCommand, NodeCommand, link_table, node_table, tell_links, tell_node,
};
use crate::tools::cli::kafka::quorum::Quorum;
use crate::tools::client::{Failure, Target};
use crate::tools::shell::lab::Lab;

/// How long the shell waits for what may not come before the user's next order.
const IMPAIRED_PATIENCE: Duration = Duration::from_secs(1);

impl Session {
    pub(super) fn is_cluster(&self) -> bool {
        self.lab.as_ref().is_some_and(Lab::is_cluster)
    }

    fn cluster(&self) -> Result<&Lab, Failure> {
        let cure = "this needs a cluster: start the shell with --nodes 3, or with the --http of a `klamm cluster`";
        let lab = self.lab.as_ref().filter(|it| it.is_cluster());
        lab.ok_or_else(|| Failure::Usage(cure.into()))
    }

    pub(super) async fn act_on_node(
        &mut self,
        command: &NodeCommand,
    ) -> Result<Vec<String>, Failure> {
        let status = self.cluster()?.cluster_status()?;
        let Some((action, word)) = command.action() else {
            return Ok(node_table(&status.nodes));
        };
        let node = self.node_named(word).await?;
        self.capture_before_crash();
        let told = tell_node(&self.cluster()?.act_on_node(NodeOrder { node, action })?);
        self.is_in_haste = action == NodeAction::Freeze;
        let mut lines = self.note_nodes();
        lines.retain(|it| *it != told);
        lines.insert(0, told);
        Ok(lines)
    }

    pub(super) async fn act_on_links(
        &mut self,
        command: &LinkCommand,
    ) -> Result<Vec<String>, Failure> {
        let (status, mut nodes) = (self.cluster()?.cluster_status()?, Vec::new());
        for word in command.nodes() {
            nodes.push(self.node_named(word).await?);
        }
        let Some(order) = command.order(&nodes) else {
            return Ok(link_table(&status.links));
        };
        let lines = tell_links(&self.cluster()?.act_on_links(&order)?);
        self.is_in_haste = matches!(command, LinkCommand::Cut { .. });
        Ok([lines, self.note_nodes()].concat())
    }

    pub(super) fn restart_nodes(&mut self) -> Result<Vec<String>, Failure> {
        let (lab, action) = (self.cluster()?, NodeAction::Restart);
        let mut down = lab.cluster_status()?.nodes;
        down.retain(|it| it.state.is_down());
        if down.is_empty() {
            return usage("no node is down; `node restart NODE` restarts one that is up");
        }
        // The first ones may lack a majority, so the second round waits for those.
        for round in [None, Some(NodeState::Starting)] {
            for node in down.iter().map(|it| it.id) {
                let state = lab.cluster_status()?.node(node).map(|it| it.state).ok();
                if round.is_none() || round == state {
                    lab.act_on_node(NodeOrder { node, action })?;
                }
            }
        }
        Ok(self.note_nodes())
    }

    /// By its number, or by what it does at the moment.
    async fn node_named(&mut self, word: &str) -> Result<i32, Failure> {
        if let Ok(id) = word.parse() {
            return Ok(id);
        }
        let client = self.client.sibling();
        let target = match self.producers.get(word) {
            Some(it) if !it.transactional_id.is_empty() => {
                Target::TxnCoordinator(it.transactional_id.clone())
            }
            _ if word == "controller" => {
                return Ok(Quorum::describe(&client).await?.state.leader_id);
            }
            _ => match self.partitions_at(word).await {
                Ok((mut partitions, _)) if partitions.len() == 1 => {
                    Target::Leader(partitions.remove(0))
                }
                _ => {
                    return usage(format!(
                        "{word:?} is no node; give its number, `controller`, a producer for its coordinator, \
                         or a partition such as orders-0 for its leader"
                    ));
                }
            },
        };
        Ok(client.broker_of(&target).await?)
    }

    /// Tells what is new, also from a fault rule or from the page, and keeps the shell's own
    /// questions from the nodes that cannot answer them.
    pub(super) fn note_nodes(&mut self) -> Vec<String> {
        let Some(Ok(now)) = self.cluster().ok().map(Lab::cluster_status) else {
            return Vec::new();
        };
        let before = self.nodes.replace(now.clone());
        if before.as_ref() == Some(&now) {
            return Vec::new();
        }
        let mut cluster = self.client.cluster().clone();
        cluster.move_to(now.best_addresses());
        let is_frozen = now.nodes.iter().any(|it| it.state == NodeState::Frozen);
        cluster.patience = cluster
            .patience
            .min(match is_frozen || !now.has_majority() {
                true => IMPAIRED_PATIENCE,
                false => OBSERVER_PATIENCE,
            });
        self.observer.client = cluster.client("klamm-shell", self.client.protocol);
        self.client = self.client.sibling();
        self.consumers
            .values_mut()
            .for_each(|it| it.client = it.client.sibling());

        let pairs = before.iter().flat_map(|it| it.nodes.iter().zip(&now.nodes));
        let changed = pairs.filter(|(before, now)| before.state != now.state);
        changed.map(|(_, now)| tell_node(now)).collect()
    }

    /// How long this step waits for its consequences.
    pub(super) fn take_wait_limit(&mut self) -> Duration {
        match (std::mem::take(&mut self.is_in_haste), &self.nodes) {
            (true, _) => Duration::ZERO,
            (_, Some(status)) if !status.has_majority() => IMPAIRED_PATIENCE,
            _ => self.wait_max,
        }
    }
}
