//! One connection's way through SASL: a handshake that picks a mechanism, then its tokens.
//!
//! A proof may have a lifetime, before the end of which the client goes the same way again (KIP-368).

use std::sync::Arc;

use super::oauth::{self, KeySet, TokenProblem};
use super::plain;
use super::scram::{Challenge, Hash};
use crate::config::{Mechanism, OAuthSettings, SaslSettings};
use crate::metadata::Credentials;
use crate::types::{ApiKey, ErrorCode, Principal, Text, Timestamp};

/// A client asks again if the broker does not know its first version.
const VERSION_REQUESTS_MAX: u8 = 3;

pub struct Sasl {
    settings: Arc<SaslSettings>,
    keys: Option<KeySet>,
    nonce: fn() -> String,
    state: State,
    /// The last proof, which the next one must agree with.
    proved: Option<(Option<Mechanism>, Principal)>,
}

enum State {
    Opening { version_requests: u8 },
    Exchanging(Exchange),
    Authenticated { expires: Option<Timestamp> },
    Failed,
}

struct Exchange {
    /// `None` for OAUTHBEARER.
    mechanism: Option<Mechanism>,
    lifetime_ms: i64,
    /// After version 0 of the handshake, tokens come in frames without a header.
    is_raw: bool,
    challenge: Option<Challenge>,
    /// The client has been told that its token is refused, and has yet to confirm that.
    refused: Option<TokenProblem>,
}

/// Where a request goes.
#[derive(Debug, PartialEq, Eq)]
pub enum Route {
    Handler,
    Handshake,
    Token,
}

/// For the log. It names only users that exist: any other name could be a misplaced password.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Failure {
    #[error("its SASL token is malformed")]
    Malformed,
    #[error("it named a user that has no password for this SASL mechanism")]
    UnknownUser,
    #[error("it gave a wrong password for {0:?}")]
    WrongPassword(String),
    #[error("its OAUTHBEARER token is refused: {0}")]
    Token(TokenProblem),
    #[error("it asked to act as another user")]
    ActsAsAnother,
    #[error("it changed its user or mechanism in re-authenticating")]
    Changed,
    #[error("it asked for a SASL mechanism that is not in sasl.enabled.mechanisms")]
    Mechanism,
    #[error("it sent {0} out of turn, and this listener needs SASL")]
    OutOfTurn(ApiKey),
    #[error(
        "it did not re-authenticate within connections.max.reauth.ms, or before its token expired"
    )]
    Expired,
}

impl Failure {
    pub fn code(&self) -> ErrorCode {
        match self {
            Self::Mechanism => ErrorCode::UNSUPPORTED_SASL_MECHANISM,
            Self::OutOfTurn(_) => ErrorCode::ILLEGAL_SASL_STATE,
            _ => ErrorCode::SASL_AUTHENTICATION_FAILED,
        }
    }

    /// What the client is told.
    pub fn message(&self) -> String {
        match self {
            Self::UnknownUser | Self::WrongPassword(_) => {
                "Authentication failed: the user name or the password is wrong".into()
            }
            Self::Token(_) => oauth::REFUSAL.into(),
            other => format!("Authentication failed: the broker refused the client, as {other}"),
        }
    }
}

impl Sasl {
    pub fn new(settings: Arc<SaslSettings>, keys: Option<KeySet>, nonce: fn() -> String) -> Self {
        Self {
            settings,
            keys,
            nonce,
            state: State::Opening {
                version_requests: 0,
            },
            proved: None,
        }
    }

    pub fn mechanisms(&self) -> Vec<Text> {
        self.enabled().map(|(name, ..)| name.into()).collect()
    }

    /// Each with the lifetime of its proofs.
    fn enabled(&self) -> impl Iterator<Item = (&'static str, Option<Mechanism>, i64)> {
        let with_passwords = self.settings.mechanisms.iter();
        let oauth = self
            .settings
            .oauth
            .iter()
            .map(|it| (OAuthSettings::NAME, None, it.lifetime_ms));
        with_passwords
            .map(|&(it, lifetime_ms)| (it.name(), Some(it), lifetime_ms))
            .chain(oauth)
    }

    /// `None` while no proof holds.
    pub fn principal(&self) -> Option<&Principal> {
        let (_, principal) = self.proved.as_ref()?;
        matches!(self.state, State::Authenticated { .. }).then_some(principal)
    }

    /// `None` once the client has authenticated.
    pub fn frame_limit_bytes(&self) -> Option<usize> {
        self.principal()
            .is_none()
            .then_some(self.settings.max_receive_bytes)
    }

    pub fn awaits_raw_token(&self) -> bool {
        matches!(&self.state, State::Exchanging(it) if it.is_raw)
    }

    /// For how long the proof holds from `now`, or 0 for as long as the connection.
    pub fn lifetime_ms(&self, now: Timestamp) -> i64 {
        match self.state {
            State::Authenticated { expires: Some(it) } => it - now,
            _ => 0,
        }
    }

    pub fn route(&mut self, key: ApiKey, now: Timestamp) -> Result<Route, Failure> {
        match (&mut self.state, key) {
            (State::Authenticated { expires: Some(_) }, ApiKey::SaslHandshake)
            | (State::Opening { .. } | State::Exchanging(_), ApiKey::SaslHandshake) => {
                Ok(Route::Handshake)
            }
            (State::Authenticated { expires: Some(it) }, _) if *it < now => Err(Failure::Expired),
            (State::Authenticated { .. }, _) => Ok(Route::Handler),
            (State::Opening { version_requests }, ApiKey::ApiVersions)
                if *version_requests < VERSION_REQUESTS_MAX =>
            {
                *version_requests += 1;
                Ok(Route::Handler)
            }
            (State::Exchanging(_), ApiKey::SaslAuthenticate) => Ok(Route::Token),
            _ => Err(Failure::OutOfTurn(key)),
        }
    }

    /// After a failure, here or in `token`, no request gets through.
    pub fn handshake(&mut self, name: &str, is_raw: bool) -> Result<(), Failure> {
        if let State::Exchanging(_) | State::Failed =
            std::mem::replace(&mut self.state, State::Failed)
        {
            return Err(Failure::OutOfTurn(ApiKey::SaslHandshake));
        }
        let chosen = self.enabled().find(|it| it.0 == name);
        let (_, mechanism, lifetime_ms) = chosen.ok_or(Failure::Mechanism)?;
        self.state = State::Exchanging(Exchange {
            mechanism,
            lifetime_ms,
            is_raw,
            challenge: None,
            refused: None,
        });
        Ok(())
    }

    /// Returns the server's token.
    pub fn token(
        &mut self,
        token: &[u8],
        credentials: &Credentials,
        now: Timestamp,
    ) -> Result<String, Failure> {
        let State::Exchanging(mut exchange) = std::mem::replace(&mut self.state, State::Failed)
        else {
            return Err(Failure::OutOfTurn(ApiKey::SaslAuthenticate));
        };
        let token = str::from_utf8(token).or(Err(Failure::Malformed))?;
        let mut expires = (exchange.lifetime_ms > 0).then(|| now + exchange.lifetime_ms);
        let (user, reply) = match (exchange.mechanism.map(Hash::of), exchange.challenge.take()) {
            (None, _) => match self.verify_bearer(token, exchange.refused, now)? {
                Ok((user, token_expires)) => {
                    expires = expires.into_iter().chain([token_expires]).min();
                    (user, String::new())
                }
                Err(problem) => {
                    exchange.refused = Some(problem);
                    self.state = State::Exchanging(exchange);
                    return Ok(oauth::REFUSAL.into());
                }
            },
            (Some(None), _) => (
                plain::verify(token, &self.settings.plain_users)?,
                String::new(),
            ),
            (Some(_), Some(challenge)) => challenge.verify(token)?,
            (Some(Some(hash)), None) => {
                let (challenge, reply) = Challenge::new(hash, token, credentials, &(self.nonce)())?;
                exchange.challenge = Some(challenge);
                self.state = State::Exchanging(exchange);
                return Ok(reply);
            }
        };
        let proved = (exchange.mechanism, Principal::user(&user));
        if *self.proved.get_or_insert_with(|| proved.clone()) != proved {
            return Err(Failure::Changed);
        }
        self.state = State::Authenticated { expires };
        Ok(reply)
    }

    /// The inner error takes one more step of the exchange, which many clients leave out.
    fn verify_bearer(
        &self,
        message: &str,
        refused: Option<TokenProblem>,
        now: Timestamp,
    ) -> Result<Result<(String, Timestamp), TokenProblem>, Failure> {
        refused.map_or(Ok(()), |it| Err(Failure::Token(it)))?;
        let (keys, settings) = self
            .keys
            .as_ref()
            .zip(self.settings.oauth.as_ref())
            .ok_or(Failure::Mechanism)?;
        let (wanted, token) = oauth::parse_message(message).ok_or(Failure::Malformed)?;
        match keys.verify(token, settings, now) {
            Ok((user, _)) if wanted.is_some_and(|it| it != user) => Err(Failure::ActsAsAnother),
            verified => Ok(verified.inspect_err(|problem| {
                tracing::warn!(
                    actor = "connection",
                    event = "oauth.token_refused",
                    "refused an OAUTHBEARER token: {problem}"
                );
            })),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::Config;

    fn sasl(lifetime_ms: &str) -> Sasl {
        let users = "org.apache.kafka.common.security.plain.PlainLoginModule required \
                     user_ann=a user_bob=b user_eve=\"\";";
        let config = Config::from_pairs(&[
            ("listeners", "SASL_PLAINTEXT://:0"),
            ("sasl.enabled.mechanisms", "PLAIN"),
            ("listener.name.sasl_plaintext.plain.sasl.jaas.config", users),
            ("connections.max.reauth.ms", lifetime_ms),
        ]);
        Sasl::new(
            config.unwrap().listeners[0].sasl.clone().unwrap(),
            None,
            String::new,
        )
    }

    fn log_in(sasl: &mut Sasl, token: &str, now: i64) -> Result<(), Failure> {
        let now = Timestamp(now);
        assert_eq!(sasl.route(ApiKey::SaslHandshake, now), Ok(Route::Handshake));
        sasl.handshake("PLAIN", false)?;
        assert!(sasl.route(ApiKey::Metadata, now).is_err());
        assert_eq!(sasl.route(ApiKey::SaslAuthenticate, now), Ok(Route::Token));
        sasl.token(token.as_bytes(), &Credentials::default(), now)
            .map(drop)
    }

    #[test]
    fn only_version_requests_are_served_before_a_proof() {
        for key in (0..100).filter_map(ApiKey::from_code) {
            let is_served = sasl("0").route(key, Timestamp(0)) == Ok(Route::Handler);
            assert_eq!(is_served, key == ApiKey::ApiVersions, "{key}");
        }
    }

    #[test]
    fn a_failure_is_final() {
        for (token, failure) in [
            ("\0ann\0b", Failure::WrongPassword("ann".into())),
            ("\0eve\0", Failure::WrongPassword("eve".into())),
            ("\0zoe\0", Failure::UnknownUser),
            ("bob\0ann\0a", Failure::ActsAsAnother),
            ("\0ann\0a\0", Failure::Malformed),
        ] {
            let mut sasl = sasl("0");
            assert_eq!(log_in(&mut sasl, token, 0), Err(failure));
            assert_eq!(sasl.principal(), None);
            for key in (0..100).filter_map(ApiKey::from_code) {
                assert!(sasl.route(key, Timestamp(0)).is_err(), "{key}");
            }
        }
    }

    #[test]
    fn a_proof_expires_and_is_renewed_only_by_the_same_user() {
        let mut sasl = sasl("1000");
        log_in(&mut sasl, "ann\0ann\0a", 0).unwrap();
        assert_eq!(sasl.principal().unwrap().as_str(), "User:ann");
        assert_eq!(
            sasl.route(ApiKey::Fetch, Timestamp(1000)),
            Ok(Route::Handler)
        );
        assert_eq!(
            sasl.route(ApiKey::Fetch, Timestamp(1001)),
            Err(Failure::Expired)
        );
        log_in(&mut sasl, "\0ann\0a", 5000).unwrap();
        assert_eq!(sasl.lifetime_ms(Timestamp(5000)), 1000);
        assert_eq!(log_in(&mut sasl, "\0bob\0b", 5500), Err(Failure::Changed));
        assert_eq!(sasl.principal(), None);
    }
}
