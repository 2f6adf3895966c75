//! The typed events of a transaction's life. The log and every other view are made from them.
//!
//! Everything else logs through `tracing` directly, with an `actor` field, an `event` field at
//! info level and above, and a message that is complete without the other fields.

mod cluster;
mod escaping;
mod line;
mod messages;
mod origin;
mod output;
mod repeats;
mod story;

use std::sync::Arc;

use tracing::Level;

pub use cluster::{Change, ClusterEvent, ReplicaChange, Verification, node_list};
pub use escaping::escape;
pub use line::{make_room_for_actor, make_room_for_nodes, set_thread_node, thread_node};
pub use messages::{ActorMessage, json_of, worded};
pub use origin::{Entered, Origin, RequestId};
pub use output::{ALWAYS, FilterError, flush_log, start_log};
pub use story::{Listed, Reason, positions};

use crate::config::Config;
use crate::types::{
    ApiError, ApiKey, Client, ErrorCode, LeaderEpoch, Marker, Offset, Producer, Text, Timestamp,
    TopicPartition, TxnResult, TxnState,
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
    /// `klamm txn abort`.
    Operator,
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
            Self::Operator => "operator",
            Self::MarkersWritten => "markers written",
            Self::Expired => "expired",
        }
    }
}

impl serde::Serialize for Cause {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.name())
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
    /// As its record has it, by which a replay on another node is known for the same transition.
    pub updated: Timestamp,
}

/// A request that is part of a transaction.
#[derive(Clone, Debug)]
pub struct Exchange {
    pub transactional_id: Text,
    pub api: ApiKey,
    pub version: i16,
    pub correlation_id: i32,
    pub client: Client,
    /// What an EndTxn asks for.
    pub result: Option<TxnResult>,
    /// Where a Produce writes.
    pub partitions: Vec<TopicPartition>,
}

#[derive(Clone, Debug)]
pub struct FaultHit {
    pub rule_id: u64,
    pub rule: Text,
    pub point: &'static str,
    pub action: &'static str,
    pub transactional_id: Option<Text>,
    /// The partition whose marker it follows.
    pub partition: Option<TopicPartition>,
}

#[derive(Clone, Debug)]
pub enum Event {
    Transition(Transition),
    /// A transition from before the restart, with what `__transaction_state` keeps of it.
    Replayed {
        transactional_id: Text,
        producer: Producer,
        from: Option<TxnState>,
        to: TxnState,
        cause: Option<Cause>,
        added: Vec<TopicPartition>,
    },
    Request(Arc<Exchange>),
    Reply {
        exchange: Arc<Exchange>,
        /// `None` if the connection is closed in place of the reply.
        code: Option<ErrorCode>,
    },
    FaultFired(FaultHit),
    FaultReleased(FaultHit),
    /// The coordinator starts phase two.
    WriteTxnMarkers {
        transactional_id: Text,
        producer: Producer,
        result: TxnResult,
        partitions: Vec<TopicPartition>,
        coordinator_epoch: i32,
        /// The transaction was prepared before the broker started, or became its coordinator.
        resumed: bool,
    },
    /// A partition took a transactional batch.
    Appended {
        partition: TopicPartition,
        producer: Producer,
        first_offset: Offset,
        last_offset: Offset,
        leader_epoch: LeaderEpoch,
    },
    /// A partition's marker is committed.
    Marker {
        partition: TopicPartition,
        producer: Producer,
        result: TxnResult,
        offset: Offset,
        last_stable_offset: Offset,
        leader_epoch: LeaderEpoch,
        coordinator_epoch: i32,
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
        marker: Option<Marker>,
        refusal: ApiError,
    },
    /// The coordinator refused a request.
    RequestRefused {
        transactional_id: Text,
        producer: Producer,
        request: Cause,
        client: Client,
        refusal: ApiError,
    },
    Cluster(ClusterEvent),
}

/// A view besides the log. It is called on the reporting actor's thread, so it must be quick.
pub trait Observer: Send + Sync {
    fn observe(&self, actor: &str, event: &Event, now: Timestamp);

    /// Only a transaction's messages come here.
    fn observe_message(&self, _message: &ActorMessage, _now: Timestamp) {}

    fn count_request(&self, api: ApiKey);
}

impl Observer for [Arc<dyn Observer>; 2] {
    fn observe(&self, actor: &str, event: &Event, now: Timestamp) {
        self.iter().for_each(|it| it.observe(actor, event, now));
    }

    fn observe_message(&self, message: &ActorMessage, now: Timestamp) {
        self.iter().for_each(|it| it.observe_message(message, now));
    }

    fn count_request(&self, api: ApiKey) {
        self.iter().for_each(|it| it.count_request(api));
    }
}

#[derive(Clone, Default)]
pub struct Events {
    observer: Option<Arc<dyn Observer>>,
    /// The level at which the messages between actors are logged, if they are.
    message_level: Option<Level>,
    keeps_messages: bool,
}

impl Events {
    pub fn new(observers: impl IntoIterator<Item = Arc<dyn Observer>>) -> Self {
        let both = |first, second| Arc::new([first, second]) as Arc<dyn Observer>;
        let observer = observers.into_iter().reduce(both);
        Self {
            observer,
            ..Self::default()
        }
    }

    /// Also reports the messages between actors, if the settings or the log's level ask for them.
    pub fn with_messages(self, config: &Config) -> Self {
        let is_debugging = tracing::enabled!(target: messages::DEBUG_TARGET, Level::DEBUG);
        let is_wanted = config.log_messages || config.messages_keep;
        Self {
            message_level: match config.log_messages {
                true => Some(Level::INFO),
                false => is_debugging.then_some(Level::DEBUG),
            },
            keeps_messages: is_wanted && self.observer.is_some(),
            ..self
        }
    }

    /// Senders ask first, so that an unwanted message costs only this branch.
    pub fn reports_messages(&self) -> bool {
        self.keeps_messages || self.message_level.is_some()
    }

    pub fn keeps_messages(&self) -> bool {
        self.keeps_messages
    }

    /// Until the result is dropped, `actor` is the sender of messages, and no request their cause.
    pub fn act_as(&self, actor: &str) -> Option<Entered> {
        self.reports_messages().then(|| Origin::of(actor).enter())
    }

    /// Every message between actors, and every reply, passes through here. `fields` gives its JSON.
    pub fn report_message(
        &self,
        mut message: ActorMessage,
        fields: &dyn Fn() -> String,
        now: Timestamp,
    ) {
        let is_kept = self.keeps_messages && message.transactional_id.is_some();
        if is_kept || self.message_level.is_some() {
            message.json = fields();
        }
        if let Some(level) = self.message_level {
            messages::tell(&message, level);
        }
        if let (true, Some(observer)) = (is_kept, &self.observer) {
            observer.observe_message(&message, now);
        }
    }

    /// Lets the events that only an observer shows be left unmade without one.
    pub fn observer(&self) -> Option<&dyn Observer> {
        self.observer.as_deref()
    }

    pub fn report(&self, actor: &str, event: Event, now: Timestamp) {
        story::tell(actor, &event);
        if let Some(observer) = &self.observer {
            observer.observe(actor, &event, now);
        }
    }
}
