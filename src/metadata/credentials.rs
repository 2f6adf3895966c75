//! The SCRAM credentials: for each user, one for each mechanism at most.

use imbl::OrdMap;

use super::records::UserScramCredentialRecord as Credential;
use crate::types::Text;

#[derive(Clone, Default, PartialEq)]
pub struct Credentials(OrdMap<(Text, i8), Credential>);

impl Credentials {
    pub fn get(&self, user: &str, mechanism: i8) -> Option<&Credential> {
        self.0.get(&(user.into(), mechanism))
    }

    pub fn of_user(&self, user: &Text) -> impl Iterator<Item = &Credential> {
        let mechanisms = (user.clone(), i8::MIN)..=(user.clone(), i8::MAX);
        self.0.range(mechanisms).map(|(_, credential)| credential)
    }

    /// In order of user.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = &Credential> {
        self.0.values()
    }

    pub fn insert(&mut self, credential: Credential) {
        let key = (credential.name.clone(), credential.mechanism);
        self.0.insert(key, credential);
    }

    pub(super) fn remove(&mut self, user: &Text, mechanism: i8) {
        self.0.remove(&(user.clone(), mechanism));
    }
}
