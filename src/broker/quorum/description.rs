//! How far each voter and observer has got, as the leader knows it.

use super::state::{OBSERVER_TIMEOUT_MS, Quorum};
use crate::broker::cluster::Network;
use crate::protocol::messages::describe_quorum::ReplicaState;
use crate::protocol::messages::raft::Replica;
use crate::raft;
use crate::types::{Offset, Timestamp, Uuid};

pub struct Progress {
    pub voters: Vec<ReplicaState>,
    /// Brokers, and controllers with no vote.
    pub observers: Vec<ReplicaState>,
}

pub fn describe(quorum: &Quorum<impl Network>, now: Timestamp) -> Progress {
    let end_offset = quorum.applied.end_offset();
    let state = |replica_id, replica_directory_id, log_end_offset, seen_at| ReplicaState {
        replica_id,
        replica_directory_id,
        log_end_offset,
        last_fetch_timestamp: seen_at,
        last_caught_up_timestamp: match log_end_offset >= end_offset {
            true => seen_at,
            false => Timestamp::NONE,
        },
    };
    let of_controller = |replica: &Replica| {
        let key = &replica.key;
        let known = quorum.metrics(|it| {
            let matched = (*it.replication.as_ref()?.get(key)?)?;
            let answered_at = it.heartbeat.as_ref()?.get(key)?.as_deref().copied();
            let seen_at = answered_at.map_or(Timestamp::NONE, |it| now + -raft::elapsed_ms(it));
            Some((quorum.applied.end_offset_at(matched.index), seen_at))
        });
        let (offset, seen_at) = match *key == quorum.own.key {
            true => (end_offset, now),
            false => known.flatten().unwrap_or((Offset::NONE, Timestamp::NONE)),
        };
        state(key.node_id, replica.directory_id, offset, seen_at)
    };
    let (membership, voters) = (quorum.membership(), quorum.voters());
    let controllers = Vec::from_iter(membership.nodes().map(|(_, it)| it));
    let without_vote = controllers.iter().filter(|it| !voters.contains(it));
    let mut observers = Vec::from_iter(without_vote.map(|it| of_controller(it)));
    for (id, (offset, seen_at)) in quorum.fetchers.borrow().iter() {
        let is_controller = controllers.iter().any(|it| it.key.node_id == *id);
        if !is_controller && now - *seen_at < OBSERVER_TIMEOUT_MS {
            observers.push(state(*id, Uuid::ZERO, *offset, *seen_at));
        }
    }
    Progress {
        voters: voters.iter().map(of_controller).collect(),
        observers,
    }
}
