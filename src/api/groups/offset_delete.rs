//! OffsetDelete v0, for topics to which no member subscribes.

use std::ops::RangeInclusive;

use super::common::{ask, find_partition, take_found, unknown_first};
use crate::api::{Api, Context};
use crate::broker::Broker;
use crate::broker::lookup::TopicKey;
use crate::coordinator::group::DeleteOffsets;
use crate::protocol::messages::offset_delete::{
    OffsetDeleteRequest, OffsetDeleteResponse, OffsetDeleteResponsePartition,
    OffsetDeleteResponseTopic,
};
use crate::security::Target;
use crate::types::{ApiResult, ErrorCode, Operation, TopicPartition};

impl Api for OffsetDeleteRequest {
    const VERSIONS: RangeInclusive<i16> = 0..=0;

    fn authorize(&self, context: &Context) -> ApiResult<()> {
        context
            .access
            .require(Operation::Delete, Target::Group(&self.group_id))
    }

    async fn serve(self, broker: &impl Broker, context: &Context) -> OffsetDeleteResponse {
        if self.group_id.is_empty() {
            return self.refuse(context, ErrorCode::INVALID_GROUP_ID);
        }
        let image = &broker.metadata();
        let (partitions, codes) = take_found(self.topics.iter().flat_map(|topic| {
            topic.partitions.iter().map(|given| {
                let found = find_partition(
                    image,
                    context,
                    TopicKey::Name(&topic.name),
                    given.partition_index,
                )?;
                Ok(TopicPartition::new(topic.name.clone(), found.index))
            })
        }));
        let delete = DeleteOffsets {
            group_id: self.group_id.clone(),
            partitions,
        };
        let mut next_code = match ask(broker, delete).await {
            Ok(answer) => codes.fill(Ok(answer)),
            Err(refusal) => return self.refuse(context, refusal.code),
        };
        let topics = self.topics.iter().map(|topic| {
            let partitions = topic.partitions.iter();
            let partitions = partitions.map(|given| OffsetDeleteResponsePartition {
                partition_index: given.partition_index,
                error_code: next_code(),
            });
            OffsetDeleteResponseTopic {
                name: topic.name.clone(),
                partitions: partitions.collect(),
            }
        });
        OffsetDeleteResponse {
            topics: unknown_first(topics, |it| &mut it.partitions, |it| it.error_code),
            ..Default::default()
        }
    }

    fn refuse(&self, _: &Context, code: ErrorCode) -> OffsetDeleteResponse {
        OffsetDeleteResponse {
            error_code: code,
            ..Default::default()
        }
    }
}
