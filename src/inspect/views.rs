//! The JSON that the API sends and the subcommands read. `docs/inspecting.md` describes the fields.

use serde::{Deserialize, Serialize};

macro_rules! views {
    ($($item:item)*) => {$(
        #[derive(Clone, Debug, Default, Serialize, Deserialize)]
        $item
    )*};
}

views! {
    pub struct Transaction {
        pub transactional_id: String,
        pub state: String,
        pub producer_id: i64,
        pub producer_epoch: i16,
        pub client: Option<String>,
        pub timeout_ms: i32,
        /// While the transaction is open or ending.
        pub age_ms: Option<i64>,
        /// While it is open.
        pub time_left_ms: Option<i64>,
        pub active_at_ms: Option<i64>,
        pub partitions: Vec<String>,
        pub paused: Option<Pause>,
    }

    pub struct Pause {
        pub rule: u64,
        pub point: String,
        pub transactional_id: Option<String>,
        pub api: Option<String>,
        /// The partition whose marker was the last.
        pub partition: Option<String>,
        pub age_ms: i64,
    }

    pub struct TransactionDetail {
        #[serde(flatten)]
        pub transaction: Transaction,
        /// The partitions in which it has records and no marker yet.
        pub holds: Vec<String>,
        pub epochs: Vec<EpochChange>,
        pub timeline: Vec<Step>,
    }

    pub struct EpochChange {
        pub time_ms: i64,
        pub producer_id: i64,
        pub producer_epoch: i16,
        pub cause: String,
        pub client: Option<String>,
    }

    /// One entry of a timeline: an arrow between lanes or, without `to`, a note on one.
    pub struct Step {
        pub sequence: u64,
        pub time_ms: i64,
        pub transactional_id: String,
        pub kind: String,
        pub from: Vec<String>,
        pub to: Vec<String>,
        /// Short enough for a diagram.
        pub label: String,
        pub detail: String,
        pub duration_ms: Option<f64>,
        pub error: Option<String>,
        pub result: Option<String>,
        pub previous_state: Option<String>,
        pub state: Option<String>,
        pub added: Vec<String>,
        /// How many steps it stands for, or 0 if it is not folded.
        #[serde(default)]
        pub folded: u64,
        /// The request that caused a message: its connection and its correlation id, as in `7/12`.
        #[serde(default)]
        pub request: Option<String>,
        #[serde(default)]
        pub fields: serde_json::Value,
    }

    /// The messages between actors for one transactional id, with its transitions as notes.
    pub struct Messages {
        /// Whether the broker keeps any.
        pub enabled: bool,
        pub steps: Vec<Step>,
    }

    /// A part of a run, for `--save`.
    pub struct Excerpt {
        /// The next excerpt starts after this.
        pub sequence: u64,
        /// The timeline's steps and the actors' messages, in order.
        pub steps: Vec<Step>,
        /// The records around those that the steps wrote.
        pub strips: Vec<Strip>,
    }

    /// Where a Kafka client reaches the broker.
    pub struct Bootstrap {
        /// `None` if any address of the machine will do.
        pub host: Option<String>,
        pub port: u16,
        /// By TLS or SASL.
        pub is_secured: bool,
    }

    pub struct Why {
        pub topic: String,
        pub group: Option<String>,
        pub partitions: Vec<PartitionWhy>,
        /// Other brokers coordinate transactions too, and this one does not know of those.
        #[serde(default)]
        pub in_cluster: bool,
    }

    pub struct PartitionWhy {
        pub partition: i32,
        /// `held`, `released`, `free`, `offline`, or `elsewhere` if it has no replica on this broker.
        pub status: String,
        pub error: Option<String>,
        pub log_start_offset: i64,
        pub last_stable_offset: i64,
        pub high_watermark: i64,
        pub committed_offset: Option<i64>,
        pub lag: Lag,
        /// Oldest first, so the first decides the last stable offset.
        pub held_by: Vec<Holder>,
        /// An ending transaction that is done here, and not everywhere.
        pub released_by: Option<String>,
        /// Transactions with an offset for the group that is not committed yet.
        pub pending_offsets: Vec<Holder>,
    }

    /// The other fields add up to `total`.
    pub struct Lag {
        pub total: i64,
        pub readable: i64,
        pub markers: i64,
        pub aborted: i64,
        pub held_back: i64,
        /// By retention or compaction.
        pub removed: i64,
        /// Beyond the limit of one scan.
        pub uncounted: i64,
    }

    pub struct Holder {
        pub producer_id: i64,
        pub offset: i64,
        /// `None` if this broker coordinates no such transaction. On a lone broker it then hangs.
        pub transaction: Option<Transaction>,
    }

    pub struct Strip {
        pub partition: String,
        pub log_start_offset: i64,
        pub last_stable_offset: i64,
        pub high_watermark: i64,
        pub records: Vec<Record>,
    }

    pub struct Record {
        pub offset: i64,
        pub fate: String,
        pub producer_id: Option<i64>,
        pub key: Option<String>,
        pub value: Option<String>,
    }

    pub struct Fault {
        pub id: u64,
        pub rule: String,
        pub point: String,
        pub action: String,
        pub transactional_id: Option<String>,
        pub hits: u64,
        pub fired: u64,
        /// How many more times it will fire; `None` is without end.
        pub left: Option<u64>,
        pub holds: Vec<Pause>,
        /// The transactional ids that it has been cleared for.
        #[serde(default)]
        pub cleared_for: Vec<String>,
    }
}
