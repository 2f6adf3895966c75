//! Each listener's TLS and SASL settings: the broker's, under those with its `listener.name.` prefix.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use super::value::{Secret, Value, choice};
use super::{Config, PrincipalRules, foreign, users};

const JAAS: &str = "sasl.jaas.config";
const MAX_REAUTH: &str = "connections.max.reauth.ms";

choice! {
    Mechanism {
        Plain = "PLAIN",
        ScramSha256 = "SCRAM-SHA-256",
        ScramSha512 = "SCRAM-SHA-512",
    }
}

choice! {
    /// Whether a client must show a certificate.
    ClientAuth {
        Required = "required",
        Requested = "requested",
        None = "none",
    }
}

choice! {
    TlsVersion {
        V12 = "TLSv1.2",
        V13 = "TLSv1.3",
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct TlsSettings {
    pub key: Pem,
    pub chain: Pem,
    /// The authorities that sign clients' certificates. `None` if no client is asked for one.
    pub trusted: Option<Pem>,
    pub client_auth: ClientAuth,
    pub versions: Vec<TlsVersion>,
    pub principal_rules: PrincipalRules,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Pem {
    /// The key under which it was given.
    pub setting: String,
    pub source: PemSource,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum PemSource {
    File(PathBuf),
    Text(Secret),
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct SaslSettings {
    /// Each with the time for which a proof holds, or 0 for as long as the connection.
    pub mechanisms: Vec<(Mechanism, i64)>,
    pub plain_users: BTreeMap<String, Secret>,
    pub max_receive_bytes: usize,
}

/// The key at fault, and the cure.
type Fault = (String, String);

/// Fills in each listener's `tls` and `sasl`, and refuses every security setting that is left over.
pub(super) fn resolve<'a>(
    config: &mut Config,
    given: impl Iterator<Item = (&'a str, &'a str)>,
) -> Result<(), Fault> {
    let is_pending = |(key, _): &(&str, &str)| {
        foreign::is_security(key) && Config::setting(key).is_none() && !foreign::is_meaningless(key)
    };
    let mut pending: BTreeMap<_, _> = given.filter(is_pending).collect();
    for name in &config.controller_listener_names {
        let prefix = prefix_of(name);
        pending.retain(|key, _| !key.to_ascii_lowercase().starts_with(&prefix));
    }
    for index in 0..config.listeners.len() {
        let name = &config.listeners[index].name;
        let protocol = config.listener_security_protocol_map.protocol(name);
        let protocol = protocol.unwrap_or_default();
        let (has_tls, has_sasl) = (protocol.ends_with("SSL"), protocol.starts_with("SASL"));
        let mut scope = Scope::new(config, name, has_sasl, &mut pending)?;
        let tls = has_tls.then(|| scope.tls()).transpose()?;
        let sasl = has_sasl.then(|| scope.sasl()).transpose()?;
        let listener = &mut config.listeners[index];
        (listener.tls, listener.sasl) = (tls.map(Arc::new), sasl.map(Arc::new));
    }
    match pending.into_iter().find(|(_, value)| !value.is_empty()) {
        Some((key, _)) => Err((key.into(), foreign::cure_for_security(key).into())),
        None => Ok(()),
    }
}

fn prefix_of(listener: &str) -> String {
    format!("listener.name.{}.", listener.to_ascii_lowercase())
}

/// The settings as one listener sees them.
struct Scope<'a, 'b> {
    listener: String,
    config: Config,
    /// For each setting that the listener has of its own, the key as it was written.
    own_keys: BTreeMap<String, &'a str>,
    pending: &'b mut BTreeMap<&'a str, &'a str>,
}

impl<'a, 'b> Scope<'a, 'b> {
    fn new(
        config: &Config,
        listener: &str,
        has_sasl: bool,
        pending: &'b mut BTreeMap<&'a str, &'a str>,
    ) -> Result<Self, Fault> {
        let mut scope = Self {
            listener: listener.into(),
            config: config.clone(),
            own_keys: BTreeMap::new(),
            pending,
        };
        if has_sasl {
            // As in Kafka, a SASL listener asks for certificates only if told so by name.
            scope.config.ssl_client_auth = ClientAuth::None;
        }
        let settings = Config::SETTINGS.iter();
        for setting in settings.filter(|it| foreign::is_per_listener(it.key)) {
            if let Some(value) = scope.take(setting.key) {
                let result = scope.config.set(setting.key, &setting.respell(value));
                result.map_err(|problem| scope.fault(setting.key, problem.cure()))?;
            }
        }
        Ok(scope)
    }

    fn take(&mut self, key: &str) -> Option<&'a str> {
        let wanted = prefix_of(&self.listener) + key;
        let mut keys = self.pending.keys();
        let written = *keys.find(|it| it.eq_ignore_ascii_case(&wanted))?;
        self.own_keys.insert(key.into(), written);
        self.pending.remove(written)
    }

    fn written(&self, key: &str) -> String {
        self.own_keys.get(key).copied().unwrap_or(key).into()
    }

    fn fault(&self, key: &str, cure: impl Into<String>) -> Fault {
        (self.written(key), cure.into())
    }

    fn tls(&self) -> Result<TlsSettings, Fault> {
        let (config, listener) = (&self.config, &self.listener);
        let file = |store: &str, kind: &str, path: &Option<PathBuf>| {
            let key = format!("ssl.{store}.location");
            match path {
                Some(path) if !kind.eq_ignore_ascii_case("PEM") => {
                    Err(self.fault(&key, cure_for_java_store(&key, path)))
                }
                _ => Ok(path.clone().map(|path| Pem {
                    setting: self.written(&key),
                    source: PemSource::File(path),
                })),
            }
        };
        let either = |file: Option<Pem>, key: &str, text: &Option<Secret>| match (file, text) {
            (Some(file), Some(_)) => Err(self.fault(key, format!("remove it or {}", file.setting))),
            // Or the lines after the first would be reported as unknown settings.
            (_, Some(text)) if !text.reveal().contains("-----END") => {
                Err(self.fault(key, "give PEM text, and end each line but the last with \\"))
            }
            (file, text) => Ok(file.or(text.clone().map(|text| Pem {
                setting: self.written(key),
                source: PemSource::Text(text),
            }))),
        };
        let (kind, path) = (&config.ssl_keystore_type, &config.ssl_keystore_location);
        let store = file("keystore", kind, path)?;
        let key = either(store.clone(), "ssl.keystore.key", &config.ssl_keystore_key)?;
        let chain = &config.ssl_keystore_certificate_chain;
        let chain = either(store, "ssl.keystore.certificate.chain", chain)?;
        let (key, chain) = key.zip(chain).ok_or_else(|| {
            let cure = format!(
                "{listener} uses TLS, so set ssl.keystore.type=PEM and either \
                 ssl.keystore.location or ssl.keystore.key and ssl.keystore.certificate.chain"
            );
            self.fault("listeners", cure)
        })?;

        let mut trusted = None;
        if config.ssl_client_auth != ClientAuth::None {
            let (kind, path) = (&config.ssl_truststore_type, &config.ssl_truststore_location);
            let (store, text) = (
                file("truststore", kind, path)?,
                &config.ssl_truststore_certificates,
            );
            let cure = "set ssl.truststore.type=PEM and ssl.truststore.location or \
                        ssl.truststore.certificates, to say who signs clients' certificates";
            let given = either(store, "ssl.truststore.certificates", text)?;
            trusted = Some(given.ok_or_else(|| self.fault("ssl.client.auth", cure))?);
        }
        if config.ssl_enabled_protocols.is_empty() {
            return Err(self.fault("ssl.enabled.protocols", "name TLSv1.2, TLSv1.3 or both"));
        }
        Ok(TlsSettings {
            key,
            chain,
            trusted,
            client_auth: config.ssl_client_auth,
            versions: config.ssl_enabled_protocols.clone(),
            principal_rules: config.ssl_principal_mapping_rules.clone(),
        })
    }

    fn sasl(&mut self) -> Result<SaslSettings, Fault> {
        let names = self.config.sasl_enabled_mechanisms.iter();
        let enabled = names.map(|name| Mechanism::parse(&name.to_ascii_uppercase()).ok());
        let enabled = enabled.collect::<Option<Vec<_>>>();
        let enabled = enabled.filter(|it| !it.is_empty()).ok_or_else(|| {
            let (listener, names) = (&self.listener, Mechanism::NAMES.join(", "));
            let cure = format!("{listener} uses SASL, so list one or more of {names}");
            self.fault("sasl.enabled.mechanisms", cure)
        })?;
        let mut settings = SaslSettings {
            mechanisms: Vec::new(),
            plain_users: BTreeMap::new(),
            max_receive_bytes: self.config.sasl_server_max_receive_size as usize,
        };
        for name in Mechanism::NAMES {
            let mechanism = Mechanism::parse(name).expect("it is one of the names");
            let [jaas, reauth] =
                [JAAS, MAX_REAUTH].map(|it| format!("{}.{it}", name.to_lowercase()));
            let users = self.take(&jaas).map(|it| users::from_jaas(it, mechanism));
            let users = users.transpose().map_err(|cure| self.fault(&jaas, cure))?;
            let lifetime_ms = self
                .take(&reauth)
                .map(|it| i64::parse(it.trim()))
                .transpose();
            let lifetime_ms = lifetime_ms.map_err(|it| self.fault(&reauth, it.cure()))?;
            if !enabled.contains(&mechanism) {
                continue;
            }
            if mechanism == Mechanism::Plain {
                let key = (self.own_keys.get(&jaas).map(ToString::to_string))
                    .unwrap_or(prefix_of(&self.listener) + &jaas);
                let cure = "PLAIN is enabled, so give its users here, as user_NAME=\"PASSWORD\"";
                settings.plain_users = users
                    .filter(|it| !it.is_empty())
                    .ok_or((key, cure.into()))?;
            }
            let lifetime_ms = lifetime_ms.unwrap_or(self.config.connections_max_reauth_ms);
            settings.mechanisms.push((mechanism, lifetime_ms.max(0)));
        }
        Ok(settings)
    }
}

/// `setting` is the one that names the store's file.
pub fn cure_for_java_store(setting: &str, path: &std::path::Path) -> String {
    let (store, command) = match setting.contains("truststore") {
        true => (
            "truststore",
            format!("keytool -list -rfc -keystore {path:?} > truststore.pem"),
        ),
        false => (
            "keystore",
            format!(
                "keytool -importkeystore -srckeystore {path:?} -destkeystore converted.p12 && \
                 openssl pkcs12 -in converted.p12 -nodes -out keystore.pem"
            ),
        ),
    };
    format!(
        "Klamm reads only PEM, with ssl.{store}.type=PEM; convert a Java store with `{command}`"
    )
}
