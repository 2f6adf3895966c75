//! ShareGroupDescribe v1.

use std::ops::RangeInclusive;

use crate::api::groups::describing::describe_api;
use crate::coordinator::group::DescribeShareGroup;
use crate::metadata::feature;
use crate::protocol::messages::share_group_describe::*;
use crate::types::Text;

const VERSIONS: RangeInclusive<i16> = 1..=1;

describe_api!(
    ShareGroupDescribeRequest,
    DescribeShareGroup,
    Some(feature::SHARE_GROUPS)
);

fn topics_of(group: &DescribedGroup) -> impl Iterator<Item = &Text> {
    let topics = group
        .members
        .iter()
        .flat_map(|it| &it.assignment.topic_partitions);
    topics.map(|it| &it.topic_name)
}
