//! What the admin APIs have in common.

use std::collections::BTreeSet;

use super::{Broker, Message};
use crate::controller::Controller;
use crate::types::{ErrorCode, Handle, Outcome, Text};

/// With no authorizer everyone may do everything. Each bit is one of Kafka's ACL operations.
pub const TOPIC_OPERATIONS: i32 = 0b1101_1111_1000;
pub const CLUSTER_OPERATIONS: i32 = 0b1_1111_1010_0000;

/// `operations` if the client asked for them, or else Kafka's value for "left out".
pub fn operations_if(asked: bool, operations: i32) -> i32 {
    if asked { operations } else { i32::MIN }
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
    let answer = broker.ask_controller(message).await;
    answer.unwrap_or_else(|refusal| vec![Err(refusal); count])
}
