//! What the transaction coordinator keeps in memory, and what it can ask for.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::Arc;

use super::metadata::TransactionMetadata;
use crate::coordinator::runtime::{Context, Runtime, ShardId};
use crate::events::{Cause, Event, Events};
use crate::faults::{Faults, Point, Subject};
use crate::types::{
    ApiError, ApiResult, Client, ErrorCode, Marker, Producer, Reply, Text, Timestamp,
    TopicPartition,
};

pub(super) const ACTOR: &str = "txn-coordinator";

pub type TxnCoordinator = Runtime<TxnShard>;
pub(super) type TxnContext<'a> = Context<'a, TxnShard>;

/// The transactional ids of one partition of `__transaction_state`.
pub struct TxnShard {
    pub(super) entries: BTreeMap<Text, Entry>,
    /// The entries that have something to do at a set time.
    pub(super) deadlines: BTreeSet<(Timestamp, Text)>,
    /// For the replay, which has no `Context`.
    pub(super) events: Events,
}

/// One transactional id.
pub(super) struct Entry {
    /// As `__transaction_state` has it.
    pub metadata: TransactionMetadata,
    /// The record of its next state is being written.
    pub has_pending_transition: bool,
    pub markers: PendingMarkers,
    /// Requests that met a transition or phase two, and are held for another try.
    pub waiting: Vec<Reply<()>>,
    /// The partitions that such requests of one V2 transaction want to add.
    pub held_partitions: Option<(Producer, BTreeSet<TopicPartition>)>,
    pub deadline: Option<Timestamp>,
}

/// How far phase two has got.
#[derive(Default)]
pub(super) struct PendingMarkers {
    /// The partitions that lacked their marker when this attempt began.
    pub partitions: Vec<TopicPartition>,
    /// How many of `partitions`, from the first, have answered in this attempt.
    pub answered_count: usize,
    /// Those of them that still lack it.
    pub failed: Vec<TopicPartition>,
    /// One of them has seen a later marker or epoch.
    pub is_fenced: bool,
    /// A fault rule may want to stop between two markers.
    pub goes_one_by_one: bool,
}

/// What all shards share.
pub struct Shared {
    pub(super) faults: Arc<Faults>,
    /// What is left of the block that the controller has reserved.
    pub(super) producer_ids: Range<i64>,
    /// Those who wait for the next block, if one has been asked for.
    pub(super) producer_id_waiters: Option<Vec<Reply<()>>>,
}

impl Shared {
    pub fn new(faults: Arc<Faults>) -> Self {
        Self {
            faults,
            producer_ids: 0..0,
            producer_id_waiters: None,
        }
    }
}

/// Leads the completion of an effect back to its transaction.
#[derive(Clone, Debug, serde::Serialize)]
pub struct TxnKey {
    pub shard: ShardId,
    pub transactional_id: Text,
}

pub enum TxnEffect {
    /// Send the marker to each partition, and answer with `MarkersWritten`.
    WriteTxnMarkers(TxnKey, Marker, Vec<TopicPartition>),
    /// Let the fault rules for this point act, and answer with `FaultPointPassed`.
    PassFaultPoint(TxnKey, Point, Subject),
    /// Ask the controller, and answer with `ProducerIdsAllocated`.
    AllocateProducerIds,
}

/// Who is asking: the part that all requests about a transactional id share.
#[derive(Clone, Debug, serde::Serialize)]
pub struct Caller {
    pub transactional_id: Text,
    pub producer: Producer,
    pub request: Cause,
    pub client: Client,
}

impl Caller {
    /// Reports an error, unless it only asks the caller to try again.
    pub(super) fn refuse(&self, refusal: ApiError, events: &Events, now: Timestamp) -> ApiError {
        if refusal.reason.is_some() {
            let event = Event::RequestRefused {
                transactional_id: self.transactional_id.clone(),
                producer: self.producer,
                request: self.request,
                client: self.client.clone(),
                refusal: refusal.clone(),
            };
            events.report(ACTOR, event, now);
        }
        refusal
    }
}

impl TxnCoordinator {
    /// The partition of `__transaction_state` that holds this id, if its shard takes requests.
    pub(super) fn partition_of(&self, transactional_id: &str) -> ApiResult<i32> {
        if transactional_id.is_empty() {
            return Err(ErrorCode::INVALID_REQUEST.because("the transactional id is empty"));
        }
        let partition = self.partition_for(transactional_id);
        self.check_available(partition).map(|()| partition)
    }

    /// Runs a producer's request on the shard that holds its id. If `operation` begins a transition,
    /// its result is sent only when that has been applied.
    pub(super) fn serve<T: Send + 'static>(
        &mut self,
        caller: &Caller,
        reply: Reply<T>,
        now: Timestamp,
        operation: impl FnOnce(&mut TxnShard, &mut TxnContext) -> ApiResult<T>,
    ) {
        match self.partition_of(&caller.transactional_id) {
            Ok(partition) => self.execute(partition, reply, now, |shard, context| {
                operation(shard, context).map_err(|it| caller.refuse(it, context.events, now))
            }),
            Err(refusal) => reply.send(Err(caller.refuse(refusal, &self.events, now))),
        }
    }
}

impl TxnShard {
    pub(super) fn entry_of(&self, caller: &Caller) -> ApiResult<&Entry> {
        self.entries.get(&caller.transactional_id).ok_or_else(|| {
            let reason = "the id is unknown: it was never initialised, or it has expired";
            ErrorCode::INVALID_PRODUCER_ID_MAPPING.because(reason)
        })
    }
}

impl Entry {
    pub fn new(metadata: TransactionMetadata) -> Self {
        Self {
            metadata,
            has_pending_transition: false,
            markers: PendingMarkers::default(),
            waiting: Vec::new(),
            held_partitions: None,
            deadline: None,
        }
    }

    /// One change at a time: the next is checked against a state that is known to be in the log.
    pub fn check_no_pending_transition(&self) -> ApiResult<()> {
        match self.has_pending_transition {
            true => Err(ErrorCode::CONCURRENT_TRANSACTIONS.into()),
            false => Ok(()),
        }
    }
}
