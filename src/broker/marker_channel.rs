//! Takes transaction markers to their partitions, for the coordinator and for WriteTxnMarkers on
//! the wire alike.

use std::collections::BTreeMap;

use super::cluster::send_markers;
use super::node::Broker;
use crate::coordinator::group::EndTransaction;
use crate::metadata::records::NO_LEADER;
use crate::partition::WriteTxnMarker;
use crate::types::{Answer, ErrorCode, Marker, TopicPartition, code_of, internal};

/// Sends them all now, each to its partition's leader. The future gives each one's answer, in order.
pub(super) fn write_markers<B: Broker>(
    broker: &B,
    marker: Marker,
    partitions: &[TopicPartition],
) -> impl Future<Output = Vec<ErrorCode>> + use<B> {
    let (image, node_id) = (broker.metadata(), broker.config().node_id);
    let other_leader = |partition: &TopicPartition| {
        broker.member()?;
        let leader = image
            .topic(&partition.topic)?
            .partition(partition.index)?
            .leader;
        (leader != node_id && leader != NO_LEADER).then_some(leader)
    };
    let mut local = Vec::with_capacity(partitions.len());
    let mut by_leader = BTreeMap::<i32, Vec<usize>>::new();
    for (position, partition) in partitions.iter().enumerate() {
        match other_leader(partition) {
            Some(leader) => by_leader.entry(leader).or_default().push(position),
            None => local.push((position, write_marker(broker, partition, marker))),
        }
    }
    let remote = Vec::from_iter(by_leader.into_iter().map(|(leader, positions)| {
        let names = positions.iter().map(|it| partitions[*it].clone()).collect();
        (positions, send_markers(broker, leader, marker, names))
    }));
    let mut codes = vec![ErrorCode::NETWORK_EXCEPTION; partitions.len()];
    async move {
        for (position, answer) in local {
            codes[position] = code_of(&answer.await);
        }
        for (positions, answer) in remote {
            for (position, code) in positions.into_iter().zip(answer.await.unwrap_or_default()) {
                codes[position] = code;
            }
        }
        codes
    }
}

/// To this node's replica. The name is resolved now, so the marker reaches a topic that was deleted and created again
/// during the transaction.
pub fn write_marker(
    broker: &impl Broker,
    partition: &TopicPartition,
    marker: Marker,
) -> Answer<()> {
    match (broker.metadata().partition_id(partition), &*partition.topic) {
        (None, _) => Answer::error(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION),
        // The marker also commits or drops offsets, so it goes through their coordinator.
        (Some(id), internal::OFFSETS) => broker.ask_group_coordinator(EndTransaction {
            partition: id.index,
            marker,
        }),
        (Some(id), _) => broker.ask_partition(id, WriteTxnMarker(marker)),
    }
}
