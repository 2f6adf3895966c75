//! DescribeLogDirs: each data directory's space, and the size of the partitions in it.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;

use crate::api::{Api, Context};
use crate::broker::Broker;
use crate::metadata::MetadataImage;
use crate::partition::DescribePartition;
use crate::protocol::messages::describe_log_dirs::*;
use crate::security::Target;
use crate::storage::DirectoryDescription;
use crate::types::{ApiResult, ErrorCode, Operation, TopicPartition};

impl Api for DescribeLogDirsRequest {
    const VERSIONS: RangeInclusive<i16> = 1..=5;

    fn authorize(&self, context: &Context) -> ApiResult<()> {
        context.access.require(Operation::Describe, Target::Cluster)
    }

    async fn serve(self, broker: &impl Broker, _: &Context) -> DescribeLogDirsResponse {
        let (image, store) = (broker.metadata(), broker.environment().store().clone());
        let wanted: Option<BTreeSet<_>> = self.topics.map(|topics| {
            let partitions = topics.into_iter().flat_map(|it| {
                let named = move |index| TopicPartition::new(it.topic.clone(), index);
                it.partitions.into_iter().map(named)
            });
            partitions.collect()
        });
        let mut response = DescribeLogDirsResponse::default();
        for mut directory in broker.compute(move || store.describe()).await {
            let is_wanted = |it: &_| wanted.as_ref().is_none_or(|wanted| wanted.contains(it));
            directory.partitions.retain(is_wanted);
            let result = describe(broker, &image, directory).await;
            response.results.push(result);
        }
        response
    }

    fn refuse(&self, _: &Context, error_code: ErrorCode) -> DescribeLogDirsResponse {
        DescribeLogDirsResponse {
            error_code,
            ..Default::default()
        }
    }
}

/// Leaves out partitions that are offline or belong to no topic.
async fn describe(
    broker: &impl Broker,
    image: &MetadataImage,
    directory: DirectoryDescription,
) -> DescribeLogDirsResult {
    let mut topics = Vec::new();
    for of_topic in directory.partitions.chunk_by(|a, b| a.topic == b.topic) {
        let mut partitions = Vec::new();
        for id in of_topic.iter().filter_map(|it| image.partition_id(it)) {
            let described = broker.ask_partition(id, DescribePartition).await;
            partitions.extend(described.ok().map(|it| DescribeLogDirsPartition {
                partition_index: id.index,
                partition_size: it.size_bytes as i64,
                offset_lag: 0,
                is_future_key: false,
            }));
        }
        if !partitions.is_empty() {
            let name = of_topic[0].topic.clone();
            topics.push(DescribeLogDirsTopic { name, partitions });
        }
    }
    let bytes = |count: u64| count.try_into().unwrap_or(i64::MAX);
    DescribeLogDirsResult {
        log_dir: directory.path.to_string_lossy().into(),
        topics,
        total_bytes: directory.space.map_or(-1, |it| bytes(it.total_bytes)),
        usable_bytes: directory.space.map_or(-1, |it| bytes(it.usable_bytes)),
        ..Default::default()
    }
}
