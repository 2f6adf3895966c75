//! JoinGroup v0-9. The reply waits until the group's join phase ends.

use std::ops::RangeInclusive;

use super::common::pass_on;
use crate::api::{Api, Context};
use crate::broker::Broker;
use crate::protocol::messages::join_group::{JoinGroupRequest, JoinGroupResponse};
use crate::security::Target;
use crate::types::{ApiResult, ErrorCode, Operation};

const NULL_PROTOCOL_SINCE: i16 = 7;

impl Api for JoinGroupRequest {
    const VERSIONS: RangeInclusive<i16> = 0..=9;

    fn authorize(&self, context: &Context) -> ApiResult<()> {
        context
            .access
            .require(Operation::Read, Target::Group(&self.group_id))
    }

    async fn serve(self, broker: &impl Broker, context: &Context) -> JoinGroupResponse {
        if self.group_id.is_empty() {
            return self.refuse(context, ErrorCode::INVALID_GROUP_ID);
        }
        fit(pass_on(self, broker, context).await, context)
    }

    fn refuse(&self, context: &Context, code: ErrorCode) -> JoinGroupResponse {
        let mut response = JoinGroupResponse {
            error_code: code,
            ..Default::default()
        };
        if !matches!(
            code,
            ErrorCode::GROUP_MAX_SIZE_REACHED | ErrorCode::GROUP_AUTHORIZATION_FAILED
        ) {
            response.member_id = self.member_id.clone();
        }
        fit(response, context)
    }
}

fn fit(mut response: JoinGroupResponse, context: &Context) -> JoinGroupResponse {
    if context.version < NULL_PROTOCOL_SINCE {
        response.protocol_name.get_or_insert_default();
    }
    response
}
