//! What must hold inside a cluster after every step. A breach is a panic at the step that causes
//! it, where `model` could only find what clients came to see of it.

use std::collections::{BTreeMap, BTreeSet};

use super::coverage;
use super::history::{History, TransactionId};
use super::producer::id_in;
use crate::broker::Broker;
use crate::metadata::MetadataImage;
use crate::metadata::records::NO_LEADER;
use crate::partition::{Assignment, Partition};
use crate::record::{Batch, BatchHeader};
use crate::sim::SimBroker;
use crate::storage::{Log, StorageError};
use crate::types::{LeaderEpoch, Offset, PartitionId, ProducerId, Text, TxnProtocol, TxnResult};

#[derive(Default)]
pub struct Invariants {
    /// The newest that any controller has applied.
    pub image: Option<MetadataImage>,
    metadata: BTreeMap<Offset, BatchHeader>,
    /// By controller: how far its log has been compared.
    applied: BTreeMap<i32, Offset>,
    leaders: BTreeMap<(PartitionId, LeaderEpoch), i32>,
    logs: BTreeMap<PartitionId, CommittedLog>,
    outcomes: BTreeMap<TransactionId, TxnResult>,
    /// With the transactional id that has each.
    producer_ids: BTreeMap<ProducerId, Option<Text>>,
}

/// All that has ever been below a replica's high watermark, and so all that was acknowledged.
#[derive(Default)]
struct CommittedLog {
    batches: BTreeMap<Offset, BatchHeader>,
    end: Offset,
    /// The transactions that a producer's next marker ends.
    open: BTreeMap<ProducerId, BTreeSet<TransactionId>>,
    /// By node id, as each was last seen in service.
    replicas: BTreeMap<i32, Replica>,
}

#[derive(Clone, Copy)]
struct Replica {
    broker_epoch: i64,
    log_end: Offset,
    /// How far it has been compared.
    checked: Offset,
}

impl Invariants {
    pub fn check_producer_id(&mut self, id: ProducerId, owner: Option<Text>) {
        if let Some(earlier) = self.producer_ids.insert(id, owner.clone()) {
            let is_same = earlier.is_some() && earlier == owner;
            assert!(
                is_same,
                "{id:?} is given to {earlier:?} and then to {owner:?}"
            );
        }
    }

    /// A replica's high watermark and log end, as it was last seen in service.
    pub fn offsets_of(&self, id: PartitionId, node_id: i32) -> Option<(Offset, Offset)> {
        let replica = self.logs.get(&id)?.replicas.get(&node_id)?;
        Some((replica.checked, replica.log_end))
    }

    fn check_leader(&mut self, id: PartitionId, epoch: LeaderEpoch, node_id: i32) {
        let leader = *self.leaders.entry((id, epoch)).or_insert(node_id);
        assert_eq!(leader, node_id, "both lead {id:?} in epoch {epoch}");
    }

    pub fn check_controller(&mut self, node: &SimBroker) {
        let (Some(quorum), node_id) = (node.quorum(), node.config().node_id) else {
            return;
        };
        if let Some(epoch) = quorum.active_epoch() {
            self.check_leader(PartitionId::METADATA, epoch, node_id);
        }
        let end = quorum.applied.end_offset();
        let checked = self.applied.insert(node_id, end).unwrap_or_default();
        if checked == end {
            return;
        }
        let from = if checked < end { checked } else { Offset(0) };
        let (mut bytes, _) = quorum.applied.batches_from(from, usize::MAX);
        while let Ok(Batch { header, .. }) = Batch::split_from(&mut bytes) {
            let known = *self.metadata.entry(header.base_offset).or_insert(header);
            assert_eq!(known, header, "controller {node_id} has other metadata");
        }
        if self.image.as_ref().is_none_or(|it| it.offset + 1 < end) {
            let old = self.image.replace(quorum.applied.image());
            (self.logs.keys()).for_each(|id| self.check_electable(*id));
            old.inspect(|old| self.count_elections(old));
        }
    }

    fn count_elections(&self, old: &MetadataImage) {
        for &id in self.logs.keys() {
            let new = self.image.as_ref().and_then(|it| it.partition(id));
            if let Some((old, new)) = old.partition(id).zip(new)
                && new.leader != NO_LEADER
                && !old.isr.contains(&new.leader)
            {
                coverage::count(match old.electable().any(|it| it == new.leader) {
                    true => "eligible leader elected",
                    false => "last known leader elected",
                });
            }
        }
    }

    /// A process that has been replaced is no longer trusted, and neither is what it held.
    fn check_electable(&self, id: PartitionId) {
        let (log, Some(image)) = (&self.logs[&id], &self.image) else {
            return;
        };
        for node_id in image.partition(id).iter().flat_map(|it| it.electable()) {
            let registered = image.brokers.get(&node_id).map(|it| it.broker_epoch);
            let replica = log.replicas.get(&node_id);
            if let Some(replica) = replica.filter(|it| Some(it.broker_epoch) == registered) {
                assert!(
                    replica.log_end >= log.end,
                    "broker {node_id} may be elected, but ends at {} where {} is committed: {:?}",
                    replica.log_end,
                    log.end,
                    image.partition(id),
                );
            }
        }
    }

    pub fn check_replica(&mut self, broker: &SimBroker, partition: &Partition, history: &History) {
        let (Some(member), node_id) = (broker.member(), broker.config().node_id) else {
            return;
        };
        let (assignment, served) = partition.replica();
        if assignment.registration.leader == node_id {
            self.check_leader(assignment.id, assignment.leader_epoch, node_id);
        }
        let committed = self.logs.entry(assignment.id).or_default();
        let last = committed.replicas.remove(&node_id);
        let Some((log, high_watermark)) = served else {
            return;
        };
        let last = last.filter(|it| it.broker_epoch == member.broker_epoch);
        let from = last
            .map_or(Offset(0), |it| it.checked)
            .max(log.start_offset());
        let mut replica = Replica {
            broker_epoch: member.broker_epoch,
            log_end: log.end_offset(),
            checked: from.min(high_watermark),
        };
        // A disk that fails to read is tried again after the next step.
        if let Ok(batches) = batches_within(log, from..high_watermark) {
            let mut next = from;
            for batch in batches {
                let is_new = committed.compare(assignment, node_id, next, &batch);
                next = batch.header.next_offset();
                if is_new && !assignment.name.topic.starts_with("__") {
                    for (id, result) in committed.transactions_ended_by(&batch, history) {
                        let known = *self.outcomes.entry(id).or_insert(result);
                        assert_eq!(known, result, "transaction {id} ends both ways");
                    }
                }
            }
            replica.checked = high_watermark;
        }
        committed.end = committed.end.max(high_watermark);
        committed.replicas.insert(node_id, replica);
        self.check_electable(assignment.id);
    }
}

fn batches_within(log: &Log, offsets: std::ops::Range<Offset>) -> Result<Vec<Batch>, StorageError> {
    let mut batches = Vec::new();
    if !offsets.is_empty() {
        for mut cursor in log.cursors_from(offsets.start)? {
            while let Some(batch) = cursor.next_batch()? {
                batches.extend(
                    offsets
                        .contains(&batch.header.last_offset())
                        .then_some(batch),
                );
            }
        }
    }
    Ok(batches)
}

impl CommittedLog {
    /// `batch` is the replica's first from `offset` on. Returns whether it is the first to have it.
    fn compare(&mut self, of: &Assignment, node_id: i32, offset: Offset, batch: &Batch) -> bool {
        let (header, name) = (batch.header, &of.name);
        let is_new = !self.batches.contains_key(&header.base_offset);
        let known = *self.batches.entry(header.base_offset).or_insert(header);
        // Compaction removes batches, and records from batches.
        let origin = |it: BatchHeader| {
            (
                it.last_offset(),
                it.leader_epoch,
                it.producer,
                it.base_sequence,
            )
        };
        let agrees = match of.config.cleanup_policy.compact {
            true => origin(known) == origin(header),
            false => known == header && header.base_offset <= offset,
        };
        assert!(
            agrees,
            "from {offset} of {name}, broker {node_id} has {header:?}, and another {known:?}"
        );
        is_new
    }

    /// Under V1 a late request may end a transaction in part, so those are left to `model`.
    fn transactions_ended_by(
        &mut self,
        batch: &Batch,
        history: &History,
    ) -> Vec<(TransactionId, TxnResult)> {
        let open = self.open.entry(batch.header.producer.id).or_default();
        if let Some((result, _)) = batch.marker() {
            return Vec::from_iter(std::mem::take(open).into_iter().map(|id| (id, result)));
        }
        if batch.header.is_transactional() && !batch.header.is_control() {
            let data = batch.decompress(usize::MAX).expect("a whole batch");
            let records = data
                .records()
                .map(|it| id_in(it.expect("a whole record").headers));
            let ids = records.filter_map(|id| history.records[id].transaction);
            open.extend(ids.filter(|id| history.transactions[*id].protocol == TxnProtocol::V2));
        }
        Vec::new()
    }
}
