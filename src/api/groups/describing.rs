//! The APIs that describe consumer, share and streams groups, which differ only in their types.

use super::common::{ask, check_group_id, drop_repeats};
use crate::api::Context;
use crate::api::common::{require_feature, take_denied};
use crate::broker::{Broker, Message};
use crate::coordinator::group::GroupCoordinator;
use crate::security::Target;
use crate::types::{ApiResult, Handle, Operation, Text};

/// Implements `Api` from the caller's `VERSIONS`, `DescribedGroup` and `topics_of`. A group shows only
/// to a client that may describe every one of those topics.
macro_rules! describe_api {
    ($request:ty, $message:expr, $feature:expr) => {
        const _: () = {
            use $crate::api::common::operations_if;
            use $crate::api::groups::describing::describe_each;
            use $crate::api::{Api, Context};
            use $crate::security::Target;
            use $crate::types::{ApiError, ErrorCode, Operation};

            fn refused(group_id: Text, refusal: ApiError) -> DescribedGroup {
                DescribedGroup {
                    error_code: refusal.code,
                    error_message: refusal.reason,
                    group_id,
                    ..Default::default()
                }
            }

            impl Api for $request {
                const VERSIONS: RangeInclusive<i16> = VERSIONS;

                async fn serve(
                    self,
                    broker: &impl $crate::broker::Broker,
                    context: &Context,
                ) -> Self::Response {
                    let (access, wants_operations) =
                        (&context.access, self.include_authorized_operations);
                    let show = |mut group: DescribedGroup| {
                        topics_of(&group).try_for_each(|it| {
                            access.require(Operation::Describe, Target::Topic(it))
                        })?;
                        group.authorized_operations =
                            operations_if(wants_operations, access, Target::Group(&group.group_id));
                        Ok(group)
                    };
                    let outcomes =
                        describe_each(self.group_ids, $message, $feature, broker, context).await;
                    let groups = (outcomes.into_iter())
                        .map(|(id, it)| it.and_then(show).unwrap_or_else(|it| refused(id, it)));
                    Self::Response {
                        throttle_time_ms: 0,
                        groups: groups.collect(),
                    }
                }

                fn refuse(&self, _: &Context, code: ErrorCode) -> Self::Response {
                    let groups = self
                        .group_ids
                        .iter()
                        .map(|id| refused(id.clone(), code.into()));
                    Self::Response {
                        throttle_time_ms: 0,
                        groups: groups.collect(),
                    }
                }
            }
        };
    };
}

pub(crate) use describe_api;

pub async fn describe_each<M: Message, G>(
    mut group_ids: Vec<Text>,
    message: fn(Text) -> M,
    feature: Option<&str>,
    broker: &impl Broker,
    context: &Context,
) -> Vec<(Text, ApiResult<G>)>
where
    GroupCoordinator: Handle<M, Output = G>,
{
    drop_repeats(&mut group_ids);
    let refused = take_denied(&mut group_ids, |id| {
        feature.map_or(Ok(()), |it| require_feature(broker, it))?;
        context
            .access
            .require(Operation::Describe, Target::Group(id))?;
        check_group_id(id)
    });
    let mut outcomes = Vec::from_iter(refused.into_iter().map(|(id, it)| (id, Err(it))));
    for id in group_ids {
        outcomes.push((id.clone(), ask(broker, message(id)).await));
    }
    outcomes
}
