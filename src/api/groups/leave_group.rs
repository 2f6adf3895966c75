//! LeaveGroup v0-5: one member, and from v3 any number.

use std::ops::RangeInclusive;

use super::common::pass_on;
use crate::api::{Api, Context};
use crate::broker::Broker;
use crate::protocol::messages::leave_group::{
    LeaveGroupRequest, LeaveGroupResponse, MemberIdentity,
};
use crate::security::Target;
use crate::types::{ApiResult, ErrorCode, Operation};

const BATCHED_SINCE: i16 = 3;

impl Api for LeaveGroupRequest {
    const VERSIONS: RangeInclusive<i16> = 0..=5;

    fn authorize(&self, context: &Context) -> ApiResult<()> {
        context
            .access
            .require(Operation::Read, Target::Group(&self.group_id))
    }

    async fn serve(mut self, broker: &impl Broker, context: &Context) -> LeaveGroupResponse {
        if self.group_id.is_empty() {
            return self.refuse(context, ErrorCode::INVALID_GROUP_ID);
        }
        if context.version >= BATCHED_SINCE {
            return pass_on(self, broker, context).await;
        }
        self.members.push(MemberIdentity {
            member_id: self.member_id.clone(),
            ..Default::default()
        });
        let mut response = pass_on(self, broker, context).await;
        if let Some(member) = response.members.pop() {
            response.error_code = member.error_code;
        }
        response
    }

    fn refuse(&self, _: &Context, code: ErrorCode) -> LeaveGroupResponse {
        LeaveGroupResponse {
            error_code: code,
            ..Default::default()
        }
    }
}
