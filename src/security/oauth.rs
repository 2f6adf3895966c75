//! SASL OAUTHBEARER (RFC 7628), with signed JWTs.

use std::sync::Arc;
use std::sync::mpsc::SyncSender;

use jsonwebtoken::errors::ErrorKind;
use jsonwebtoken::jwk::{Jwk, PublicKeyUse};
use jsonwebtoken::{DecodingKey, Validation};
use parking_lot::RwLock;
use serde_json::Value;

use crate::config::OAuthSettings;
use crate::types::Timestamp;

/// All that the client is told.
pub const REFUSAL: &str = r#"{"status":"invalid_token"}"#;

/// For the log, so it repeats nothing of the token.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum TokenProblem {
    #[error("it is not a JWT, or its algorithm is unknown")]
    Malformed,
    #[error("it is not signed")]
    Unsigned,
    #[error("no keys have been read yet from sasl.oauthbearer.jwks.endpoint.url")]
    NoKeys,
    #[error("the key set lacks the key that it names")]
    UnknownKey,
    #[error("its signature is wrong")]
    Signature,
    #[error("it has expired")]
    Expired,
    #[error("it is not valid yet")]
    Early,
    #[error("its audience is not in sasl.oauthbearer.expected.audience")]
    Audience,
    #[error("its issuer is not sasl.oauthbearer.expected.issuer")]
    Issuer,
    #[error("it lacks its expiry, subject, audience or issuer")]
    MissingClaim,
}

/// The issuer's keys as they were last read, each with its id. A login never waits for them.
#[derive(Clone)]
pub struct KeySet {
    pub keys: Arc<RwLock<Keys>>,
    /// Tells the reader that the issuer may have a new key.
    pub missed: SyncSender<()>,
}

pub type Keys = Vec<(Option<String>, DecodingKey)>;

/// Leaves out the keys that are not for signing, or of an unknown kind.
pub fn parse_keys(json: &str) -> serde_json::Result<Keys> {
    #[derive(serde::Deserialize)]
    struct Set {
        keys: Vec<Value>,
    }
    let usable = |key| {
        let jwk = serde_json::from_value::<Jwk>(key).ok()?;
        let key = DecodingKey::from_jwk(&jwk).ok()?;
        (jwk.common.public_key_use != Some(PublicKeyUse::Encryption))
            .then_some((jwk.common.key_id, key))
    };
    let keys = Vec::from_iter(
        serde_json::from_str::<Set>(json)?
            .keys
            .into_iter()
            .filter_map(usable),
    );
    match keys.is_empty() {
        true => Err(serde::de::Error::custom("it has no key for signatures")),
        false => Ok(keys),
    }
}

/// Splits the client's first message into the user that it wants to act as, if any, and its token.
pub(super) fn parse_message(message: &str) -> Option<(Option<&str>, &str)> {
    let (header, pairs) = message.strip_suffix("\x01\x01")?.split_once(",\x01")?;
    let user = match header.strip_prefix("n,")? {
        "" => None,
        named => Some(named.strip_prefix("a=")?),
    };
    let (scheme, token) = pairs
        .split('\x01')
        .find_map(|it| it.strip_prefix("auth="))?
        .split_once(' ')?;
    scheme
        .eq_ignore_ascii_case("bearer")
        .then(|| (user, token.trim_start()))
}

impl KeySet {
    /// Returns the token's user, and the time at which it expires.
    pub(super) fn verify(
        &self,
        token: &str,
        settings: &OAuthSettings,
        now: Timestamp,
    ) -> Result<(String, Timestamp), TokenProblem> {
        let claims = self.claims(token, settings)?;
        let user = claims[&settings.subject_claim]
            .as_str()
            .filter(|it| !it.trim().is_empty());
        let (user, seconds) = user
            .zip(claims["exp"].as_f64())
            .ok_or(TokenProblem::MissingClaim)?;
        // Far enough from the end of time for sums.
        let expires = Timestamp((seconds * 1000.0).min(1e18) as i64);
        let grace_ms = if expires > now {
            0
        } else {
            settings.clock_skew_ms
        };
        Ok((user.into(), expires + grace_ms))
    }

    fn claims(&self, token: &str, settings: &OAuthSettings) -> Result<Value, TokenProblem> {
        if token.ends_with('.') {
            return Err(TokenProblem::Unsigned);
        }
        let header = jsonwebtoken::decode_header(token).or(Err(TokenProblem::Malformed))?;
        let mut rules = Validation::new(header.alg);
        (rules.leeway, rules.validate_nbf) = (settings.clock_skew_ms as u64 / 1000, true);
        rules.validate_aud = !settings.audiences.is_empty();
        if rules.validate_aud {
            rules.set_audience(&settings.audiences);
            rules.required_spec_claims.insert("aud".into());
        }
        if let Some(issuer) = &settings.issuer {
            rules.set_issuer(&[issuer]);
            rules.required_spec_claims.insert("iss".into());
        }
        let keys = self.keys.read();
        let mut problem = if keys.is_empty() {
            TokenProblem::NoKeys
        } else {
            TokenProblem::UnknownKey
        };
        for (_, key) in keys
            .iter()
            .filter(|(id, _)| header.kid.is_none() || *id == header.kid)
        {
            return match jsonwebtoken::decode(token, key, &rules).map_err(|it| it.into_kind()) {
                Ok(verified) => Ok(verified.claims),
                Err(ErrorKind::ExpiredSignature) => Err(TokenProblem::Expired),
                Err(ErrorKind::ImmatureSignature) => Err(TokenProblem::Early),
                Err(ErrorKind::InvalidAudience) => Err(TokenProblem::Audience),
                Err(ErrorKind::InvalidIssuer) => Err(TokenProblem::Issuer),
                Err(ErrorKind::MissingRequiredClaim(_)) => Err(TokenProblem::MissingClaim),
                Err(ErrorKind::Json(_) | ErrorKind::InvalidToken) => Err(TokenProblem::Malformed),
                Err(_) => {
                    problem = TokenProblem::Signature;
                    continue;
                }
            };
        }
        let _ = self.missed.try_send(());
        Err(problem)
    }
}
