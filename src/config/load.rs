//! From a file, the environment and overrides to a checked `Config`.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::Path;
use std::sync::Arc;

use super::value::{Kind, Secret, list_items};
use super::{
    ADVERTISED_LISTENERS, Config, TopicConfig, environment, foreign, listeners, properties,
};

const BUILT_IN: &[u8] = include_bytes!("../../config/server.properties");
/// How the place of an entry starts.
const BUILT_IN_NAME: &str = "the built-in config/server.properties";
const VARIABLE: &str = "the variable";

/// Older names, each beside the name that wins over it.
const ALIASES: [(&str, &str); 2] = [("broker.id", "node.id"), ("log.dir", "log.dirs")];

/// One line that names the setting, where it was given, its value and the cure.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct ConfigError(String);

/// Where settings come from, weakest first.
#[derive(Default)]
pub struct Sources<'a> {
    /// `None` for the built-in file.
    pub file: Option<&'a Path>,
    /// Any variables; those that are not settings are passed over.
    pub variables: &'a [(OsString, OsString)],
    /// Each `key=value`.
    pub overrides: &'a [String],
}

/// A setting as it was written.
struct Entry {
    key: String,
    value: String,
    place: String,
}

impl Entry {
    fn error(&self, cure: &str) -> ConfigError {
        let Self { key, value, place } = self;
        let shown = match Config::setting(key).is_some_and(|it| it.kind == Kind::Password) {
            true => "this value".into(),
            false => format!("{value:?}"),
        };
        ConfigError(format!("{place}: {key} cannot be {shown}: {cure}"))
    }
}

/// The entries that count, by the name that the tables use.
#[derive(Default)]
struct Entries(BTreeMap<String, Entry>);

impl Entries {
    /// Lays one source over those before it.
    fn extend(&mut self, source: impl IntoIterator<Item = Entry>) {
        let mut layer: BTreeMap<_, _> = source.into_iter().map(|e| (e.key.clone(), e)).collect();
        for (alias, key) in ALIASES {
            if let Some(entry) = layer.remove(alias) {
                layer.entry(key.into()).or_insert(entry);
            }
        }
        self.0.append(&mut layer);
    }

    fn is_built_in(&self, key: &str) -> bool {
        (self.0.get(key)).is_some_and(|entry| entry.place.starts_with(BUILT_IN_NAME))
    }

    /// As in the container image, a variable's advertised listeners stand in for missing ones.
    fn derive_listeners(&mut self) {
        let is_missing = !self.0.contains_key("listeners") || self.is_built_in("listeners");
        let advertised = self.0.get(ADVERTISED_LISTENERS);
        let advertised = advertised.filter(|it| it.place.starts_with(VARIABLE));
        if let Some(entry) = advertised.filter(|it| is_missing && !it.value.is_empty()) {
            self.extend([Entry {
                key: "listeners".into(),
                value: environment::listeners_for(&entry.value),
                place: entry.place.clone(),
            }]);
        }
    }

    fn error(&self, key: &str, cure: &str) -> ConfigError {
        match self.0.get(key) {
            Some(entry) => entry.error(cure),
            None => ConfigError(format!("{key}: {cure}")),
        }
    }
}

impl Config {
    /// Also returns warnings, one line each.
    pub fn load(sources: &Sources) -> Result<(Self, Vec<String>), ConfigError> {
        let mut entries = Entries::default();
        entries.extend(match sources.file {
            None => file_entries(BUILT_IN_NAME, BUILT_IN)?,
            Some(path) => {
                let name = path.display().to_string();
                let bytes = std::fs::read(path).map_err(|error| {
                    ConfigError(format!("cannot read the settings file {name:?}: {error}"))
                })?;
                file_entries(&name, &bytes)?
            }
        });
        let variables = sources.variables.iter().filter_map(variable_entry);
        entries.extend(variables.collect::<Result<Vec<_>, _>>()?);
        let overrides = sources.overrides.iter().map(|text| override_entry(text));
        entries.extend(overrides.collect::<Result<Vec<_>, _>>()?);
        entries.derive_listeners();
        let (mut config, mut warnings) = (build(&entries)?, warnings(&entries));
        if entries.is_built_in("klamm.http.listener") {
            warnings.extend(yield_http_port(&mut config));
        }
        Ok((config, warnings))
    }

    /// The built-in settings under each layer in turn. Unlike in a file, an unknown key is an error.
    pub fn from_layers(layers: &[&[(&str, &str)]]) -> Result<Self, ConfigError> {
        let mut entries = Entries::default();
        entries.extend(file_entries(BUILT_IN_NAME, BUILT_IN)?);
        build_strictly(entries, layers)
    }

    /// The same over Kafka's defaults.
    #[cfg(any(test, fuzzing))]
    pub fn from_pairs(pairs: &[(&str, &str)]) -> Result<Self, ConfigError> {
        build_strictly(Entries::default(), &[pairs])
    }
}

fn build_strictly(mut entries: Entries, layers: &[&[(&str, &str)]]) -> Result<Config, ConfigError> {
    for pairs in layers {
        entries.extend(pairs.iter().map(|&(key, value)| Entry {
            key: key.into(),
            value: value.into(),
            place: "settings".into(),
        }));
    }
    let config = build(&entries)?;
    match entries.0.keys().find(|key| !is_known(key)) {
        Some(key) => Err(ConfigError(format!(
            "there is no setting {}",
            describe_unknown(key)
        ))),
        None => Ok(config),
    }
}

fn file_entries(name: &str, bytes: &[u8]) -> Result<Vec<Entry>, ConfigError> {
    let parsed = properties::parse(bytes).map_err(|e| ConfigError(format!("{name} {e}")))?;
    let entry = |property: properties::Property| Entry {
        key: property.key,
        value: property.value,
        place: format!("{name} line {}", property.line),
    };
    Ok(parsed.into_iter().map(entry).collect())
}

fn variable_entry((name, value): &(OsString, OsString)) -> Option<Result<Entry, ConfigError>> {
    let key = environment::key_of(name.to_str()?, &value.to_string_lossy())?;
    let place = format!("{VARIABLE} {}", name.to_str()?.escape_debug());
    Some(match value.to_str() {
        Some(value) => Ok(Entry {
            key,
            value: value.trim().into(),
            place,
        }),
        None => Err(ConfigError(format!("{place}: write its value in UTF-8"))),
    })
}

fn override_entry(text: &str) -> Result<Entry, ConfigError> {
    let (key, value) = text
        .split_once('=')
        .ok_or_else(|| ConfigError(format!("--override {text:?}: write it as key=value")))?;
    Ok(Entry {
        key: key.trim().into(),
        value: value.trim().into(),
        place: "--override".into(),
    })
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
        } else if foreign::asks_for_security(key, &entry.value) {
            // The value may be a password, so it is not shown.
            return Err(ConfigError(format!(
                "{}: {key:?} is a security setting that Klamm does not support; \
                 remove it to run without that protection",
                entry.place
            )));
        }
    }
    config.topic_defaults = Arc::new(topic_defaults(entries, &mut config.given)?);
    listeners::resolve(&mut config).map_err(|(key, cure)| entries.error(key, &cure))?;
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
}

fn warnings(entries: &Entries) -> Vec<String> {
    let mut warnings = Vec::new();
    if entries.0.is_empty() {
        let warning = "the settings file is empty, so Kafka's defaults apply: port 9092 on every \
                       interface, and data in /tmp/kafka-logs";
        warnings.push(warning.into());
    }
    let unknown = entries.0.iter().filter(|(key, _)| !is_known(key));
    let describe = |(_, entry): (_, &Entry)| match entry.place.starts_with(VARIABLE) {
        true => format!("{} from {}", describe_unknown(&entry.key), entry.place),
        false => describe_unknown(&entry.key),
    };
    let unknown: Vec<String> = unknown.map(describe).collect();
    if !unknown.is_empty() {
        let keys = unknown.join(", ");
        warnings.push(format!(
            "ignoring settings that Klamm does not have: {keys}"
        ));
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
