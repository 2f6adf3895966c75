//! From the entries of all sources to a checked `Config`.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::sources::{ConfigError, Entries, Entry, Sources};
use super::value::{Kind, Secret, list_items};
use super::{Config, TopicConfig, foreign, listeners, security};

impl Config {
    /// Also returns warnings, one line each.
    pub fn load(sources: &Sources) -> Result<(Self, Vec<String>), ConfigError> {
        let entries = Entries::read(sources)?;
        let (mut config, mut warnings) = (build(&entries)?, warnings(&entries));
        if entries.is_built_in("klamm.http.listener") {
            warnings.extend(yield_http_port(&mut config));
        }
        Ok((config, warnings))
    }

    /// The built-in settings under each layer in turn. Unlike in a file, an unknown key is an error.
    pub fn from_layers(layers: &[&[(&str, &str)]]) -> Result<Self, ConfigError> {
        build_strictly(Entries::read(&Sources::default())?, layers)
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
    let config = build(&entries)?;
    match entries.0.keys().find(|key| !is_known(key)) {
        Some(key) => Err(ConfigError(format!(
            "there is no setting {}",
            describe_unknown(key)
        ))),
        None => Ok(config),
    }
}

fn build(entries: &Entries) -> Result<Config, ConfigError> {
    let mut config = Config::default();
    for (key, entry) in &entries.0 {
        if let Some(setting) = Config::setting(key) {
            let value = setting.respell(&entry.value);
            let result = config.set(key, &value);
            result.map_err(|problem| entry.error(&problem.cure()))?;
            let is_secret = setting.kind == Kind::Password;
            let shown = if is_secret {
                Secret::HIDDEN.into()
            } else {
                value
            };
            config.given.insert(key.clone(), shown);
        }
    }
    config.topic_defaults = Arc::new(topic_defaults(entries, &mut config.given)?);
    listeners::resolve(&mut config).map_err(|(key, cure)| entries.error(key, &cure))?;
    let values = entries.0.iter().map(|(key, entry)| (&**key, &*entry.value));
    security::resolve(&mut config, values).map_err(|(key, cure)| entries.error(&key, &cure))?;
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
    Ok(config)
}

/// Members would otherwise be removed between two heartbeats.
fn check_heartbeat(config: &Config, entries: &Entries) -> Result<(), ConfigError> {
    const INTERVAL: &str = "group.consumer.heartbeat.interval.ms";
    const TIMEOUT: &str = "group.consumer.session.timeout.ms";
    let interval_ms = config.group_consumer_heartbeat_interval_ms;
    let timeout_ms = config.group_consumer_session_timeout_ms;
    let (key, cure) = match entries.0.contains_key(INTERVAL) {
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
            if let Some(entry) = entries.0.get(synonym) {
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

fn is_known(key: &str) -> bool {
    Config::setting(key).is_some()
        || TopicConfig::setting_with_synonym(key).is_some()
        || foreign::is_meaningless(key)
        || foreign::is_security(key)
}

fn warnings(entries: &Entries) -> Vec<String> {
    let mut warnings = Vec::new();
    if entries.0.is_empty() {
        let warning = "the settings file is empty, so Kafka's defaults apply: port 9092 on every \
                       interface, and data in /tmp/kafka-logs";
        warnings.push(warning.into());
    }
    let unknown = entries.0.iter().filter(|(key, _)| !is_known(key));
    let describe =
        |(key, entry): (&String, &Entry)| format!("{} from {}", describe_unknown(key), entry.place);
    let unknown: Vec<String> = unknown.map(describe).collect();
    if !unknown.is_empty() {
        let keys = unknown.join(", ");
        warnings.push(format!(
            "ignoring settings that Klamm does not have: {keys}"
        ));
    }
    let has = |key| {
        entries
            .0
            .get(key)
            .is_some_and(|it| !it.value.trim().is_empty())
    };
    for key in ["super.users", "allow.everyone.if.no.acl.found"] {
        if has(key) && !has("authorizer.class.name") {
            warnings.push(format!(
                "{key} has no effect: without authorizer.class.name every client may do everything"
            ));
        }
    }
    let voters = entries.0.get("controller.quorum.voters");
    if voters.is_some_and(|entry| list_items(&entry.value).count() > 1) {
        let warning = "controller.quorum.voters names several nodes, but Klamm runs alone";
        warnings.push(warning.into());
    }
    warnings
}

/// The key, and the one that was probably meant.
fn describe_unknown(key: &str) -> String {
    let respelled = key.to_ascii_lowercase().replace(['_', '-'], ".");
    let synonym = TopicConfig::setting(key).and_then(|setting| setting.synonyms.first().copied());
    match synonym.or(is_known(&respelled).then_some(&respelled)) {
        Some(meant) => format!("{key:?} (did you mean {meant}?)"),
        None => format!("{key:?}"),
    }
}
