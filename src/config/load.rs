//! From the entries of all sources to a checked `Config`.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::environment::Variables;
use super::error::ConfigError;
use super::kafka_settings::KafkaSetting;
use super::providers::Providers;
use super::sources::{Entries, Sources};
use super::value::{Kind, Secret};
use super::warnings::{self, describe_unknown, is_known};
use super::{Config, TopicConfig, contradictions, images, listeners, security};

impl Config {
    /// Also returns warnings, one line each.
    pub fn load(sources: &Sources) -> Result<(Self, Vec<String>), ConfigError> {
        let (mut config, mut warnings) = build(Entries::read(sources)?)?;
        if config.entries.is_built_in("klamm.http.listener") {
            warnings.extend(yield_http_port(&mut config));
        }
        Ok((config, warnings))
    }

    /// Whether the value is that of the built-in file, and not one that a user gave.
    pub fn is_built_in(&self, key: &str) -> bool {
        self.entries.is_built_in(key)
    }

    /// The built-in settings under each layer in turn. Unlike in a file, an unknown key is an error.
    pub fn from_layers(layers: &[&[(&str, &str)]]) -> Result<Self, ConfigError> {
        let mut entries = Entries::read(&Sources::default())?;
        entries.provided_variables = Variables(std::env::vars_os().collect());
        build_strictly(entries, layers)
    }

    /// The same over Kafka's defaults.
    #[cfg(any(test, fuzzing))]
    pub fn from_pairs(pairs: &[(&str, &str)]) -> Result<Self, ConfigError> {
        build_strictly(Entries::default(), &[pairs])
    }
}

fn build_strictly(mut entries: Entries, layers: &[&[(&str, &str)]]) -> Result<Config, ConfigError> {
    layers
        .iter()
        .for_each(|pairs| entries.extend_with_pairs(pairs));
    let (config, _) = build(entries)?;
    match config.entries.by_key.keys().find(|key| !is_known(key)) {
        Some(key) => Err(ConfigError(format!(
            "there is no setting {}",
            describe_unknown(key)
        ))),
        None => Ok(config),
    }
}

/// Also returns warnings.
pub(super) fn build(as_written: Entries) -> Result<(Config, Vec<String>), ConfigError> {
    let entries = &completed(as_written.clone())?;
    let mut config = Config::default();
    read_values(&mut config, entries)?;
    config.topic_defaults = Arc::new(topic_defaults(entries, &mut config.given)?);
    check_roles(&config, entries)?;
    listeners::resolve(&mut config).map_err(|invalid| entries.locate(invalid))?;
    if let Some(host) = entries.given("host.name") {
        let checked = listeners::check_host_name(&config.listeners, &host.value);
        checked.map_err(|invalid| entries.locate(invalid))?;
    }
    let mut warnings = warnings::warnings(&config, entries);
    warnings.extend(security::resolve(&mut config, entries)?);
    resolve_directories(&mut config).map_err(|cure| entries.error("log.dirs", cure))?;
    check_heartbeat(&config, entries)?;
    if let Some(id) = &config.cluster_id
        && !(id.chars()).all(|it| it.is_ascii_alphanumeric() || "-_.+/=".contains(it))
    {
        let cure = "use letters, digits, - and _, as `kafka-storage.sh random-uuid` does";
        return Err(entries.error("klamm.cluster.id", cure));
    }
    if config.queued_max_request_bytes <= 0 {
        config.queued_max_request_bytes = Config::default().queued_max_request_bytes;
    }
    config.contradiction = contradictions::find(&config, entries);
    config.entries = Arc::new(as_written);
    Ok((config, warnings))
}

/// With placeholders filled in, and with the entries that others stand for.
fn completed(mut entries: Entries) -> Result<Entries, ConfigError> {
    Providers::new(&entries)?.fill(&mut entries, warnings::is_read)?;
    warnings::refuse_misspelled(&entries)?;
    entries.derive_node_id()?;
    entries.derive_listeners();
    images::add_defaults(&mut entries.by_key);
    Ok(entries)
}

fn read_values(config: &mut Config, entries: &Entries) -> Result<(), ConfigError> {
    for (key, entry) in &entries.by_key {
        let setting = Config::setting(key);
        let value = setting.map_or(entry.value.clone(), |it| it.respell(&entry.value));
        let result = match KafkaSetting::find(key) {
            Some(foreign) => foreign.check(&value),
            None => config.set(key, &value),
        };
        result.map_err(|problem| entry.error(&problem.cure()))?;
        let shown = match Config::kind_of(key) {
            None => continue,
            Some(Kind::Password) => Secret::HIDDEN.into(),
            Some(_) => value,
        };
        if entry.key != *key {
            config.also_given.insert(entry.key.clone(), shown.clone());
        }
        match setting {
            Some(_) => config.given.insert(key.clone(), shown),
            None => config.also_given.insert(key.clone(), shown),
        };
    }
    Ok(())
}

fn check_roles(config: &Config, entries: &Entries) -> Result<(), ConfigError> {
    match config.process_roles.is_empty() {
        true => Err(entries.error("process.roles", "name broker, controller or both")),
        false => Ok(()),
    }
}

/// Members would otherwise be removed between two heartbeats.
fn check_heartbeat(config: &Config, entries: &Entries) -> Result<(), ConfigError> {
    const INTERVAL: &str = "group.consumer.heartbeat.interval.ms";
    const TIMEOUT: &str = "group.consumer.session.timeout.ms";
    let interval_ms = config.group_consumer_heartbeat_interval_ms;
    let timeout_ms = config.group_consumer_session_timeout_ms;
    let (key, cure) = match entries.by_key.contains_key(INTERVAL) {
        _ if interval_ms < timeout_ms => return Ok(()),
        true => (INTERVAL, format!("use less than {TIMEOUT} ({timeout_ms})")),
        false => (TIMEOUT, format!("use more than {INTERVAL} ({interval_ms})")),
    };
    Err(entries.error(key, &cure))
}

/// Many Compose files give a listener the port that the built-in file has for HTTP.
fn yield_http_port(config: &mut Config) -> Option<String> {
    let port = config.http_listener.as_ref()?.rsplit(':').next()?.parse();
    let taker = (config.listeners.iter()).find(|it| port == Ok(it.port))?;
    config.http_listener = None;
    config.given.remove("klamm.http.listener");
    Some(format!(
        "the web page is off, because the listener {} has its port; set klamm.http.listener",
        taker.name
    ))
}

fn topic_defaults(
    entries: &Entries,
    given: &mut BTreeMap<String, String>,
) -> Result<TopicConfig, ConfigError> {
    let mut defaults = TopicConfig::default();
    for setting in TopicConfig::SETTINGS {
        for &synonym in setting.synonyms.iter().rev() {
            if let Some(entry) = entries.by_key.get(synonym) {
                let value = setting.respell(&entry.value);
                let result = defaults.set_by_synonym(synonym, &value);
                result.map_err(|problem| entry.error(&problem.cure()))?;
                given.insert(synonym.into(), value);
            }
        }
    }
    if defaults.min_compaction_lag_ms > defaults.max_compaction_lag_ms {
        let cure = "use no more than log.cleaner.max.compaction.lag.ms";
        return Err(entries.error("log.cleaner.min.compaction.lag.ms", cure));
    }
    Ok(defaults)
}

fn resolve_directories(config: &mut Config) -> Result<(), &'static str> {
    let dirs = &config.log_dirs;
    let first = dirs.first().ok_or("name at least one directory")?;
    if (1..dirs.len()).any(|index| dirs[..index].contains(&dirs[index])) {
        return Err("name each directory once");
    }
    if config.metadata_log_dir.as_os_str().is_empty() {
        config.metadata_log_dir = first.clone();
    }
    Ok(())
}
