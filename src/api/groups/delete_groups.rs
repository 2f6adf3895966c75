//! DeleteGroups v0-3, for groups with no members. Their offsets go too.

use std::ops::RangeInclusive;

use super::common::{ask, drop_repeats};
use crate::api::common::take_denied;
use crate::api::share::states;
use crate::api::{Api, Context};
use crate::broker::Broker;
use crate::coordinator::group::DeleteGroup;
use crate::protocol::messages::delete_groups::{
    DeletableGroupResult, DeleteGroupsRequest, DeleteGroupsResponse,
};
use crate::security::Target;
use crate::types::{ApiResult, ErrorCode, Operation, Text, code_of};

impl Api for DeleteGroupsRequest {
    const VERSIONS: RangeInclusive<i16> = 0..=3;

    async fn serve(mut self, broker: &impl Broker, context: &Context) -> DeleteGroupsResponse {
        drop_repeats(&mut self.groups_names);
        let require = |id: &Text| context.access.require(Operation::Delete, Target::Group(id));
        let denied = take_denied(&mut self.groups_names, require);
        let mut response = DeleteGroupsResponse::default();
        for group_id in &self.groups_names {
            let outcome = delete(group_id, broker).await;
            response.results.push(result(group_id, code_of(&outcome)));
        }
        let denied = denied.iter().map(|(id, denial)| result(id, denial.code));
        response.results.extend(denied);
        response
    }

    fn refuse(&self, _: &Context, code: ErrorCode) -> DeleteGroupsResponse {
        let groups = self.groups_names.iter();
        DeleteGroupsResponse {
            throttle_time_ms: 0,
            results: groups.map(|group_id| result(group_id, code)).collect(),
        }
    }
}

/// A share group goes once the share coordinator has deleted its states.
async fn delete(group_id: &Text, broker: &impl Broker) -> ApiResult<()> {
    loop {
        let partitions = ask(broker, DeleteGroup(group_id.clone())).await?;
        if partitions.is_empty() {
            return Ok(());
        } else if let Some((_, error)) = states::delete(group_id, &partitions, broker)
            .await?
            .pop_first()
        {
            return Err(error);
        }
    }
}

fn result(group_id: &Text, error_code: ErrorCode) -> DeletableGroupResult {
    DeletableGroupResult {
        group_id: group_id.clone(),
        error_code,
        error_message: None,
    }
}
