//! The events that only a member of a cluster has, and their lines in the log.

use tracing::{info, warn};

use crate::types::{
    ErrorCode, LeaderEpoch, Marker, Offset, Producer, Text, TopicPartition, TxnProtocol,
};

#[derive(Clone, Debug, PartialEq)]
pub enum ClusterEvent {
    /// This node has loaded the shard that holds the id, and is its coordinator from now on.
    TakenOver {
        transactional_id: Text,
        partition: TopicPartition,
        coordinator_epoch: i32,
    },
    /// The coordinator sends markers to the node that leads these partitions.
    MarkersSent {
        leader: i32,
        marker: Marker,
        partitions: Vec<TopicPartition>,
    },
    /// NETWORK_EXCEPTION stands for no answer.
    MarkerAnswered {
        leader: i32,
        marker: Marker,
        partition: TopicPartition,
        code: ErrorCode,
    },
    VerificationSent(Verification),
    VerificationAnswered(Verification, ErrorCode),
    Changed(ReplicaChange),
}

/// A leader asks the coordinator on another node about a transaction's first write.
#[derive(Clone, Debug, PartialEq)]
pub struct Verification {
    pub coordinator: i32,
    pub transactional_id: Text,
    pub producer: Producer,
    pub protocol: TxnProtocol,
    pub partitions: Vec<TopicPartition>,
}

/// What happens to a replica on this node, whichever transactions have written to it.
#[derive(Clone, Debug, PartialEq)]
pub struct ReplicaChange {
    pub partition: TopicPartition,
    pub leader_epoch: LeaderEpoch,
    pub change: Change,
    pub cause: String,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Change {
    Leader {
        /// `None` while there is none.
        leader: Option<i32>,
        is_this_node: bool,
        is_unclean: bool,
        /// The replica is new on this node, so it has had no other leader or ISR.
        is_first: bool,
        previous_leader: Option<i32>,
        previous_isr: Vec<i32>,
    },
    Isr {
        partition_epoch: i32,
        from: Vec<i32>,
        to: Vec<i32>,
        /// A new leader has come with it.
        is_election: bool,
    },
    /// A follower drops its log from `offset` on.
    Truncation {
        offset: Offset,
        log_end_offset: Offset,
        high_watermark: Offset,
    },
}

/// Such as `[1,2,3]`.
pub fn node_list(ids: &[i32]) -> String {
    let ids = Vec::from_iter(ids.iter().map(i32::to_string));
    format!("[{}]", ids.join(","))
}

pub(super) fn tell(actor: &str, it: &ReplicaChange) {
    let (topic, partition) = (&*it.partition.topic, it.partition.index);
    let (leader_epoch, cause) = (it.leader_epoch.0, &it.cause);
    match &it.change {
        Change::Leader {
            leader,
            is_this_node,
            ..
        } => {
            let role = match leader {
                None => "has no leader".into(),
                Some(_) if *is_this_node => "leads".into(),
                Some(leader) => format!("follows broker {leader}"),
            };
            info!(
                actor,
                event = "replica.role",
                topic,
                partition,
                leader = leader.unwrap_or(-1),
                leader_epoch,
                "{role} in leader epoch {leader_epoch}: {cause}",
            );
        }
        Change::Isr { from, to, .. } => {
            let (from, isr, event) = (node_list(from), node_list(to), "isr.changed");
            info!(
                actor,
                event, topic, partition, isr, "ISR {from} → {isr}: {cause}"
            );
        }
        Change::Truncation {
            offset,
            log_end_offset: end,
            high_watermark: committed,
        } => {
            let line = format!("truncates its log from offset {end} to {offset}: {cause}");
            let event = "log.truncated";
            match offset < committed {
                false => info!(actor, event, offset = offset.0, "{line}"),
                true => warn!(
                    actor,
                    event,
                    offset = offset.0,
                    "{line}. It was committed up to offset {committed}, so the leader has lost records"
                ),
            }
        }
    }
}
