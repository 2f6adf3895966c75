//! Who a client has proved to be.

use std::fmt;

use super::Text;

/// Written as in an ACL: `User:alice`. The default is a client that has proved nothing.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Principal(Option<Text>);

impl Principal {
    pub fn user(name: &str) -> Self {
        Self::of("User", name)
    }

    /// Only a Kafka broker with a principal builder of its own has another kind.
    pub fn of(kind: &str, name: &str) -> Self {
        Self(Some(format!("{kind}:{name}").into()))
    }

    pub fn as_str(&self) -> &str {
        self.0.as_deref().unwrap_or("User:ANONYMOUS")
    }
}

impl fmt::Display for Principal {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(self.as_str())
    }
}
