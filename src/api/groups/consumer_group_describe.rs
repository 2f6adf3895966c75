//! ConsumerGroupDescribe v0-1, for KIP-848 groups.

use std::ops::RangeInclusive;

use super::common::{ask, drop_repeats};
use crate::api::common::{operations_if, take_denied};
use crate::api::{Api, Context};
use crate::broker::Broker;
use crate::coordinator::group::DescribeConsumerGroup;
use crate::protocol::messages::consumer_group_describe::{
    ConsumerGroupDescribeRequest, ConsumerGroupDescribeResponse, DescribedGroup,
};
use crate::security::{Access, Target};
use crate::types::{ApiError, ApiResult, ErrorCode, Operation, Text};

impl Api for ConsumerGroupDescribeRequest {
    const VERSIONS: RangeInclusive<i16> = 0..=1;

    async fn serve(mut self, broker: &impl Broker, context: &Context) -> Self::Response {
        let (access, wants_operations) = (&context.access, self.include_authorized_operations);
        drop_repeats(&mut self.group_ids);
        let mut response = ConsumerGroupDescribeResponse::default();
        let require = |id: &Text| access.require(Operation::Describe, Target::Group(id));
        for (group_id, denial) in take_denied(&mut self.group_ids, require) {
            response.groups.push(refused(&group_id, denial));
        }
        for group_id in &self.group_ids {
            let outcome = match group_id.is_empty() {
                true => Err(ErrorCode::INVALID_GROUP_ID.into()),
                false => ask(broker, DescribeConsumerGroup(group_id.clone())).await,
            };
            response
                .groups
                .push(match outcome.and_then(|it| if_visible(it, access)) {
                    Ok(group) => DescribedGroup {
                        authorized_operations: operations_if(
                            wants_operations,
                            access,
                            Target::Group(group_id),
                        ),
                        ..group
                    },
                    Err(refusal) => refused(group_id, refusal),
                });
        }
        response
    }

    fn refuse(&self, _: &Context, code: ErrorCode) -> Self::Response {
        let groups = self.group_ids.iter();
        ConsumerGroupDescribeResponse {
            throttle_time_ms: 0,
            groups: groups.map(|id| refused(id, code.into())).collect(),
        }
    }
}

/// A group shows only to a client that may describe every topic assigned in it.
fn if_visible(group: DescribedGroup, access: &Access) -> ApiResult<DescribedGroup> {
    let members = group.members.iter();
    let assignments = members.flat_map(|it| [&it.assignment, &it.target_assignment]);
    for topic in assignments.flat_map(|it| &it.topic_partitions) {
        access.require(Operation::Describe, Target::Topic(&topic.topic_name))?;
    }
    Ok(group)
}

fn refused(group_id: &Text, refusal: ApiError) -> DescribedGroup {
    DescribedGroup {
        error_code: refusal.code,
        error_message: refusal.reason,
        group_id: group_id.clone(),
        ..Default::default()
    }
}
