//! Chooses the brokers of new partitions, or checks an administrator's choice.

use std::collections::BTreeSet;

use super::partition_change::set_replicas;
use super::shard::MetadataShard;
use crate::metadata::records::PartitionRecord;
use crate::metadata::{BrokerRegistration, Record};
use crate::types::{ApiResult, ErrorCode, TopicId};

/// A broker, and what it has been given so far.
struct Candidate<'a> {
    broker: &'a BrokerRegistration,
    leader_count: usize,
    replica_count: usize,
}

impl MetadataShard {
    /// As in Kafka, a partition's replicas are in as many racks as can be, and within that fenced
    /// brokers come last and never first. Leaders and replicas are spread evenly, and ties are
    /// broken at random, so that a broker's partitions fail over to all the others.
    pub(super) fn place(&mut self, count: i32, factor: usize) -> ApiResult<Vec<Vec<i32>>> {
        let brokers = self.brokers().clone();
        let is_leaving = |it: &BrokerRegistration| it.in_controlled_shutdown && !it.fenced;
        let usable = (brokers.values()).filter(|it| !is_leaving(it) && !it.is_cordoned());
        let mut candidates = Vec::from_iter(usable.map(|broker| Candidate {
            broker,
            leader_count: 0,
            replica_count: 0,
        }));
        let reason = match candidates.len() {
            _ if self.is_lone() && factor > 1 => {
                format!("a replication factor of {factor} needs more nodes than this one; use 1")
            }
            usable if usable < factor => format!(
                "a replication factor of {factor} needs more brokers than the {usable} that are \
                 registered, and neither stopping nor cordoned"
            ),
            _ if candidates.iter().all(|it| it.broker.fenced) => "all brokers are fenced".into(),
            _ => {
                let next = |_| {
                    self.rng.shuffle(&mut candidates);
                    place_one(&mut candidates, factor)
                };
                return Ok((0..count).map(next).collect());
            }
        };
        Err(ErrorCode::INVALID_REPLICATION_FACTOR.because(reason))
    }

    pub(super) fn check_replicas(&self, replicas: &[i32]) -> ApiResult<()> {
        let (node_id, mut seen) = (self.config.node_id, BTreeSet::new());
        let fault = |id: &i32| match self.brokers().get(id) {
            None if self.is_lone() => Some(format!("node {id}, and the only node is {node_id}")),
            None => Some(format!("node {id}, which is not a registered broker")),
            Some(it) if it.is_cordoned() => Some(format!("node {id}, which is cordoned")),
            Some(_) => (!seen.insert(*id)).then(|| format!("node {id} twice")),
        };
        let fault = match replicas.iter().find_map(fault) {
            Some(fault) => fault,
            None if replicas.is_empty() => "no node".into(),
            None => return Ok(()),
        };
        let reason = format!("the assignment names {fault}");
        Err(ErrorCode::INVALID_REPLICA_ASSIGNMENT.because(reason))
    }

    /// For a new partition, which must have a leader and as many replicas as the topic's others.
    pub(super) fn check_assignment(&self, replicas: &[i32], factor: usize) -> ApiResult<()> {
        self.check_replicas(replicas)?;
        let reason = match replicas.len() {
            count if count != factor => {
                format!("one partition is to have {count} replicas, and another has {factor}")
            }
            _ if replicas.iter().any(|it| self.brokers()[it].is_active()) => return Ok(()),
            _ => format!("all of the brokers {replicas:?} are fenced or stopping"),
        };
        Err(ErrorCode::INVALID_REPLICA_ASSIGNMENT.because(reason))
    }

    /// The records of partitions that have been placed or checked, from index `first` on.
    pub(super) fn new_partitions(
        &self,
        topic: TopicId,
        first: i32,
        assignments: Vec<Vec<i32>>,
    ) -> impl Iterator<Item = Record> {
        let brokers = self.brokers();
        (first..).zip(assignments).map(move |(index, replicas)| {
            let isr = Vec::from_iter(
                replicas
                    .iter()
                    .copied()
                    .filter(|it| brokers[it].is_active()),
            );
            let mut record = PartitionRecord {
                partition_id: index,
                topic_id: topic,
                leader: isr[0],
                isr,
                ..Default::default()
            };
            set_replicas(&mut record, replicas, brokers);
            if record.directories.iter().all(|it| it.0 == 0) {
                record.directories.clear();
            }
            Record::Partition(record)
        })
    }
}

/// Moves the chosen ones to the front.
fn place_one(candidates: &mut [Candidate], factor: usize) -> Vec<i32> {
    for position in 0..factor {
        let (chosen, rest) = candidates.split_at_mut(position);
        let rank = |it: &Candidate| {
            let is_in_rack = |other: &&Candidate| other.broker.rack == it.broker.rack;
            let in_rack = chosen.iter().filter(is_in_rack).count();
            let leads = if position == 0 { it.leader_count } else { 0 };
            (in_rack, it.broker.fenced, leads, it.replica_count)
        };
        let best = (0..rest.len()).min_by_key(|it| rank(&rest[*it]));
        rest.swap(0, best.expect("there are enough brokers"));
        rest[0].replica_count += 1;
        rest[0].leader_count += usize::from(position == 0);
    }
    (candidates[..factor].iter().map(|it| it.broker.broker_id)).collect()
}
