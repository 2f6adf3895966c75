//! The settings as one listener sees them: the broker's, under those with its `listener.name.` prefix.

use std::collections::BTreeMap;
use std::mem::take;

use super::error::InvalidSetting;
use super::value::{Value, check_range};
use super::{Config, foreign};

/// The security settings that no table has, and that no listener has taken yet.
pub type Pending<'a> = BTreeMap<&'a str, &'a str>;

pub struct Scope<'a, 'b> {
    pub listener: String,
    pub config: Config,
    /// For each setting that the listener has of its own, the key as it was written.
    own_keys: BTreeMap<String, &'a str>,
    pending: &'b mut Pending<'a>,
}

impl<'a, 'b> Scope<'a, 'b> {
    pub fn new(
        config: Config,
        listener: &str,
        pending: &'b mut Pending<'a>,
    ) -> Result<Self, InvalidSetting> {
        let mut scope = Self {
            listener: listener.into(),
            config,
            own_keys: BTreeMap::new(),
            pending,
        };
        let settings = Config::SETTINGS.iter();
        for setting in settings.filter(|it| foreign::is_per_listener(it.key)) {
            if let Some(value) = scope.take(setting.key) {
                let result = scope.config.set(setting.key, &setting.respell(value));
                result.map_err(|problem| scope.invalid(setting.key, problem.cure()))?;
            }
        }
        Ok(scope)
    }

    /// The listener's own value. Of two spellings, the exact one wins.
    pub fn take(&mut self, key: &str) -> Option<&'a str> {
        let wanted = prefix_of(&self.listener) + key;
        let is_wanted = |(key, _): &(&str, &str)| dotted(key) == dotted(&wanted);
        let (taken, others): (Pending, _) = take(self.pending).into_iter().partition(is_wanted);
        *self.pending = others;
        let (written, value) = taken.into_iter().max_by_key(|(key, _)| *key == wanted)?;
        self.own_keys.insert(key.into(), written);
        Some(value)
    }

    pub fn take_value<T: Value>(&mut self, key: &str) -> Result<Option<T>, InvalidSetting> {
        let value = self.take(key).map(T::parse).transpose();
        value.map_err(|problem| self.invalid(key, problem.cure()))
    }

    pub fn take_count(&mut self, key: &str) -> Result<Option<u32>, InvalidSetting> {
        let count = self.take_value::<i32>(key)?;
        let checked = count.map(|count| check_range(&count, 0..).map(|()| count as u32));
        (checked.transpose()).map_err(|problem| self.invalid(key, problem.cure()))
    }

    /// The key under which the listener was given a setting.
    pub fn written(&self, key: &str) -> String {
        self.own_keys.get(key).copied().unwrap_or(key).into()
    }

    pub fn invalid(&self, key: &str, cure: impl Into<String>) -> InvalidSetting {
        InvalidSetting::new(self.written(key), cure)
    }
}

pub fn prefix_of(listener: &str) -> String {
    format!("listener.name.{}.", listener.to_ascii_lowercase())
}

/// A variable's name has one mark for the three that keys have, as in `SASL_SSL_SCRAM_SHA_256`.
pub fn dotted(key: &str) -> String {
    key.to_ascii_lowercase().replace(['_', '-'], ".")
}
