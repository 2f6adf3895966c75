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
        /// They are left out here, since the same answer has listed them before.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        pub lacks_partitions: bool,
        pub paused: Option<Pause>,
        /// In a cluster.
        pub coordinator: Option<Role>,
    }

    /// The node that leads a partition, or coordinates by leading one.
    #[derive(Copy)]
    pub struct Role {
        pub node: i32,
        pub epoch: i32,
    }

    /// A node that could not be asked, so that an answer may lack its part.
    pub struct Unreachable {
        pub node: i32,
        pub cause: String,
    }

    /// What the nodes of a cluster saw, in causal order. Each step's `sequence` is its place here.
    pub struct Story {
        pub steps: Vec<Step>,
        /// Asks for what comes after these steps.
        pub cursor: String,
        pub unreachable: Vec<Unreachable>,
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
        /// In a cluster, as in a `Story`.
        pub cursor: Option<String>,
        #[serde(default)]
        pub unreachable: Vec<Unreachable>,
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
        /// In a cluster, the node that saw it.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub node: Option<i32>,
    }

    /// The messages between actors for one transactional id, with its transitions as notes.
    pub struct Messages {
        /// Whether the broker keeps any.
        pub enabled: bool,
        pub steps: Vec<Step>,
        /// In a cluster, as in a `Story`.
        pub cursor: Option<String>,
    }

    /// A part of a run, for `--save`.
    pub struct Excerpt {
        /// The next excerpt starts after this.
        pub sequence: u64,
        /// The timeline's steps and the actors' messages, in order.
        pub steps: Vec<Step>,
        /// The records around those that the steps wrote.
        pub strips: Vec<Strip>,
        /// In a cluster, the next excerpt starts after this.
        pub cursor: Option<String>,
        pub snapshot: Option<Snapshot>,
    }

    /// How a cluster stands at the end of an excerpt.
    pub struct Snapshot {
        pub cluster: Cluster,
        pub partitions: Vec<Replicas>,
        /// What `klamm cluster` says of its nodes and links. Whoever records the run adds it.
        pub control: Option<serde_json::Value>,
    }

    pub struct Cluster {
        pub nodes: Vec<Node>,
        /// `None` if no node gets an answer from one.
        pub active_controller: Option<Role>,
    }

    pub struct Node {
        pub id: i32,
        /// As the controller has its broker: `active`, `stopping` or `fenced`. `None` if it has none.
        pub status: Option<String>,
        pub address: Option<String>,
        pub rack: Option<String>,
        pub is_voter: bool,
        /// How many partitions of users' topics it leads.
        pub leads: usize,
        /// Why it cannot be reached.
        pub error: Option<String>,
    }

    /// As the node with the newest metadata has it.
    pub struct Placement {
        pub leader: Option<i32>,
        pub leader_epoch: i32,
        pub partition_epoch: i32,
        pub nodes: Vec<i32>,
        pub isr: Vec<i32>,
        pub min_isr: usize,
    }

    pub struct Replicas {
        pub partition: String,
        #[serde(flatten)]
        pub placement: Placement,
        pub replicas: Vec<Replica>,
    }

    pub struct Replica {
        pub node: i32,
        /// Why the other fields are missing.
        pub error: Option<String>,
        /// The epoch in which its own node takes it for the leader.
        pub leads_in_epoch: Option<i32>,
        pub log_start_offset: i64,
        pub last_stable_offset: i64,
        pub high_watermark: i64,
        pub log_end_offset: i64,
        /// The last of its log, committed or not.
        pub records: Vec<Record>,
        /// The first of `records` that the leader does not have. It will drop them from there on.
        pub diverges_at: Option<i64>,
        /// What it has last cut off its log.
        pub dropped: Option<Dropped>,
    }

    pub struct Dropped {
        pub first_offset: i64,
        pub last_offset: i64,
        /// Those below this were committed.
        pub high_watermark: i64,
        pub cause: String,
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
        #[serde(default)]
        pub in_cluster: bool,
        /// Why the group's offsets are not known, so that lag is counted from the start.
        pub group_error: Option<String>,
        #[serde(default)]
        pub unreachable: Vec<Unreachable>,
        #[serde(default)]
        pub shares: Vec<SharePartition>,
    }

    /// How far a share group has got in a partition that its members are reading.
    pub struct SharePartition {
        pub group: String,
        pub topic: String,
        pub partition: i32,
        /// All before it is done.
        pub start_offset: i64,
        /// No new record is handed out until the one at `start_offset` is done.
        pub is_full: bool,
        /// Those that have been delivered, and are not done.
        pub records: Vec<SharedRecords>,
        /// How many more entries `records` would have.
        pub left_out: usize,
    }

    pub struct SharedRecords {
        pub first_offset: i64,
        pub last_offset: i64,
        /// Who holds them, if anybody does.
        pub member_id: Option<String>,
        pub lock_left_ms: Option<i64>,
        pub delivery_count: i16,
        /// Who last gave them back, and how: `Released`, `LockExpired` or `SessionEnded`.
        pub returned_by: Option<String>,
        pub return_cause: Option<String>,
        /// The same in words.
        pub detail: String,
    }

    pub struct PartitionWhy {
        pub partition: i32,
        /// `held`, `released`, `free`, `offline`, or `elsewhere` if no node with a replica can be reached.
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
        #[serde(default)]
        pub log_end_offset: i64,
        /// In a cluster, the node whose replica is described: the leader, if that can be reached.
        pub node: Option<i32>,
        pub placement: Option<Placement>,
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
        /// `None` if no coordinator that can be reached has such a transaction.
        pub transaction: Option<Transaction>,
        /// As the partition's node has heard it, which helps while the coordinator is away.
        pub transactional_id: Option<String>,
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
        #[serde(default)]
        pub leader_epoch: i32,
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
