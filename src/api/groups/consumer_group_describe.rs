//! ConsumerGroupDescribe v0-1, for KIP-848 groups.

use std::ops::RangeInclusive;

use super::describing::describe_api;
use crate::coordinator::group::DescribeConsumerGroup;
use crate::protocol::messages::consumer_group_describe::*;
use crate::types::Text;

const VERSIONS: RangeInclusive<i16> = 0..=1;

describe_api!(ConsumerGroupDescribeRequest, DescribeConsumerGroup, None);

fn topics_of(group: &DescribedGroup) -> impl Iterator<Item = &Text> {
    let assignments = (group.members.iter()).flat_map(|it| [&it.assignment, &it.target_assignment]);
    assignments
        .flat_map(|it| &it.topic_partitions)
        .map(|it| &it.topic_name)
}
