//! What a partition remembers of each producer: its epoch, its last batches, its open transaction.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use crate::record::{Batch, BatchHeader};
use crate::storage::{AbortedTxn, ProducerEntry, Replayer};
use crate::types::{
    ApiResult, ErrorCode, LeaderEpoch, Marker, Offset, Producer, ProducerEpoch, ProducerId,
    Timestamp, TxnProtocol, TxnResult,
};

/// As many as a client may have in flight.
const BATCHES_REMEMBERED: usize = 5;

/// Proof that no marker has landed since the coordinator was asked about a write.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
pub struct VerificationGuard(u64);

impl VerificationGuard {
    /// For an epoch that the partition has left behind. It admits nothing, but the coordinator is
    /// still asked, since only it can tell why.
    pub const FENCED: Self = Self(0);
}

#[derive(Default)]
pub struct ProducerStateManager {
    states: BTreeMap<ProducerId, ProducerStateEntry>,
    verifications: BTreeMap<ProducerId, Verification>,
    guards_issued: u64,
    /// The first offsets of the open transactions.
    open: BTreeSet<Offset>,
    /// The first offset and the marker's offset of transactions whose marker is not yet committed.
    ending: VecDeque<(Offset, Offset)>,
    /// The markers that a replay meets before this offset count as committed.
    replay_committed_until: Offset,
}

struct ProducerStateEntry {
    epoch: ProducerEpoch,
    /// Of this epoch, oldest first.
    batches: VecDeque<BatchMetadata>,
    /// The state comes from a snapshot, which holds only the last batch.
    lacks_earlier_batches: bool,
    last_timestamp: Timestamp,
    coordinator_epoch: i32,
    txn_first_offset: Option<Offset>,
}

#[derive(Clone, Copy)]
pub struct BatchMetadata {
    last_sequence: i32,
    pub last_offset: Offset,
    offset_delta: i32,
    pub timestamp: Timestamp,
}

impl BatchMetadata {
    fn of(header: &BatchHeader) -> Self {
        Self {
            last_sequence: header.last_sequence(),
            last_offset: header.last_offset(),
            offset_delta: header.last_offset_delta,
            timestamp: header.max_timestamp,
        }
    }

    pub fn first_offset(&self) -> Offset {
        self.last_offset - i64::from(self.offset_delta)
    }
}

struct Verification {
    guard: VerificationGuard,
    epoch: ProducerEpoch,
    /// If the first batch fails verification for a passing reason, the second must not overtake it.
    lowest_sequence: i32,
    protocol: TxnProtocol,
    started: Timestamp,
}

impl ProducerStateManager {
    pub fn new(replay_committed_until: Offset) -> Self {
        Self {
            replay_committed_until,
            ..Self::default()
        }
    }

    pub fn first_unstable_offset(&self) -> Option<Offset> {
        let ending = self.ending.iter().map(|(first, _)| first);
        ending.chain(self.open.first()).min().copied()
    }

    pub fn committed_up_to(&mut self, high_watermark: Offset) {
        self.ending.retain(|(_, marker)| *marker >= high_watermark);
    }

    pub fn has_open_transaction(&self, producer: Producer) -> bool {
        let state = self.states.get(&producer.id);
        state.is_some_and(|it| it.epoch == producer.epoch && it.txn_first_offset.is_some())
    }

    pub fn has_written(&self, id: ProducerId) -> bool {
        self.states.contains_key(&id)
    }

    /// Clients choose the ids that they write under, so there is no other bound on them.
    pub fn check_room_for(&self, id: ProducerId, limit: i32) -> ApiResult<()> {
        let is_known = self.has_written(id) || self.verifications.contains_key(&id);
        match is_known || self.states.len() + self.verifications.len() < limit as usize {
            true => Ok(()),
            false => Err(ErrorCode::POLICY_VIOLATION.because(format!(
                "klamm.max.partition.producers ({limit}) is reached; a producer is forgotten after \
                 producer.id.expiration.ms"
            ))),
        }
    }

    pub fn begin_verification(
        &mut self,
        producer: Producer,
        sequence: i32,
        protocol: TxnProtocol,
        now: Timestamp,
    ) -> VerificationGuard {
        if self.check_epoch(producer).is_err() {
            return VerificationGuard::FENCED;
        }
        let verification = self.verifications.entry(producer.id).or_insert_with(|| {
            self.guards_issued += 1;
            Verification {
                guard: VerificationGuard(self.guards_issued),
                epoch: producer.epoch,
                lowest_sequence: sequence,
                protocol,
                started: now,
            }
        });
        if producer.epoch > verification.epoch {
            (verification.epoch, verification.lowest_sequence) = (producer.epoch, sequence);
        } else if producer.epoch == verification.epoch {
            verification.lowest_sequence = verification.lowest_sequence.min(sequence);
        }
        verification.guard
    }

    /// The batch that this one repeats, if any.
    pub fn find_duplicate(&self, header: &BatchHeader) -> Option<BatchMetadata> {
        let state = self.states.get(&header.producer.id)?;
        let same = state.batches.iter().find(|sent| {
            state.epoch == header.producer.epoch
                && sent.last_sequence == header.last_sequence()
                && sent.offset_delta == header.last_offset_delta
        });
        same.copied()
    }

    /// If this batch may repeat one that a snapshot left out, the offset before which to look.
    pub fn earlier_batches_needed(&self, header: &BatchHeader) -> Option<Offset> {
        let state = self.states.get(&header.producer.id)?;
        let is_needed = state.lacks_earlier_batches
            && state.epoch == header.producer.epoch
            && header.base_sequence != state.next_sequence();
        is_needed.then(|| state.batches.front().map(BatchMetadata::first_offset))?
    }

    /// `earlier` are batches of the producer's current epoch, oldest first.
    pub fn add_earlier_batches(&mut self, id: ProducerId, earlier: &[BatchHeader]) {
        if let Some(state) = self.states.get_mut(&id) {
            let room = BATCHES_REMEMBERED - state.batches.len();
            for header in earlier.iter().rev().take(room) {
                state.batches.push_front(BatchMetadata::of(header));
            }
            state.lacks_earlier_batches = false;
        }
    }

    pub fn check_epoch(&self, producer: Producer) -> ApiResult<()> {
        match self.states.get(&producer.id) {
            Some(state) if producer.epoch < state.epoch => Err(ErrorCode::INVALID_PRODUCER_EPOCH
                .because(format!(
                    "epoch {} is fenced: the partition has seen epoch {}",
                    producer.epoch, state.epoch
                ))),
            _ => Ok(()),
        }
    }

    /// A batch is part of a transaction if and only if it should be. `guard` is `None` where
    /// verification is switched off.
    pub fn check_transaction(
        &self,
        header: &BatchHeader,
        guard: Option<Option<VerificationGuard>>,
    ) -> ApiResult<()> {
        let id = header.producer.id;
        let open_since = self.states.get(&id).and_then(|it| it.txn_first_offset);
        let expected = self.verifications.get(&id).map(|it| it.guard);
        let reason = match (header.is_transactional(), open_since) {
            (false, Some(first)) => format!(
                "the batch is not transactional, but its producer has a transaction open since \
                 offset {first}"
            ),
            (true, _)
                if guard.is_some_and(|guard| guard.is_none() || guard != expected)
                    && !self.has_open_transaction(header.producer) =>
            {
                "the batch arrived after its transaction had ended".to_owned()
            }
            _ => return Ok(()),
        };
        Err(ErrorCode::INVALID_TXN_STATE.because(reason))
    }

    pub fn check_sequence(&self, header: &BatchHeader) -> ApiResult<()> {
        let (producer, sequence) = (header.producer, header.base_sequence);
        let verification = self.verifications.get(&producer.id);
        let (expected, why) = match (self.states.get(&producer.id), verification) {
            (_, Some(it)) if sequence > it.lowest_sequence => {
                (it.lowest_sequence, "an earlier batch is still to come")
            }
            (Some(state), _) if state.epoch == producer.epoch => (
                state.next_sequence(),
                "it neither follows the last batch nor repeats one of the last five",
            ),
            (Some(_), _) => (0, "a new epoch starts at 0"),
            (None, Some(it)) if it.protocol == TxnProtocol::V2 => (0, "a transaction starts at 0"),
            (None, _) => return Ok(()),
        };
        match sequence == expected {
            true => Ok(()),
            false => Err(ErrorCode::OUT_OF_ORDER_SEQUENCE_NUMBER.because(format!(
                "expected sequence {expected} but got {sequence}: {why}"
            ))),
        }
    }

    pub fn check_marker(&self, marker: &Marker) -> ApiResult<()> {
        self.check_epoch(marker.producer)?;
        let Some(state) = self.states.get(&marker.producer.id) else {
            return Ok(());
        };
        // A V2 marker is one epoch ahead of the transaction that it ends.
        if marker.protocol == TxnProtocol::V2
            && self.has_open_transaction(marker.producer)
            && state.epoch <= ProducerEpoch::LAST
        {
            let reason = "the marker is a late one, and a newer transaction is open";
            return Err(ErrorCode::INVALID_PRODUCER_EPOCH.because(reason));
        }
        match marker.coordinator_epoch >= state.coordinator_epoch {
            true => Ok(()),
            false => Err(ErrorCode::TRANSACTION_COORDINATOR_FENCED.because(format!(
                "coordinator epoch {} is older than {}",
                marker.coordinator_epoch, state.coordinator_epoch
            ))),
        }
    }

    /// The index entry that `batch` calls for, if it is a marker that aborts an open transaction.
    fn aborted_by(&self, batch: &Batch) -> Option<AbortedTxn> {
        let (TxnResult::Abort, _) = batch.marker()? else {
            return None;
        };
        let header = &batch.header;
        let first_offset = self.states.get(&header.producer.id)?.txn_first_offset?;
        let still_open = self.open.iter().find(|first| **first != first_offset);
        Some(AbortedTxn {
            producer_id: header.producer.id,
            first_offset,
            last_offset: header.base_offset,
            last_stable_offset: still_open.copied().unwrap_or(header.base_offset + 1),
        })
    }

    fn apply(&mut self, batch: &Batch) {
        let header = &batch.header;
        if !header.has_producer() {
            return;
        }
        let Producer { id, epoch } = header.producer;
        let state = self.states.entry(id).or_insert_with(|| ProducerStateEntry {
            epoch,
            batches: VecDeque::new(),
            lacks_earlier_batches: false,
            last_timestamp: header.max_timestamp,
            coordinator_epoch: -1,
            txn_first_offset: None,
        });
        if state.epoch != epoch {
            state.epoch = epoch;
            state.batches.clear();
            state.lacks_earlier_batches = false;
        }
        state.last_timestamp = header.max_timestamp;

        if !header.is_control() {
            if state.batches.len() == BATCHES_REMEMBERED {
                state.batches.pop_front();
                state.lacks_earlier_batches = false;
            }
            state.batches.push_back(BatchMetadata::of(header));
            if header.is_transactional() {
                self.verifications.remove(&id);
                if state.txn_first_offset.is_none() {
                    state.txn_first_offset = Some(header.base_offset);
                    self.open.insert(header.base_offset);
                }
            }
        } else if let Some((_, coordinator_epoch)) = batch.marker() {
            state.coordinator_epoch = coordinator_epoch;
            if let Some(first) = state.txn_first_offset.take() {
                self.open.remove(&first);
                self.ending.push_back((first, header.base_offset));
            }
        }
    }

    /// Voids the guard of any write that belongs to the transaction which `marker` ends. A V2 marker
    /// has the next transaction's epoch, whose first write may be waiting for it already.
    pub fn void_guard(&mut self, marker: &Marker) {
        let Producer { id, epoch } = marker.producer;
        match self.verifications.get_mut(&id) {
            Some(kept) if kept.protocol == TxnProtocol::V2 && kept.epoch == epoch => {
                if marker.protocol == TxnProtocol::V1 {
                    self.guards_issued += 1;
                    kept.guard = VerificationGuard(self.guards_issued);
                }
            }
            _ => drop(self.verifications.remove(&id)),
        }
    }

    /// A follower voids every guard, since the markers that it copies void none. Guards are numbered
    /// by leader epoch, so that none is issued twice even if the log is opened again.
    pub fn begin_epoch(&mut self, epoch: LeaderEpoch, is_leader: bool) {
        self.guards_issued = self.guards_issued.max((epoch.0 as u64) << 32);
        if !is_leader {
            self.verifications.clear();
        }
    }

    /// Forgets producers with no open transaction that were last heard from before `cutoff`.
    pub fn expire(&mut self, cutoff: Timestamp) {
        (self.states).retain(|_, it| it.txn_first_offset.is_some() || it.last_timestamp > cutoff);
        self.verifications.retain(|_, it| it.started > cutoff);
    }
}

impl ProducerStateEntry {
    fn next_sequence(&self) -> i32 {
        let last = self.batches.back().map_or(-1, |sent| sent.last_sequence);
        last.wrapping_add(1) & i32::MAX
    }
}

impl Replayer for ProducerStateManager {
    fn restore(&mut self, snapshot: Vec<ProducerEntry>) {
        for entry in snapshot {
            let present = |offset: Offset| (offset.0 >= 0).then_some(offset);
            let last_batch = present(entry.last_offset).map(|last_offset| BatchMetadata {
                last_sequence: entry.last_sequence,
                last_offset,
                offset_delta: entry.offset_delta,
                timestamp: entry.timestamp,
            });
            let state = ProducerStateEntry {
                epoch: entry.epoch,
                batches: last_batch.into_iter().collect(),
                lacks_earlier_batches: true,
                last_timestamp: entry.timestamp,
                coordinator_epoch: entry.coordinator_epoch,
                txn_first_offset: present(entry.current_txn_first_offset),
            };
            self.open.extend(state.txn_first_offset);
            self.states.insert(entry.producer_id, state);
        }
    }

    fn follow(&mut self, batch: &Batch) -> Option<AbortedTxn> {
        let aborted = self.aborted_by(batch);
        self.apply(batch);
        aborted
    }

    fn replay(&mut self, batch: &Batch) -> Option<AbortedTxn> {
        let aborted = self.follow(batch);
        self.committed_up_to(self.replay_committed_until);
        aborted
    }

    fn snapshot(&self) -> Vec<ProducerEntry> {
        let entry = |(id, state): (&ProducerId, &ProducerStateEntry)| {
            let last = state.batches.back();
            ProducerEntry {
                producer_id: *id,
                epoch: state.epoch,
                last_sequence: last.map_or(-1, |sent| sent.last_sequence),
                last_offset: last.map_or(Offset::NONE, |sent| sent.last_offset),
                offset_delta: last.map_or(0, |sent| sent.offset_delta),
                timestamp: state.last_timestamp,
                coordinator_epoch: state.coordinator_epoch,
                current_txn_first_offset: state.txn_first_offset.unwrap_or(Offset::NONE),
            }
        };
        self.states.iter().map(entry).collect()
    }
}
