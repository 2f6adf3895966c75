//! Carries out the transaction coordinator's effects.

use super::Driven;
use crate::api::faults::pass;
use crate::api::markers::write_marker;
use crate::api::{Broker, write_behind};
use crate::controller::AllocateProducerIds;
use crate::faults::{Point, Subject};
use crate::partition::{Acks, Append};
use crate::record::Batch;
use crate::txn::{Effect, Logged, MarkersWritten, ProducerIdsAllocated, TxnCoordinator};
use crate::types::{ErrorCode, Marker, PartitionId, Text, TopicPartition, TxnState, code_of};

impl Driven for TxnCoordinator {
    fn carry_out(&self, effect: Effect, broker: &impl Broker) {
        let broker = broker.clone();
        let is_armed = broker.environment().faults.is_armed();
        let subject_of =
            |id: &Text| is_armed.then(|| Subject::of_transaction(id, self.partitions_of(id)));
        match effect {
            Effect::Log {
                transactional_id,
                state,
                partition,
                batch,
            } => {
                let subject = subject_of(&transactional_id);
                broker.clone().spawn(async move {
                    if let Some(point) = point_before(state) {
                        pass(&broker, point, subject.as_ref()).await;
                    }
                    log(broker, transactional_id, state, partition, batch).await;
                });
            }
            Effect::WriteTxnMarkers {
                transactional_id,
                marker,
                partitions,
                follows_prepare,
            } => {
                let subject = subject_of(&transactional_id).filter(|_| follows_prepare);
                broker.clone().spawn(async move {
                    pass(&broker, Point::AfterPrepare, subject.as_ref()).await;
                    write_markers(broker, transactional_id, marker, partitions).await;
                });
            }
            Effect::AllocateProducerIds => broker.spawn(allocate_producer_ids(broker.clone())),
        }
    }
}

fn point_before(state: TxnState) -> Option<Point> {
    match state {
        TxnState::PrepareCommit | TxnState::PrepareAbort => Some(Point::BeforePrepare),
        TxnState::CompleteCommit | TxnState::CompleteAbort => Some(Point::BeforeComplete),
        _ => None,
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
        append.acks = Acks::Unhurried;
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
    let faults = &broker.environment().faults;
    let subject_of = |partitions| Subject::of_transaction(&transactional_id, partitions);
    // Markers go out together, unless a fault rule may want to stop between two of them.
    let is_watched =
        faults.is_armed() && faults.could_fire(Point::AfterMarker, &subject_of(&partitions[..]));
    let together = if is_watched { 1 } else { usize::MAX };
    let mode = write_behind::mode_for(&broker, partitions.len());
    let mut failed = Vec::new();
    for group in partitions.chunks(together) {
        // A marker is skipped only when its topic is gone.
        let send = |partition| Some((write_marker(&broker, partition, marker, mode)?, partition));
        for (answer, partition) in group.iter().filter_map(send).collect::<Vec<_>>() {
            match code_of(&answer.await) {
                ErrorCode::NONE => {
                    let subject = is_watched.then(|| subject_of(group));
                    pass(&broker, Point::AfterMarker, subject.as_ref()).await;
                }
                // The partition has seen a later marker or epoch, so this transaction is over there.
                ErrorCode::INVALID_PRODUCER_EPOCH | ErrorCode::TRANSACTION_COORDINATOR_FENCED => {}
                _ => failed.push(partition.clone()),
            }
        }
    }
    if write_behind::commit(&broker, mode).is_err() {
        failed = partitions;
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
