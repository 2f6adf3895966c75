//! DescribeGroups v0-6, for classic groups. Before v6 any other group is "Dead", with no error.

use std::ops::RangeInclusive;

use super::common::{ask, drop_repeats};
use crate::api::common::{operations_if, take_denied};
use crate::api::{Api, Context};
use crate::broker::Broker;
use crate::coordinator::group::DescribeClassicGroup;
use crate::protocol::messages::describe_groups::{
    DescribeGroupsRequest, DescribeGroupsResponse, DescribedGroup,
};
use crate::security::Target;
use crate::types::{ApiError, ErrorCode, Operation, Text};

const NOT_FOUND_SINCE: i16 = 6;

impl Api for DescribeGroupsRequest {
    const VERSIONS: RangeInclusive<i16> = 0..=6;

    async fn serve(mut self, broker: &impl Broker, context: &Context) -> DescribeGroupsResponse {
        let (access, wants_operations) = (&context.access, self.include_authorized_operations);
        drop_repeats(&mut self.groups);
        let mut response = DescribeGroupsResponse::default();
        let require = |id: &Text| access.require(Operation::Describe, Target::Group(id));
        for (group_id, denial) in take_denied(&mut self.groups, require) {
            response.groups.push(refused(&group_id, denial.code.into()));
        }
        for group_id in &self.groups {
            let outcome = ask(broker, DescribeClassicGroup(group_id.clone())).await;
            let mut group = outcome.unwrap_or_else(|refusal| refused(group_id, refusal));
            if group.error_code == ErrorCode::GROUP_ID_NOT_FOUND {
                group.group_state = "Dead".into();
                if context.version < NOT_FOUND_SINCE {
                    group.error_code = ErrorCode::NONE;
                }
            }
            if !group.error_code.is_error() {
                group.authorized_operations =
                    operations_if(wants_operations, access, Target::Group(group_id));
            }
            response.groups.push(group);
        }
        response
    }

    fn refuse(&self, _: &Context, code: ErrorCode) -> DescribeGroupsResponse {
        let groups = self.groups.iter();
        DescribeGroupsResponse {
            throttle_time_ms: 0,
            groups: groups.map(|id| refused(id, code.into())).collect(),
        }
    }
}

fn refused(group_id: &Text, refusal: ApiError) -> DescribedGroup {
    DescribedGroup {
        error_code: refusal.code,
        error_message: refusal.reason,
        group_id: group_id.clone(),
        ..Default::default()
    }
}
