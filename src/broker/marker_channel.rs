//! Takes transaction markers to their partitions, for the coordinator and for WriteTxnMarkers on
//! the wire alike.

use super::node::Broker;
use crate::coordinator::group::EndTransaction;
use crate::partition::WriteTxnMarker;
use crate::types::{Answer, ErrorCode, Marker, TopicPartition, code_of, internal};

/// Sends them all now. The future gives each partition's answer, in order.
pub(super) fn write_markers<B: Broker>(
    broker: &B,
    marker: Marker,
    partitions: &[TopicPartition],
) -> impl Future<Output = Vec<ErrorCode>> + use<B> {
    let answers = Vec::from_iter(partitions.iter().map(|it| write_marker(broker, it, marker)));
    async move {
        let mut codes = Vec::with_capacity(answers.len());
        for answer in answers {
            codes.push(code_of(&answer.await));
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
