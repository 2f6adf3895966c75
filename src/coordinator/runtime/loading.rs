//! Loads a shard when this node becomes its partition's leader, and drops it when that ends.

use std::sync::Arc;

use super::machine::{RELOAD_MS, Runtime, ShardState};
use super::shard::{Effect, ReplayError, Shard};
use super::write::ShardId;
use crate::metadata::records::NO_LEADER;
use crate::metadata::{MetadataChanged, MetadataImage};
use crate::storage::{Cursor, StorageError};
use crate::types::{ApiError, ApiResult, ErrorCode, Handle, PartitionId, Reply, Timestamp};

#[derive(Debug, thiserror::Error)]
pub enum LoadError {
    #[error("{}", .0.reason.as_deref().unwrap_or("its partition is not served"))]
    Partition(ApiError),
    #[error(transparent)]
    Storage(#[from] StorageError),
    #[error(transparent)]
    Replay(#[from] ReplayError),
}

impl LoadError {
    fn may_pass(&self) -> bool {
        match self {
            Self::Partition(_) => true,
            Self::Storage(error) => error.is_shortage(),
            Self::Replay(_) => false,
        }
    }
}

/// Replays a whole log, which reads the disk.
pub fn load<S: Shard>(
    mut shard: S,
    log: ApiResult<Vec<Cursor>>,
    now: Timestamp,
) -> Result<S, LoadError> {
    for mut segment in log.map_err(LoadError::Partition)? {
        while let Some(batch) = segment.next_batch()? {
            shard.replay(&batch)?;
        }
    }
    shard.finish_replay(now)?;
    Ok(shard)
}

/// The completion of `Effect::Load`.
#[derive(serde::Serialize)]
#[serde(bound = "")]
pub struct Loaded<S>(pub ShardId, #[serde(skip)] pub Result<S, LoadError>);

impl<S> std::fmt::Debug for Loaded<S> {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_tuple("Loaded").field(&self.0).finish()
    }
}

impl<S: Shard> Handle<Loaded<S>> for Runtime<S> {
    type Output = ();

    fn handle(&mut self, Loaded(id, loaded): Loaded<S>, reply: Reply<()>, now: Timestamp) {
        self.finish_load(id, loaded, now);
        self.answer_load_waiters();
        reply.ok(());
    }
}

/// Answered once the shards that the image brings have been loaded.
impl<S: Shard> Handle<MetadataChanged> for Runtime<S> {
    type Output = ();

    fn handle(&mut self, change: MetadataChanged, reply: Reply<()>, now: Timestamp) {
        self.follow(change.0, now);
        self.load_waiters.retain(|it| !it.is_abandoned());
        self.load_waiters.push(reply);
        self.answer_load_waiters();
    }
}

impl<S: Shard> Runtime<S> {
    /// For start-up, which loads the shards before any request arrives.
    pub fn load_all(
        &mut self,
        image: Arc<MetadataImage>,
        now: Timestamp,
        mut load: impl FnMut(ShardId, S) -> Result<S, LoadError>,
    ) {
        self.follow(image, now);
        for effect in std::mem::take(&mut self.effects) {
            match effect {
                Effect::Load(id, shard) => self.finish_load(id, load(id, shard), now),
                other => self.effects.push_back(other),
            }
        }
    }

    /// For a shard that its owner has replayed already.
    pub fn activate(&mut self, id: ShardId, shard: S, now: Timestamp) {
        self.key_count += shard.key_count();
        let active = ShardState::Active(shard, Default::default());
        self.shards.insert(id.partition.index, (id, active));
        self.run(id.partition.index, now, S::on_loaded);
    }

    /// Drops every shard, as if this node no longer led their partitions.
    pub fn deactivate(&mut self) {
        for id in Vec::from_iter(self.shards.values().map(|(id, _)| *id)) {
            self.replace(id, None, &ErrorCode::NOT_LEADER_OR_FOLLOWER.into());
        }
    }

    fn follow(&mut self, image: Arc<MetadataImage>, now: Timestamp) {
        let old = std::mem::replace(&mut self.image, image.clone());
        S::on_metadata_changed(&mut self.shared, &old, &image);
        if let Some(topic) = image.topic(S::TOPIC) {
            self.partition_count = topic.partition_count();
            for (index, registration) in (0..).zip(&topic.partitions) {
                let (topic, epoch) = (topic.id, registration.leader_epoch);
                let partition = PartitionId { topic, index };
                self.follow_leadership(ShardId { partition, epoch }, registration.leader);
            }
        }
        let gone = (image.topic_changes_since(&old)).filter(|it| it.new.is_none());
        let deleted = Vec::from_iter(gone.filter_map(|it| it.old.cloned()));
        if !deleted.is_empty() {
            for partition in Vec::from_iter(self.shards.keys().copied()) {
                self.run(partition, now, |shard, context| {
                    shard.on_topics_deleted(&deleted, context)
                });
            }
        }
    }

    /// A new epoch means a new load, since another leader may have written in between.
    fn follow_leadership(&mut self, id: ShardId, leader: i32) {
        let is_leader = leader == self.config.node_id;
        let current = self.shards.get(&id.partition.index).map(|(id, _)| *id);
        if current != is_leader.then_some(id) {
            let next = is_leader.then_some(ShardState::Loading);
            self.replace(id, next, &ErrorCode::NOT_LEADER_OR_FOLLOWER.into());
            if is_leader {
                self.request_load(id);
            } else {
                let successor = match leader {
                    NO_LEADER => "it has no leader".into(),
                    _ => format!("broker {leader} leads it"),
                };
                self.tell("coordinator.unloaded", id, "gives up", &successor);
            }
        }
    }

    fn tell(&self, event: &str, id: ShardId, verb: &str, cause: &str) {
        if self.config.cluster.is_some() {
            let (topic, partition, epoch) = (S::TOPIC, id.partition.index, id.epoch.0);
            tracing::info!(
                actor = S::ACTOR,
                event,
                topic,
                partition,
                "{verb} {topic}-{partition} in coordinator epoch {epoch}: {cause}"
            );
        }
    }

    fn finish_load(&mut self, id: ShardId, loaded: Result<S, LoadError>, now: Timestamp) {
        let partition = id.partition.index;
        let Some((_, state)) = self.shards.get(&partition).filter(|it| it.0 == id) else {
            return;
        };
        let problem = match loaded {
            Ok(shard) => {
                let cause = format!("this broker leads it, with {} ids", shard.key_count());
                self.tell("coordinator.loaded", id, "takes over", &cause);
                return self.activate(id, shard, now);
            }
            Err(problem) => problem,
        };
        let name = format!("{}-{partition}", S::TOPIC);
        let has_moved = matches!(&problem, LoadError::Partition(it) if it.code == ErrorCode::NOT_LEADER_OR_FOLLOWER);
        if matches!(state, ShardState::Loading) && !has_moved || !problem.may_pass() {
            tracing::error!(
                actor = format!("partition/{name}"),
                event = "coordinator.unavailable",
                "the ids that this partition holds get COORDINATOR_NOT_AVAILABLE, because it \
                 cannot be replayed: {problem}"
            );
        }
        let error = ErrorCode::KAFKA_STORAGE_ERROR.because(format!("{name} is offline"));
        let reload_at = problem.may_pass().then_some(now + RELOAD_MS);
        self.replace(
            id,
            Some(ShardState::Failed(error.clone(), reload_at)),
            &error,
        );
    }

    fn answer_load_waiters(&mut self) {
        if !(self.shards.values()).any(|(_, state)| matches!(state, ShardState::Loading)) {
            self.load_waiters.drain(..).for_each(|it| it.ok(()));
        }
    }
}
