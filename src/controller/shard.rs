//! The controller's state, and how a change to it is written and published.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::sessions::Sessions;
use super::story::{ACTOR, Story};
use crate::config::Config;
use crate::coordinator::runtime::{Context, ReplayError, Runtime, Shard, ShardId};
use crate::events::Events;
use crate::metadata::{BrokerRegistration, MetadataImage, Record, Replay};
use crate::record::Batch;
use crate::types::{ApiError, ApiResult, ErrorCode, PartitionId, Reply, Timestamp, Uuid, internal};

/// Kafka's tools and admin clients give a request 30 s, and must learn why it takes that long.
const WRITE_TIMEOUT_MS: i64 = 10_000;

pub type Controller = Runtime<MetadataShard>;

pub struct MetadataShard {
    pub(super) config: Arc<Config>,
    pub(super) rng: fastrand::Rng,
    /// Until the log has been replayed.
    pub(super) replay: Option<Replay>,
    pub(super) head: MetadataImage,
    pub(super) bytes_since_snapshot: i64,
    /// A lone broker does not register, and is always active.
    lone_broker: Option<Arc<BTreeMap<i32, BrokerRegistration>>>,
    pub(super) sessions: Sessions,
    /// By node id, the incarnation of the process before the registered one.
    pub(super) replaced: BTreeMap<i32, Uuid>,
    /// When partitions next go back to their preferred leaders.
    pub(super) balances_at: Option<Timestamp>,
    /// The change that is being put together. Its records are in the head already.
    records: Vec<Record>,
    pub(super) story: Story,
    /// What the present operation has accepted, and what else it asks for.
    changes: Vec<(Batch, Change)>,
    pub(super) effects: Vec<ControllerEffect>,
}

/// One batch that is being written.
pub struct Change {
    /// Told once it is true.
    story: Story,
    size_bytes: usize,
    /// With the last change of a lone broker's operation, the image that it leads to.
    image: Option<Arc<MetadataImage>>,
}

pub enum ControllerEffect {
    /// Only on a lone broker. A quorum builds its image from what it commits.
    Publish(Publish),
    Probe(Probe),
}

/// Try to connect to a broker, and answer with `Probed`.
#[derive(Debug, PartialEq)]
pub struct Probe {
    pub broker_id: i32,
    pub broker_epoch: i64,
    /// Each as `host:port`.
    pub addresses: Vec<String>,
}

/// Make this the image that the node goes by.
pub struct Publish {
    pub image: Arc<MetadataImage>,
    pub needs_snapshot: bool,
}

impl Controller {
    /// For start-up, which replays a snapshot into the shard before the log.
    pub fn start(mut shard: MetadataShard, events: Events, now: Timestamp) -> Self {
        let mut controller = Self::new(shard.config.clone(), events, shard.rng.fork());
        let id = ShardId {
            partition: PartitionId::METADATA,
            epoch: shard.head.log_epoch,
        };
        controller.activate(id, shard, now);
        controller
    }

    /// Runs one request. With `validate_only`, its changes are then taken back.
    pub(super) fn operate<T: Send + 'static>(
        &mut self,
        validate_only: bool,
        reply: Reply<T>,
        now: Timestamp,
        operation: impl FnOnce(&mut MetadataShard) -> ApiResult<T>,
    ) {
        self.execute(PartitionId::METADATA.index, reply, now, |shard, context| {
            let before = validate_only.then(|| shard.head.clone());
            let outcome = operation(shard);
            if let Some(head) = before {
                shard.head = head;
                (shard.records, shard.story, shard.changes) = Default::default();
            }
            shard.append_changes(context);
            outcome
        });
    }

    /// Takes in news, if this controller is active. Unlike a request, it cannot be refused.
    pub(super) fn observe(&mut self, now: Timestamp, operation: impl FnOnce(&mut MetadataShard)) {
        self.run(PartitionId::METADATA.index, now, |shard, context| {
            operation(shard);
            shard.append_changes(context);
        });
    }
}

impl MetadataShard {
    pub fn empty(config: Arc<Config>, rng: fastrand::Rng) -> Self {
        let itself = BrokerRegistration {
            broker_id: config.node_id,
            fenced: false,
            ..Default::default()
        };
        Self {
            lone_broker: (config.is_broker()).then(|| Arc::new([(config.node_id, itself)].into())),
            replay: Some(Replay::new(config.clone())),
            head: MetadataImage::new(config.clone()),
            config,
            rng,
            bytes_since_snapshot: 0,
            sessions: Sessions::default(),
            replaced: BTreeMap::new(),
            balances_at: None,
            records: Vec::new(),
            story: Story::default(),
            changes: Vec::new(),
            effects: Vec::new(),
        }
    }

    /// The head, for start-up. Later images arrive by being published.
    pub fn image(&self) -> Arc<MetadataImage> {
        Arc::new(self.head.clone())
    }

    pub(super) fn is_lone(&self) -> bool {
        self.lone_broker.is_some()
    }

    /// The brokers that can have replicas.
    pub(super) fn brokers(&self) -> &Arc<BTreeMap<i32, BrokerRegistration>> {
        self.lone_broker.as_ref().unwrap_or(&self.head.brokers)
    }

    /// Accepts one change, which a crash keeps whole or not at all.
    pub(super) fn write(
        &mut self,
        records: &[Record],
        event: &'static str,
        line: String,
        now: Timestamp,
    ) {
        records.iter().for_each(|record| self.add(record.clone()));
        self.conclude(event, line, now);
    }

    /// Adds to the change that is being put together.
    pub(super) fn add(&mut self, record: Record) {
        let applied = self.head.apply(&record);
        applied.expect("a change was checked against the head");
        self.head.offset = self.head.offset + 1;
        self.records.push(record);
    }

    /// Ends that change, with a log event and its line. One of over 8 MiB takes several batches.
    pub(super) fn conclude(&mut self, event: &'static str, line: String, now: Timestamp) {
        self.story.headline = Some((event, line));
        self.end_change(now);
    }

    fn end_change(&mut self, now: Timestamp) {
        let mut story = std::mem::take(&mut self.story);
        for batch in Record::batches(&std::mem::take(&mut self.records), now) {
            let change = Change {
                story: std::mem::take(&mut story),
                size_bytes: batch.header.size_bytes,
                image: None,
            };
            self.changes.push((batch, change));
        }
    }

    fn append_changes(&mut self, context: &mut Context<Self>) {
        self.end_change(context.now);
        let mut changes = std::mem::take(&mut self.changes);
        if let Some((_, last)) = changes.last_mut() {
            last.image = self.is_lone().then(|| self.image());
        }
        (changes.into_iter()).for_each(|(batch, change)| context.append(batch, change));
        self.effects.drain(..).for_each(|it| context.request(it));
    }
}

impl Shard for MetadataShard {
    const ACTOR: &str = ACTOR;
    const TOPIC: &str = internal::METADATA;
    const APPLIES_BEFORE_COMMIT: bool = true;

    type Shared = fastrand::Rng;
    type Pending = Change;
    type Effect = ControllerEffect;

    fn new(config: &Arc<Config>, _: &Events, rng: &mut fastrand::Rng) -> Self {
        Self::empty(config.clone(), rng.fork())
    }

    fn replay(&mut self, batch: &Batch) -> Result<(), ReplayError> {
        MetadataShard::replay(self, batch).map_err(ReplayError::Metadata)
    }

    fn finish_replay(&mut self, now: Timestamp) -> Result<(), ReplayError> {
        MetadataShard::finish_replay(self, now).map_err(ReplayError::Metadata)
    }

    fn on_loaded(&mut self, context: &mut Context<Self>) {
        self.append_changes(context);
    }

    fn on_written(&mut self, change: Change, _: &ApiResult<()>, context: &mut Context<Self>) {
        change.story.tell();
        self.bytes_since_snapshot += change.size_bytes as i64;
        if let Some(image) = change.image {
            let limit_bytes = self.config.metadata_log_max_record_bytes_between_snapshots;
            let needs_snapshot = self.bytes_since_snapshot >= limit_bytes;
            if needs_snapshot {
                self.bytes_since_snapshot = 0;
            }
            context.request(ControllerEffect::Publish(Publish {
                image,
                needs_snapshot,
            }));
        }
    }

    fn next_deadline(&self) -> Option<Timestamp> {
        let expiry = self.sessions.first_to_expire().map(|(at, _)| at);
        expiry.into_iter().chain(self.balances_at).min()
    }

    fn on_deadline(&mut self, context: &mut Context<Self>) {
        self.expire_sessions(context.now);
        if self.balances_at.is_some_and(|it| it <= context.now) {
            self.balance_leaders(context.now);
        }
        self.append_changes(context);
    }

    fn report_failed_write(_: ShardId, error: &ApiError) {
        tracing::error!(
            actor = ACTOR,
            event = "metadata.failed",
            "the metadata log cannot be written ({error}); topics and settings cannot change \
             until the broker restarts"
        );
    }

    fn write_timeout_ms(_: &Config) -> i64 {
        WRITE_TIMEOUT_MS
    }

    fn client_error(error: ApiError) -> ApiError {
        match error.code {
            ErrorCode::NOT_LEADER_OR_FOLLOWER => ErrorCode::NOT_CONTROLLER.into(),
            _ => error,
        }
    }
}
