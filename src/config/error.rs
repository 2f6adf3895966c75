//! How a setting is refused.

/// One line that names the setting, where it was given, its value and the cure.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct ConfigError(pub(super) String);

/// A refusal by code that does not know where the setting was given.
#[derive(Debug)]
pub struct InvalidSetting {
    pub key: String,
    pub cure: String,
}

impl InvalidSetting {
    pub fn new(key: impl Into<String>, cure: impl Into<String>) -> Self {
        let (key, cure) = (key.into(), cure.into());
        Self { key, cure }
    }
}
