//! ListGroups v0-5, filtered by state from v4 and by type from v5.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;

use crate::api::{Api, Context};
use crate::broker::Broker;
use crate::coordinator::group::ListGroups;
use crate::protocol::messages::list_groups::{ListGroupsRequest, ListGroupsResponse};
use crate::security::Target;
use crate::types::{ErrorCode, Operation, Text};

impl Api for ListGroupsRequest {
    const VERSIONS: RangeInclusive<i16> = 0..=5;

    async fn serve(self, broker: &impl Broker, context: &Context) -> ListGroupsResponse {
        let mut groups = match broker.ask_group_coordinator(ListGroups).await {
            Ok(groups) => groups,
            Err(refusal) => return self.refuse(context, refusal.code),
        };
        let (has_state, has_type) = (filter(&self.states_filter), filter(&self.types_filter));
        groups.retain(|group| has_state(&group.group_state) && has_type(&group.group_type));
        let may_describe = |target: Target<'_>| context.access.allows(Operation::Describe, target);
        if !may_describe(Target::Cluster) {
            groups.retain(|group| may_describe(Target::Group(&group.group_id)));
        }
        ListGroupsResponse {
            groups,
            ..Default::default()
        }
    }

    fn refuse(&self, _: &Context, code: ErrorCode) -> ListGroupsResponse {
        ListGroupsResponse {
            error_code: code,
            ..Default::default()
        }
    }
}

/// An empty list admits everything.
fn filter(words: &[Text]) -> impl Fn(&str) -> bool {
    let words: BTreeSet<_> = words
        .iter()
        .map(|word| word.trim().to_lowercase())
        .collect();
    move |word| words.is_empty() || words.contains(&word.to_lowercase())
}
