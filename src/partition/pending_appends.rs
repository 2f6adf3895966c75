//! Appends on their way into the log. Those that stand in the mailbox together share a system call.

use std::collections::VecDeque;

use super::delayed::Appended;
use super::producer_state::VerificationGuard;
use crate::record::Batch;
use crate::types::{ApiError, LeaderEpoch, Marker, ProducerId, Reply, Timestamp};

const PENDING_MAX: usize = 64;
/// Batches that share a call are copied, which for more than this costs more than a call of their own.
const PENDING_MAX_BYTES: usize = 64 << 10;

/// When an append is answered.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
pub enum Acks {
    /// As soon as it is written, before any sync: for `acks=0`, and for CompleteCommit.
    Written,
    /// Once the leader has stored it.
    Leader,
    /// Once it is committed: the high watermark has passed it.
    All,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
pub enum Origin {
    Client,
    /// Of this leader epoch. Its batches have no sequence numbers.
    Coordinator(LeaderEpoch),
}

#[derive(Clone, Debug, serde::Serialize)]
pub struct Append {
    pub batch: Batch,
    pub origin: Origin,
    pub acks: Acks,
    /// With `Acks::Written`: its sync and its replication wait a moment for a later write to share them.
    pub defers_sync: bool,
    /// Needed by the first batch of a transaction.
    pub guard: Option<VerificationGuard>,
}

impl Append {
    pub fn of_coordinator(batch: Batch, epoch: LeaderEpoch) -> Self {
        Self {
            batch,
            origin: Origin::Coordinator(epoch),
            acks: Acks::All,
            defers_sync: false,
            guard: None,
        }
    }
}

pub(super) struct PendingAppend {
    pub batch: Batch,
    pub source: AppendSource,
}

/// The message that brought a batch, and the way back.
pub(super) enum AppendSource {
    Records {
        origin: Origin,
        acks: Acks,
        defers_sync: bool,
        guard: Option<VerificationGuard>,
        reply: Reply<Appended>,
    },
    Marker(Marker, Reply<()>),
}

impl PendingAppend {
    pub fn of_records(append: Append, reply: Reply<Appended>) -> Self {
        let source = AppendSource::Records {
            origin: append.origin,
            // A commit must never reach the disk before its data, whatever the client asks for.
            acks: match append.batch.header.is_transactional() {
                true => Acks::All,
                false => append.acks,
            },
            defers_sync: append.defers_sync,
            guard: append.guard,
            reply,
        };
        let batch = append.batch;
        Self { batch, source }
    }

    pub fn of_marker(marker: Marker, reply: Reply<()>, now: Timestamp) -> Self {
        Self {
            batch: Batch::of_marker(&marker, now),
            source: AppendSource::Marker(marker, reply),
        }
    }

    pub fn needs_all_replicas(&self) -> bool {
        match self.source {
            AppendSource::Records { acks, .. } => acks == Acks::All,
            AppendSource::Marker(..) => true,
        }
    }

    pub fn refuse(self, refusal: ApiError) {
        match self.source {
            AppendSource::Records { reply, .. } => reply.send(Err(refusal)),
            AppendSource::Marker(_, reply) => reply.send(Err(refusal)),
        }
    }
}

/// Appends that have passed their checks, oldest first.
#[derive(Default)]
pub(super) struct PendingAppends {
    batches: VecDeque<Batch>,
    sources: VecDeque<AppendSource>,
}

impl PendingAppends {
    pub fn is_empty(&self) -> bool {
        self.batches.is_empty()
    }

    pub fn batches(&mut self) -> &mut [Batch] {
        self.batches.make_contiguous()
    }

    pub fn push(&mut self, append: PendingAppend) {
        self.batches.push_back(append.batch);
        self.sources.push_back(append.source);
    }

    pub fn pop(&mut self) -> Option<PendingAppend> {
        let (batch, source) = self.batches.pop_front().zip(self.sources.pop_front())?;
        Some(PendingAppend { batch, source })
    }

    pub fn refuse_all(&mut self, refusal: &ApiError) {
        std::iter::from_fn(|| self.pop()).for_each(|it| it.refuse(refusal.clone()));
    }

    pub fn has_batch_of(&self, id: ProducerId) -> bool {
        self.batches.iter().any(|it| it.header.producer.id == id)
    }

    pub fn has_room_for(&self, next: &Batch) -> bool {
        let sizes = self
            .batches
            .iter()
            .chain([next])
            .map(|it| it.header.size_bytes);
        self.batches.len() < PENDING_MAX && sizes.sum::<usize>() <= PENDING_MAX_BYTES
    }
}
