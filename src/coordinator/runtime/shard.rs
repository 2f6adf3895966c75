//! What a coordinator gives the runtime, and what its operations get in return.

use std::collections::VecDeque;
use std::sync::Arc;

use super::pending_writes::{DeferredReply, PendingWrite, PendingWrites, defer};
use super::write::{Records, ShardId, Write};
use crate::config::Config;
use crate::events::Events;
use crate::metadata::{MetadataError, MetadataImage, Topic};
use crate::partition::Append;
use crate::protocol::DecodeError;
use crate::record::{Batch, BatchError};
use crate::types::{ApiError, ApiResult, ErrorCode, Offset, Reply, Timestamp};

/// The state that one partition of a coordinator's topic holds.
pub trait Shard: Sized + Send + 'static {
    /// The `actor` of the coordinator's log lines.
    const ACTOR: &str;
    const TOPIC: &str;

    /// Whether an operation changes the state at once, and not only when its records are committed.
    ///
    /// If so, every reply waits for all earlier writes, so that no client learns what a crash can
    /// undo; writes wait out a full disk; and after a failed write the shard is loaded again.
    const APPLIES_BEFORE_COMMIT: bool;

    /// What all shards of the coordinator share.
    type Shared;
    /// What the shard attaches to a write, and gets back in `on_written`.
    type Pending;
    /// What it can ask for besides writes.
    type Effect;

    fn new(config: &Arc<Config>, events: &Events, shared: &mut Self::Shared) -> Self;

    /// Applies a batch of the log, away from the actors.
    fn replay(&mut self, batch: &Batch) -> Result<(), ReplayError>;

    fn finish_replay(&mut self, _now: Timestamp) -> Result<(), ReplayError> {
        Ok(())
    }

    /// Takes up what the log shows to be unfinished.
    fn on_loaded(&mut self, context: &mut Context<Self>);

    /// The write is committed or has failed. It is called late for a write that has timed out.
    fn on_written(
        &mut self,
        pending: Self::Pending,
        outcome: &ApiResult<()>,
        context: &mut Context<Self>,
    );

    /// Whether the state still agrees with the log if this write is missing from it.
    fn can_do_without(_pending: &Self::Pending, _error: &ApiError) -> bool {
        !Self::APPLIES_BEFORE_COMMIT
    }

    /// Logs that the shard is dropped because of a write that it cannot do without.
    fn report_failed_write(_id: ShardId, _error: &ApiError) {}

    fn write_timeout_ms(config: &Config) -> i64;

    /// What a client is told of an error of the shard's partition.
    fn client_error(error: ApiError) -> ApiError {
        let code = match error.code {
            ErrorCode::NOT_LEADER_OR_FOLLOWER => ErrorCode::NOT_COORDINATOR,
            ErrorCode::KAFKA_STORAGE_ERROR
            | ErrorCode::NOT_ENOUGH_REPLICAS
            | ErrorCode::REQUEST_TIMED_OUT
            | ErrorCode::UNKNOWN_TOPIC_OR_PARTITION => ErrorCode::COORDINATOR_NOT_AVAILABLE,
            code => code,
        };
        ApiError { code, ..error }
    }

    fn next_deadline(&self) -> Option<Timestamp> {
        None
    }

    fn on_deadline(&mut self, _context: &mut Context<Self>) {}

    fn on_metadata_changed(_shared: &mut Self::Shared, _old: &MetadataImage, _new: &MetadataImage) {
    }

    fn on_topics_deleted(&mut self, _topics: &[Arc<Topic>], _context: &mut Context<Self>) {}

    /// The groups or transactional ids that it holds, which a setting limits over all shards.
    fn key_count(&self) -> usize {
        0
    }
}

/// Why a log does not add up to a shard.
#[derive(Debug, thiserror::Error)]
pub enum ReplayError {
    #[error(transparent)]
    Batch(#[from] BatchError),
    #[error("the record at offset {0} is bad: {1}")]
    Record(Offset, DecodeError),
    #[error(transparent)]
    Metadata(#[from] MetadataError),
}

pub enum Effect<S: Shard> {
    /// Read the partition's log into the empty shard, and answer with `Loaded`.
    Load(ShardId, S),
    /// Append to the shard's partition, and answer with `Written`.
    Write(ShardId, u64, Write),
    Other(S::Effect),
}

/// What an operation on a shard may use, and where it leaves its records and replies.
pub struct Context<'a, S: Shard> {
    pub id: ShardId,
    pub now: Timestamp,
    pub config: &'a Arc<Config>,
    pub events: &'a Events,
    pub image: &'a MetadataImage,
    pub shared: &'a mut S::Shared,
    /// The `key_count` of all other shards together.
    pub other_key_count: usize,
    pub(super) writes: &'a mut PendingWrites<S::Pending>,
    pub(super) effects: &'a mut VecDeque<Effect<S>>,
    pub(super) next_sequence: &'a mut u64,
    pub(super) has_written: bool,
}

impl<S: Shard> Context<'_, S> {
    /// An append that the partition refuses once another shard has taken this one's place.
    pub fn append_of(&self, batch: Batch) -> Append {
        Append::of_coordinator(batch, self.id.epoch)
    }

    pub fn append(&mut self, batch: Batch, pending: S::Pending) {
        self.write(Records::Append(self.append_of(batch)).into(), pending);
    }

    pub fn write(&mut self, write: Write, pending: S::Pending) {
        let sequence = *self.next_sequence;
        *self.next_sequence += 1;
        self.writes.push(PendingWrite {
            sequence,
            pending,
            times_out_at: self.now + S::write_timeout_ms(self.config),
            is_exempt_from_timeout: write.fault_point.is_some(),
            outcome: None,
            replies: Vec::new(),
            readers: Vec::new(),
        });
        (self.effects).push_back(Effect::Write(self.id, sequence, write));
        self.has_written = true;
    }

    pub fn request(&mut self, effect: S::Effect) {
        self.effects.push_back(Effect::Other(effect));
    }

    /// Sends `outcome` once what this operation has written so far is committed.
    pub fn reply<T: Send + 'static>(&mut self, reply: Reply<T>, outcome: ApiResult<T>) {
        match self.waiting_replies() {
            Some(waiting) => waiting.push(defer(reply, outcome)),
            None => reply.send(outcome),
        }
    }

    /// As `reply`.
    pub fn reply_with(&mut self, reply: DeferredReply) {
        match self.waiting_replies() {
            Some(waiting) => waiting.push(reply),
            None => reply(Ok(())),
        }
    }

    fn waiting_replies(&mut self) -> Option<&mut Vec<DeferredReply>> {
        let last = self.writes.last()?;
        match self.has_written {
            true => Some(&mut last.replies),
            false => S::APPLIES_BEFORE_COMMIT.then_some(&mut last.readers),
        }
    }
}
