//! The settings that one KIP-848 group can have in place of the broker's.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use super::Config;
use super::table::{Setting, settings};
use super::value::{Problem, Value};
use crate::types::Text;

settings! {
    /// The settings in effect for one group.
    pub struct GroupConfig {}

    "consumer.session.timeout.ms" session_timeout_ms: i32 = 45_000, in 1.., from ["group.consumer.session.timeout.ms"], "A member is removed after this long without a heartbeat.";
    "consumer.heartbeat.interval.ms" heartbeat_interval_ms: i32 = 5000, in 1.., from ["group.consumer.heartbeat.interval.ms"], "How often a member is told to send a heartbeat.";
}

impl GroupConfig {
    /// Skips what it cannot read: Kafka also stores settings for other kinds of group.
    pub fn new(config: &Config, overrides: &BTreeMap<Text, Text>) -> Self {
        let mut group = Self {
            session_timeout_ms: config.group_consumer_session_timeout_ms,
            heartbeat_interval_ms: config.group_consumer_heartbeat_interval_ms,
        };
        for (key, value) in overrides {
            let _ = group.set_field(key, value);
        }
        group
    }

    /// Whether the broker lets a group have this value.
    pub fn check(config: &Config, key: &str, text: &str) -> Result<(), Problem> {
        let unknown = || Problem::Other("groups have no such setting".into());
        let allowed = allowed_ms(config, key).ok_or_else(unknown)?;
        if !allowed.contains(&i32::parse(text.trim())?) {
            let (min, max) = allowed.into_inner();
            return Err(Problem::Other(format!("this broker allows {min} to {max}")));
        }
        Ok(())
    }
}

fn allowed_ms(config: &Config, key: &str) -> Option<RangeInclusive<i32>> {
    match key {
        "consumer.session.timeout.ms" => Some(
            config.group_consumer_min_session_timeout_ms
                ..=config.group_consumer_max_session_timeout_ms,
        ),
        "consumer.heartbeat.interval.ms" => Some(
            config.group_consumer_min_heartbeat_interval_ms
                ..=config.group_consumer_max_heartbeat_interval_ms,
        ),
        _ => None,
    }
}
