//! SyncGroup v0-5. The reply waits until the leader's assignment is durable.

use std::ops::RangeInclusive;

use super::common::pass_on;
use crate::api::{Api, Context};
use crate::broker::Broker;
use crate::protocol::messages::sync_group::{SyncGroupRequest, SyncGroupResponse};
use crate::security::Target;
use crate::types::{ErrorCode, Operation};

const PROTOCOL_REQUIRED_SINCE: i16 = 5;

impl Api for SyncGroupRequest {
    const VERSIONS: RangeInclusive<i16> = 0..=5;

    async fn serve(self, broker: &impl Broker, context: &Context) -> SyncGroupResponse {
        let names_protocol = self.protocol_type.is_some() && self.protocol_name.is_some();
        if context.version >= PROTOCOL_REQUIRED_SINCE && !names_protocol {
            return self.refuse(context, ErrorCode::INCONSISTENT_GROUP_PROTOCOL);
        }
        // Not in `authorize`, since Kafka looks at the protocol first.
        if let Err(denial) = context
            .access
            .require(Operation::Read, Target::Group(&self.group_id))
        {
            return self.refuse(context, denial.code);
        }
        if self.group_id.is_empty() {
            return self.refuse(context, ErrorCode::INVALID_GROUP_ID);
        }
        pass_on(self, broker, context).await
    }

    fn refuse(&self, _: &Context, code: ErrorCode) -> SyncGroupResponse {
        SyncGroupResponse {
            error_code: code,
            ..Default::default()
        }
    }
}
