//! SASL PLAIN (RFC 4616).

use std::collections::BTreeMap;

use ring::digest::{SHA256, digest};
use subtle::ConstantTimeEq;

use super::Failure;
use crate::config::Secret;

/// Returns the user that `token` proves.
pub fn verify(token: &str, users: &BTreeMap<String, Secret>) -> Result<String, Failure> {
    let [acts_as, user, password] = token.split('\0').collect::<Vec<_>>()[..] else {
        return Err(Failure::Malformed);
    };
    if !acts_as.is_empty() && acts_as != user {
        return Err(Failure::ActsAsAnother);
    }
    let known = users.get(user).map(Secret::reveal);
    // Digests have one length, so the time tells nothing of the password's.
    let [shown, expected] =
        [password, known.unwrap_or_default()].map(|it| digest(&SHA256, it.as_bytes()));
    let is_equal = bool::from(shown.as_ref().ct_eq(expected.as_ref()));
    match known {
        Some(_) if is_equal && !password.is_empty() => Ok(user.into()),
        Some(_) => Err(Failure::WrongPassword(user.into())),
        None => Err(Failure::UnknownUser),
    }
}
