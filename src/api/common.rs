//! What handlers in several folders need in order to apply ACLs.

use crate::security::{Access, Target};
use crate::types::{ApiError, ApiResult, Operation};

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
    require: impl Fn(&T) -> ApiResult<()>,
) -> Vec<(T, ApiError)> {
    let mut denied = Vec::new();
    for item in std::mem::take(items) {
        match require(&item) {
            Ok(()) => items.push(item),
            Err(denial) => denied.push((item, denial)),
        }
    }
    denied
}
