//! A listener's keys and certificates, and the principal that a client's certificate gives it.

use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, URL_SAFE_NO_PAD};
use regex_lite::Regex;
use ring::rand::{SystemRandom, generate};
use rustls::crypto::CryptoProvider;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::WebPkiClientVerifier;
use rustls::server::danger::ClientCertVerifier;
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::version::{TLS12, TLS13};
use rustls::{Error, InconsistentKeys, RootCertStore, ServerConfig};

use super::subject::subject;
use crate::config::{ClientAuth, Pem, PemSource, TlsSettings, TlsVersion, cure_for_java_store};
use crate::types::Principal;

#[derive(Clone)]
pub struct Tls {
    pub server: Arc<ServerConfig>,
    settings: Arc<TlsSettings>,
}

impl Tls {
    /// An error is one line that names the setting at fault and the cure.
    pub fn load(settings: &Arc<TlsSettings>) -> Result<Self, String> {
        // Deprecated for having no post-quantum key exchange. The provider that has one is far
        // heavier to build.
        #[allow(deprecated)]
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        let versions = settings.versions.iter().map(|version| match version {
            TlsVersion::V12 => &TLS12,
            TlsVersion::V13 => &TLS13,
        });
        let identity = SingleCertAndKey::from(identity(settings, &provider)?);
        let server = ServerConfig::builder_with_provider(provider.clone())
            .with_protocol_versions(&versions.collect::<Vec<_>>())
            .map_err(|error| format!("ssl.enabled.protocols: {error}"))?
            .with_client_cert_verifier(verifier(settings, provider)?)
            .with_cert_resolver(Arc::new(identity));
        Ok(Self {
            server: Arc::new(server),
            settings: settings.clone(),
        })
    }

    /// `chain` is what the client has shown, and the handshake has verified.
    pub fn principal(&self, chain: Option<&[CertificateDer<'_>]>) -> Result<Principal, String> {
        let Some(certificate) = chain.and_then(<[_]>::first) else {
            return Ok(Principal::default());
        };
        let subject = subject(certificate).ok_or("its certificate's subject cannot be read")?;
        match self.settings.principal_rules.user_name(&subject) {
            Some(name) => Ok(Principal::user(&name)),
            None => Err(format!(
                "no rule of ssl.principal.mapping.rules matches {subject:?}"
            )),
        }
    }
}

/// Text that nobody can predict.
pub fn random_nonce() -> String {
    let bytes = generate::<[u8; 24]>(&SystemRandom::new());
    URL_SAFE_NO_PAD.encode(bytes.expect("the system has randomness").expose())
}

fn identity(settings: &TlsSettings, provider: &CryptoProvider) -> Result<CertifiedKey, String> {
    let setting = &settings.key.setting;
    let key = provider
        .key_provider
        .load_private_key(private_key(&settings.key)?);
    let key = key.map_err(|_| {
        format!("{setting}: use an RSA key of 2048 to 4096 bits, or a P-256, P-384 or Ed25519 key")
    })?;
    let identity = CertifiedKey::new(certificates(&settings.chain)?, key);
    // A certificate that rustls cannot read, such as one of version 1, is for clients to judge.
    match identity.keys_match() {
        Err(Error::InconsistentKeys(InconsistentKeys::KeyMismatch)) => Err(format!(
            "{setting}: the key is not that of the first certificate; put the broker's own first"
        )),
        _ => Ok(identity),
    }
}

fn verifier(
    settings: &TlsSettings,
    provider: Arc<CryptoProvider>,
) -> Result<Arc<dyn ClientCertVerifier>, String> {
    let Some(trusted) = &settings.trusted else {
        return Ok(WebPkiClientVerifier::no_client_auth());
    };
    let setting = &trusted.setting;
    let mut roots = RootCertStore::empty();
    for certificate in certificates(trusted)? {
        (roots.add(certificate)).map_err(|error| format!("{setting}: {error}"))?;
    }
    let mut builder = WebPkiClientVerifier::builder_with_provider(roots.into(), provider);
    if settings.client_auth == ClientAuth::Requested {
        builder = builder.allow_unauthenticated();
    }
    builder
        .build()
        .map_err(|error| format!("{setting}: {error}"))
}

fn certificates(pem: &Pem) -> Result<Vec<CertificateDer<'static>>, String> {
    let blocks = blocks(pem)?.into_iter();
    let found = blocks.filter_map(|(label, der)| (label == "CERTIFICATE").then_some(der.into()));
    let found = Some(found.collect::<Vec<_>>()).filter(|it| !it.is_empty());
    found.ok_or_else(|| format!("{}: it holds no CERTIFICATE", pem.setting))
}

fn private_key(pem: &Pem) -> Result<PrivateKeyDer<'static>, String> {
    let mut blocks = blocks(pem)?.into_iter();
    let key = blocks.find_map(|(label, der)| match &*label {
        "PRIVATE KEY" => Some(PrivateKeyDer::Pkcs8(der.into())),
        "RSA PRIVATE KEY" => Some(PrivateKeyDer::Pkcs1(der.into())),
        "EC PRIVATE KEY" => Some(PrivateKeyDer::Sec1(der.into())),
        _ => None,
    });
    key.ok_or_else(|| {
        format!(
            "{}: it holds no PRIVATE KEY in the clear; decrypt one with \
             `openssl pkey -in encrypted.pem -out key.pem`",
            pem.setting
        )
    })
}

/// The label and bytes of each block. A properties file joins the lines of a value, so unlike
/// other PEM readers this one needs no line breaks.
fn blocks(Pem { setting, source }: &Pem) -> Result<Vec<(String, Vec<u8>)>, String> {
    let text = match source {
        PemSource::Text(text) => text.reveal().to_owned(),
        PemSource::File(path) => {
            let bytes = std::fs::read(path);
            let bytes =
                bytes.map_err(|error| format!("{setting}: cannot read {path:?}: {error}"))?;
            let text = String::from_utf8_lossy(&bytes).into_owned();
            if !text.contains("-----BEGIN") {
                return Err(format!("{setting}: {}", cure_for_java_store(setting, path)));
            }
            text
        }
    };
    let block = Regex::new(r"-----BEGIN ([A-Z0-9 ]+)-----([^-]*)-----END");
    let decode = |block: regex_lite::Captures<'_>| {
        let (label, base64) = (&block[1], block[2].split_whitespace().collect::<String>());
        let damaged = |_| format!("{setting}: its {label} is not valid base64");
        Ok((label.to_owned(), STANDARD.decode(base64).map_err(damaged)?))
    };
    let block = block.expect("the pattern is valid");
    block.captures_iter(&text).map(decode).collect()
}
