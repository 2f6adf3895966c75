//! Runs operations on shards, and ends their writes.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use parking_lot::Mutex;

use super::pending_writes::PendingWrites;
use super::shard::{Context, Effect, Shard};
use super::write::ShardId;
use crate::config::Config;
use crate::events::Events;
use crate::metadata::MetadataImage;
use crate::types::{ApiError, ApiResult, ErrorCode, Handle, Machine, Reply, Timestamp, internal};

pub(super) const RELOAD_MS: i64 = 250;

pub struct Runtime<S: Shard> {
    pub config: Arc<Config>,
    pub events: Events,
    pub(super) image: Arc<MetadataImage>,
    pub shared: S::Shared,
    /// By partition, for those that this node leads.
    pub(super) shards: BTreeMap<i32, (ShardId, ShardState<S>)>,
    /// 0 until the topic exists.
    pub(super) partition_count: i32,
    pub(super) key_count: usize,
    /// Answered when no shard is being loaded.
    pub(super) load_waiters: Vec<Reply<()>>,
    pub(super) effects: VecDeque<Effect<S>>,
    next_sequence: u64,
    /// No shard has an earlier one.
    deadline: Option<Timestamp>,
}

pub(super) enum ShardState<S: Shard> {
    Loading,
    Active(S, PendingWrites<S::Pending>),
    /// With the time of the next attempt to load it, unless one is running or none can succeed.
    Failed(ApiError, Option<Timestamp>),
}

impl<S: Shard> ShardState<S> {
    fn next_deadline(&self) -> Option<Timestamp> {
        match self {
            Self::Loading => None,
            Self::Active(shard, writes) => earlier(shard.next_deadline(), writes.next_timeout()),
            Self::Failed(_, reload_at) => *reload_at,
        }
    }
}

fn earlier(one: Option<Timestamp>, other: Option<Timestamp>) -> Option<Timestamp> {
    one.into_iter().chain(other).min()
}

impl<S: Shard> Runtime<S> {
    /// It has no shards until it is told which partitions this node leads.
    pub fn new(config: Arc<Config>, events: Events, shared: S::Shared) -> Self {
        Self {
            image: Arc::new(MetadataImage::new(config.clone())),
            config,
            events,
            shared,
            shards: BTreeMap::new(),
            partition_count: 0,
            key_count: 0,
            load_waiters: Vec::new(),
            effects: VecDeque::new(),
            next_sequence: 0,
            deadline: None,
        }
    }

    /// The partition that holds a group or a transactional id.
    pub fn partition_for(&self, key: &str) -> i32 {
        internal::partition_for(key, self.partition_count.max(1))
    }

    /// Runs an operation. Its result is sent once the records that it yields are committed.
    pub fn execute<T: Send + 'static>(
        &mut self,
        partition: i32,
        reply: Reply<T>,
        now: Timestamp,
        operation: impl FnOnce(&mut S, &mut Context<S>) -> ApiResult<T>,
    ) {
        self.execute_with_reply(partition, reply, now, |shard, context, reply| {
            let outcome = operation(shard, context);
            context.reply(reply, outcome);
        });
    }

    /// Runs an operation that may keep `reply` for a later one.
    pub fn execute_with_reply<T>(
        &mut self,
        partition: i32,
        reply: Reply<T>,
        now: Timestamp,
        operation: impl FnOnce(&mut S, &mut Context<S>, Reply<T>),
    ) {
        match self.check_available(partition) {
            Ok(()) => self.run(partition, now, |shard, it| operation(shard, it, reply)),
            Err(error) => reply.send(Err(error)),
        }
    }

    /// Lists from every shard but those that have failed, in the order of the keys.
    pub fn collect<T: Ord + Send + 'static, V: Send + 'static>(
        &mut self,
        reply: Reply<Vec<V>>,
        now: Timestamp,
        list: impl Fn(&S) -> Vec<(T, V)>,
    ) {
        let serving = self.shards.iter();
        let serving = serving.filter(|(_, (_, state))| !matches!(state, ShardState::Failed(..)));
        let partitions = Vec::from_iter(serving.map(|(partition, _)| *partition));
        if let Err(error) = (partitions.iter()).try_for_each(|it| self.check_available(*it)) {
            return reply.send(Err(error));
        }
        let collected = Arc::new(Collected {
            reply,
            items: Mutex::new(Ok(BTreeMap::new())),
        });
        for partition in partitions {
            self.run(partition, now, |shard, context| {
                let (items, collected) = (list(shard), collected.clone());
                context.reply_with(Box::new(move |written| {
                    collected.add(written.map(|()| items))
                }));
            });
        }
        collected.add(Ok(Vec::new()));
    }

    /// Runs the completion of an effect, unless the shard that asked for it has been dropped.
    pub fn resume(
        &mut self,
        id: ShardId,
        now: Timestamp,
        operation: impl FnOnce(&mut S, &mut Context<S>),
    ) {
        if (self.shards.get(&id.partition.index)).is_some_and(|(current, _)| *current == id) {
            self.run(id.partition.index, now, operation);
        }
    }

    /// For an effect that belongs to no shard.
    pub fn request(&mut self, effect: S::Effect) {
        self.effects.push_back(Effect::Other(effect));
    }

    pub fn check_available(&self, partition: i32) -> ApiResult<()> {
        let error = match self.shards.get(&partition).map(|(_, state)| state) {
            // More changes would only pile up behind that write.
            Some(ShardState::Active(_, writes))
                if S::APPLIES_BEFORE_COMMIT && writes.is_any_overdue() =>
            {
                timed_out::<S>(partition)
            }
            Some(ShardState::Active(..)) => return Ok(()),
            Some(ShardState::Loading) => ErrorCode::COORDINATOR_LOAD_IN_PROGRESS.into(),
            Some(ShardState::Failed(error, _)) => error.clone(),
            None => ErrorCode::NOT_LEADER_OR_FOLLOWER.into(),
        };
        Err(S::client_error(error))
    }

    #[cfg(test)]
    pub fn shard(&self, partition: i32) -> Option<&S> {
        match self.shards.get(&partition)? {
            (_, ShardState::Active(shard, _)) => Some(shard),
            _ => None,
        }
    }

    /// Every change to an active shard passes through here. It runs also while a write is overdue.
    pub fn run(
        &mut self,
        partition: i32,
        now: Timestamp,
        operation: impl FnOnce(&mut S, &mut Context<S>),
    ) {
        let Some((id, state)) = self.shards.get_mut(&partition) else {
            return;
        };
        if let ShardState::Active(shard, writes) = state {
            let other_key_count = self.key_count - shard.key_count();
            let mut context = Context {
                id: *id,
                now,
                config: &self.config,
                events: &self.events,
                image: &self.image,
                shared: &mut self.shared,
                other_key_count,
                writes,
                effects: &mut self.effects,
                next_sequence: &mut self.next_sequence,
                has_written: false,
            };
            operation(shard, &mut context);
            self.key_count = other_key_count + shard.key_count();
        }
        self.deadline = earlier(self.deadline, state.next_deadline());
    }

    /// Replaces a shard, or removes it. Whoever waits for one of its writes gets `error`.
    pub(super) fn replace(&mut self, id: ShardId, next: Option<ShardState<S>>, error: &ApiError) {
        let old = self.shards.remove(&id.partition.index);
        if let Some((_, ShardState::Active(shard, writes))) = old {
            self.key_count -= shard.key_count();
            writes.fail_all(&S::client_error(error.clone()));
        }
        if let Some(state) = next {
            self.deadline = earlier(self.deadline, state.next_deadline());
            self.shards.insert(id.partition.index, (id, state));
        }
    }

    pub(super) fn request_load(&mut self, id: ShardId) {
        let shard = S::new(&self.config, &self.events, &mut self.shared);
        self.effects.push_back(Effect::Load(id, shard));
    }

    fn pending_writes(&mut self, partition: i32) -> Option<&mut PendingWrites<S::Pending>> {
        match self.shards.get_mut(&partition)? {
            (_, ShardState::Active(_, writes)) => Some(writes),
            _ => None,
        }
    }

    /// Returns whether the write at `position` had ended.
    fn end_write(&mut self, id: ShardId, position: usize, now: Timestamp) -> bool {
        let writes = self.pending_writes(id.partition.index);
        let Some((mut write, outcome)) = writes.and_then(|it| it.take_if_ended(position)) else {
            return false;
        };
        if let Err(error) = &outcome
            && !S::can_do_without(&write.pending, error)
        {
            let mut error = error.clone();
            if error.code != ErrorCode::NOT_LEADER_OR_FOLLOWER {
                S::report_failed_write(id, &error);
                error.code = ErrorCode::KAFKA_STORAGE_ERROR;
            }
            write.fail_replies(&S::client_error(error.clone()));
            let failed = ShardState::Failed(error.clone(), Some(now + RELOAD_MS));
            self.replace(id, Some(failed), &error);
            return true;
        }
        self.run(id.partition.index, now, |shard, context| {
            shard.on_written(write.pending, &outcome, context);
        });
        let outcome = outcome.map_err(S::client_error);
        (write.replies.into_iter()).for_each(|reply| reply(outcome.clone()));
        write.readers.into_iter().for_each(|reply| reply(Ok(())));
        true
    }
}

fn timed_out<S: Shard>(partition: i32) -> ApiError {
    ErrorCode::REQUEST_TIMED_OUT.because(format!(
        "a write to {}-{partition} takes too long, and may yet take effect; is the disk full, or are too few replicas in sync?",
        S::TOPIC
    ))
}

/// The answer to `Runtime::collect`, which is sent by whoever adds the last part.
struct Collected<T, V> {
    reply: Reply<Vec<V>>,
    items: Mutex<ApiResult<BTreeMap<T, V>>>,
}

impl<T: Ord, V> Collected<T, V> {
    fn add(self: Arc<Self>, part: ApiResult<Vec<(T, V)>>) {
        match (&mut *self.items.lock(), part) {
            (Ok(items), Ok(part)) => items.extend(part),
            (items, Err(error)) => *items = Err(error),
            (Err(_), Ok(_)) => {}
        }
        if let Some(Self { reply, items }) = Arc::into_inner(self) {
            reply.send(items.into_inner().map(|it| it.into_values().collect()));
        }
    }
}

impl<S: Shard> Machine for Runtime<S> {
    type Effect = Effect<S>;

    fn name(&self) -> &str {
        S::ACTOR
    }

    fn next_effect(&mut self) -> Option<Effect<S>> {
        self.effects.pop_front()
    }

    fn next_deadline(&self) -> Option<Timestamp> {
        self.deadline
    }

    fn on_deadline(&mut self, now: Timestamp) {
        let is_due = |state: &ShardState<S>| state.next_deadline().is_some_and(|it| it <= now);
        let due = self.shards.values().filter(|(_, state)| is_due(state));
        for id in Vec::from_iter(due.map(|(id, _)| *id)) {
            let partition = id.partition.index;
            match self.shards.get_mut(&partition) {
                Some((_, ShardState::Active(_, writes))) => {
                    writes.time_out(now, || S::client_error(timed_out::<S>(partition)));
                    self.run(partition, now, S::on_deadline);
                }
                Some((_, ShardState::Failed(_, reload_at))) => {
                    *reload_at = None;
                    self.request_load(id);
                }
                _ => {}
            }
        }
        let states = self.shards.values();
        self.deadline = states.filter_map(|(_, it)| it.next_deadline()).min();
    }
}

/// The completion of `Effect::Write`.
#[derive(Debug, serde::Serialize)]
pub struct Written {
    pub shard: ShardId,
    pub sequence: u64,
    pub outcome: ApiResult<()>,
}

impl<S: Shard> Handle<Written> for Runtime<S> {
    type Output = ();

    fn handle(&mut self, written: Written, reply: Reply<()>, now: Timestamp) {
        reply.ok(());
        let writes = self.pending_writes(written.shard.partition.index);
        let position = writes.and_then(|it| it.set_outcome(written.sequence, written.outcome));
        match position {
            // Each of these writes builds on those before it, so they end in order.
            Some(_) if S::APPLIES_BEFORE_COMMIT => while self.end_write(written.shard, 0, now) {},
            Some(position) => _ = self.end_write(written.shard, position, now),
            None => {}
        }
    }
}
