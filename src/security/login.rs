//! The client's side of SASL PLAIN (RFC 4616) and SCRAM (RFC 5802).

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use bytes::Bytes;

use super::scram::{Hash, ITERATIONS};
use crate::config::Login;

/// No channel binding, and no other user to act as.
const HEADER: &str = "n,,";

pub struct LoginExchange<'a> {
    login: &'a Login,
    awaited: Awaited,
}

enum Awaited {
    Nothing,
    Challenge {
        hash: Hash,
        nonce: String,
        sent: String,
    },
    Proof(String),
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum LoginError {
    #[error("its SCRAM challenge is malformed")]
    Malformed,
    #[error("it asks for {0} SCRAM iterations, and Kafka allows 4096 to 16384")]
    Iterations(i32),
    #[error("it does not prove that it knows the password")]
    NoProof,
}

impl<'a> LoginExchange<'a> {
    /// Also returns the first token to send.
    pub fn start(login: &'a Login, nonce: String) -> (Self, Bytes) {
        let (awaited, token) = match Hash::of(login.mechanism) {
            None => {
                let token = format!("\0{}\0{}", login.user, login.password.reveal());
                (Awaited::Nothing, token)
            }
            Some(hash) => {
                let name = login.user.replace('=', "=3D").replace(',', "=2C");
                let sent = format!("n={name},r={nonce}");
                let token = format!("{HEADER}{sent}");
                (Awaited::Challenge { hash, nonce, sent }, token)
            }
        };
        (Self { login, awaited }, token.into())
    }

    /// Takes the broker's token, and returns the next one to send, if any.
    pub fn answer(&mut self, token: &[u8]) -> Result<Option<Bytes>, LoginError> {
        let token = String::from_utf8_lossy(token);
        match std::mem::replace(&mut self.awaited, Awaited::Nothing) {
            Awaited::Nothing => Ok(None),
            Awaited::Challenge { hash, nonce, sent } => {
                self.prove(hash, &nonce, &sent, &token).map(Some)
            }
            Awaited::Proof(proof) if token.split(',').next() == Some(&proof) => Ok(None),
            Awaited::Proof(_) => Err(LoginError::NoProof),
        }
    }

    fn prove(
        &mut self,
        hash: Hash,
        own_nonce: &str,
        sent: &str,
        challenge: &str,
    ) -> Result<Bytes, LoginError> {
        let mut attributes = challenge.split(',');
        let mut next = |prefix| attributes.next()?.strip_prefix(prefix);
        let mut parse = || {
            let nonce = next("r=").filter(|it| it.starts_with(own_nonce))?;
            Some((
                nonce,
                STANDARD.decode(next("s=")?).ok()?,
                next("i=")?.parse().ok()?,
            ))
        };
        let (nonce, salt, iterations) = parse().ok_or(LoginError::Malformed)?;
        if !ITERATIONS.contains(&iterations) {
            return Err(LoginError::Iterations(iterations));
        }
        let salted = hash.salted(self.login.password.reveal(), &salt, iterations);
        let signed = format!("c={},r={nonce}", STANDARD.encode(HEADER));
        let transcript = format!("{sent},{challenge},{signed}");
        let key = hash.sign(&salted, "Client Key");
        let signature = hash.sign(&hash.digest(&key), &transcript);
        let proof: Vec<u8> = key.iter().zip(&signature).map(|(a, b)| a ^ b).collect();
        let expected = hash.sign(&hash.sign(&salted, "Server Key"), &transcript);
        self.awaited = Awaited::Proof(format!("v={}", STANDARD.encode(expected)));
        Ok(format!("{signed},p={}", STANDARD.encode(proof)).into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::ClientSettings;

    const NONCE: &str = "rOprNGfwEbeRWgbNEkqO";
    const CHALLENGE: &str =
        "r=rOprNGfwEbeRWgbNEkqO%hvYDpWUa2RaTCAfuxFIlj)hNlF$k0,s=W22ZaJ0SNY7soEsUEjb6gQ==,i=4096";
    const PROOF: &str = "v=6rriTRBi23WpRR/wtup+mMhUZUn/dB5nLTJRsjl95G4=";

    fn exchange(challenge: &str, proof: &str) -> Result<Bytes, LoginError> {
        let pairs = "security.protocol=SASL_PLAINTEXT sasl.mechanism=SCRAM-SHA-256 \
                     sasl.username=user sasl.password=pencil";
        let pairs = Vec::from_iter(pairs.split(' ').map(String::from));
        let login = ClientSettings::read(None, &pairs).unwrap().login.unwrap();
        let (mut exchange, _) = LoginExchange::start(&login, NONCE.into());
        let last = exchange.answer(challenge.as_bytes())?.unwrap();
        assert_eq!(exchange.answer(proof.as_bytes())?, None);
        Ok(last)
    }

    #[test]
    fn the_example_of_rfc_7677_is_followed() {
        let last = exchange(CHALLENGE, PROOF).unwrap();
        assert!(last.ends_with(b",p=dHzbZapWIk4jUhN+Ute9ytag9zjfMHgsqmmiz7AndVQ="));
    }

    #[test]
    fn a_broker_that_does_not_know_the_password_is_left() {
        assert_eq!(exchange(CHALLENGE, ""), Err(LoginError::NoProof));
        let replayed = CHALLENGE.replace(NONCE, "another");
        assert_eq!(exchange(&replayed, PROOF), Err(LoginError::Malformed));
        let weak = CHALLENGE.replace("i=4096", "i=1");
        assert_eq!(exchange(&weak, PROOF), Err(LoginError::Iterations(1)));
    }
}
