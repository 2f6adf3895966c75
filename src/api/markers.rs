//! Sends transaction markers, for the coordinator and for WriteTxnMarkers on the wire alike.

use super::Broker;
use crate::group::EndTransaction;
use crate::partition::WriteTxnMarker;
use crate::storage::WriteMode;
use crate::types::{Answer, Marker, Offset, TopicPartition, internal};

/// `None` if there is no such partition. The name is resolved now, so the marker reaches a topic
/// that was deleted and created again during the transaction.
pub fn write_marker(
    broker: &impl Broker,
    partition: &TopicPartition,
    marker: Marker,
    mode: WriteMode,
) -> Option<Answer<Offset>> {
    let id = broker.metadata().partition_id(partition)?;
    Some(match &*partition.topic {
        // The marker also commits or drops offsets, so it goes through their coordinator.
        internal::OFFSETS => broker.ask_groups(EndTransaction {
            partition: id.index,
            marker,
        }),
        _ => broker.ask_partition(id, WriteTxnMarker { marker, mode }),
    })
}
