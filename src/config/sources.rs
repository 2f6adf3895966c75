//! Gathers settings as text from a file, the environment and overrides, each with its place.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fmt;
use std::path::Path;

use super::entry::{Entry, Place};
use super::environment::{self, Variables};
use super::error::{ConfigError, InvalidSetting};
use super::{ADVERTISED_LISTENERS, Config, Kind, foreign, images, properties};

const BUILT_IN: &[u8] = include_bytes!("../../config/server.properties");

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

impl Entry {
    pub fn error(&self, cure: &str) -> ConfigError {
        let Self { key, place, .. } = self;
        let shown = match Config::setting(key) {
            Some(setting) if setting.kind == Kind::Password => "this value".into(),
            // Anyone's text, and perhaps a password.
            None if foreign::is_security(key) => {
                return ConfigError(format!("{place}: {key:?}: {cure}"));
            }
            _ => format!("{:?}", self.template.as_ref().unwrap_or(&self.value)),
        };
        let key = key.escape_debug();
        ConfigError(format!("{place}: {key} cannot be {shown}: {cure}"))
    }
}

#[derive(Clone, Default)]
pub struct Entries {
    /// The entries that count, by the name that the tables use.
    pub by_key: BTreeMap<String, Entry>,
    /// Those in which the images and Java would look for users and options.
    pub variables: Variables,
    /// Those that a placeholder may name.
    pub provided_variables: Variables,
}

/// Entries hold passwords.
impl fmt::Debug for Entries {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "<{} entries>", self.by_key.len())
    }
}

impl PartialEq for Entries {
    fn eq(&self, other: &Self) -> bool {
        fn pair(entry: &Entry) -> (&str, &str) {
            (&entry.key, &entry.value)
        }
        (self.by_key.values().map(pair)).eq(other.by_key.values().map(pair))
    }
}

impl Entries {
    pub fn read(sources: &Sources) -> Result<Self, ConfigError> {
        let provided_variables = Variables(sources.variables.iter().cloned().collect());
        let variables = images::read_files(provided_variables.clone())?;
        let mut entries = Self::default();
        entries.extend(file_entries(sources.file)?);
        entries.extend(variable_entries(&variables)?);
        entries.extend(images::entries(&variables)?);
        let overrides = sources.overrides.iter().map(|text| override_entry(text));
        entries.extend(overrides.collect::<Result<Vec<_>, _>>()?);
        Ok(Self {
            variables,
            provided_variables,
            ..entries
        })
    }

    pub fn extend_with_pairs(&mut self, pairs: &[(&str, &str)]) {
        let entry = |&(key, value): &(_, _)| Entry::new(key, value, Place::Pair);
        self.extend(pairs.iter().map(entry));
    }

    /// Lays one source over those before it.
    pub fn extend(&mut self, source: impl IntoIterator<Item = Entry>) {
        let mut layer: BTreeMap<_, _> = source.into_iter().map(|e| (e.key.clone(), e)).collect();
        if let Some(entry) = layer.remove("log.dir") {
            layer.entry("log.dirs".into()).or_insert(entry);
        }
        self.by_key.append(&mut layer);
    }

    /// An entry that has a value, and that the built-in file did not give.
    pub fn given(&self, key: &str) -> Option<&Entry> {
        let entry = self.by_key.get(key);
        entry.filter(|it| !it.value.is_empty() && it.place != Place::BuiltIn)
    }

    pub fn is_built_in(&self, key: &str) -> bool {
        (self.by_key.get(key)).is_some_and(|entry| entry.place == Place::BuiltIn)
    }

    /// `broker.id` is the older name.
    pub fn derive_node_id(&mut self) -> Result<(), ConfigError> {
        let Some(old) = self.by_key.remove("broker.id") else {
            return Ok(());
        };
        match self.given("node.id") {
            None => drop(self.by_key.insert("node.id".into(), old)),
            Some(new) if new.value.parse::<i32>().ok() == old.value.parse().ok() => {}
            Some(Entry { place, .. }) => {
                return Err(old.error(&format!("remove it, or match node.id from {place}")));
            }
        }
        Ok(())
    }

    /// Missing listeners are made of a variable's advertised ones, as in the container image, or
    /// of `host.name` and `port`, as in Kafka before 3.0.
    pub fn derive_listeners(&mut self) {
        let is_built_in = self.is_built_in("listeners");
        if self.by_key.contains_key("listeners") && !is_built_in {
            return;
        }
        let advertised = self.given(ADVERTISED_LISTENERS);
        let advertised = advertised.filter(|it| matches!(it.place, Place::Variable(_)));
        let (host_name, port) = (self.given("host.name"), self.given("port"));
        let Some(source) = advertised.or(host_name).or(port) else {
            return;
        };
        let host = host_name.map(|it| &*it.value);
        let listeners = match advertised {
            Some(entry) => environment::listeners_for(&entry.value, host.unwrap_or_default()),
            None => format!(
                "PLAINTEXT://{}:{}",
                host.unwrap_or(if is_built_in { "localhost" } else { "" }),
                port.map_or("9092", |it| &it.value)
            ),
        };
        self.extend([Entry::new("listeners", &listeners, source.place.clone())]);
    }

    pub fn error(&self, key: &str, cure: &str) -> ConfigError {
        match self.by_key.get(key) {
            Some(entry) => entry.error(cure),
            None => ConfigError(format!("{key}: {cure}")),
        }
    }

    pub fn locate(&self, invalid: InvalidSetting) -> ConfigError {
        self.error(&invalid.key, &invalid.cure)
    }
}

fn file_entries(path: Option<&Path>) -> Result<Vec<Entry>, ConfigError> {
    let name = path.map_or(Place::BuiltIn.to_string(), |it| it.display().to_string());
    let bytes = path.map_or(Ok(BUILT_IN.into()), std::fs::read);
    let bytes = bytes
        .map_err(|error| ConfigError(format!("cannot read the settings file {name:?}: {error}")))?;
    let parsed = properties::parse(&bytes).map_err(|e| ConfigError(format!("{name} {e}")))?;
    let entry = |properties::Property { key, value, line }| {
        let name = name.clone();
        let place = path.map_or(Place::BuiltIn, |_| Place::File { name, line });
        Entry::new(&key, &value, place)
    };
    Ok(parsed.into_iter().map(entry).collect())
}

fn variable_entries(variables: &Variables) -> Result<Vec<Entry>, ConfigError> {
    let mut entries = BTreeMap::<String, Entry>::new();
    for (name, value) in &variables.0 {
        let name = name.to_str().unwrap_or_default();
        let key = environment::key_of(name, &value.to_string_lossy());
        let Some(key) = key.filter(|_| !images::has_own_meaning(name)) else {
            continue;
        };
        let place = Place::Variable(name.into());
        let Some(value) = value.to_str() else {
            return Err(ConfigError(format!("{place}: write its value in UTF-8")));
        };
        let entry = Entry::new(&key, value, place.clone());
        let other = entries.insert(key.clone(), entry);
        // `CLUSTER_ID` may have been set for something else, so Kafka's own name wins over it.
        if let Some(other) =
            other.filter(|it| it.value != value.trim() && key != "klamm.cluster.id")
        {
            let (key, other) = (key.escape_debug(), other.place);
            return Err(ConfigError(format!(
                "{place} and {other} give {key} different values; remove one"
            )));
        }
    }
    Ok(entries.into_values().collect())
}

fn override_entry(text: &str) -> Result<Entry, ConfigError> {
    let (key, value) = text
        .split_once('=')
        .ok_or_else(|| ConfigError(format!("--override {text:?}: write it as key=value")))?;
    Ok(Entry::new(key, value, Place::Override))
}
