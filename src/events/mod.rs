//! The typed events of a transaction's life. The log and every other view are made from them.
//!
//! Everything else logs through `tracing` directly, with an `actor` field, an `event` field at
//! info level and above, and a message that is complete without the other fields.

mod line;
mod output;
mod story;

use std::sync::Arc;

pub use line::{is_unsafe_to_print, make_room_for_actor};
pub use output::{ALWAYS, flush_log, start_log};

use crate::types::{
    Client, Offset, Producer, Refusal, Text, Timestamp, TopicPartition, TxnResult, TxnState,
};

/// Why a transactional id changed state.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    InitProducerId,
    AddPartitionsToTxn,
    AddOffsetsToTxn,
    /// Under protocol V2, a write adds its own partition.
    Produce,
    TxnOffsetCommit,
    EndTxn,
    /// InitProducerId arrived while a transaction was open.
    Fenced,
    Timeout,
    MarkersWritten,
    Expired,
}

impl Cause {
    pub fn name(self) -> &'static str {
        match self {
            Self::InitProducerId => "InitProducerId",
            Self::AddPartitionsToTxn => "AddPartitionsToTxn",
            Self::AddOffsetsToTxn => "AddOffsetsToTxn",
            Self::Produce => "Produce",
            Self::TxnOffsetCommit => "TxnOffsetCommit",
            Self::EndTxn => "EndTxn",
            Self::Fenced => "fenced",
            Self::Timeout => "timeout",
            Self::MarkersWritten => "markers written",
            Self::Expired => "expired",
        }
    }
}

#[derive(Clone, Debug)]
pub struct Transition {
    pub transactional_id: Text,
    /// As it is after the transition.
    pub producer: Producer,
    pub from: TxnState,
    pub to: TxnState,
    pub cause: Cause,
    pub client: Option<Client>,
    /// The partitions that this transition adds.
    pub added: Vec<TopicPartition>,
    pub timeout_ms: i32,
}

#[derive(Clone, Debug)]
pub enum Event {
    Transition(Transition),
    /// The coordinator starts phase two.
    WriteTxnMarkers {
        transactional_id: Text,
        producer: Producer,
        result: TxnResult,
        partitions: Vec<TopicPartition>,
        /// The transaction was prepared before the broker started.
        resumed: bool,
    },
    /// A partition took a transactional batch.
    Appended {
        partition: TopicPartition,
        producer: Producer,
        first_offset: Offset,
        last_offset: Offset,
    },
    /// A partition's marker is committed.
    Marker {
        partition: TopicPartition,
        producer: Producer,
        result: TxnResult,
        offset: Offset,
        last_stable_offset: Offset,
    },
    /// A transaction's offsets are in the log, and wait for its marker.
    OffsetsPending {
        group_id: Text,
        producer: Producer,
        offsets: Vec<(TopicPartition, Offset)>,
    },
    /// A marker committed or dropped a transaction's offsets.
    OffsetsResolved {
        group_id: Text,
        producer: Producer,
        result: TxnResult,
        offsets: Vec<(TopicPartition, Offset)>,
    },
    /// A partition recognised a resent batch, and appended nothing.
    Duplicate {
        partition: TopicPartition,
        producer: Producer,
        sequence: i32,
        offset: Offset,
    },
    /// A partition refused a producer's batch or marker.
    WriteRefused {
        partition: TopicPartition,
        producer: Producer,
        refusal: Refusal,
    },
    /// The coordinator refused a request.
    RequestRefused {
        transactional_id: Text,
        producer: Producer,
        request: Cause,
        client: Client,
        refusal: Refusal,
    },
}

/// A view besides the log. It is called on the reporting actor's thread, so it must be quick.
pub trait Observer: Send + Sync {
    fn observe(&self, actor: &str, event: &Event, now: Timestamp);
}

#[derive(Clone, Default)]
pub struct Events {
    observer: Option<Arc<dyn Observer>>,
}

impl Events {
    pub fn new(observer: Option<Arc<dyn Observer>>) -> Self {
        Self { observer }
    }

    pub fn report(&self, actor: &str, event: Event, now: Timestamp) {
        story::tell(actor, &event);
        if let Some(observer) = &self.observer {
            observer.observe(actor, &event, now);
        }
    }
}
