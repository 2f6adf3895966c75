//! How offsets end: by request, by age, or with their topic.

use std::collections::BTreeSet;

use super::records::Record;
use super::shard::GroupCoordinator;
use super::state::{Group, Membership};
use super::step::Step;
use super::values::OffsetValue;
use crate::types::{ErrorCode, Handle, Reply, Text, Timestamp, TopicId, TopicPartition};

/// Answered with a code for each partition.
#[derive(Debug, serde::Serialize)]
pub struct DeleteOffsets {
    pub group_id: Text,
    pub partitions: Vec<TopicPartition>,
}

impl Handle<DeleteOffsets> for GroupCoordinator {
    type Output = Vec<ErrorCode>;

    fn handle(&mut self, delete: DeleteOffsets, reply: Reply<Self::Output>, now: Timestamp) {
        self.answer(&delete.group_id, reply, now, |group, step| {
            group.check_exists(step)?;
            group.check_has_offsets(step)?;
            if let Membership::Classic(classic) = &group.membership
                && classic.has_members()
                && !classic.is_of_consumers()
            {
                return Err(ErrorCode::NON_EMPTY_GROUP.into());
            }
            let delete_one = |partition: &TopicPartition| {
                if group.is_subscribed_to(&partition.topic) {
                    return ErrorCode::GROUP_SUBSCRIBED_TO_TOPIC;
                }
                group.delete_offset(partition, step);
                ErrorCode::NONE
            };
            Ok(delete.partitions.iter().map(delete_one).collect())
        });
    }
}

impl Group {
    fn delete_offset(&mut self, partition: &TopicPartition, step: &mut Step) {
        if self.offsets.remove(partition) {
            step.write(Record::Offset(partition.clone(), None));
        }
    }

    /// Returns how many partitions lost their offsets.
    pub(super) fn delete_offsets_if(
        &mut self,
        step: &mut Step,
        is_doomed: impl Fn(&TopicPartition, &OffsetValue) -> bool,
    ) -> usize {
        let offsets = self.offsets.committed_and_pending();
        let doomed: BTreeSet<_> = offsets
            .filter(|(partition, value)| is_doomed(partition, value))
            .map(|(partition, _)| partition.clone())
            .collect();
        (doomed.iter()).for_each(|partition| self.delete_offset(partition, step));
        doomed.len()
    }

    pub(super) fn delete_orphaned_offsets(&mut self, step: &mut Step) {
        let image = step.image;
        let count = self.delete_offsets_if(step, |partition, value| {
            let topic = image.topic(&partition.topic);
            // Older records name no topic id.
            topic.is_none_or(|topic| ![topic.id, TopicId::ZERO].contains(&value.topic_id))
        });
        if count > 0 {
            let what =
                format_args!("removed its offsets in {count} partition(s) of deleted topics");
            step.tell("group.offsets_removed", what);
        }
    }

    pub(super) fn expire_offsets(&mut self, step: &mut Step) {
        let kept_since = match &self.membership {
            Membership::Classic(classic) => classic.offsets_kept_since(),
            Membership::Consumer(_) | Membership::Streams(_) => Some(Timestamp::NONE),
            Membership::Share(_) => None,
        };
        let Some(kept_since) = kept_since else { return };
        let retention_ms = i64::from(step.config.offsets_retention_minutes) * 60_000;
        let expires_at = |value: &OffsetValue| match value.expire_timestamp {
            Timestamp::NONE => value.commit_timestamp.max(kept_since) + retention_ms,
            chosen => chosen,
        };
        let expired: Vec<_> = (self.offsets.committed())
            .filter(|(_, value)| expires_at(value) <= step.now)
            .map(|(partition, _)| partition.clone())
            .filter(|partition| !self.is_subscribed_to(&partition.topic))
            .filter(|partition| !self.offsets.is_pending(partition))
            .collect();
        (expired.iter()).for_each(|partition| self.delete_offset(partition, step));
        if let count @ 1.. = expired.len() {
            let what = format_args!("{count} offset(s) expired (offsets.retention.minutes)");
            step.tell("group.offsets_removed", what);
        }
        // A deadline here belongs to a client that is about to join.
        if self.offsets.is_empty() && !self.has_members() && self.next_deadline().is_none() {
            self.dissolve(step);
            let what = format_args!("deleted, as it has neither members nor offsets");
            step.tell("group.deleted", what);
        }
    }
}
