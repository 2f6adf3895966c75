//! The transaction coordinator's state machine.
//!
//! `transitions.rs` has the table of states. To follow a commit, read `init.rs`, `add.rs` and
//! `end.rs` in that order. Each step there checks a request and *proposes* the next state;
//! `logging.rs` writes it to `__transaction_state`, and only then applies it, reports it and replies.

mod abort;
mod add;
mod describe;
mod end;
mod init;
mod logging;
mod producer_ids;
mod recall;
mod record;
mod timers;
mod transaction;
mod transitions;

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;

pub use abort::AbortTransaction;
pub use add::{AddPartitions, VerifyPartitions};
pub use describe::{DescribeTransaction, ListTransactions, TxnDescription};
pub use end::{EndTxn, MarkersWritten};
pub use init::InitProducerId;
pub use logging::{AwaitSettled, Logged};
pub use producer_ids::{AwaitProducerIds, NewProducerId, ProducerIdsAllocated};
pub use record::describe;
pub use transitions::TRANSITIONS;

use self::logging::Proposal;
use self::producer_ids::ProducerIds;
use self::transaction::Transaction;
use crate::config::Config;
use crate::events::{Cause, Event, Events};
use crate::metadata::{Image, MetadataChanged, Topic};
use crate::record::Batch;
use crate::types::{
    Client, ErrorCode, Handle, Machine, Marker, Outcome, PartitionId, Producer, Refusal, Reply,
    Text, Timestamp, TopicPartition, TxnState, internal,
};

const ACTOR: &str = "txn-coordinator";

pub struct TxnCoordinator {
    config: Arc<Config>,
    events: Events,
    /// `__transaction_state`, once it exists.
    log_topic: Option<Arc<Topic>>,
    /// Its partitions that could not be replayed. Nothing is known of the ids that they hold.
    unreadable: BTreeSet<i32>,
    entries: BTreeMap<Text, Entry>,
    /// The entries that have something to do at a set time.
    deadlines: BTreeSet<(Timestamp, Text)>,
    producer_ids: ProducerIds,
    effects: VecDeque<Effect>,
}

/// One transactional id.
struct Entry {
    /// As last logged.
    transaction: Transaction,
    /// The next state, while its record is being written.
    proposal: Option<Proposal>,
    /// In phase two, the partitions whose marker is still to be committed.
    markers_due: Vec<TopicPartition>,
    /// Requests that were answered CONCURRENT_TRANSACTIONS and are held for another try.
    held: Vec<Reply<()>>,
    deadline: Option<Timestamp>,
}

pub enum Effect {
    /// Append to `__transaction_state`, and answer with `Logged`.
    Log {
        transactional_id: Text,
        state: TxnState,
        partition: PartitionId,
        batch: Batch,
    },
    /// Send the marker to each partition, and answer with `MarkersWritten`.
    WriteTxnMarkers {
        transactional_id: Text,
        marker: Marker,
        partitions: Vec<TopicPartition>,
        /// Prepare was logged just now: this is no retry, and follows no restart.
        follows_prepare: bool,
    },
    /// Ask the controller, and answer with `ProducerIdsAllocated`.
    AllocateProducerIds,
}

/// Who is asking: the part that all requests about a transactional id share.
#[derive(Clone, Debug)]
pub struct Caller {
    pub transactional_id: Text,
    pub producer: Producer,
    pub request: Cause,
    pub client: Client,
}

impl TxnCoordinator {
    pub fn new(config: Arc<Config>, events: Events, image: &Image) -> Self {
        Self {
            config,
            events,
            log_topic: image.topic(internal::TRANSACTIONS).cloned(),
            unreadable: BTreeSet::new(),
            entries: BTreeMap::new(),
            deadlines: BTreeSet::new(),
            producer_ids: ProducerIds::default(),
            effects: VecDeque::new(),
        }
    }

    /// The partitions of the id's open or ending transaction.
    pub fn partitions_of(&self, transactional_id: &str) -> impl Iterator<Item = &TopicPartition> {
        let entry = self.entries.get(transactional_id);
        entry
            .into_iter()
            .flat_map(|it| it.transaction.partitions.iter())
    }

    /// The partition of `__transaction_state` that holds this id, and its coordinator epoch.
    fn home_of(&self, transactional_id: &str) -> Outcome<(PartitionId, i32)> {
        let topic = self.log_topic.as_ref().ok_or(ErrorCode::NOT_COORDINATOR)?;
        let index = internal::partition_for(transactional_id, topic.partition_count());
        if self.unreadable.contains(&index) {
            let reason = format!("{}-{index} is offline", topic.name);
            return Err(ErrorCode::COORDINATOR_NOT_AVAILABLE.because(reason));
        }
        let partition = PartitionId {
            topic: topic.id,
            index,
        };
        Ok((partition, topic.leader_epochs[index as usize].0))
    }

    fn find(&self, transactional_id: &str) -> Outcome<Option<&Entry>> {
        if transactional_id.is_empty() {
            return Err(ErrorCode::INVALID_REQUEST.because("the transactional id is empty"));
        }
        self.home_of(transactional_id)?;
        Ok(self.entries.get(transactional_id))
    }

    fn entry_of(&self, caller: &Caller) -> Outcome<&Entry> {
        self.find(&caller.transactional_id)?.ok_or_else(|| {
            let reason = "the id is unknown: it was never initialised, or it has expired";
            ErrorCode::INVALID_PRODUCER_ID_MAPPING.because(reason)
        })
    }

    /// Reports a refusal, unless it only asks the caller to try again.
    fn refuse(&self, caller: &Caller, refusal: Refusal, now: Timestamp) -> Refusal {
        if refusal.reason.is_some() {
            let event = Event::RequestRefused {
                transactional_id: caller.transactional_id.clone(),
                producer: caller.producer,
                request: caller.request,
                client: caller.client.clone(),
                refusal: refusal.clone(),
            };
            self.events.report(ACTOR, event, now);
        }
        refusal
    }
}

impl Entry {
    fn new(transaction: Transaction) -> Self {
        Self {
            transaction,
            proposal: None,
            markers_due: Vec::new(),
            held: Vec::new(),
            deadline: None,
        }
    }

    /// One change at a time: the next is checked against a state that is known to be logged.
    fn check_no_proposal(&self) -> Outcome<()> {
        match self.proposal {
            Some(_) => Err(ErrorCode::CONCURRENT_TRANSACTIONS.into()),
            None => Ok(()),
        }
    }
}

impl Machine for TxnCoordinator {
    type Effect = Effect;

    fn name(&self) -> &str {
        ACTOR
    }

    fn next_effect(&mut self) -> Option<Effect> {
        self.effects.pop_front()
    }

    fn next_deadline(&self) -> Option<Timestamp> {
        self.deadlines.first().map(|(time, _)| *time)
    }

    fn on_deadline(&mut self, now: Timestamp) {
        self.run_timers(now);
    }
}

impl Handle<MetadataChanged> for TxnCoordinator {
    type Output = ();

    fn handle(&mut self, changed: MetadataChanged, reply: Reply<()>, _now: Timestamp) {
        self.log_topic = changed.0.topic(internal::TRANSACTIONS).cloned();
        reply.ok(());
    }
}
