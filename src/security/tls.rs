//! A listener's TLS, and the principal that a client's certificate gives it.

use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use ring::rand::{SystemRandom, generate};
use rustls::crypto::CryptoProvider;
use rustls::pki_types::CertificateDer;
use rustls::server::WebPkiClientVerifier;
use rustls::server::danger::ClientCertVerifier;
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::version::{TLS12, TLS13};
use rustls::{ServerConfig, SupportedCipherSuite, SupportedProtocolVersion};

use super::algorithms::ring_provider;
use super::stores::{self, Problem, StoreError};
use super::subject;
use super::verifier::Verifier;
use crate::config::{ClientAuth, KeyStore, TlsSettings, TlsVersion};
use crate::types::Principal;

#[derive(Clone)]
pub struct Tls {
    pub server: Arc<ServerConfig>,
    settings: Arc<TlsSettings>,
}

/// One line that names the setting at fault and the cure.
#[derive(Debug, thiserror::Error)]
pub enum TlsError {
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error("ssl.cipher.suites: for a version in ssl.enabled.protocols, name one of {}", .0.join(", "))]
    NoCipherSuite(Vec<String>),
    #[error("the system trusts no authority; set ssl.truststore.location")]
    NoSystemAuthority,
}

impl TlsError {
    pub(super) fn no_cipher_suite() -> Self {
        Self::NoCipherSuite(Vec::from_iter(
            ring_provider().cipher_suites.iter().map(java_name),
        ))
    }
}

#[derive(Debug, thiserror::Error)]
pub enum NoPrincipal {
    #[error("its certificate's subject cannot be read")]
    Unreadable,
    #[error("no rule of ssl.principal.mapping.rules matches {0:?}")]
    NoRule(String),
}

impl Tls {
    pub fn load(settings: &Arc<TlsSettings>) -> Result<Self, TlsError> {
        let (provider, versions) = offer(&settings.versions, &settings.cipher_suites);
        let identity = SingleCertAndKey::from(identity(&settings.identity, &provider)?);
        let server = ServerConfig::builder_with_provider(provider.into())
            .with_protocol_versions(&versions)
            .map_err(|_| TlsError::no_cipher_suite())?
            .with_client_cert_verifier(verifier(settings)?)
            .with_cert_resolver(Arc::new(identity));
        Ok(Self {
            server: Arc::new(server),
            settings: settings.clone(),
        })
    }

    /// `chain` is what the client has shown, and the handshake has verified.
    pub fn principal(
        &self,
        chain: Option<&[CertificateDer<'_>]>,
    ) -> Result<Principal, NoPrincipal> {
        let Some(der) = chain.and_then(<[_]>::first) else {
            return Ok(Principal::default());
        };
        let certificate = subject::parse(der).ok_or(NoPrincipal::Unreadable)?;
        let subject = subject::write(certificate.subject());
        let name = self.settings.principal_rules.user_name(&subject);
        Ok(Principal::user(&name.ok_or(NoPrincipal::NoRule(subject))?))
    }
}

/// Text that nobody can predict.
pub fn random_nonce() -> String {
    let bytes = generate::<[u8; 24]>(&SystemRandom::new());
    URL_SAFE_NO_PAD.encode(bytes.expect("the system has randomness").expose())
}

/// The cipher suites and versions that are both wanted and known.
pub(super) fn offer(
    versions: &[TlsVersion],
    suites: &[String],
) -> (CryptoProvider, Vec<&'static SupportedProtocolVersion>) {
    let mut provider = ring_provider();
    (provider.cipher_suites).retain(|it| suites.is_empty() || suites.contains(&java_name(it)));
    let versions = versions.iter().filter_map(|version| match version {
        TlsVersion::V10 | TlsVersion::V11 => None,
        TlsVersion::V12 => Some(&TLS12),
        TlsVersion::V13 => Some(&TLS13),
    });
    // A peer that is offered a version without a suite fails, where it could use the other.
    let has_suite =
        |version: &_| (provider.cipher_suites.iter()).any(|it| it.version() == *version);
    let versions = versions.filter(has_suite).collect();
    (provider, versions)
}

fn java_name(suite: &SupportedCipherSuite) -> String {
    format!("{:?}", suite.suite()).replace("TLS13_", "TLS_")
}

pub(super) fn identity(
    settings: &KeyStore,
    provider: &CryptoProvider,
) -> Result<CertifiedKey, StoreError> {
    let (key, chain) = stores::identity(settings)?;
    let key = provider.key_provider.load_private_key(key);
    let key = key.map_err(|_| Problem::UnsupportedKey.of(&settings.key))?;
    let first = chain
        .first()
        .ok_or(Problem::NoCertificate.of(&settings.chain))?;
    // A certificate that cannot be read is for the peer to judge.
    if let Some((certificate, public)) = subject::parse(first).zip(key.public_key())
        && certificate.public_key().raw != &*public
    {
        return Err(Problem::KeyMismatch.of(&settings.key));
    }
    Ok(CertifiedKey::new(chain, key))
}

fn verifier(settings: &TlsSettings) -> Result<Arc<dyn ClientCertVerifier>, StoreError> {
    let Some(store) = &settings.trusted else {
        return Ok(WebPkiClientVerifier::no_client_auth());
    };
    let is_mandatory = settings.client_auth == ClientAuth::Required;
    let verifier = Verifier::new(stores::certificates(store)?, is_mandatory);
    Ok(Arc::new(verifier.map_err(|problem| problem.of(store))?))
}
