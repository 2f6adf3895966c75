//! Who may commit and read a group's offsets.

use super::commit_request::{Claim, CommitOffsets, OffsetToCommit};
use super::offsets::GroupOffsets;
use super::records::Record;
use super::shard::GroupCoordinator;
use super::state::{Group, Membership};
use super::step::{ACTOR, InTransaction, Step};
use super::values::OffsetValue;
use crate::events::{Cause, Event};
use crate::types::{
    ApiResult, ErrorCode, Handle, Reply, Text, Timestamp, TopicPartition, internal,
};

impl Handle<CommitOffsets> for GroupCoordinator {
    type Output = Vec<ErrorCode>;

    fn handle(&mut self, commit: CommitOffsets, reply: Reply<Self::Output>, now: Timestamp) {
        self.answer(&commit.group_id, reply, now, |group, step| {
            if let Err(refusal) = group.check_committer(&commit, step) {
                if let Some(transaction) = commit.transaction.clone() {
                    let event = Event::RequestRefused {
                        transactional_id: transaction.transactional_id,
                        producer: transaction.producer,
                        request: Cause::TxnOffsetCommit,
                        client: transaction.client,
                        refusal: refusal.clone(),
                    };
                    step.events.report(ACTOR, event, now);
                }
                return Err(refusal);
            }
            step.output.transaction = commit.transaction.clone();
            let store = |offset| group.store_offset(&commit, offset, step);
            Ok(commit.offsets.iter().map(store).collect())
        });
    }
}

/// Every record repeats the group's and the topic's name, so a small request can make a vast batch.
fn check_size(commit: &CommitOffsets, step: &Step) -> ApiResult<()> {
    const FIXED_FIELDS_BYTES: usize = 60;
    let record_bytes = |offset: &OffsetToCommit| {
        let topic = step.image.topic_by_id(offset.partition.topic);
        let name_bytes = commit.group_id.len() + topic.map_or(0, |topic| topic.name.len());
        FIXED_FIELDS_BYTES + name_bytes + offset.metadata.len()
    };
    let size_bytes: usize = commit.offsets.iter().map(record_bytes).sum();
    match step.image.topic(internal::OFFSETS) {
        Some(log) if size_bytes > log.config.max_message_bytes as usize => {
            let reason = format!("the offsets exceed max.message.bytes of {}", log.name);
            Err(ErrorCode::INVALID_COMMIT_OFFSET_SIZE.because(reason))
        }
        _ => Ok(()),
    }
}

impl Group {
    fn check_committer(&mut self, commit: &CommitOffsets, step: &Step) -> ApiResult<()> {
        check_size(commit, step)?;
        self.check_has_offsets(step)?;
        if commit.claim.epoch >= 0 {
            self.check_exists(step)?;
        } else if !self.has_members() {
            return self.check_admitted(step);
        }
        if commit.transaction.is_some() && commit.claim.is_anonymous() {
            return Ok(());
        }
        match &mut self.membership {
            Membership::Classic(classic) => classic.check_committer(commit, step),
            Membership::Consumer(consumer) => consumer.check_committer(commit, step),
            Membership::Streams(streams) => streams.check_committer(commit, step),
            Membership::Share(_) => Err(ErrorCode::UNKNOWN_MEMBER_ID.into()),
        }
    }

    fn store_offset(
        &mut self,
        commit: &CommitOffsets,
        offset: &OffsetToCommit,
        step: &mut Step,
    ) -> ErrorCode {
        let Some(topic) = step.image.topic_by_id(offset.partition.topic) else {
            return ErrorCode::UNKNOWN_TOPIC_OR_PARTITION;
        };
        if offset.metadata.encode_utf16().count() > step.config.offset_metadata_max_bytes as usize {
            return ErrorCode::OFFSET_METADATA_TOO_LARGE;
        }
        let partition = TopicPartition::new(topic.name.clone(), offset.partition.index);
        let value = OffsetValue {
            offset: offset.offset,
            leader_epoch: offset.leader_epoch,
            metadata: offset.metadata.clone(),
            commit_timestamp: step.now,
            expire_timestamp: (commit.retention_ms).map_or(Timestamp::NONE, |ms| step.now + ms),
            topic_id: topic.id,
        };
        step.write(Record::Offset(partition.clone(), Some(value.clone())));
        match &commit.transaction {
            Some(InTransaction { producer, .. }) => {
                (self.offsets).propose(producer.id, partition, value, step.sequence);
            }
            None => self.offsets.commit(partition, value, step.sequence),
        }
        ErrorCode::NONE
    }
}

/// Gives a group's committed offsets, and its pending ones with their producers.
#[derive(Debug, serde::Serialize)]
pub struct ReadOffsets {
    pub group_id: Text,
    /// Only KIP-848 and streams groups check it.
    pub claim: Option<Claim>,
    /// `None` for all.
    pub partitions: Option<Vec<TopicPartition>>,
}

impl Handle<ReadOffsets> for GroupCoordinator {
    type Output = GroupOffsets;

    fn handle(&mut self, read: ReadOffsets, reply: Reply<GroupOffsets>, now: Timestamp) {
        self.answer(&read.group_id, reply, now, |group, step| {
            match (&group.membership, &read.claim) {
                (Membership::Consumer(it), Some(claim)) => it.check_reader(claim, step)?,
                (Membership::Streams(it), Some(claim)) => it.check_reader(claim, step)?,
                _ => {}
            }
            Ok(group.offsets.view(read.partitions.as_deref()))
        });
    }
}
