//! What the admin APIs have in common.

use std::collections::BTreeSet;

use crate::api::Context;
use crate::broker::{Broker, Message, change_metadata};
use crate::controller::Controller;
use crate::metadata::Resource;
use crate::security::Target;
use crate::types::{ApiError, ApiResult, ErrorCode, Handle};

/// What guards the settings of a resource.
pub fn settings_target(kind: i8, name: &str) -> Target<'_> {
    match kind {
        Resource::TOPIC => Target::Topic(name),
        Resource::GROUP => Target::Group(name),
        _ => Target::Cluster,
    }
}

/// Removes every item whose key occurs more than once, and returns those keys.
pub fn take_repeated<T, K: Ord>(items: &mut Vec<T>, key: impl Fn(&T) -> K) -> BTreeSet<K> {
    let mut seen = BTreeSet::new();
    let keys = items.iter().filter(|item| !seen.insert(key(item)));
    let repeated: BTreeSet<K> = keys.map(&key).collect();
    items.retain(|item| !repeated.contains(&key(item)));
    repeated
}

/// Asks the controller about `count` items. If it refuses the whole message, that is the outcome
/// of each.
pub async fn ask_for_each<M: Message, T: Clone>(
    broker: &impl Broker,
    count: usize,
    message: M,
) -> Vec<ApiResult<T>>
where
    Controller: Handle<M, Output = Vec<ApiResult<T>>>,
{
    let answer = change_metadata(broker, message).await;
    answer.unwrap_or_else(|refusal| vec![Err(refusal); count])
}

/// With no authorizer the ACL APIs get SECURITY_DISABLED, which admin consoles take to mean that
/// all is allowed.
pub fn acl_refusal(context: &Context, code: ErrorCode) -> ApiError {
    match code {
        ErrorCode::SECURITY_DISABLED => code.because("No Authorizer is configured."),
        _ => context.refusal(code),
    }
}
