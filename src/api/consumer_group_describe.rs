//! ConsumerGroupDescribe v0-1, for KIP-848 groups.

use std::ops::RangeInclusive;

use super::admin::operations_if;
use super::groups::{GROUP_OPERATIONS, ask, drop_repeats};
use super::{Api, Broker, Context};
use crate::group::DescribeConsumerGroup;
use crate::protocol::messages::consumer_group_describe::{
    ConsumerGroupDescribeRequest, ConsumerGroupDescribeResponse, DescribedGroup,
};
use crate::types::{ErrorCode, Refusal, Text};

impl Api for ConsumerGroupDescribeRequest {
    const VERSIONS: RangeInclusive<i16> = 0..=1;

    async fn serve(mut self, broker: &impl Broker, _: &Context) -> Self::Response {
        let operations = operations_if(self.include_authorized_operations, GROUP_OPERATIONS);
        drop_repeats(&mut self.group_ids);
        let mut response = ConsumerGroupDescribeResponse::default();
        for group_id in &self.group_ids {
            let outcome = match group_id.is_empty() {
                true => Err(ErrorCode::INVALID_GROUP_ID.into()),
                false => ask(broker, DescribeConsumerGroup(group_id.clone())).await,
            };
            response.groups.push(match outcome {
                Ok(group) => DescribedGroup {
                    authorized_operations: operations,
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

fn refused(group_id: &Text, refusal: Refusal) -> DescribedGroup {
    DescribedGroup {
        error_code: refusal.code,
        error_message: refusal.reason,
        group_id: group_id.clone(),
        ..Default::default()
    }
}
