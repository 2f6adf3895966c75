//! Which certificates are trusted. Java takes two kinds that the web's rules do not: one of
//! X.509 version 1, and one that is itself in the trust store.

use std::sync::Arc;

use rustls::client::danger::HandshakeSignatureValid;
use rustls::crypto::verify_tls13_signature_with_raw_key;
use rustls::pki_types::{CertificateDer, SignatureVerificationAlgorithm, SubjectPublicKeyInfoDer};
use rustls::pki_types::{TrustAnchor, UnixTime};
use rustls::server::danger::{ClientCertVerified, ClientCertVerifier};
use rustls::{CertificateError, DigitallySignedStruct, DistinguishedName};
use rustls::{Error, OtherError, SignatureScheme};
use webpki::{EndEntityCert, KeyUsage, RawPublicKeyEntity};
use x509_parser::prelude::{X509Certificate, X509Version};

use super::algorithms::ALGORITHMS;
use super::stores::Problem;
use super::subject::{self, parse};

#[derive(Debug)]
pub struct Verifier {
    trusted: Vec<CertificateDer<'static>>,
    /// Those of them that may sign others.
    authorities: Vec<TrustAnchor<'static>>,
    subjects: Vec<DistinguishedName>,
    is_mandatory: bool,
}

#[derive(Debug, thiserror::Error)]
#[error("the certificate of {subject:?}, issued by {issuer:?}, {cause}")]
struct Untrusted {
    subject: String,
    issuer: String,
    cause: Cause,
}

#[derive(Debug, thiserror::Error)]
pub enum Cause {
    #[error("has expired, or is not valid yet")]
    OutOfDate,
    #[error("is not in the trust store, nor signed by an authority there that has CA:TRUE")]
    UnknownIssuer,
    #[error("is of X.509 version 1, and no authority in the trust store has signed it directly")]
    Version1,
    #[error("is an authority's, and is not in the trust store")]
    Authority,
    #[error("is not valid: {0}")]
    Invalid(webpki::Error),
    #[error("is not for the host {0}; an empty ssl.endpoint.identification.algorithm allows that")]
    OtherHost(String),
}

pub fn untrusted(certificate: &X509Certificate, cause: Cause) -> Error {
    Error::Other(OtherError(Arc::new(Untrusted {
        subject: subject::write(certificate.subject()),
        issuer: subject::write(certificate.issuer()),
        cause,
    })))
}

impl Verifier {
    pub fn new(trusted: Vec<CertificateDer<'static>>, is_mandatory: bool) -> Result<Self, Problem> {
        let (mut authorities, mut subjects) = (Vec::new(), Vec::new());
        for der in &trusted {
            let certificate = parse(der).ok_or(Problem::DamagedCertificate)?;
            subjects.push(certificate.subject().as_raw().to_vec().into());
            if is_authority(&certificate) {
                let anchor = webpki::anchor_from_trusted_cert(der);
                authorities.push(anchor.or(Err(Problem::DamagedCertificate))?.to_owned());
            }
        }
        Ok(Self {
            trusted,
            authorities,
            subjects,
            is_mandatory,
        })
    }

    pub fn verify(
        &self,
        der: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        usage: KeyUsage,
        now: UnixTime,
    ) -> Result<(), Error> {
        let certificate = parse(der).ok_or(CertificateError::BadEncoding)?;
        self.check(der, &certificate, intermediates, usage, now)
            .map_err(|cause| untrusted(&certificate, cause))
    }

    fn check(
        &self,
        der: &CertificateDer<'_>,
        certificate: &X509Certificate,
        intermediates: &[CertificateDer<'_>],
        usage: KeyUsage,
        now: UnixTime,
    ) -> Result<(), Cause> {
        let validity = certificate.validity();
        let dates = validity.not_before.timestamp()..=validity.not_after.timestamp();
        if !dates.contains(&(now.as_secs() as i64)) {
            return Err(Cause::OutOfDate);
        }
        if self.trusted.iter().any(|it| **it == **der) {
            return Ok(());
        }
        if certificate.version() == X509Version::V1 {
            return self
                .has_signed(certificate)
                .then_some(())
                .ok_or(Cause::Version1);
        }
        let verified = EndEntityCert::try_from(der).and_then(|it| {
            it.verify_for_usage(
                ALGORITHMS.all,
                &self.authorities,
                intermediates,
                now,
                usage,
                None,
                None,
            )
            .map(drop)
        });
        verified.map_err(|error| match error {
            webpki::Error::UnknownIssuer => Cause::UnknownIssuer,
            webpki::Error::CaUsedAsEndEntity => Cause::Authority,
            other => Cause::Invalid(other),
        })
    }

    /// An authority with name constraints is left out, since they are not checked here.
    fn has_signed(&self, certificate: &X509Certificate) -> bool {
        let (signed, signature) = (
            certificate.tbs_certificate.as_ref(),
            &certificate.signature_value.data,
        );
        self.trusted
            .iter()
            .filter_map(|it| parse(it))
            .any(|issuer| {
                is_authority(&issuer)
                    && matches!(issuer.name_constraints(), Ok(None))
                    && issuer.subject().as_raw() == certificate.issuer().as_raw()
                    && verifies(&issuer, ALGORITHMS.all, signed, signature)
            })
    }
}

/// As in Java. Otherwise each client whose own certificate is trusted could sign itself any name.
fn is_authority(certificate: &X509Certificate) -> bool {
    let is_self_issued = certificate.subject().as_raw() == certificate.issuer().as_raw();
    certificate.is_ca() || certificate.version() == X509Version::V1 && is_self_issued
}

fn verifies(
    signer: &X509Certificate,
    algorithms: &[&dyn SignatureVerificationAlgorithm],
    message: &[u8],
    signature: &[u8],
) -> bool {
    let key = SubjectPublicKeyInfoDer::from(signer.public_key().raw);
    RawPublicKeyEntity::try_from(&key).is_ok_and(|key| {
        (algorithms.iter()).any(|it| key.verify_signature(*it, message, signature).is_ok())
    })
}

impl ClientCertVerifier for Verifier {
    fn client_auth_mandatory(&self) -> bool {
        self.is_mandatory
    }

    fn root_hint_subjects(&self) -> &[DistinguishedName] {
        &self.subjects
    }

    fn verify_client_cert(
        &self,
        der: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        now: UnixTime,
    ) -> Result<ClientCertVerified, Error> {
        self.verify(der, intermediates, KeyUsage::client_auth(), now)?;
        Ok(ClientCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        der: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        let certificate = parse(der).ok_or(CertificateError::BadEncoding)?;
        let mut schemes = ALGORITHMS.mapping.iter();
        let named = schemes.find(|(scheme, _)| *scheme == signed.scheme);
        let named = named.map(|(_, algorithms)| algorithms[0].signature_alg_id());
        // In this version a scheme names the hash, and leaves the curve open.
        let mut algorithms = ALGORITHMS.all.to_vec();
        algorithms.retain(|it| Some(it.signature_alg_id()) == named);
        match verifies(&certificate, &algorithms, message, signed.signature()) {
            true => Ok(HandshakeSignatureValid::assertion()),
            false => Err(CertificateError::BadSignature.into()),
        }
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        der: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        let certificate = parse(der).ok_or(CertificateError::BadEncoding)?;
        let key = certificate.public_key().raw.into();
        verify_tls13_signature_with_raw_key(message, &key, signed, &ALGORITHMS)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        ALGORITHMS.supported_schemes()
    }
}
