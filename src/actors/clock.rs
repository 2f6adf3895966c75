//! The time that the actors give to their machines.

use std::time::SystemTime;

use crate::types::Timestamp;

pub fn system_time() -> Timestamp {
    let since_epoch = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
    Timestamp(since_epoch.as_millis() as i64)
}
