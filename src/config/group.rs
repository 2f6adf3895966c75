//! The settings that one group can have in place of the broker's.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use regex_lite::Regex;

use super::Config;
use super::table::{Setting, settings};
use super::value::{Kind, Problem, Value, choice};
use crate::types::Text;

settings! {
    /// The settings in effect for one group.
    pub struct GroupConfig {}

    "consumer.session.timeout.ms" session_timeout_ms: i32 = 45_000, in 1.., from ["group.consumer.session.timeout.ms"], "A member is removed after this long without a heartbeat.";
    "consumer.heartbeat.interval.ms" heartbeat_interval_ms: i32 = 5000, in 1.., from ["group.consumer.heartbeat.interval.ms"], "How often a member is told to send a heartbeat.";
    "share.session.timeout.ms" share_session_timeout_ms: i32 = 45_000, in 1.., from ["group.share.session.timeout.ms"], "A member is removed after this long without a heartbeat.";
    "share.heartbeat.interval.ms" share_heartbeat_interval_ms: i32 = 5000, in 1.., from ["group.share.heartbeat.interval.ms"], "How often a member is told to send a heartbeat.";
    "share.record.lock.duration.ms" record_lock_duration_ms: i32 = 30_000, in 1000.., from ["group.share.record.lock.duration.ms"], "How long a member holds a record that it has not acknowledged.";
    "share.delivery.count.limit" delivery_count_limit: i32 = 5, in 2.., from ["group.share.delivery.count.limit"], "A record that has been delivered this often is not delivered again.";
    "share.partition.max.record.locks" max_record_locks: i32 = 2000, in 100.., from ["group.share.partition.max.record.locks"], "How far the group may read past a partition's first unfinished record.";
    "share.auto.offset.reset" auto_offset_reset: OffsetReset = OffsetReset::Latest, "Where the group starts in a partition: `latest`, `earliest`, or `by_duration:PT1H` for an hour ago.";
    "share.isolation.level" isolation_level: ShareIsolation = ShareIsolation::ReadUncommitted, "With `read_committed`, records of open and aborted transactions are not delivered.";
    "share.renew.acknowledge.enable" renew_enable: bool = true, "Whether a member may renew its lock on a record.";
    "streams.session.timeout.ms" streams_session_timeout_ms: i32 = 45_000, in 1.., from ["group.streams.session.timeout.ms"], "A member is removed after this long without a heartbeat.";
    "streams.heartbeat.interval.ms" streams_heartbeat_interval_ms: i32 = 5000, in 1.., from ["group.streams.heartbeat.interval.ms"], "How often a member is told to send a heartbeat.";
    "streams.num.standby.replicas" num_standby_replicas: i32 = 0, in 0.., from ["group.streams.num.standby.replicas"], "The standby tasks for each task that has state.";
    "streams.initial.rebalance.delay.ms" initial_rebalance_delay_ms: i32 = 3000, in 0.., from ["group.streams.initial.rebalance.delay.ms"], "How long a new group waits for more members.";
}

impl GroupConfig {
    /// Skips what it cannot read: Kafka has more settings.
    pub fn new(config: &Config, overrides: &BTreeMap<Text, Text>) -> Self {
        let mut group = Self {
            session_timeout_ms: config.group_consumer_session_timeout_ms,
            heartbeat_interval_ms: config.group_consumer_heartbeat_interval_ms,
            share_session_timeout_ms: config.group_share_session_timeout_ms,
            share_heartbeat_interval_ms: config.group_share_heartbeat_interval_ms,
            record_lock_duration_ms: config.group_share_record_lock_duration_ms,
            delivery_count_limit: config.group_share_delivery_count_limit,
            max_record_locks: config.group_share_partition_max_record_locks,
            streams_session_timeout_ms: config.group_streams_session_timeout_ms,
            streams_heartbeat_interval_ms: config.group_streams_heartbeat_interval_ms,
            num_standby_replicas: config.group_streams_num_standby_replicas,
            initial_rebalance_delay_ms: config.group_streams_initial_rebalance_delay_ms,
            ..Self::default()
        };
        for (key, value) in overrides {
            let _ = group.set_field(key, value);
        }
        group
    }

    /// Whether the broker lets a group have this value.
    pub fn check(config: &Config, key: &str, text: &str) -> Result<(), Problem> {
        let unknown = || Problem::Other("groups have no such setting".into());
        let (kind, name) = (Self::setting(key).and(key.split_once('.'))).ok_or_else(unknown)?;
        let name = name.strip_prefix("num.").unwrap_or(name);
        let bound = |end| {
            config
                .get(&format!("group.{kind}.{end}.{name}"))?
                .parse()
                .ok()
        };
        if let Some(max) = bound("max")
            && let min = bound("min").unwrap_or(0)
            && !(min..=max).contains(&i32::parse(text.trim())?)
        {
            return Err(Problem::Other(format!("this broker allows {min} to {max}")));
        }
        Self::default().set_field(key, text)
    }

    /// The kind of group whose sessions would end between two heartbeats, if there is one.
    pub fn with_slow_heartbeats(&self) -> Option<&'static str> {
        let number = |kind: &str, name| self.get(&format!("{kind}.{name}.ms"))?.parse::<i32>().ok();
        let is_slow = |it: &&str| number(it, "heartbeat.interval") >= number(it, "session.timeout");
        ["consumer", "share", "streams"].into_iter().find(is_slow)
    }
}

choice! {
    ShareIsolation {
        ReadCommitted = "read_committed",
        ReadUncommitted = "read_uncommitted",
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum OffsetReset {
    Earliest,
    Latest,
    /// In milliseconds, and as it was written.
    ByDuration(i64, Text),
}

impl Value for OffsetReset {
    const KIND: Kind = Kind::String;

    fn parse(text: &str) -> Result<Self, Problem> {
        const UNITS_MS: [f64; 4] = [86_400_000.0, 3_600_000.0, 60_000.0, 1000.0];
        static DURATION: LazyLock<Regex> = LazyLock::new(|| {
            let iso_8601 = r"P(?:(\d+)D)?(?:T(?:(\d+)H)?(?:(\d+)M)?(?:(\d+(?:\.\d+)?)S)?)?";
            Regex::new(&format!("^by_duration:(?i:{iso_8601})$")).expect("it is valid")
        });
        let by_duration = || {
            let parts = DURATION.captures(text)?;
            let parts = parts.iter().skip(1).zip(UNITS_MS);
            let parts = parts.filter_map(|(it, ms)| Some(it?.as_str().parse::<f64>().ok()? * ms));
            Some(Self::ByDuration(
                parts.reduce(|a, b| a + b)? as i64,
                text.into(),
            ))
        };
        match text {
            "earliest" => Ok(Self::Earliest),
            "latest" => Ok(Self::Latest),
            _ => by_duration().ok_or_else(|| {
                Problem::Other("use earliest, latest, or a time as in by_duration:PT1H30M".into())
            }),
        }
    }

    fn show(&self) -> Option<String> {
        Some(match self {
            Self::Earliest => "earliest".into(),
            Self::Latest => "latest".into(),
            Self::ByDuration(_, text) => text.to_string(),
        })
    }
}
