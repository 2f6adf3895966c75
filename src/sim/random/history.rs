//! What the clients of a run did and saw. It holds facts only; `model` judges them.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::rc::Rc;

use crate::types::{Isolation, Producer, Timestamp, TopicId, TxnProtocol};

/// The scheduler's count of steps, by which all events are ordered.
pub type Turn = u64;
pub const NEVER: Turn = Turn::MAX;

/// Indexes into the lists of `History`.
pub type RecordId = usize;
pub type TransactionId = usize;

/// Each topic has one reason, or none, to remove records.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Topic {
    Kept,
    Compacted,
    /// By age, and by DeleteRecords.
    Expiring,
    /// Limited in size, compacted, and now and then deleted and created again.
    Passing,
}

pub const RETENTION_MS: i64 = 60;

impl Topic {
    pub const ALL: [Self; 4] = [Self::Kept, Self::Compacted, Self::Expiring, Self::Passing];

    pub fn name(self) -> &'static str {
        ["kept", "compacted", "expiring", "passing"][self as usize]
    }
}

/// A partition by name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Place(pub Topic, pub i32);

pub const PLACES: [Place; 5] = [
    Place(Topic::Kept, 0),
    Place(Topic::Kept, 1),
    Place(Topic::Compacted, 0),
    Place(Topic::Expiring, 0),
    Place(Topic::Passing, 0),
];

/// A partition of one life of its topic.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Log(pub Place, pub TopicId);

/// The time in which a request can take effect: until its last retry or stray copy is served or lost.
#[derive(Clone, Debug)]
pub struct Span {
    pub began: Turn,
    pub ended: Rc<Cell<Turn>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Content {
    pub key: u8,
    /// `None` for a tombstone.
    pub value_bytes: Option<usize>,
}

#[derive(Debug)]
pub struct Record {
    pub place: Place,
    pub content: Content,
    pub timestamp: Timestamp,
    pub producer: Producer,
    pub transaction: Option<TransactionId>,
    pub span: Span,
}

#[derive(Debug)]
pub struct Ack {
    pub log: Log,
    pub record: RecordId,
    pub offset: i64,
    pub turn: Turn,
}

#[derive(Debug)]
pub struct Transaction {
    pub producer: Producer,
    pub protocol: TxnProtocol,
    pub began: Turn,
    pub end_request: Option<Span>,
    pub commit_asked: Turn,
    pub is_commit_acked: bool,
}

/// One reply to Fetch.
#[derive(Debug)]
pub struct Reading {
    pub log: Log,
    pub began: Turn,
    pub ended: Turn,
    pub time: Timestamp,
    pub isolation: Isolation,
    /// The offsets that the reply moves its reader over.
    pub offsets: std::ops::Range<i64>,
    pub log_start: i64,
    pub last_stable: i64,
    pub high_watermark: i64,
    pub records: Vec<Sighting>,
    /// If not, it may come from a follower, or from a leader that is new or has been replaced.
    pub is_current: bool,
}

#[derive(Debug)]
pub struct Sighting {
    pub offset: i64,
    pub record: RecordId,
    pub content: Content,
    /// The reply's list of aborted transactions does not hide it.
    pub is_delivered: bool,
}

/// A DeleteRecords.
#[derive(Debug)]
pub struct Trim {
    pub log: Log,
    pub offset: i64,
    pub acked: Turn,
}

/// Something that holds one number.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Register {
    /// The group's offset in this partition of `Topic::Kept`.
    Offset(i32),
    /// A setting of `Topic::Compacted`.
    Setting,
}

/// The number that it stores is its own index, so a lookup tells which update it sees.
#[derive(Debug)]
pub struct Update {
    pub register: Register,
    pub transaction: Option<TransactionId>,
    pub span: Span,
    pub acked: Turn,
}

#[derive(Debug)]
pub struct Lookup {
    pub register: Register,
    pub began: Turn,
    pub ended: Turn,
    /// It was to be refused while a transaction held the register.
    pub is_stable: bool,
    pub update: Option<usize>,
    /// If not, it may come from a node that has yet to hear of later updates.
    pub is_current: bool,
}

#[derive(Default)]
pub struct History {
    pub is_of_cluster: bool,
    /// The topics that are known to exist, and that nobody has asked to delete.
    pub live: BTreeMap<Topic, TopicId>,
    /// For each life of a topic, a turn at which it had not begun.
    pub unborn_at: BTreeMap<TopicId, Turn>,
    /// Those given to idempotent producers.
    pub producers: Vec<Producer>,
    pub records: Vec<Record>,
    pub acks: Vec<Ack>,
    pub transactions: Vec<Transaction>,
    pub readings: Vec<Reading>,
    /// Ranges of `readings` that go through a whole log in no time.
    pub scans: Vec<std::ops::Range<usize>>,
    pub trims: Vec<Trim>,
    pub updates: Vec<Update>,
    pub lookups: Vec<Lookup>,
    /// When a marker was served that its coordinator had given up on, or had sent again.
    pub stray_markers: Vec<(Producer, Turn)>,
    /// The brokers for which the controller got a registration that had been given up on.
    pub stray_registrations: Vec<i32>,
}

impl History {
    pub fn log_at(&self, place: Place) -> Option<Log> {
        self.live.get(&place.0).map(|id| Log(place, *id))
    }
}
