//! DescribeProducers: the producers that a partition remembers, and their open transactions.

use std::ops::RangeInclusive;

use crate::api::{Api, Context};
use crate::broker::Broker;
use crate::metadata::{Topic, check_topic_name};
use crate::partition::DescribeProducers;
use crate::protocol::messages::describe_producers::*;
use crate::security::Target;
use crate::storage::ProducerEntry;
use crate::types::{ApiResult, ErrorCode, Operation};

impl Api for DescribeProducersRequest {
    const VERSIONS: RangeInclusive<i16> = 0..=0;

    async fn serve(self, broker: &impl Broker, context: &Context) -> DescribeProducersResponse {
        let (image, mut response) = (broker.metadata(), self.refuse(context, ErrorCode::NONE));
        for TopicResponse { name, partitions } in &mut response.topics {
            let topic = check_topic_name(name).and_then(|()| {
                context
                    .access
                    .require(Operation::Read, Target::Topic(name))?;
                let unknown = || ErrorCode::UNKNOWN_TOPIC_OR_PARTITION.because("no such topic");
                image.topic(name).ok_or_else(unknown)
            });
            for result in partitions {
                let found = match &topic {
                    Ok(topic) => producers(broker, topic, result.partition_index).await,
                    Err(refusal) => Err(refusal.clone()),
                };
                match found {
                    Ok(producers) => result.active_producers = producers,
                    Err(it) => (result.error_code, result.error_message) = (it.code, it.reason),
                }
            }
        }
        response
    }

    fn refuse(&self, _: &Context, error_code: ErrorCode) -> DescribeProducersResponse {
        let of_partition = |index: &i32| PartitionResponse {
            partition_index: *index,
            error_code,
            ..Default::default()
        };
        let of_topic = |topic: &TopicRequest| TopicResponse {
            name: topic.name.clone(),
            partitions: topic.partition_indexes.iter().map(of_partition).collect(),
        };
        DescribeProducersResponse {
            throttle_time_ms: 0,
            topics: self.topics.iter().map(of_topic).collect(),
        }
    }
}

async fn producers(
    broker: &impl Broker,
    topic: &Topic,
    index: i32,
) -> ApiResult<Vec<ProducerState>> {
    let id = topic.partition_id(index);
    let id = id.ok_or(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION)?;
    let state = |entry: ProducerEntry| ProducerState {
        producer_id: entry.producer_id,
        producer_epoch: entry.epoch.0.into(),
        last_sequence: entry.last_sequence,
        last_timestamp: entry.timestamp,
        coordinator_epoch: entry.coordinator_epoch,
        current_txn_start_offset: entry.current_txn_first_offset,
    };
    let entries = broker.ask_partition(id, DescribeProducers).await?;
    Ok(entries.into_iter().map(state).collect())
}
