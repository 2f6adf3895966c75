//! Carries out the transaction coordinator's effects.

use super::Driven;
use crate::api::Broker;
use crate::api::markers::write_marker;
use crate::controller::AllocateProducerIds;
use crate::partition::{Acks, Append};
use crate::record::Batch;
use crate::txn::{Effect, Logged, MarkersWritten, ProducerIdsAllocated, TxnCoordinator};
use crate::types::{ErrorCode, Marker, PartitionId, Text, TopicPartition, TxnState, code_of};

impl Driven for TxnCoordinator {
    fn carry_out(&self, effect: Effect, broker: &impl Broker) {
        match effect {
            Effect::Log {
                transactional_id,
                state,
                partition,
                batch,
            } => broker.spawn(log(
                broker.clone(),
                transactional_id,
                state,
                partition,
                batch,
            )),
            Effect::WriteTxnMarkers {
                transactional_id,
                marker,
                partitions,
            } => broker.spawn(write_markers(
                broker.clone(),
                transactional_id,
                marker,
                partitions,
            )),
            Effect::AllocateProducerIds => broker.spawn(allocate_producer_ids(broker.clone())),
        }
    }
}

async fn log(
    broker: impl Broker,
    transactional_id: Text,
    state: TxnState,
    partition: PartitionId,
    batch: Batch,
) {
    let mut append = Append::of_coordinator(batch);
    if matches!(state, TxnState::CompleteCommit | TxnState::CompleteAbort) {
        // If it is lost, the markers are written again. The sync of the next record covers it,
        // so they cannot land in a later transaction.
        append.acks = Acks::Written;
    }
    let outcome = broker.ask_partition(partition, append).await.map(drop);
    broker.ask_transactions(Logged {
        transactional_id,
        outcome,
    });
}

async fn write_markers(
    broker: impl Broker,
    transactional_id: Text,
    marker: Marker,
    partitions: Vec<TopicPartition>,
) {
    // A marker is skipped only when its topic is gone.
    let send = |partition| Some((write_marker(&broker, &partition, marker)?, partition));
    let sent: Vec<_> = partitions.into_iter().filter_map(send).collect();
    let mut failed = Vec::new();
    for (answer, partition) in sent {
        match code_of(&answer.await) {
            // The partition has seen a later marker or epoch, so this transaction is over there.
            ErrorCode::NONE
            | ErrorCode::INVALID_PRODUCER_EPOCH
            | ErrorCode::TRANSACTION_COORDINATOR_FENCED => {}
            _ => failed.push(partition),
        }
    }
    broker.ask_transactions(MarkersWritten {
        transactional_id,
        failed,
    });
}

async fn allocate_producer_ids(broker: impl Broker) {
    let block = broker.ask_controller(AllocateProducerIds).await;
    broker.ask_transactions(ProducerIdsAllocated(block));
}
