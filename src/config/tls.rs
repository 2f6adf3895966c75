//! The TLS settings of one listener, and those of a client.

use std::path::PathBuf;

use super::PrincipalRules;
use super::error::InvalidSetting;
use super::scope::Scope;
use super::value::{Secret, choice};

choice! {
    /// Whether a client must show a certificate.
    ClientAuth {
        Required = "required",
        Requested = "requested",
        None = "none",
    }
}

choice! {
    /// Many files still list the first two, which Java has switched off as well.
    TlsVersion {
        V10 = "TLSv1",
        V11 = "TLSv1.1",
        V12 = "TLSv1.2",
        V13 = "TLSv1.3",
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct TlsSettings {
    pub identity: KeyStore,
    /// `None` if no client is asked for a certificate.
    pub trusted: Option<Store>,
    pub client_auth: ClientAuth,
    pub versions: Vec<TlsVersion>,
    /// Empty for all.
    pub cipher_suites: Vec<String>,
    pub principal_rules: PrincipalRules,
}

/// Where keys or certificates are.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Store {
    /// The key under which it was given.
    pub setting: String,
    pub source: StoreSource,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum StoreSource {
    PemFile(PathBuf),
    PemText(Secret),
    /// JKS or PKCS#12, and its password.
    JavaFile(PathBuf, Option<Secret>),
}

/// A private key and its certificate chain.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct KeyStore {
    pub key: Store,
    pub key_password: Option<Secret>,
    pub chain: Store,
}

/// The TLS of a connection that is made to a broker.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ClientTlsSettings {
    pub identity: Option<KeyStore>,
    /// `None` for the authorities that the system trusts.
    pub trusted: Option<Store>,
    pub checks_certificate: bool,
    pub checks_host_name: bool,
    pub versions: Vec<TlsVersion>,
    /// Empty for all.
    pub cipher_suites: Vec<String>,
}

impl TlsSettings {
    pub(super) fn new(scope: &Scope) -> Result<Self, InvalidSetting> {
        let (config, listener) = (&scope.config, &scope.listener);
        let identity = key_store(scope)?.ok_or_else(|| {
            let cure = format!(
                "{listener} uses TLS, so set ssl.keystore.location, or ssl.keystore.key and \
                 ssl.keystore.certificate.chain"
            );
            scope.invalid("listeners", cure)
        })?;
        let cure = "clients are asked for certificates, so set ssl.truststore.location or \
                    ssl.truststore.certificates, to say who signs them";
        let trusted = || trust_store(scope)?.ok_or_else(|| scope.invalid("ssl.client.auth", cure));
        let asks_clients = config.ssl_client_auth != ClientAuth::None;
        Ok(Self {
            identity,
            trusted: asks_clients.then(trusted).transpose()?,
            client_auth: config.ssl_client_auth,
            versions: versions(scope)?,
            cipher_suites: config.ssl_cipher_suites.clone(),
            principal_rules: config.ssl_principal_mapping_rules.clone(),
        })
    }
}

impl ClientTlsSettings {
    pub(super) fn new(scope: &Scope, checks_host_name: bool) -> Result<Self, InvalidSetting> {
        Ok(Self {
            identity: key_store(scope)?,
            trusted: trust_store(scope)?,
            checks_certificate: true,
            checks_host_name,
            versions: versions(scope)?,
            cipher_suites: scope.config.ssl_cipher_suites.clone(),
        })
    }
}

fn versions(scope: &Scope) -> Result<Vec<TlsVersion>, InvalidSetting> {
    let versions = scope.config.ssl_enabled_protocols.clone();
    match versions.contains(&TlsVersion::V12) || versions.contains(&TlsVersion::V13) {
        true => Ok(versions),
        false => Err(scope.invalid("ssl.enabled.protocols", "name TLSv1.2, TLSv1.3 or both")),
    }
}

fn key_store(scope: &Scope) -> Result<Option<KeyStore>, InvalidSetting> {
    let config = &scope.config;
    let (kind, password) = (&config.ssl_keystore_type, &config.ssl_keystore_password);
    let store = file(
        scope,
        "keystore",
        kind,
        &config.ssl_keystore_location,
        password,
    )?;
    let key = either(
        scope,
        store.clone(),
        "ssl.keystore.key",
        &config.ssl_keystore_key,
    )?;
    let chain = &config.ssl_keystore_certificate_chain;
    let chain = either(scope, store, "ssl.keystore.certificate.chain", chain)?;
    Ok(key.zip(chain).map(|(key, chain)| KeyStore {
        key,
        key_password: config.ssl_key_password.clone(),
        chain,
    }))
}

fn trust_store(scope: &Scope) -> Result<Option<Store>, InvalidSetting> {
    let config = &scope.config;
    let (kind, password) = (&config.ssl_truststore_type, &config.ssl_truststore_password);
    let store = file(
        scope,
        "truststore",
        kind,
        &config.ssl_truststore_location,
        password,
    )?;
    let text = &config.ssl_truststore_certificates;
    either(scope, store, "ssl.truststore.certificates", text)
}

fn file(
    scope: &Scope,
    store: &str,
    kind: &str,
    path: &Option<PathBuf>,
    password: &Option<Secret>,
) -> Result<Option<Store>, InvalidSetting> {
    let Some(path) = path.clone() else {
        return Ok(None);
    };
    let source = match &*kind.to_ascii_uppercase() {
        "PEM" => StoreSource::PemFile(path),
        "JKS" | "PKCS12" => StoreSource::JavaFile(path, password.clone()),
        _ => return Err(scope.invalid(&format!("ssl.{store}.type"), "use JKS, PKCS12 or PEM")),
    };
    let setting = scope.written(&format!("ssl.{store}.location"));
    Ok(Some(Store { setting, source }))
}

/// The file, or the text of the setting `key`.
fn either(
    scope: &Scope,
    file: Option<Store>,
    key: &str,
    text: &Option<Secret>,
) -> Result<Option<Store>, InvalidSetting> {
    match (file, text) {
        (Some(file), Some(_)) => Err(scope.invalid(key, format!("remove it or {}", file.setting))),
        // Or the lines after the first would be reported as unknown settings.
        (_, Some(text)) if !text.reveal().contains("-----END") => {
            Err(scope.invalid(key, "give PEM text, and end each line but the last with \\"))
        }
        (file, text) => Ok(file.or(text.clone().map(|text| Store {
            setting: scope.written(key),
            source: StoreSource::PemText(text),
        }))),
    }
}
