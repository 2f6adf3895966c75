//! The controller's state, and how a change to it is written and published.

use std::sync::Arc;

use crate::config::Config;
use crate::coordinator::runtime::{Context, ReplayError, Runtime, Shard, ShardId};
use crate::events::Events;
use crate::metadata::{MetadataImage, Record, Replay};
use crate::record::Batch;
use crate::types::{ApiError, ApiResult, ErrorCode, PartitionId, Reply, Timestamp, internal};

const ACTOR: &str = "controller";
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
    /// What the present operation has accepted.
    changes: Vec<(Batch, Change)>,
}

/// One batch that is being written.
pub struct Change {
    /// A log event and its line, told once they are true.
    event: &'static str,
    line: String,
    size_bytes: usize,
    /// With the last change of an operation, the image that it leads to.
    image: Option<Arc<MetadataImage>>,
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
                shard.changes.clear();
            }
            shard.append_changes(context);
            outcome
        });
    }
}

impl MetadataShard {
    pub fn empty(config: Arc<Config>, rng: fastrand::Rng) -> Self {
        Self {
            replay: Some(Replay::new(config.clone())),
            head: MetadataImage::new(config.clone()),
            config,
            rng,
            bytes_since_snapshot: 0,
            changes: Vec::new(),
        }
    }

    /// The head, for start-up. Later images arrive by being published.
    pub fn image(&self) -> Arc<MetadataImage> {
        Arc::new(self.head.clone())
    }

    /// Accepts one change, which a crash keeps whole or not at all.
    pub(super) fn write(
        &mut self,
        records: &[Record],
        event: &'static str,
        line: String,
        now: Timestamp,
    ) {
        for record in records {
            let applied = self.head.apply(record);
            applied.expect("a change was checked against the head");
        }
        self.head.offset = self.head.offset + records.len() as i64;
        let batch = Record::batch(records, now);
        let change = Change {
            event,
            line,
            size_bytes: batch.header.size_bytes,
            image: None,
        };
        self.changes.push((batch, change));
    }

    fn append_changes(&mut self, context: &mut Context<Self>) {
        let mut changes = std::mem::take(&mut self.changes);
        if let Some((_, last)) = changes.last_mut() {
            last.image = Some(self.image());
        }
        (changes.into_iter()).for_each(|(batch, change)| context.append(batch, change));
    }
}

impl Shard for MetadataShard {
    const ACTOR: &str = ACTOR;
    const TOPIC: &str = internal::METADATA;
    const APPLIES_BEFORE_COMMIT: bool = true;

    type Shared = fastrand::Rng;
    type Pending = Change;
    type Effect = Publish;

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
        tracing::info!(actor = ACTOR, event = change.event, "{}", change.line);
        self.bytes_since_snapshot += change.size_bytes as i64;
        if let Some(image) = change.image {
            let limit_bytes = self.config.metadata_log_max_record_bytes_between_snapshots;
            let needs_snapshot = self.bytes_since_snapshot >= limit_bytes;
            if needs_snapshot {
                self.bytes_since_snapshot = 0;
            }
            context.request(Publish {
                image,
                needs_snapshot,
            });
        }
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
