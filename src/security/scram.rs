//! SCRAM (RFC 5802): the keys that stand for a password, and the server's side of the exchange.
//!
//! As in Kafka, names and passwords are taken as they are, without SASLprep.

use std::num::NonZeroU32;
use std::ops::RangeInclusive;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use bytes::Bytes;
use ring::digest::digest;
use ring::{hmac, pbkdf2};
use subtle::ConstantTimeEq;

use super::Failure;
use crate::config::Mechanism;
use crate::metadata::Credentials;
use crate::metadata::records::UserScramCredentialRecord as Credential;
use crate::types::Text;

/// What Kafka accepts.
pub const ITERATIONS: RangeInclusive<i32> = 4096..=16_384;

/// Numbered as in requests and records.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Hash {
    Sha256 = 1,
    Sha512 = 2,
}

impl Hash {
    pub fn from_code(code: i8) -> Option<Self> {
        [Self::Sha256, Self::Sha512]
            .into_iter()
            .find(|it| *it as i8 == code)
    }

    pub fn of(mechanism: Mechanism) -> Option<Self> {
        match mechanism {
            Mechanism::Plain => None,
            Mechanism::ScramSha256 => Some(Self::Sha256),
            Mechanism::ScramSha512 => Some(Self::Sha512),
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Sha256 => Mechanism::ScramSha256.name(),
            Self::Sha512 => Mechanism::ScramSha512.name(),
        }
    }

    /// The slow step, which admin clients do for themselves.
    pub fn salted(self, password: &str, salt: &[u8], iterations: i32) -> Bytes {
        let algorithm = match self {
            Self::Sha256 => pbkdf2::PBKDF2_HMAC_SHA256,
            Self::Sha512 => pbkdf2::PBKDF2_HMAC_SHA512,
        };
        let iterations = NonZeroU32::new(iterations as u32).unwrap_or(NonZeroU32::MIN);
        let mut salted = vec![0; self.hmac().digest_algorithm().output_len()];
        pbkdf2::derive(
            algorithm,
            iterations,
            salt,
            password.as_bytes(),
            &mut salted,
        );
        salted.into()
    }

    pub fn credential(self, name: Text, salt: Bytes, salted: &[u8], iterations: i32) -> Credential {
        Credential {
            name,
            mechanism: self as i8,
            salt,
            stored_key: self.digest(&self.sign(salted, "Client Key")),
            server_key: self.sign(salted, "Server Key"),
            iterations,
        }
    }

    fn hmac(self) -> hmac::Algorithm {
        match self {
            Self::Sha256 => hmac::HMAC_SHA256,
            Self::Sha512 => hmac::HMAC_SHA512,
        }
    }

    pub(super) fn digest(self, data: &[u8]) -> Bytes {
        Bytes::copy_from_slice(digest(self.hmac().digest_algorithm(), data).as_ref())
    }

    pub(super) fn sign(self, key: &[u8], text: &str) -> Bytes {
        let signature = hmac::sign(&hmac::Key::new(self.hmac(), key), text.as_bytes());
        Bytes::copy_from_slice(signature.as_ref())
    }
}

/// An exchange that waits for the client's proof.
pub(super) struct Challenge {
    hash: Hash,
    credential: Credential,
    nonce: String,
    /// The two messages so far, which both sides sign.
    transcript: String,
}

impl Challenge {
    /// Reads the client's first message, and returns the server's.
    pub fn new(
        hash: Hash,
        message: &str,
        credentials: &Credentials,
        server_nonce: &str,
    ) -> Result<(Self, String), Failure> {
        let ["n" | "y", acts_as, bare] = message.splitn(3, ',').collect::<Vec<_>>()[..] else {
            return Err(Failure::Malformed);
        };
        let mut attributes = bare.split(',');
        let mut next = |prefix| {
            let value = attributes.next().and_then(|it| it.strip_prefix(prefix));
            value.filter(|it| !it.is_empty()).ok_or(Failure::Malformed)
        };
        let (name, client_nonce) = (next("n=")?, next("r=")?);
        if !acts_as.is_empty() && acts_as.strip_prefix("a=") != Some(name) {
            return Err(Failure::ActsAsAnother);
        }
        let name = name.replace("=2C", ",").replace("=3D", "=");
        // The name of a delegation token is no user's.
        let is_token = attributes.any(|it| it.eq_ignore_ascii_case("tokenauth=true"));
        let credential = credentials.get(&name, hash as i8).filter(|_| !is_token);
        let credential = credential.ok_or(Failure::UnknownUser)?.clone();

        let nonce = format!("{client_nonce}{server_nonce}");
        let (salt, iterations) = (STANDARD.encode(&credential.salt), credential.iterations);
        let reply = format!("r={nonce},s={salt},i={iterations}");
        let challenge = Self {
            hash,
            credential,
            nonce,
            transcript: format!("{bare},{reply}"),
        };
        Ok((challenge, reply))
    }

    /// Reads the client's last message, and returns the user and the server's own proof.
    pub fn verify(self, message: &str) -> Result<(String, String), Failure> {
        let (hash, credential) = (self.hash, self.credential);
        let (signed, proof) = message.rsplit_once(",p=").ok_or(Failure::Malformed)?;
        let proof = STANDARD.decode(proof).or(Err(Failure::Malformed))?;
        let nonce = signed
            .split(',')
            .nth(1)
            .and_then(|it| it.strip_prefix("r="));
        // Before 2.6.1, librdkafka puts its own part in front a second time.
        if !signed.starts_with("c=") || !nonce.is_some_and(|it| it.ends_with(&self.nonce)) {
            return Err(Failure::Malformed);
        }
        let transcript = format!("{},{signed}", self.transcript);
        let signature = hash.sign(&credential.stored_key, &transcript);
        let client_key: Vec<u8> = proof.iter().zip(&signature).map(|(a, b)| a ^ b).collect();
        let is_proved = bool::from(hash.digest(&client_key).ct_eq(&credential.stored_key));
        let user = credential.name.to_string();
        if !is_proved || proof.len() != signature.len() {
            return Err(Failure::WrongPassword(user));
        }
        let own_proof = STANDARD.encode(hash.sign(&credential.server_key, &transcript));
        Ok((user, format!("v={own_proof}")))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const FIRST: &str = "n,,n=user,r=rOprNGfwEbeRWgbNEkqO";
    const SERVER_NONCE: &str = "%hvYDpWUa2RaTCAfuxFIlj)hNlF$k0";
    const LAST: &str = "c=biws,r=rOprNGfwEbeRWgbNEkqO%hvYDpWUa2RaTCAfuxFIlj)hNlF$k0,\
                        p=dHzbZapWIk4jUhN+Ute9ytag9zjfMHgsqmmiz7AndVQ=";

    fn exchange(password: &str, first: &str, nonce: &str, last: &str) -> Result<String, Failure> {
        let salt = STANDARD.decode("W22ZaJ0SNY7soEsUEjb6gQ==").unwrap();
        let salted = Hash::Sha256.salted(password, &salt, 4096);
        let mut credentials = Credentials::default();
        credentials.insert(Hash::Sha256.credential("user".into(), salt.into(), &salted, 4096));
        let (challenge, _) = Challenge::new(Hash::Sha256, first, &credentials, nonce)?;
        Ok(challenge.verify(last)?.1)
    }

    #[test]
    fn the_example_of_rfc_7677_is_followed() {
        assert_eq!(
            exchange("pencil", FIRST, SERVER_NONCE, LAST).unwrap(),
            "v=6rriTRBi23WpRR/wtup+mMhUZUn/dB5nLTJRsjl95G4="
        );
    }

    #[test]
    fn any_other_exchange_fails() {
        let wrong = Err(Failure::WrongPassword("user".into()));
        assert_eq!(exchange("pen", FIRST, SERVER_NONCE, LAST), wrong);
        assert_eq!(
            exchange("pencil", FIRST, "fresh", LAST),
            Err(Failure::Malformed)
        );
        let without_proof = &LAST[..LAST.rfind("dHz").unwrap()];
        assert_eq!(
            exchange("pencil", FIRST, SERVER_NONCE, without_proof),
            wrong
        );
        for (first, failure) in [
            ("", Failure::Malformed),
            ("p=tls-unique,,n=user,r=a", Failure::Malformed),
            ("n,,n=user,r=", Failure::Malformed),
            ("n,a=admin,n=user,r=a", Failure::ActsAsAnother),
            ("n,,n=other,r=a", Failure::UnknownUser),
            ("n,,n=user,r=a,tokenauth=true", Failure::UnknownUser),
        ] {
            assert_eq!(exchange("pencil", first, SERVER_NONCE, LAST), Err(failure));
        }
    }
}
