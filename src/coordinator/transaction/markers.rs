//! Phase two of EndTxn: WriteTxnMarkers to every partition, for as long as it takes, and then
//! CompleteCommit or CompleteAbort.

use super::metadata::TransactionMetadata;
use super::state::{
    ACTOR, PendingMarkers, TxnContext, TxnCoordinator, TxnEffect, TxnKey, TxnShard,
};
use super::state_log::PendingTransition;
use crate::events::{Cause, Event};
use crate::faults::{Point, Subject};
use crate::metadata::MetadataImage;
use crate::types::{
    ErrorCode, Handle, Marker, ProducerId, Reply, Text, Timestamp, TopicPartition, TxnResult,
    TxnState,
};

/// The partition has seen a later marker or epoch, so this transaction is over there.
const FENCED: [ErrorCode; 2] = [
    ErrorCode::INVALID_PRODUCER_EPOCH,
    ErrorCode::TRANSACTION_COORDINATOR_FENCED,
];

impl TxnShard {
    /// Prepare has just been applied.
    pub(super) fn begin_phase_two(&mut self, id: &Text, context: &mut TxnContext) {
        let partitions = self.init_pending_markers(id, false, context);
        if context.shared.faults.is_armed() && !partitions.is_empty() {
            let subject = Subject::of_transaction(id, partitions);
            return pass_fault_point(id, Point::AfterPrepare, subject, context);
        }
        self.send_markers(id, context);
    }

    /// The shard was loaded with Prepare as the id's last record. Nobody knows which markers the
    /// coordinator before it wrote, and a second marker does no harm, so all are sent.
    pub(super) fn resume_phase_two(&mut self, id: &Text, context: &mut TxnContext) {
        self.init_pending_markers(id, true, context);
        self.send_markers(id, context);
    }

    fn init_pending_markers(
        &mut self,
        id: &Text,
        resumed: bool,
        context: &TxnContext,
    ) -> &[TopicPartition] {
        let entry = self.entry(id);
        entry.markers.partitions = entry.metadata.partitions.iter().cloned().collect();
        let event = Event::WriteTxnMarkers {
            transactional_id: id.clone(),
            producer: entry.metadata.producer,
            result: result_of(&entry.metadata),
            partitions: entry.markers.partitions.clone(),
            coordinator_epoch: context.id.epoch.0,
            resumed,
        };
        context.events.report(ACTOR, event, context.now);
        &entry.markers.partitions
    }

    /// Begins an attempt at all the markers that are missing.
    pub(super) fn send_markers(&mut self, id: &Text, context: &mut TxnContext) {
        let (markers, faults) = (&mut self.entry(id).markers, &context.shared.faults);
        let subject = || Subject::of_transaction(id, &markers.partitions);
        markers.goes_one_by_one =
            faults.is_armed() && faults.could_fire(Point::AfterMarker, &subject());
        markers.answered_count = 0;
        self.continue_phase_two(id, context);
    }

    fn continue_phase_two(&mut self, id: &Text, context: &mut TxnContext) {
        let entry = self.entry(id);
        let (prepared, markers) = (&entry.metadata, &entry.markers);
        let partitions = match &markers.partitions[markers.answered_count..] {
            [] => return self.end_attempt(id, context),
            [next, ..] if markers.goes_one_by_one => vec![next.clone()],
            all => all.to_vec(),
        };
        let marker = Marker {
            producer: prepared.producer,
            result: result_of(prepared),
            coordinator_epoch: context.id.epoch.0,
            protocol: prepared.protocol,
        };
        let key = key_of(id, context);
        context.request(TxnEffect::WriteTxnMarkers(key, marker, partitions));
    }

    fn end_attempt(&mut self, id: &Text, context: &mut TxnContext) {
        let entry = self.entry(id);
        entry.markers.partitions = std::mem::take(&mut entry.markers.failed);
        // Another replica has become the coordinator. Its markers may not be committed yet, so a
        // Complete from here, if this log were to prevail, could leave a partition without one.
        let own = context.image.partition(context.id.partition);
        if std::mem::take(&mut entry.markers.is_fenced)
            && own.is_some_and(|it| it.replicas.len() > 1)
        {
            return tracing::warn!(
                actor = ACTOR,
                event = "txn.markers_fenced",
                transactional_id = &**id,
                "{id}: a partition has fenced the marker of coordinator epoch {}, so the \
                 transaction is left to the next coordinator",
                context.id.epoch
            );
        }
        if !entry.markers.partitions.is_empty() {
            // The outcome stands: a failed marker is sent again, never rolled back.
            return self.retry_later(id, context.now);
        }
        let complete = completed(&entry.metadata, context.now);
        let transition = PendingTransition::new(id, complete, Cause::MarkersWritten);
        self.begin_transition(transition, context);
    }
}

/// The completion of `TxnEffect::WriteTxnMarkers`.
#[derive(Debug, serde::Serialize)]
pub struct MarkersWritten {
    #[serde(flatten)]
    pub transaction: TxnKey,
    /// Each partition's answer, in the order of the effect.
    pub codes: Vec<ErrorCode>,
}

impl Handle<MarkersWritten> for TxnCoordinator {
    type Output = ();

    fn handle(&mut self, written: MarkersWritten, reply: Reply<()>, now: Timestamp) {
        let id = &written.transaction.transactional_id;
        self.resume(written.transaction.shard, now, |shard, context| {
            let markers = &mut shard.entry(id).markers;
            let marked =
                (markers.goes_one_by_one && written.codes == [ErrorCode::NONE]).then(|| {
                    Subject::of_transaction(id, [&markers.partitions[markers.answered_count]])
                });
            markers.take_answers(&written.codes, context.image);
            match marked {
                Some(subject) => pass_fault_point(id, Point::AfterMarker, subject, context),
                None => shard.continue_phase_two(id, context),
            }
        });
        reply.ok(());
    }
}

impl PendingMarkers {
    fn take_answers(&mut self, codes: &[ErrorCode], image: &MetadataImage) {
        for (partition, code) in self.partitions[self.answered_count..].iter().zip(codes) {
            self.is_fenced |= FENCED.contains(code);
            if needs_retry(*code, partition, image) {
                self.failed.push(partition.clone());
            }
        }
        self.answered_count += codes.len();
    }
}

fn needs_retry(code: ErrorCode, partition: &TopicPartition, image: &MetadataImage) -> bool {
    match code {
        ErrorCode::NONE => false,
        _ if FENCED.contains(&code) => false,
        // Such a partition cannot hold a transaction's records either.
        ErrorCode::UNSUPPORTED_VERSION | ErrorCode::UNSUPPORTED_FOR_MESSAGE_FORMAT => false,
        // A marker is skipped only when its topic is gone.
        ErrorCode::UNKNOWN_TOPIC_OR_PARTITION => image.partition_id(partition).is_some(),
        _ => true,
    }
}

fn completed(prepared: &TransactionMetadata, now: Timestamp) -> TransactionMetadata {
    let state = match result_of(prepared) {
        TxnResult::Commit => TxnState::CompleteCommit,
        TxnResult::Abort => TxnState::CompleteAbort,
    };
    let mut next = prepared.moved_to(state, now);
    next.partitions = Default::default();
    if prepared.next_producer_id != ProducerId::NONE {
        next.previous_producer_id = prepared.producer.id;
        (next.producer, next.next_producer_id) = (prepared.next_producer(), ProducerId::NONE);
    }
    next
}

fn result_of(prepared: &TransactionMetadata) -> TxnResult {
    prepared.prepared().expect("phase two follows Prepare")
}

fn key_of(id: &Text, context: &TxnContext) -> TxnKey {
    TxnKey {
        shard: context.id,
        transactional_id: id.clone(),
    }
}

fn pass_fault_point(id: &Text, point: Point, subject: Subject, context: &mut TxnContext) {
    context.request(TxnEffect::PassFaultPoint(
        key_of(id, context),
        point,
        subject,
    ));
}

/// The completion of `TxnEffect::PassFaultPoint`.
#[derive(Debug, serde::Serialize)]
pub struct FaultPointPassed(pub TxnKey, pub Point);

impl Handle<FaultPointPassed> for TxnCoordinator {
    type Output = ();

    fn handle(&mut self, passed: FaultPointPassed, reply: Reply<()>, now: Timestamp) {
        let FaultPointPassed(key, point) = passed;
        self.resume(key.shard, now, |shard, context| match point {
            Point::AfterPrepare => shard.send_markers(&key.transactional_id, context),
            _ => shard.continue_phase_two(&key.transactional_id, context),
        });
        reply.ok(());
    }
}
