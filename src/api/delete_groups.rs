//! DeleteGroups v0-3, for groups with no members. Their offsets go too.

use std::ops::RangeInclusive;

use super::groups::{ask, drop_repeats};
use super::{Api, Broker, Context};
use crate::group::DeleteGroup;
use crate::protocol::messages::delete_groups::{
    DeletableGroupResult, DeleteGroupsRequest, DeleteGroupsResponse,
};
use crate::types::{ErrorCode, Text, code_of};

impl Api for DeleteGroupsRequest {
    const VERSIONS: RangeInclusive<i16> = 0..=3;

    async fn serve(mut self, broker: &impl Broker, _: &Context) -> DeleteGroupsResponse {
        drop_repeats(&mut self.groups_names);
        let mut response = DeleteGroupsResponse::default();
        for group_id in &self.groups_names {
            let outcome = ask(broker, DeleteGroup(group_id.clone())).await;
            response.results.push(result(group_id, code_of(&outcome)));
        }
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

fn result(group_id: &Text, error_code: ErrorCode) -> DeletableGroupResult {
    DeletableGroupResult {
        group_id: group_id.clone(),
        error_code,
        error_message: None,
    }
}
