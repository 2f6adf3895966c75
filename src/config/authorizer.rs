//! The values of the settings that switch ACLs on, and exempt users from them.

use super::value::{Kind, Problem, Value};
use crate::types::Principal;

const STANDARD: &str = "org.apache.kafka.metadata.authorizer.StandardAuthorizer";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Authorizer {
    None,
    Standard,
}

impl Authorizer {
    pub fn is_none(self) -> bool {
        self == Self::None
    }
}

impl Value for Authorizer {
    const KIND: Kind = Kind::String;
    const NAMES: &'static [&'static str] = &[STANDARD];

    fn parse(text: &str) -> Result<Self, Problem> {
        match text {
            "" => Ok(Self::None),
            STANDARD => Ok(Self::Standard),
            _ => Err(Problem::Other(format!("Klamm has only {STANDARD}"))),
        }
    }

    fn show(&self) -> Option<String> {
        Some(if self.is_none() { "" } else { STANDARD }.into())
    }
}

/// Separated by semicolons, since a certificate's subject has commas in it.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct SuperUsers(Vec<String>);

impl SuperUsers {
    pub fn contains(&self, principal: &Principal) -> bool {
        self.0.iter().any(|it| it == principal.as_str())
    }
}

impl Value for SuperUsers {
    const KIND: Kind = Kind::String;

    fn parse(text: &str) -> Result<Self, Problem> {
        let users = text.split(';').map(str::trim).filter(|it| !it.is_empty());
        let users: Vec<_> = users.map(String::from).collect();
        match users.iter().all(|it| it.contains(':')) {
            true => Ok(Self(users)),
            false => Err(Problem::Other("list them as User:alice;User:bob".into())),
        }
    }

    fn show(&self) -> Option<String> {
        (!self.0.is_empty()).then(|| self.0.join(";"))
    }
}
