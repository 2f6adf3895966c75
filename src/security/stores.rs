//! Keys and certificates out of PEM, JKS and PKCS#12.

use std::path::{Path, PathBuf};

use jks::common::WHITENER_MESSAGE;
use p12_keystore::{KeyStoreEntry, Pkcs12ImportPolicy};
use pkcs8::EncryptedPrivateKeyInfoRef;
use ring::digest::{SHA1_FOR_LEGACY_USE_ONLY, SHA1_OUTPUT_LEN, digest};
use rustls::pki_types::{CertificateDer, PrivateKeyDer};

use crate::config::{KeyStore, Secret, Store, StoreSource};

type Certificates = Vec<CertificateDer<'static>>;

const JKS_MAGIC: [u8; 4] = jks::common::MAGIC.to_be_bytes();
const PEM_MARK: &str = "-----BEGIN";

/// One line that names the setting at fault and the cure.
#[derive(Debug, thiserror::Error)]
#[error("{setting}: {problem}")]
pub struct StoreError {
    setting: String,
    problem: Problem,
}

#[derive(Debug, thiserror::Error)]
pub enum Problem {
    #[error("cannot read {0:?}: {1}")]
    Unreadable(PathBuf, std::io::Error),
    #[error("it is PEM; set the store's type to PEM")]
    IsPem,
    #[error("it is not PEM; set the store's type to JKS or PKCS12 if it is one of those")]
    IsNotPem,
    #[error("its PEM is damaged")]
    DamagedPem,
    #[error("it is damaged, or neither JKS nor PKCS#12: {0}")]
    Damaged(Box<dyn std::error::Error + Send + Sync>),
    #[error("the store's password is missing or wrong, or the store is damaged")]
    StorePassword,
    #[error("its key is encrypted, and ssl.key.password is missing or wrong")]
    KeyPassword,
    #[error(
        "its key is encrypted in an old way; convert it with \
         `openssl pkey -aes256 -in old.pem -out key.pem`"
    )]
    OldEncryption,
    #[error("it holds no PRIVATE KEY")]
    NoKey,
    #[error("it holds no CERTIFICATE")]
    NoCertificate,
    #[error("one of its certificates cannot be read")]
    DamagedCertificate,
    #[error("use an RSA key of 2048 to 4096 bits, or a P-256, P-384 or Ed25519 key")]
    UnsupportedKey,
    #[error("the key is not that of the first certificate; put the key's own first")]
    KeyMismatch,
}

impl Problem {
    pub fn of(self, store: &Store) -> StoreError {
        StoreError {
            setting: store.setting.clone(),
            problem: self,
        }
    }
}

/// A key and its chain. Of several in a Java store, the first by alias.
pub fn identity(settings: &KeyStore) -> Result<(PrivateKeyDer<'static>, Certificates), StoreError> {
    let KeyStore { key, chain, .. } = settings;
    let key_password = settings.key_password.as_ref();
    let of_key = |problem: Problem| problem.of(key);
    match open(key).map_err(of_key)? {
        Opened::Pem(blocks) => Ok((
            pem_key(blocks, key_password).map_err(of_key)?,
            certificates(chain)?,
        )),
        Opened::Jks(store, password) => {
            jks_identity(&store, key_password.or(password)).map_err(of_key)
        }
        Opened::Pkcs12(store) => {
            let (_, entry) = store.private_key_chain().ok_or(of_key(Problem::NoKey))?;
            let chain = entry.certs().iter().map(|it| it.as_der().to_vec().into());
            Ok((pkcs8_key(entry.key().as_der()), chain.collect()))
        }
    }
}

/// As in Java, the certificate that goes with a key in the store is trusted too, and its chain is not.
pub fn certificates(store: &Store) -> Result<Certificates, StoreError> {
    let found: Vec<Vec<u8>> = match open(store).map_err(|problem| problem.of(store))? {
        Opened::Pem(blocks) => {
            let blocks = blocks.into_iter().filter(|it| it.tag() == "CERTIFICATE");
            blocks.map(pem::Pem::into_contents).collect()
        }
        Opened::Jks(store, _) => {
            let certificate = |alias: &String| match store.get_trusted_certificate_entry(alias) {
                Ok(entry) => Some(entry.certificate),
                Err(_) => store
                    .get_private_key_entry_certificate_chain(alias)
                    .ok()?
                    .into_iter()
                    .next(),
            };
            store
                .aliases()
                .iter()
                .filter_map(certificate)
                .map(|it| it.content)
                .collect()
        }
        Opened::Pkcs12(store) => {
            let certificates = store.entries().filter_map(|(_, entry)| match entry {
                KeyStoreEntry::Certificate(certificate) => Some(certificate),
                KeyStoreEntry::PrivateKeyChain(chain) => chain.certs().first(),
                KeyStoreEntry::Secret(_) => None,
            });
            certificates.map(|it| it.as_der().to_vec()).collect()
        }
    };
    match found.is_empty() {
        true => Err(Problem::NoCertificate.of(store)),
        false => Ok(found.into_iter().map(Into::into).collect()),
    }
}

enum Opened<'a> {
    Pem(Vec<pem::Pem>),
    Jks(jks::KeyStore, Option<&'a Secret>),
    Pkcs12(p12_keystore::KeyStore),
}

fn open(store: &Store) -> Result<Opened<'_>, Problem> {
    let read = |path: &Path| std::fs::read(path).map_err(|it| Problem::Unreadable(path.into(), it));
    match &store.source {
        StoreSource::PemText(text) => open_pem(text.reveal()),
        StoreSource::PemFile(path) => open_pem(&encoding_rs::UTF_8.decode(&read(path)?).0),
        StoreSource::JavaFile(path, password) => match read(path)? {
            bytes if bytes.starts_with(&JKS_MAGIC) => open_jks(&bytes, password.as_ref()),
            bytes if String::from_utf8_lossy(&bytes).contains(PEM_MARK) => Err(Problem::IsPem),
            bytes => open_pkcs12(&bytes, password.as_ref().map_or("", Secret::reveal)),
        },
    }
}

fn open_pem(text: &str) -> Result<Opened<'static>, Problem> {
    if !text.contains(PEM_MARK) {
        return Err(Problem::IsNotPem);
    }
    if text.contains("Proc-Type:") {
        return Err(Problem::OldEncryption);
    }
    // The parser takes what stands before an empty line for headers. Its errors may quote a key.
    let blocks = pem::parse_many(text.replace(['\r', '\n'], " "));
    blocks.map(Opened::Pem).or(Err(Problem::DamagedPem))
}

fn open_jks<'a>(bytes: &[u8], password: Option<&'a Secret>) -> Result<Opened<'a>, Problem> {
    let mut store = jks::KeyStore::with_options(jks::KeyStoreOptions {
        ordered_aliases: true,
        case_exact_aliases: true,
        ..Default::default()
    });
    let password_bytes = jks_password(password);
    // The library checks this last, and aborts before that if a damaged count asks for all memory.
    let (body, checksum) = bytes.split_at(bytes.len().saturating_sub(SHA1_OUTPUT_LEN));
    let summed = [
        &jks::common::password_bytes(&password_bytes),
        WHITENER_MESSAGE,
        body,
    ]
    .concat();
    if password.is_some() && digest(&SHA1_FOR_LEGACY_USE_ONLY, &summed).as_ref() != checksum {
        return Err(Problem::StorePassword);
    }
    match store.load(bytes, &password_bytes) {
        // Java skips the checksum when it is given no password.
        Ok(()) | Err(jks::KeyStoreError::InvalidDigest) => {}
        Err(error) => return Err(Problem::Damaged(error.into())),
    }
    Ok(Opened::Jks(store, password))
}

/// The library makes one Java character of each byte.
fn jks_password(password: Option<&Secret>) -> Vec<u8> {
    let text = password.map_or("", Secret::reveal);
    encoding_rs::WINDOWS_1252.encode(text).0.into_owned()
}

fn open_pkcs12(bytes: &[u8], password: &str) -> Result<Opened<'static>, Problem> {
    let open = |policy| match p12_keystore::KeyStore::from_pkcs12(bytes, password, policy) {
        Ok(store) => Ok(store),
        Err(p12_keystore::error::Error::MacError(_)) => Err(Problem::StorePassword),
        Err(error) => Err(Problem::Damaged(error.into())),
    };
    Ok(Opened::Pkcs12(match open(Pkcs12ImportPolicy::Strict)? {
        // `openssl pkcs12 -nokeys` does not mark its certificates as trusted, as keytool does.
        store if store.entries_len() == 0 => open(Pkcs12ImportPolicy::Raw)?,
        store => store,
    }))
}

fn jks_identity(
    store: &jks::KeyStore,
    password: Option<&Secret>,
) -> Result<(PrivateKeyDer<'static>, Certificates), Problem> {
    let alias = store
        .aliases()
        .into_iter()
        .find(|it| store.is_private_key_entry(it));
    let entry = store.get_private_key_entry(&alias.ok_or(Problem::NoKey)?, &jks_password(password));
    let entry = entry.or(Err(
        password.map_or(Problem::StorePassword, |_| Problem::KeyPassword)
    ))?;
    let chain = entry
        .certificate_chain
        .into_iter()
        .map(|it| it.content.into());
    Ok((pkcs8_key(&entry.private_key), chain.collect()))
}

fn pem_key(
    blocks: Vec<pem::Pem>,
    password: Option<&Secret>,
) -> Result<PrivateKeyDer<'static>, Problem> {
    let block = blocks
        .into_iter()
        .find(|it| it.tag().ends_with("PRIVATE KEY"));
    let block = block.ok_or(Problem::NoKey)?;
    match block.tag() {
        "RSA PRIVATE KEY" => Ok(PrivateKeyDer::Pkcs1(block.into_contents().into())),
        "EC PRIVATE KEY" => Ok(PrivateKeyDer::Sec1(block.into_contents().into())),
        "ENCRYPTED PRIVATE KEY" => {
            let key = EncryptedPrivateKeyInfoRef::try_from(block.contents());
            let key = key.or(Err(Problem::OldEncryption))?;
            let key = password.and_then(|it| key.decrypt(it.reveal()).ok());
            Ok(pkcs8_key(key.ok_or(Problem::KeyPassword)?.as_bytes()))
        }
        _ => Ok(pkcs8_key(block.contents())),
    }
}

fn pkcs8_key(der: &[u8]) -> PrivateKeyDer<'static> {
    PrivateKeyDer::Pkcs8(der.to_vec().into())
}
