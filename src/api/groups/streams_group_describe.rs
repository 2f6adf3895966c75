//! StreamsGroupDescribe v0-1. No group has a topology description.

use std::ops::RangeInclusive;

use super::describing::describe_api;
use crate::coordinator::group::DescribeStreamsGroup;
use crate::metadata::feature;
use crate::protocol::messages::streams_group_describe::*;
use crate::types::Text;

const VERSIONS: RangeInclusive<i16> = 0..=1;

describe_api!(
    StreamsGroupDescribeRequest,
    DescribeStreamsGroup,
    Some(feature::STREAMS_GROUPS)
);

fn topics_of(group: &DescribedGroup) -> impl Iterator<Item = &Text> {
    let subtopologies = group
        .topology
        .iter()
        .flat_map(|it| it.subtopologies.iter().flatten());
    subtopologies.flat_map(|it| {
        let internal = it
            .repartition_source_topics
            .iter()
            .chain(&it.state_changelog_topics);
        (it.source_topics.iter().chain(&it.repartition_sink_topics))
            .chain(internal.map(|it| &it.name))
    })
}
