//! Takes transaction markers to their partitions, for the coordinator and for WriteTxnMarkers on
//! the wire alike.

use super::node::Broker;
use super::write_behind;
use crate::coordinator::group::EndTransaction;
use crate::partition::WriteTxnMarker;
use crate::storage::WriteMode;
use crate::types::{Answer, ErrorCode, Marker, Reply, TopicPartition, code_of, internal};

/// Sends them all now. The future gives each partition's answer, in order.
pub(super) fn write_markers<B: Broker>(
    broker: &B,
    marker: Marker,
    partitions: &[TopicPartition],
) -> impl Future<Output = Vec<ErrorCode>> + use<B> {
    let mode = write_behind::mode_for(broker, partitions.len());
    let send = |partition| write_marker(broker, partition, marker, mode);
    let (answers, broker) = (Vec::from_iter(partitions.iter().map(send)), broker.clone());
    async move {
        let mut codes = Vec::with_capacity(answers.len());
        for answer in answers {
            codes.push(code_of(&answer.await));
        }
        if let Err(error) = write_behind::commit(&broker, mode) {
            codes.fill(error.code);
        }
        codes
    }
}

/// The name is resolved now, so the marker reaches a topic that was deleted and created again
/// during the transaction.
pub fn write_marker(
    broker: &impl Broker,
    partition: &TopicPartition,
    marker: Marker,
    mode: WriteMode,
) -> Answer<()> {
    match (broker.metadata().partition_id(partition), &*partition.topic) {
        (None, _) => Reply::channel(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION).1,
        // The marker also commits or drops offsets, so it goes through their coordinator.
        (Some(id), internal::OFFSETS) => broker.ask_groups(EndTransaction {
            partition: id.index,
            marker,
        }),
        (Some(id), _) => broker.ask_partition(id, WriteTxnMarker { marker, mode }),
    }
}
