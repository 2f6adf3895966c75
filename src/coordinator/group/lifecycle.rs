//! How the runtime drives a shard of the group coordinator.

use std::sync::Arc;

use super::shard::{GroupContext, GroupShard, Shared};
use super::state::Group;
use super::step::ACTOR;
use super::writes::{ManyReplies, PendingWrite};
use crate::config::Config;
use crate::coordinator::runtime::{ReplayError, Shard, ShardId};
use crate::events::Events;
use crate::metadata::{MetadataImage, Topic, TopicChange};
use crate::record::Batch;
use crate::types::{ApiError, ApiResult, ErrorCode, Text, Timestamp, internal};

impl Shard for GroupShard {
    const ACTOR: &str = ACTOR;
    const TOPIC: &str = internal::OFFSETS;
    const APPLIES_BEFORE_COMMIT: bool = true;

    type Shared = Shared;
    type Pending = PendingWrite;
    type Effect = ManyReplies;

    fn new(config: &Arc<Config>, _: &Events, _: &mut Shared) -> Self {
        Self {
            config: config.clone(),
            groups: Default::default(),
            next_sequence: 0,
            transactions: Default::default(),
            deadlines: Default::default(),
            next_expiry_check: None,
            by_topic: Default::default(),
            sweeps: Default::default(),
        }
    }

    fn replay(&mut self, batch: &Batch) -> Result<(), ReplayError> {
        self.replay_batch(batch)
    }

    fn on_loaded(&mut self, context: &mut GroupContext) {
        for group_id in Vec::from_iter(self.groups.keys().cloned()) {
            self.step(&group_id, context, |group, step| {
                group.resume(step);
                // A crash may have come between a topic's deletion and that of its offsets.
                group.delete_orphaned_offsets(step);
            });
        }
    }

    fn on_written(
        &mut self,
        write: PendingWrite,
        outcome: &ApiResult<()>,
        context: &mut GroupContext,
    ) {
        self.end_write(write, outcome.is_ok(), context);
    }

    /// A transaction's offsets and its marker take full effect only once they are written.
    fn can_do_without(write: &PendingWrite, error: &ApiError) -> bool {
        !matches!(write, PendingWrite::Records) && error.code != ErrorCode::KAFKA_STORAGE_ERROR
    }

    fn report_failed_write(id: ShardId, error: &ApiError) {
        let (topic, partition) = (Self::TOPIC, id.partition.index);
        tracing::error!(
            actor = ACTOR,
            event = "group.unavailable",
            partition,
            "the groups stored in {topic}-{partition} are unavailable until it can be read again: \
             {error}",
        );
    }

    fn write_timeout_ms(config: &Config) -> i64 {
        config.offsets_commit_timeout_ms.into()
    }

    fn next_deadline(&self) -> Option<Timestamp> {
        let of_groups = self.deadlines.first().map(|(deadline, _)| *deadline);
        let deadlines = [of_groups, self.next_expiry_check, self.sweeps.next_turn];
        deadlines.into_iter().flatten().min()
    }

    fn on_deadline(&mut self, context: &mut GroupContext) {
        let now = context.now;
        let later = self.deadlines.split_off(&(now + 1, Text::default()));
        for (_, group_id) in std::mem::replace(&mut self.deadlines, later) {
            self.step(&group_id, context, |group, step| {
                group.scheduled = None;
                group.with_downgrade(step, Group::on_deadline);
            });
        }
        if self.next_expiry_check.take_if(|due| *due <= now).is_some() {
            self.begin_expiry();
        }
        self.sweep(context);
    }

    fn on_metadata_changed(shared: &mut Shared, old: &MetadataImage, new: &MetadataImage) {
        let size = |topic: Option<&Arc<Topic>>| topic.map(|it| it.partition_count());
        let is_resized = |it: TopicChange| size(it.old) != size(it.new);
        if new.topic_changes_since(old).any(is_resized) || !Arc::ptr_eq(&old.acls, &new.acls) {
            shared.topics_version += 1;
        }
    }

    fn on_topics_deleted(&mut self, topics: &[Arc<Topic>], context: &mut GroupContext) {
        (topics.iter()).for_each(|it| self.begin_sweep_of_topic(&it.name));
        self.sweep(context);
    }

    fn key_count(&self) -> usize {
        self.groups.len()
    }
}
