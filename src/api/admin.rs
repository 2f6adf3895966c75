//! What the admin APIs have in common.

use std::collections::BTreeSet;

use crate::broker::{Broker, Message, change_metadata};
use crate::controller::Controller;
use crate::metadata::Resource;
use crate::security::{Access, Target};
use crate::types::{ErrorCode, Handle, Operation, Outcome, Refusal, Text};

/// What the client may do to `target` if it asked, or else Kafka's value for "left out".
pub fn operations_if(asked: bool, access: &Access, target: Target<'_>) -> i32 {
    match target {
        _ if !asked => i32::MIN,
        Target::Cluster if !access.allows(Operation::Describe, target) => 0,
        _ => access.operations(target),
    }
}

/// Removes the items that `require` refuses, and returns them with its refusals.
pub fn take_denied<T>(
    items: &mut Vec<T>,
    require: impl Fn(&T) -> Outcome<()>,
) -> Vec<(T, Refusal)> {
    let mut denied = Vec::new();
    for item in std::mem::take(items) {
        match require(&item) {
            Ok(()) => items.push(item),
            Err(denial) => denied.push((item, denial)),
        }
    }
    denied
}

/// What guards the settings of a resource.
pub fn settings_target(kind: i8, name: &str) -> Target<'_> {
    match kind {
        Resource::TOPIC => Target::Topic(name),
        Resource::GROUP => Target::Group(name),
        _ => Target::Cluster,
    }
}

/// The `error_code` and `error_message` of a reply.
pub fn error_fields<T>(outcome: &Outcome<T>) -> (ErrorCode, Option<Text>) {
    match outcome {
        Ok(_) => (ErrorCode::NONE, None),
        Err(refusal) => (refusal.code, refusal.reason.clone()),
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

/// An error if a new partition would find the disk full.
pub fn disk_room(broker: &impl Broker) -> Outcome<()> {
    let room = broker.environment().store.check_room();
    room.map_err(|full| (&full).into())
}

/// Asks the controller about `count` items. If it refuses the whole message, that is the outcome
/// of each.
pub async fn ask_for_each<M: Message, T: Clone>(
    broker: &impl Broker,
    count: usize,
    message: M,
) -> Vec<Outcome<T>>
where
    Controller: Handle<M, Output = Vec<Outcome<T>>>,
{
    let answer = change_metadata(broker, message).await;
    answer.unwrap_or_else(|refusal| vec![Err(refusal); count])
}
