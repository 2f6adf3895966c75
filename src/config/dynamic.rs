//! Broker settings that admin requests have stored in the metadata log. Kafka changes many at run
//! time that Klamm reads only at start-up, so start-up lays those over the file's.

use std::collections::BTreeMap;

use super::entry::{Entry, Place};
use super::error::ConfigError;
use super::providers::{PROVIDERS, Providers};
use super::value::Kind;
use super::{ADVERTISED_LISTENERS, Config, TopicConfig, foreign, load};
use crate::types::Text;

/// Only admin requests set these two, in bytes per second.
pub const LEADER_RATE: &str = "leader.replication.throttled.rate";
pub const FOLLOWER_RATE: &str = "follower.replication.throttled.rate";
const IGNORED: &str = "klamm.ignored.dynamic.settings";

/// Klamm's settings that Kafka can change at run time, but for those of TLS and SASL.
const DYNAMIC: [&str; 10] = [
    "listener.security.protocol.map",
    "listeners",
    "log.cleaner.backoff.ms",
    "log.cleaner.dedupe.buffer.size",
    "max.connection.creation.rate",
    "max.connections",
    "max.connections.per.ip",
    "max.connections.per.ip.overrides",
    "producer.id.expiration.ms",
    "transaction.partition.verification.enable",
];

enum Effect {
    /// The metadata image applies it, also at run time.
    ByImage,
    AtStart,
    None,
}

impl Config {
    /// Whether Kafka changes this setting at run time, where Klamm takes it at its next start.
    pub fn is_dynamic_in_kafka(key: &str) -> bool {
        DYNAMIC.contains(&key)
    }

    /// These settings under those stored for this broker and for every broker. Also returns warnings.
    pub fn with_dynamic(
        &self,
        stored: [&BTreeMap<Text, Text>; 2],
    ) -> Result<(Self, Vec<String>), ConfigError> {
        let mut in_effect = stored[1].clone();
        in_effect.extend(stored[0].clone());
        let (mut applied, mut unused) = (Vec::new(), Vec::new());
        for (key, value) in &in_effect {
            match self.effect(key, value) {
                Effect::ByImage => {}
                Effect::AtStart => applied.push(Entry::new(key, value, Place::MetadataLog)),
                Effect::None => unused.push(format!("{key:?}")),
            }
        }
        let under = |applied: &[Entry]| {
            let mut entries = (*self.entries).clone();
            entries.extend(applied.iter().cloned());
            entries
        };
        // A provider that Klamm lacks matters only to a placeholder, which is then refused.
        if Providers::new(&under(&applied)).is_err() {
            let providers = applied.extract_if(.., |it| it.key.starts_with(PROVIDERS));
            unused.extend(providers.map(|it| format!("{:?}", it.key)));
        }
        let warnings = Vec::from_iter((!unused.is_empty()).then(|| {
            let keys = unused.join(", ");
            format!("ignoring broker settings that were changed at run time: {keys}")
        }));
        if applied.is_empty() {
            return Ok((self.clone(), warnings));
        }

        let mut entries = under(&applied);
        // The file's may advertise a listener that has since been removed.
        if applied.iter().any(|it| it.key == "listeners")
            && let Some(value) = in_effect.get(ADVERTISED_LISTENERS)
        {
            entries.extend([Entry::new(ADVERTISED_LISTENERS, value, Place::MetadataLog)]);
        }
        let keys = Vec::from_iter(applied.iter().map(|it| &*it.key));
        let (config, _) = load::build(entries).map_err(|error| {
            ConfigError(format!(
                "{error}. To start without a setting that was changed at run time ({}), list it in {IGNORED}",
                keys.join(", ").escape_debug()
            ))
        })?;
        let config = Self {
            dynamic: stored.map(|settings| {
                let mut settings = settings.clone();
                settings.retain(|key, _| keys.contains(&&**key));
                settings
            }),
            given: self.given.clone(),
            also_given: self.also_given.clone(),
            entries: self.entries.clone(),
            http_listener: self.http_listener.clone(),
            ..config
        };
        Ok((config, warnings))
    }

    fn effect(&self, key: &str, value: &str) -> Effect {
        if TopicConfig::setting_with_synonym(key).is_some() {
            let result = TopicConfig::default().set_by_synonym(key, value);
            return result.map_or(Effect::None, |()| Effect::ByImage);
        }
        if [ADVERTISED_LISTENERS, LEADER_RATE, FOLLOWER_RATE].contains(&key) {
            return Effect::ByImage;
        }
        let own = Self::unprefixed(key);
        let is_for_listener = own.starts_with("ssl.")
            || own.starts_with("sasl.")
            || own == "principal.builder.class"
            || key.starts_with("listener.name.") && foreign::is_security(key);
        let is_dynamic = DYNAMIC.contains(&key) || key.starts_with(PROVIDERS) || is_for_listener;
        // As in Kafka, a stored number that is not valid is skipped.
        let is_invalid = matches!(
            Self::kind_of(key),
            Some(Kind::Int | Kind::Long | Kind::Boolean)
        ) && !value.contains("${")
            && Self::default().set(own, value).is_err();
        let is_ignored = self.ignored_dynamic_settings.iter().any(|it| it == key);
        match is_dynamic && !is_invalid && !is_ignored && !foreign::is_meaningless(own) {
            true => Effect::AtStart,
            false => Effect::None,
        }
    }
}
