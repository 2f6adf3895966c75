//! Settings as admin clients see them: each with its value, its source and the values that it hides.

use std::collections::BTreeSet;

use crate::config::{Config, GroupConfig, KafkaSetting, Kind, TopicConfig, list_items};
use crate::metadata::{MetadataImage, Resource, Settings, Topic};
use crate::protocol::messages::describe_configs::{
    DescribeConfigsResourceResult as Described, DescribeConfigsSynonym as Synonym,
};
use crate::types::Text;

/// Where a value comes from, strongest first.
mod source {
    pub const TOPIC: i8 = 1;
    pub const GROUP: i8 = 8;
    pub const THIS_BROKER: i8 = 2;
    pub const EVERY_BROKER: i8 = 3;
    pub const FILE: i8 = 4;
    pub const DEFAULT: i8 = 5;
}

pub struct Describer<'a> {
    config: &'a Config,
    image: &'a MetadataImage,
    defaults: Config,
}

impl<'a> Describer<'a> {
    pub fn new(config: &'a Config, image: &'a MetadataImage) -> Self {
        let defaults = Config::default();
        Self {
            config,
            image,
            defaults,
        }
    }

    /// In order of name.
    pub fn topic(&self, topic: &Topic) -> Vec<Described> {
        let mut described = Vec::new();
        for setting in TopicConfig::SETTINGS {
            // Only the internal setting can lack a value, and Kafka shows it only where it is set.
            let Some(mut value) = topic.config.get(setting.key) else {
                continue;
            };
            let own = topic.overrides.get(setting.key);
            // Tools compare a list with the one that they sent, so it keeps its order.
            if let (Some(list), Kind::List) = (own, setting.kind) {
                value = list_items(list).collect::<Vec<_>>().join(",");
            }
            let inherited = setting.synonyms.first().map(|key| self.layers(key));
            let inherited = inherited.unwrap_or_default();
            // In `config`, `internal.segment.bytes` has taken its place.
            if setting.key == "segment.bytes"
                && let Some(given) = own.or(inherited.first().and_then(|it| it.value.as_ref()))
            {
                value = given.trim().into();
            }
            let own = own.map(|_| synonym(setting.key, &value, source::TOPIC));
            let synonyms = own.into_iter().chain(inherited).collect();
            described.push(Described {
                value: Some(value.into()),
                ..entry(setting.key, Some((setting.kind, setting.about)), synonyms)
            });
        }
        described.sort_by(|a, b| a.name.cmp(&b.name));
        described
    }

    /// Of any group, whether or not it exists.
    pub fn group(&self, group_id: &Text) -> Vec<Described> {
        let group = Resource::new(Resource::GROUP, group_id.clone());
        let overrides = self.image.settings(&group);
        let in_effect = GroupConfig::new(self.config, overrides);
        let mut described = Vec::new();
        for setting in GroupConfig::SETTINGS {
            let value = in_effect.get(setting.key).unwrap_or_default();
            let own = overrides.get(setting.key);
            let own = own.map(|_| synonym(setting.key, &value, source::GROUP));
            let inherited = setting.synonyms.iter().flat_map(|key| self.layers(key));
            let synonyms = own.into_iter().chain(inherited).collect();
            let known = Some((setting.kind, setting.about));
            described.push(entry(setting.key, known, synonyms));
        }
        described
    }

    /// Klamm's settings and Kafka's, which tools read, in order of name.
    pub fn broker(&self) -> Vec<Described> {
        let own = Config::SETTINGS.iter().map(|setting| setting.key);
        let for_topics = TopicConfig::SETTINGS
            .iter()
            .flat_map(|setting| setting.synonyms);
        let stored = self
            .image
            .broker_settings()
            .into_iter()
            .flat_map(Settings::keys);
        let foreign = KafkaSetting::ALL.iter().filter(|it| !it.is_internal);
        let keys: BTreeSet<&str> = own
            .chain(for_topics.copied())
            .chain(foreign.map(|setting| setting.key))
            .chain(self.config.also_given.keys().map(String::as_str))
            .chain(stored.map(|key| &**key))
            .collect();
        let describe = |key| {
            let mut described = broker_entry(key, self.layers(key));
            let is_as_started = described.read_only || described.config_source >= source::FILE;
            let in_effect = self
                .config
                .get(if key == "broker.id" { "node.id" } else { key });
            if let Some(value) = in_effect.filter(|_| is_as_started) {
                described.value = Some(value.into());
            }
            described
        };
        keys.into_iter().map(describe).collect()
    }

    /// What admin requests have set for every broker.
    pub fn every_broker(&self) -> Vec<Described> {
        let [_, settings] = self.image.broker_settings();
        let describe = |(key, value): (&Text, &Text)| {
            broker_entry(key, vec![synonym(key, value, source::EVERY_BROKER)])
        };
        settings.iter().map(describe).collect()
    }

    /// The values that a broker setting has been given, strongest first.
    fn layers(&self, key: &str) -> Vec<Synonym> {
        let stored = match Config::is_read_only(key) {
            true => self.config.dynamic.each_ref(),
            false => self.image.broker_settings(),
        };
        let [this, every] = stored.map(|settings| settings.get(key));
        let given = self.config.given.get(key);
        let given = given.or(self.config.also_given.get(key));
        let default = self
            .defaults
            .get(key)
            .or_else(|| TopicConfig::synonym_default(key))
            .or_else(|| Some(KafkaSetting::find(key)?.default?.into()));
        let layers = [
            (this.map(|value| &**value), source::THIS_BROKER),
            (every.map(|value| &**value), source::EVERY_BROKER),
            (given.map(String::as_str), source::FILE),
            (default.as_deref(), source::DEFAULT),
        ];
        let layer = |(value, source): (Option<&str>, i8)| Some(synonym(key, value?, source));
        layers.into_iter().filter_map(layer).collect()
    }
}

fn synonym(name: &str, value: &str, source: i8) -> Synonym {
    Synonym {
        name: name.into(),
        value: Some(value.into()),
        source,
    }
}

fn broker_entry(key: &str, synonyms: Vec<Synonym>) -> Described {
    let setting = Config::setting(key).or(TopicConfig::setting_with_synonym(key));
    let about = match key {
        "broker.id" | "log.dir" => "An older name, of `node.id` or `log.dirs`.",
        _ if key.starts_with("listener.name.") => "One listener's own value.",
        _ => setting.map_or("No effect on Klamm.", |setting| setting.about),
    };
    let known = Config::kind_of(key).map(|kind| (kind, about));
    Described {
        read_only: Config::is_read_only(key),
        ..entry(key, known, synonyms)
    }
}

/// As in Kafka, the value of a key that is not `known` is hidden, in case it is a secret.
fn entry(key: &str, known: Option<(Kind, &str)>, mut synonyms: Vec<Synonym>) -> Described {
    let is_sensitive = known.is_none_or(|(kind, _)| kind == Kind::Password);
    if is_sensitive {
        synonyms.iter_mut().for_each(|synonym| synonym.value = None);
    }
    let strongest = synonyms.first();
    Described {
        name: key.into(),
        value: strongest.and_then(|synonym| synonym.value.clone()),
        read_only: false,
        config_source: strongest.map_or(source::DEFAULT, |synonym| synonym.source),
        is_sensitive,
        config_type: known.map_or(0, |(kind, _)| kind as i8),
        documentation: known.map(|(_, about)| about.into()),
        synonyms,
    }
}
