//! The cryptography behind TLS: that of `ring`, and signatures by P-521 keys, which Java also takes.

use std::sync::LazyLock;

use p521::ecdsa::signature::hazmat::PrehashVerifier;
use p521::ecdsa::{Signature, VerifyingKey};
use ring::digest::{self, SHA256, SHA384, SHA512};
use rustls::SignatureScheme;
use rustls::crypto::{CryptoProvider, WebPkiSupportedAlgorithms};
use rustls::pki_types::alg_id::{ECDSA_P521, ECDSA_SHA256, ECDSA_SHA384, ECDSA_SHA512};
use rustls::pki_types::{AlgorithmIdentifier, InvalidSignature, SignatureVerificationAlgorithm};

#[derive(Debug)]
struct P521(AlgorithmIdentifier, &'static digest::Algorithm);

/// TLS 1.3 uses only the first.
static WITH_EACH_HASH: [&dyn SignatureVerificationAlgorithm; 3] = [
    &P521(ECDSA_SHA512, &SHA512),
    &P521(ECDSA_SHA384, &SHA384),
    &P521(ECDSA_SHA256, &SHA256),
];

pub fn ring_provider() -> CryptoProvider {
    // Deprecated for having no post-quantum key exchange. The provider that has one is far
    // heavier to build.
    #[allow(deprecated)]
    rustls::crypto::ring::default_provider()
}

/// Those of `ring`, and P-521.
pub static ALGORITHMS: LazyLock<WebPkiSupportedAlgorithms> = LazyLock::new(|| {
    let ring = ring_provider().signature_verification_algorithms;
    let scheme = (SignatureScheme::ECDSA_NISTP521_SHA512, &WITH_EACH_HASH[..1]);
    WebPkiSupportedAlgorithms {
        all: [ring.all, &WITH_EACH_HASH].concat().leak(),
        mapping: [ring.mapping, &[scheme]].concat().leak(),
    }
});

impl SignatureVerificationAlgorithm for P521 {
    fn verify_signature(
        &self,
        key: &[u8],
        message: &[u8],
        signature: &[u8],
    ) -> Result<(), InvalidSignature> {
        let key = VerifyingKey::from_sec1_bytes(key).or(Err(InvalidSignature))?;
        let signature = Signature::from_der(signature).or(Err(InvalidSignature))?;
        let hash = digest::digest(self.1, message);
        (key.verify_prehash(hash.as_ref(), &signature)).or(Err(InvalidSignature))
    }

    fn public_key_alg_id(&self) -> AlgorithmIdentifier {
        ECDSA_P521
    }

    fn signature_alg_id(&self) -> AlgorithmIdentifier {
        self.0
    }
}
