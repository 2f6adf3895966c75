//! A topic's settings, and the broker settings that give them their defaults.

use std::collections::BTreeMap;

use super::table::{Setting, settings};
use super::value::{Kind, Problem, Value, choice, list_items};
use crate::types::Text;

/// Java's largest array.
const MAX_ARRAY_BYTES: i32 = i32::MAX - 8;

settings! {
    /// The settings in effect for one topic.
    pub struct TopicConfig {}

    "cleanup.policy" cleanup_policy: CleanupPolicy = CleanupPolicy { delete: true, compact: false }, from ["log.cleanup.policy"], "`delete` applies retention and `compact` keeps each key's last record. Both, or neither, may be listed.";
    "retention.ms" retention_ms: i64 = 604_800_000, in -1.., from ["log.retention.ms", "log.retention.minutes", "log.retention.hours"], "A segment is deleted once its newest record is this old; -1 for never.";
    "retention.bytes" retention_bytes: i64 = -1, from ["log.retention.bytes"], "Old segments are deleted while a partition is larger; -1 for no limit.";
    "segment.bytes" segment_bytes: i32 = 1 << 30, in 1 << 20.., from ["log.segment.bytes"], "A segment rolls at this size.";
    "segment.ms" segment_ms: i64 = 604_800_000, in 1.., from ["log.roll.ms", "log.roll.hours"], "A segment rolls at this age.";
    "index.interval.bytes" index_interval_bytes: i32 = 4096, in 0.., from ["log.index.interval.bytes"], "Log bytes between index entries.";
    "max.message.bytes" max_message_bytes: i32 = 1_048_588, in 0.., from ["message.max.bytes"], "The largest batch, as stored.";
    "max.decompressed.message.bytes" max_decompressed_message_bytes: i32 = MAX_ARRAY_BYTES, in 1..=MAX_ARRAY_BYTES, from ["max.decompressed.message.bytes"], "The largest record in a compressed batch.";
    "compression.type" compression_type: CompressionType = CompressionType::Producer, from ["compression.type"], "The codec of stored batches; `producer` stores them as sent.";
    "compression.gzip.level" compression_gzip_level: i32 = -1, from ["compression.gzip.level"], "The level when `compression.type` makes the broker use gzip: 1 to 9, or -1 for the default.";
    "compression.lz4.level" compression_lz4_level: i32 = 9, in 1..=17, from ["compression.lz4.level"], "No effect: the lz4 encoder has one level.";
    "compression.zstd.level" compression_zstd_level: i32 = 3, in -131_072..=22, from ["compression.zstd.level"], "The level when `compression.type` makes the broker use zstd.";
    "message.timestamp.type" message_timestamp_type: TimestampType = TimestampType::CreateTime, from ["log.message.timestamp.type"], "Whether records keep the producer's time or get the broker's.";
    "message.timestamp.before.max.ms" message_timestamp_before_max_ms: i64 = i64::MAX, in 0.., from ["log.message.timestamp.before.max.ms"], "How far a record's time may lie in the past.";
    "message.timestamp.after.max.ms" message_timestamp_after_max_ms: i64 = 3_600_000, in 0.., from ["log.message.timestamp.after.max.ms"], "How far a record's time may lie in the future.";
    "delete.retention.ms" delete_retention_ms: i64 = 86_400_000, in 0.., from ["log.cleaner.delete.retention.ms"], "How long compaction keeps tombstones and spent markers.";
    "min.compaction.lag.ms" min_compaction_lag_ms: i64 = 0, in 0.., from ["log.cleaner.min.compaction.lag.ms"], "Younger records are not compacted.";
    "max.compaction.lag.ms" max_compaction_lag_ms: i64 = i64::MAX, in 1.., from ["log.cleaner.max.compaction.lag.ms"], "A log with older uncompacted records is compacted, whatever its dirty ratio.";
    "min.cleanable.dirty.ratio" min_cleanable_dirty_ratio: f64 = 0.5, in 0.0..=1.0, from ["log.cleaner.min.cleanable.ratio"], "The uncompacted share of a log at which it is compacted.";

    "min.insync.replicas" min_insync_replicas: i32 = 1, in 1.., from ["min.insync.replicas"], "With fewer replicas in sync, `acks=all` writes are refused and the high watermark stands still. It is capped at the number of replicas.";
    "flush.messages" flush_messages: i64 = i64::MAX, in 1.., from ["log.flush.interval.messages"], "With `klamm.durability=process`, a log is synced once this many records are not.";
    "flush.ms" flush_ms: i64 = i64::MAX, in 0.., from ["log.flush.interval.ms", "log.flush.scheduler.interval.ms"], "With `klamm.durability=process`, a record is synced after this long.";
    "segment.jitter.ms" segment_jitter_ms: i64 = 0, in 0.., from ["log.roll.jitter.ms", "log.roll.jitter.hours"], "No effect.";
    "segment.index.bytes" segment_index_bytes: i32 = 10 << 20, in 4.., from ["log.index.size.max.bytes"], "No effect.";
    "file.delete.delay.ms" file_delete_delay_ms: i64 = 60_000, in 0.., from ["log.segment.delete.delay.ms"], "No effect.";
    "preallocate" preallocate: bool = false, from ["log.preallocate"], "No effect.";
    "unclean.leader.election.enable" unclean_leader_election_enable: bool = false, from ["unclean.leader.election.enable"], "In a cluster, whether a replica that lacks committed records is elected when no other can be.";
    "leader.replication.throttled.replicas" leader_replication_throttled_replicas: ThrottledReplicas = ThrottledReplicas::default(), "The replicas, as `partition:broker` or `*`, that send to followers outside the ISR within `leader.replication.throttled.rate`.";
    "follower.replication.throttled.replicas" follower_replication_throttled_replicas: ThrottledReplicas = ThrottledReplicas::default(), "The replicas that fetch within `follower.replication.throttled.rate` while they are outside the ISR.";
    "remote.storage.enable" remote_storage_enable: bool = false, "Must stay false: there is no tiered storage.";
    "local.retention.ms" local_retention_ms: i64 = -2, in -2.., from ["log.local.retention.ms"], "No effect without tiered storage.";
    "local.retention.bytes" local_retention_bytes: i64 = -2, in -2.., from ["log.local.retention.bytes"], "No effect without tiered storage.";
    "remote.copy.lag.ms" remote_copy_lag_ms: i64 = 0, in -1.., from ["log.remote.copy.lag.ms"], "No effect without tiered storage.";
    "remote.copy.lag.bytes" remote_copy_lag_bytes: i64 = -1, in -1.., from ["log.remote.copy.lag.bytes"], "No effect without tiered storage.";
    "remote.log.copy.disable" remote_log_copy_disable: bool = false, "No effect without tiered storage.";
    "remote.log.delete.on.disable" remote_log_delete_on_disable: bool = false, "No effect without tiered storage.";
    "errors.deadletterqueue.group.enable" errors_deadletterqueue_group_enable: bool = false, "No effect: there are no dead-letter queues.";
    "internal.segment.bytes" internal_segment_bytes: Option<i32> = None, "For tests: `segment.bytes` without its lower limit.";
}

impl TopicConfig {
    /// Sets a topic setting. Nothing changes if the value is refused or the key is unknown.
    pub fn set(&mut self, key: &str, text: &str) -> Result<(), Problem> {
        if key == "compression.gzip.level" && !matches!(i32::parse(text.trim())?, -1 | 1..=9) {
            let cure = "use 1 to 9, or -1 for the default";
            return Err(Problem::Other(cure.into()));
        }
        self.set_field(key, text)
    }

    /// These settings under a topic's own. A stored override that this version cannot read is
    /// skipped, so that it does not keep the topic from opening.
    pub fn with_overrides(&self, overrides: &BTreeMap<Text, Text>) -> Self {
        let mut config = self.clone();
        for (key, value) in overrides {
            let _ = config.set(key, value);
        }
        if let Some(bytes) = config.internal_segment_bytes {
            config.segment_bytes = bytes;
        }
        config
    }

    /// The topic setting whose default the broker setting `key` gives.
    pub fn setting_with_synonym(key: &str) -> Option<&'static Setting> {
        let mut settings = Self::SETTINGS.iter();
        settings.find(|setting| setting.synonyms.contains(&key))
    }

    /// Sets a topic setting by a broker setting's name, and in that name's unit.
    pub fn set_by_synonym(&mut self, synonym: &str, text: &str) -> Result<(), Problem> {
        let Some(setting) = Self::setting_with_synonym(synonym) else {
            return Ok(());
        };
        match unit_ms(synonym) {
            None => self.set(setting.key, text),
            Some(unit_ms) => {
                let ms = (i64::from(i32::parse(text.trim())?) * unit_ms).max(-1);
                self.set(setting.key, &ms.to_string())
            }
        }
    }

    /// The default of a broker setting that stands for a topic setting. Of several names for one
    /// setting, only the weakest has a default.
    pub fn synonym_default(synonym: &str) -> Option<String> {
        let setting = Self::setting_with_synonym(synonym)?;
        let default = Self::default().get(setting.key);
        let default = default.filter(|_| setting.synonyms.last() == Some(&synonym))?;
        match unit_ms(synonym) {
            None => Some(default),
            Some(unit_ms) => Some((default.parse::<i64>().ok()? / unit_ms).to_string()),
        }
    }

    /// The type of a broker setting that stands for a topic setting.
    pub fn synonym_kind(synonym: &str) -> Option<Kind> {
        let setting = Self::setting_with_synonym(synonym)?;
        Some(unit_ms(synonym).map_or(setting.kind, |_| Kind::Int))
    }
}

/// The length of the unit of a broker setting that is not in milliseconds like its topic setting.
fn unit_ms(synonym: &str) -> Option<i64> {
    match synonym.rsplit('.').next() {
        Some("minutes") => Some(60_000),
        Some("hours") => Some(3_600_000),
        _ => None,
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct CleanupPolicy {
    pub delete: bool,
    pub compact: bool,
}

impl Value for CleanupPolicy {
    const KIND: Kind = Kind::List;
    const NAMES: &'static [&'static str] = &["compact", "delete"];

    fn parse(text: &str) -> Result<Self, Problem> {
        if list_items(text).any(|item| !Self::NAMES.contains(&item)) {
            return Err(Problem::NotOneOf(Self::NAMES));
        }
        if !text.is_empty() && text.split(',').any(|item| item.trim().is_empty()) {
            return Err(Problem::Other("remove the stray comma".into()));
        }
        let lists = |policy| list_items(text).any(|item| item == policy);
        Ok(Self {
            delete: lists("delete"),
            compact: lists("compact"),
        })
    }

    fn show(&self) -> Option<String> {
        let text = match (self.compact, self.delete) {
            (true, true) => "compact,delete",
            (true, false) => "compact",
            (false, true) => "delete",
            (false, false) => "",
        };
        Some(text.into())
    }
}

choice! {
    TimestampType {
        CreateTime = "CreateTime",
        LogAppendTime = "LogAppendTime",
    }
}

choice! {
    CompressionType {
        Uncompressed = "uncompressed",
        Zstd = "zstd",
        Lz4 = "lz4",
        Snappy = "snappy",
        Gzip = "gzip",
        Producer = "producer",
    }
}

/// `*`, or a list of `partition:broker`.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct ThrottledReplicas(Vec<String>);

impl ThrottledReplicas {
    pub fn contains(&self, partition: i32, node_id: i32) -> bool {
        let is_named = |item: &str| {
            let pair = item.split_once(':');
            pair.is_some_and(|it| (it.0.parse(), it.1.parse()) == (Ok(partition), Ok(node_id)))
        };
        self.0.iter().any(|it| it == "*" || is_named(it))
    }
}

impl Value for ThrottledReplicas {
    const KIND: Kind = Kind::List;

    fn parse(text: &str) -> Result<Self, Problem> {
        let is_number = |text: &str| text.parse::<u32>().is_ok();
        let is_pair = |item: &str| {
            let pair = item.split_once(':');
            pair.is_some_and(|(partition, broker)| is_number(partition) && is_number(broker))
        };
        if text == "*" || list_items(text).all(is_pair) {
            return Vec::parse(text).map(Self);
        }
        let cure = "use * or a list of partition:broker";
        Err(Problem::Other(cure.into()))
    }

    fn show(&self) -> Option<String> {
        self.0.show()
    }
}
