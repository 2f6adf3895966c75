//! Gathers settings as text from a file, the environment and overrides, each with its place.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fmt;
use std::path::Path;

use super::{ADVERTISED_LISTENERS, Config, Kind, environment, foreign, properties};

const BUILT_IN: &[u8] = include_bytes!("../../config/server.properties");

/// Older names, each beside the name that wins over it.
const ALIASES: [(&str, &str); 2] = [("broker.id", "node.id"), ("log.dir", "log.dirs")];

/// One line that names the setting, where it was given, its value and the cure.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct ConfigError(pub(super) String);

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

#[derive(Clone, PartialEq)]
pub enum Place {
    BuiltIn,
    File {
        name: String,
        line: usize,
    },
    Variable(String),
    Override,
    /// Given by a program.
    Pair,
}

impl fmt::Display for Place {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::BuiltIn => out.write_str("the built-in config/server.properties"),
            Self::File { name, line } => write!(out, "{name} line {line}"),
            Self::Variable(name) => write!(out, "the variable {}", name.escape_debug()),
            Self::Override => out.write_str("--override"),
            Self::Pair => out.write_str("settings"),
        }
    }
}

/// A setting as it was written.
pub struct Entry {
    pub key: String,
    pub value: String,
    pub place: Place,
}

impl Entry {
    fn new(key: &str, value: &str, place: Place) -> Self {
        let (key, value) = (key.trim().into(), value.trim().into());
        Self { key, value, place }
    }

    pub fn error(&self, cure: &str) -> ConfigError {
        let Self { key, value, place } = self;
        let shown = match Config::setting(key) {
            Some(setting) if setting.kind == Kind::Password => "this value".into(),
            // Anyone's text, and perhaps a password.
            None if foreign::is_security(key) => {
                return ConfigError(format!("{place}: {key:?}: {cure}"));
            }
            _ => format!("{value:?}"),
        };
        ConfigError(format!("{place}: {key} cannot be {shown}: {cure}"))
    }
}

/// The entries that count, by the name that the tables use.
#[derive(Default)]
pub struct Entries(pub BTreeMap<String, Entry>);

impl Entries {
    pub fn read(sources: &Sources) -> Result<Self, ConfigError> {
        let mut entries = Self::default();
        entries.extend(file_entries(sources.file)?);
        let variables = sources.variables.iter().filter_map(variable_entry);
        entries.extend(variables.collect::<Result<Vec<_>, _>>()?);
        let overrides = sources.overrides.iter().map(|text| override_entry(text));
        entries.extend(overrides.collect::<Result<Vec<_>, _>>()?);
        entries.derive_listeners();
        Ok(entries)
    }

    pub fn extend_with_pairs(&mut self, pairs: &[(&str, &str)]) {
        let entry = |&(key, value): &(_, _)| Entry::new(key, value, Place::Pair);
        self.extend(pairs.iter().map(entry));
    }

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

    /// As in the container image, a variable's advertised listeners stand in for missing ones.
    fn derive_listeners(&mut self) {
        let is_missing = !self.0.contains_key("listeners") || self.is_built_in("listeners");
        let advertised = self.0.get(ADVERTISED_LISTENERS);
        let advertised = advertised.filter(|it| matches!(it.place, Place::Variable(_)));
        if let Some(entry) = advertised.filter(|it| is_missing && !it.value.is_empty()) {
            let listeners = environment::listeners_for(&entry.value);
            self.extend([Entry::new("listeners", &listeners, entry.place.clone())]);
        }
    }

    pub fn is_built_in(&self, key: &str) -> bool {
        (self.0.get(key)).is_some_and(|entry| entry.place == Place::BuiltIn)
    }

    pub fn error(&self, key: &str, cure: &str) -> ConfigError {
        match self.0.get(key) {
            Some(entry) => entry.error(cure),
            None => ConfigError(format!("{key}: {cure}")),
        }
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
        Entry { key, value, place }
    };
    Ok(parsed.into_iter().map(entry).collect())
}

fn variable_entry((name, value): &(OsString, OsString)) -> Option<Result<Entry, ConfigError>> {
    let key = environment::key_of(name.to_str()?, &value.to_string_lossy())?;
    let place = Place::Variable(name.to_str()?.into());
    Some(match value.to_str() {
        Some(value) => Ok(Entry::new(&key, value, place)),
        None => Err(ConfigError(format!("{place}: write its value in UTF-8"))),
    })
}

fn override_entry(text: &str) -> Result<Entry, ConfigError> {
    let (key, value) = text
        .split_once('=')
        .ok_or_else(|| ConfigError(format!("--override {text:?}: write it as key=value")))?;
    Ok(Entry::new(key, value, Place::Override))
}
