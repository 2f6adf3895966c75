//! OffsetCommit v2-10, answered once the offsets are durable. From v10 topics go by id.

use std::ops::RangeInclusive;

use super::common::{ask, find_partition, take_found, unknown_first};
use crate::api::{Api, Context};
use crate::broker::Broker;
use crate::broker::lookup::TopicKey;
use crate::coordinator::group::{Claim, CommitOffsets, OffsetToCommit};
use crate::protocol::messages::offset_commit::{
    OffsetCommitRequest, OffsetCommitResponse, OffsetCommitResponsePartition,
    OffsetCommitResponseTopic,
};
use crate::security::Target;
use crate::types::{ApiResult, ErrorCode, Operation};

const MEMBER_EPOCHS_SINCE: i16 = 9;
const TOPIC_IDS_SINCE: i16 = 10;

impl Api for OffsetCommitRequest {
    const VERSIONS: RangeInclusive<i16> = 2..=10;

    fn authorize(&self, context: &Context) -> ApiResult<()> {
        context
            .access
            .require(Operation::Read, Target::Group(&self.group_id))
    }

    async fn serve(self, broker: &impl Broker, context: &Context) -> OffsetCommitResponse {
        let image = &broker.metadata();
        let (offsets, codes) = take_found(self.topics.iter().flat_map(|topic| {
            let key = TopicKey::new(
                context.version >= TOPIC_IDS_SINCE,
                &topic.name,
                topic.topic_id,
            );
            topic.partitions.iter().map(move |given| {
                Ok(OffsetToCommit {
                    partition: find_partition(image, context, key, given.partition_index)?,
                    offset: given.committed_offset,
                    leader_epoch: given.committed_leader_epoch,
                    metadata: given.committed_metadata.clone().unwrap_or_default(),
                })
            })
        }));
        let knows_member_epochs = context.version >= MEMBER_EPOCHS_SINCE;
        let commit = CommitOffsets {
            group_id: self.group_id.clone(),
            claim: Claim {
                member_id: self.member_id.clone(),
                instance_id: self.group_instance_id.clone(),
                epoch: self.generation_id_or_member_epoch,
            },
            offsets,
            retention_ms: Some(self.retention_time_ms).filter(|ms| *ms != -1),
            knows_member_epochs,
            transaction: None,
        };
        let answer = ask(broker, commit).await.map_err(|why| match why.code {
            ErrorCode::GROUP_ID_NOT_FOUND if !knows_member_epochs => ErrorCode::ILLEGAL_GENERATION,
            code => code,
        });
        respond(&self, codes.fill(answer))
    }

    fn refuse(&self, _: &Context, code: ErrorCode) -> OffsetCommitResponse {
        respond(self, || code)
    }
}

fn respond(
    request: &OffsetCommitRequest,
    mut next_code: impl FnMut() -> ErrorCode,
) -> OffsetCommitResponse {
    let topics = request.topics.iter().map(|topic| {
        let partitions = topic.partitions.iter();
        let partitions = partitions.map(|partition| OffsetCommitResponsePartition {
            partition_index: partition.partition_index,
            error_code: next_code(),
        });
        OffsetCommitResponseTopic {
            name: topic.name.clone(),
            topic_id: topic.topic_id,
            partitions: partitions.collect(),
        }
    });
    OffsetCommitResponse {
        throttle_time_ms: 0,
        topics: unknown_first(topics, |it| &mut it.partitions, |it| it.error_code),
    }
}
