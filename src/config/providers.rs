//! `config.providers`: fills in placeholders such as `${file:/run/secrets.properties:password}`.
//! No error here quotes what a provider gave.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::{Path, PathBuf};

use regex_lite::Regex;

use super::entry::Place;
use super::environment::Variables;
use super::error::ConfigError;
use super::properties::{self, SyntaxError};
use super::sources::Entries;
use super::value::list_items;

pub const PROVIDERS: &str = "config.providers";
const PACKAGE: &str = "org.apache.kafka.common.config.provider.";
/// The system property that limits the classes which `config.providers` may name.
const ALLOWED_CLASSES: &str = "org.apache.kafka.automatic.config.providers";

enum Provider {
    /// A key of a properties file.
    File(AllowedPaths),
    /// The text of a file in a directory.
    Directory(AllowedPaths),
    Variable(Option<Regex>),
}

/// `None` allows every path.
struct AllowedPaths(Option<Vec<PathBuf>>);

#[derive(Debug, thiserror::Error)]
enum Unresolved {
    #[error(
        "a placeholder names a provider that is not set up; list it in {PROVIDERS}, and set \
         {PROVIDERS}.NAME.class"
    )]
    NoProvider,
    #[error("cannot read {0:?} for its placeholder: {1}")]
    Unreadable(PathBuf, io::Error),
    #[error("its placeholder names {0:?}, which lies outside the provider's allowed.paths")]
    ForbiddenPath(PathBuf),
    #[error("{0:?} {1}")]
    Syntax(PathBuf, SyntaxError),
    #[error("{0:?} has no key {1:?} for its placeholder")]
    NoKey(PathBuf, String),
    #[error("its placeholder names the variable {0:?}, which allowlist.pattern does not match")]
    ForbiddenVariable(String),
    #[error("its placeholder names the variable {0:?}, which is not set")]
    NoVariable(String),
    #[error("write a placeholder for a variable as ${{PROVIDER:NAME}}, with no path or default")]
    VariableWithPath,
}

pub struct Providers(BTreeMap<String, Provider>);

impl Providers {
    pub fn new(entries: &Entries) -> Result<Self, ConfigError> {
        let names = entries.given(PROVIDERS).map_or("", |it| &it.value);
        let mut providers = BTreeMap::new();
        for name in list_items(names) {
            providers.extend(Provider::new(name, entries)?.map(|it| (name.into(), it)));
        }
        Ok(Self(providers))
    }

    /// Fills in the entries whose keys are `used`. Kafka keeps a placeholder that it cannot fill,
    /// which makes it a password that anyone can read, so here that is an error.
    pub fn fill(&self, entries: &mut Entries, used: fn(&str) -> bool) -> Result<(), ConfigError> {
        let mut read_variables = BTreeSet::new();
        for entry in entries.by_key.values_mut() {
            if !entry.value.contains("${") || !used(&entry.key) {
                continue;
            }
            let filled = self.filled(
                &entry.value,
                &entries.provided_variables,
                &mut read_variables,
            );
            let filled = filled.map_err(|unresolved| entry.error(&unresolved.to_string()))?;
            entry.template = Some(std::mem::replace(&mut entry.value, filled.trim().into()));
        }
        // A secret in `KAFKA_SSL_SECRET` was never meant as the setting `ssl.secret`.
        entries.by_key.retain(|key, entry| {
            !matches!(&entry.place, Place::Variable(name) if read_variables.contains(name))
                || super::Config::kind_of(key).is_some()
        });
        Ok(())
    }

    fn filled(
        &self,
        text: &str,
        variables: &Variables,
        read_variables: &mut BTreeSet<String>,
    ) -> Result<String, Unresolved> {
        let (mut filled, mut rest) = (String::new(), text);
        while let Some((before, after)) = rest.split_once("${")
            && let Some((inside, after)) = after.split_once('}')
        {
            (filled, rest) = (filled + before, after);
            let Some((name, location)) = inside.split_once(':') else {
                filled += &format!("${{{inside}}}");
                continue;
            };
            let (path, key) = location.split_once(':').unwrap_or(("", location));
            let provider = self.0.get(name).ok_or(Unresolved::NoProvider)?;
            filled += &provider.get(path, key, variables)?;
            if let Provider::Variable(_) = provider {
                read_variables.insert(key.into());
            }
        }
        Ok(filled + rest)
    }
}

impl Provider {
    /// As in Kafka, a name without a class is passed over.
    fn new(name: &str, entries: &Entries) -> Result<Option<Self>, ConfigError> {
        let Some(class) = entries.given(&format!("{PROVIDERS}.{name}.class")) else {
            return Ok(None);
        };
        let prefix = format!("{PROVIDERS}.{name}.param.");
        let parameter = |wanted: &str| {
            let mut keys = entries.by_key.keys();
            // It may be a misspelled allowlist.
            match keys.find(|key| key.strip_prefix(&prefix).is_some_and(|it| it != wanted)) {
                Some(other) => Err(ConfigError(format!(
                    "{}: {other:?}: this provider's only parameter is {wanted}",
                    entries.by_key[other].place
                ))),
                None => Ok(entries.given(&format!("{prefix}{wanted}"))),
            }
        };
        let allowed_paths = || {
            let Some(entry) = parameter("allowed.paths")? else {
                return Ok(AllowedPaths(None));
            };
            let real = |path: &str| {
                Path::new(path)
                    .canonicalize()
                    .ok()
                    .filter(|_| path.starts_with('/'))
            };
            let paths: Option<_> = list_items(&entry.value).map(real).collect();
            let paths = paths.ok_or_else(|| entry.error("list absolute paths that exist"))?;
            Ok::<_, ConfigError>(AllowedPaths(Some(paths)))
        };
        let provider = match class.value.strip_prefix(PACKAGE) {
            Some("FileConfigProvider") => Self::File(allowed_paths()?),
            Some("DirectoryConfigProvider") => Self::Directory(allowed_paths()?),
            Some("EnvVarConfigProvider") => {
                let pattern = parameter("allowlist.pattern")?.map(|entry| {
                    let whole = Regex::new(&entry.value)
                        .and_then(|_| Regex::new(&format!("^(?:{})$", entry.value)));
                    whole.map_err(|error| entry.error(&format!("mend the pattern: {error}")))
                });
                Self::Variable(pattern.transpose()?)
            }
            _ => {
                return Err(class.error(&format!(
                    "Klamm has only {PACKAGE}FileConfigProvider, DirectoryConfigProvider and \
                     EnvVarConfigProvider"
                )));
            }
        };
        if let Some(allowed) = entries.variables.system_property(ALLOWED_CLASSES)
            && !list_items(allowed.value).any(|it| it == class.value)
        {
            let variable = allowed.variable;
            return Err(class.error(&format!("add it to {ALLOWED_CLASSES} in {variable}")));
        }
        Ok(Some(provider))
    }

    fn get(&self, path: &str, key: &str, variables: &Variables) -> Result<String, Unresolved> {
        match self {
            Self::File(allowed) => {
                let parsed = properties::parse(&allowed.read(path.as_ref())?);
                let parsed = parsed.map_err(|error| Unresolved::Syntax(path.into(), error))?;
                let found = parsed.into_iter().rfind(|it| it.key == key);
                found
                    .map(|it| it.value)
                    .ok_or_else(|| Unresolved::NoKey(path.into(), key.into()))
            }
            Self::Directory(_) if path.is_empty() || key.contains('/') => {
                Err(Unresolved::NoKey(path.into(), key.into()))
            }
            Self::Directory(allowed) => {
                let bytes = allowed.read(&Path::new(path).join(key))?;
                // The line's end that `echo` and editors add is no part of a password.
                Ok(properties::decode(&bytes)
                    .trim_end_matches(['\r', '\n'])
                    .into())
            }
            Self::Variable(_) if !path.is_empty() => Err(Unresolved::VariableWithPath),
            Self::Variable(Some(allowed)) if !allowed.is_match(key) => {
                Err(Unresolved::ForbiddenVariable(key.into()))
            }
            Self::Variable(_) => (variables.get(key).map(Into::into))
                .ok_or_else(|| Unresolved::NoVariable(key.into())),
        }
    }
}

impl AllowedPaths {
    fn read(&self, path: &Path) -> Result<Vec<u8>, Unresolved> {
        let unreadable = |error| Unresolved::Unreadable(path.into(), error);
        let real = path.canonicalize().map_err(unreadable)?;
        match &self.0 {
            Some(allowed) if !allowed.iter().any(|it| real.starts_with(it)) => {
                Err(Unresolved::ForbiddenPath(path.into()))
            }
            _ => std::fs::read(real).map_err(unreadable),
        }
    }
}
