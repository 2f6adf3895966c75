//! What a client needs in order to trust a broker and to be let in.

use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::danger::ClientCertVerifier;
use rustls::sign::SingleCertAndKey;
use rustls::{CertificateError, ClientConfig, DigitallySignedStruct, Error, SignatureScheme};
use webpki::{EndEntityCert, KeyUsage};
use x509_parser::prelude::{GeneralName, X509Certificate};

use super::stores;
use super::subject::parse;
use super::tls::{TlsError, identity, offer};
use super::verifier::{Cause, Verifier, untrusted};
use crate::config::{ClientTlsSettings, Login};

/// The default is plain text, with no login.
#[derive(Clone, Default)]
pub struct ClientSecurity {
    pub tls: Option<Arc<ClientConfig>>,
    pub login: Option<Arc<Login>>,
}

impl ClientSecurity {
    pub fn load(tls: Option<&ClientTlsSettings>, login: Option<&Login>) -> Result<Self, TlsError> {
        Ok(Self {
            tls: tls.map(load_tls).transpose()?.map(Arc::new),
            login: login.cloned().map(Arc::new),
        })
    }
}

fn load_tls(settings: &ClientTlsSettings) -> Result<ClientConfig, TlsError> {
    let (provider, versions) = offer(&settings.versions, &settings.cipher_suites);
    let identity = settings.identity.as_ref().map(|it| identity(it, &provider));
    let verifier = BrokerVerifier {
        trust: trust(settings)?,
        checks_certificate: settings.checks_certificate,
        checks_host_name: settings.checks_host_name,
    };
    let builder = ClientConfig::builder_with_provider(provider.into())
        .with_protocol_versions(&versions)
        .map_err(|_| TlsError::no_cipher_suite())?
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(verifier));
    Ok(match identity.transpose()? {
        Some(key) => builder.with_client_cert_resolver(Arc::new(SingleCertAndKey::from(key))),
        None => builder.with_no_client_auth(),
    })
}

fn trust(settings: &ClientTlsSettings) -> Result<Verifier, TlsError> {
    if let Some(store) = &settings.trusted {
        let verifier = Verifier::new(stores::certificates(store)?, true);
        return Ok(verifier.map_err(|problem| problem.of(store))?);
    }
    let mut system = rustls_native_certs::load_native_certs().certs;
    system.retain(|it| Verifier::new(vec![it.clone()], true).is_ok());
    let is_usable = !system.is_empty() || !settings.checks_certificate;
    let verifier = Verifier::new(system, true).ok().filter(|_| is_usable);
    verifier.ok_or(TlsError::NoSystemAuthority)
}

/// Judges a broker's certificate by Java's rules, as a listener judges a client's.
#[derive(Debug)]
struct BrokerVerifier {
    trust: Verifier,
    checks_certificate: bool,
    checks_host_name: bool,
}

/// As in Java, the common name counts where a certificate lists no host name.
fn is_for(der: &CertificateDer<'_>, certificate: &X509Certificate, host: &ServerName<'_>) -> bool {
    let listed = certificate.subject_alternative_name().ok().flatten();
    let mut listed = listed.iter().flat_map(|it| &it.value.general_names);
    match host {
        ServerName::DnsName(host) if !listed.any(|it| matches!(it, GeneralName::DNSName(_))) => {
            let host = host.as_ref().to_ascii_lowercase();
            let wildcard = host
                .split_once('.')
                .map(|(_, domain)| format!("*.{domain}"));
            let name = certificate.subject().iter_common_name().last();
            let name = name.and_then(|it| it.as_str().ok());
            (name.map(str::to_ascii_lowercase)).is_some_and(|it| it == host || Some(it) == wildcard)
        }
        _ => EndEntityCert::try_from(der)
            .is_ok_and(|it| it.verify_is_valid_for_subject_name(host).is_ok()),
    }
}

impl ServerCertVerifier for BrokerVerifier {
    fn verify_server_cert(
        &self,
        der: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        host: &ServerName<'_>,
        _ocsp_response: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        if self.checks_certificate {
            (self.trust).verify(der, intermediates, KeyUsage::server_auth(), now)?;
            let certificate = parse(der).ok_or(CertificateError::BadEncoding)?;
            if self.checks_host_name && !is_for(der, &certificate, host) {
                let cause = Cause::OtherHost(host.to_str().into());
                return Err(untrusted(&certificate, cause));
            }
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        der: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.trust.verify_tls12_signature(message, der, signed)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        der: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.trust.verify_tls13_signature(message, der, signed)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.trust.supported_verify_schemes()
    }
}
