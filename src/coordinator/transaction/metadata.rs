//! The state of one transactional id, as `__transaction_state` records it.

use std::collections::BTreeSet;
use std::sync::Arc;

use crate::types::{
    ApiError, ApiResult, ErrorCode, Producer, ProducerEpoch, ProducerId, Timestamp, TopicPartition,
    TxnProtocol, TxnResult, TxnState,
};

#[derive(Clone, Debug, PartialEq)]
pub struct TransactionMetadata {
    pub state: TxnState,
    pub producer: Producer,
    /// The id that the producer had before its epochs ran out.
    pub previous_producer_id: ProducerId,
    /// Between Prepare and Complete: the id that it gets because they run out now.
    pub next_producer_id: ProducerId,
    /// The epoch before a bump that its holder may not have heard of. It may still claim the new one.
    pub last_epoch: ProducerEpoch,
    pub protocol: TxnProtocol,
    /// Shared with the next state, which mostly has the same ones.
    pub partitions: Arc<BTreeSet<TopicPartition>>,
    pub timeout_ms: i32,
    pub started: Timestamp,
    pub updated: Timestamp,
    /// The coordinator aborted the last transaction, and its producer had not asked for that.
    pub was_forced: bool,
}

impl TransactionMetadata {
    /// An id that no producer has held yet.
    pub fn unused() -> Self {
        Self {
            state: TxnState::Empty,
            producer: Producer::NONE,
            previous_producer_id: ProducerId::NONE,
            next_producer_id: ProducerId::NONE,
            last_epoch: ProducerEpoch::NONE,
            protocol: TxnProtocol::V1,
            partitions: Arc::default(),
            timeout_ms: 0,
            started: Timestamp::NONE,
            updated: Timestamp::NONE,
            was_forced: false,
        }
    }

    pub fn moved_to(&self, state: TxnState, now: Timestamp) -> Self {
        Self {
            state,
            updated: now,
            ..self.clone()
        }
    }

    pub fn times_out_at(&self) -> Timestamp {
        self.started + self.timeout_ms.into()
    }

    /// The outcome of phase one, while phase two runs.
    pub fn prepared(&self) -> Option<TxnResult> {
        match self.state {
            TxnState::PrepareCommit => Some(TxnResult::Commit),
            TxnState::PrepareAbort => Some(TxnResult::Abort),
            _ => None,
        }
    }

    /// Who the producer is once the current transaction has ended.
    pub fn next_producer(&self) -> Producer {
        match self.next_producer_id {
            ProducerId::NONE => self.producer,
            id => Producer::new(id, ProducerEpoch(0)),
        }
    }

    /// Whether `producer` is this one just before its epochs ran out.
    pub fn was_before_rotation(&self, producer: Producer) -> bool {
        producer.id == self.previous_producer_id && producer.epoch >= ProducerEpoch::LAST
    }

    /// Checks that `producer` is the current incarnation.
    pub fn check_owner(&self, producer: Producer) -> ApiResult<()> {
        if producer.id != self.producer.id {
            let reason = format!("the id belongs to {}, not to {producer}", self.producer);
            return Err(ErrorCode::INVALID_PRODUCER_ID_MAPPING.because(reason));
        }
        // The epoch above the last exists only to fence, and no producer is ever given it.
        match producer.epoch == self.producer.epoch && producer.epoch <= ProducerEpoch::LAST {
            true => Ok(()),
            false => Err(self.fence(producer)),
        }
    }

    pub fn fence(&self, producer: Producer) -> ApiError {
        let why = if producer.id == self.producer.id && producer.epoch >= self.producer.epoch {
            "that epoch was never handed out"
        } else if producer.epoch != self.last_epoch {
            "a newer producer has taken over the id"
        } else if !self.was_forced {
            "that epoch has ended"
        } else if self.updated >= self.times_out_at() {
            "its transaction timed out and was aborted"
        } else {
            "its transaction was aborted by the coordinator"
        };
        let current = self.producer;
        ErrorCode::PRODUCER_FENCED.because(format!("{producer} is behind {current}: {why}"))
    }
}
