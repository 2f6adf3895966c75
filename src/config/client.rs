//! A client's properties file, with the keys of the Java client or of librdkafka.

use std::path::Path;

use super::Config;
use super::entry::{Entry, Place};
use super::environment::Variables;
use super::error::ConfigError;
use super::jaas::{self, LoginModule};
use super::providers::Providers;
use super::sasl::{JAAS, Mechanism};
use super::scope::{Pending, Scope};
use super::sources::{Entries, Sources};
use super::tls::{ClientTlsSettings, KeyStore, Store, StoreSource};
use super::value::{Secret, Value, choice, list_items};

const PROTOCOL: &str = "security.protocol";
const IDENTIFICATION: &str = "ssl.endpoint.identification.algorithm";
const VERIFICATION: &str = "enable.ssl.certificate.verification";
const BOOTSTRAP: [&str; 2] = ["bootstrap.servers", "metadata.broker.list"];
const CLIENT_ID: &str = "client.id";

choice! {
    Protocol {
        Plaintext = "PLAINTEXT",
        Ssl = "SSL",
        SaslPlaintext = "SASL_PLAINTEXT",
        SaslSsl = "SASL_SSL",
    }
}

/// What a client proves by SASL.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Login {
    pub mechanism: Mechanism,
    pub user: String,
    pub password: Secret,
}

impl Login {
    pub(super) fn of_module(mechanism: Mechanism, module: &LoginModule) -> Option<Self> {
        Some(Self {
            mechanism,
            user: module.options.get("username")?.clone(),
            password: Secret::new(module.options.get("password")?),
        })
    }
}

/// How to reach a cluster. A file's other keys are meant for other clients, and are passed over.
#[derive(Debug, PartialEq, Eq)]
pub struct ClientSettings {
    pub bootstrap: Vec<String>,
    pub client_id: Option<String>,
    pub tls: Option<ClientTlsSettings>,
    pub login: Option<Login>,
    pub warning: Option<String>,
}

impl ClientSettings {
    /// `pairs` are each `key=value`, and overrule the file.
    pub fn read(file: Option<&Path>, pairs: &[String]) -> Result<Self, ConfigError> {
        let read = |_| {
            Entries::read(&Sources {
                file,
                ..Sources::default()
            })
        };
        let mut entries = file.map(read).transpose()?.unwrap_or_default();
        let pairs: Result<Vec<_>, _> = pairs.iter().map(|it| flag_entry(it)).collect();
        entries.extend(pairs?);
        entries.provided_variables = Variables(std::env::vars_os().collect());
        Providers::new(&entries)?.fill(&mut entries, is_read)?;

        let protocol = word(&entries, PROTOCOL)?;
        let has_tls = matches!(protocol, Some(Protocol::Ssl | Protocol::SaslSsl));
        let has_sasl = matches!(protocol, Some(Protocol::SaslPlaintext | Protocol::SaslSsl));
        let unused = (entries.by_key.keys()).find(|key| protocol.is_none() && is_security(key));
        let bootstrap = first_given(&entries, &BOOTSTRAP).map_or("", |it| &it.value);
        Ok(Self {
            bootstrap: list_items(bootstrap).map(Into::into).collect(),
            client_id: entries.given(CLIENT_ID).map(|it| it.value.clone()),
            tls: has_tls.then(|| tls(&entries)).transpose()?,
            login: has_sasl.then(|| login(&entries)).transpose()?,
            warning: unused
                .map(|key| format!("{key:?} has no effect, since {PROTOCOL} is not set")),
        })
    }
}

fn is_security(key: &str) -> bool {
    key.starts_with("ssl.") || key.starts_with("sasl.") || key == VERIFICATION
}

fn is_read(key: &str) -> bool {
    is_security(key) || BOOTSTRAP.contains(&key) || [PROTOCOL, CLIENT_ID].contains(&key)
}

fn flag_entry(text: &str) -> Result<Entry, ConfigError> {
    let pair = text.split_once('=');
    let (key, value) = pair.ok_or_else(|| ConfigError("-X: write it as key=value".into()))?;
    match is_read(key.trim()) {
        true => Ok(Entry::new(key, value, Place::ClientFlag)),
        false => Err(ConfigError(format!(
            "-X does not take {key:?}, only bootstrap.servers, {CLIENT_ID}, {PROTOCOL}, ssl.* and \
             sasl.*; --help lists the flags for the rest"
        ))),
    }
}

fn first_given<'a>(entries: &'a Entries, keys: &[&str]) -> Option<&'a Entry> {
    keys.iter().find_map(|key| entries.given(key))
}

/// In any letter case.
fn word<T: Value>(entries: &Entries, key: &str) -> Result<Option<T>, ConfigError> {
    let parse = |entry: &Entry| {
        T::parse(&entry.value.to_ascii_uppercase()).map_err(|problem| entry.error(&problem.cure()))
    };
    entries.given(key).map(parse).transpose()
}

fn login(entries: &Entries) -> Result<Login, ConfigError> {
    let mechanism = word(entries, "sasl.mechanism")?.or(word(entries, "sasl.mechanisms")?);
    let mechanism = mechanism.ok_or_else(|| {
        let names = Mechanism::NAMES.join(", ");
        ConfigError(format!(
            "{PROTOCOL} asks for SASL, so set sasl.mechanism to one of {names}"
        ))
    })?;
    let value = |key| entries.given(key).map(|it| &it.value);
    if let Some((user, password)) = value("sasl.username").zip(value("sasl.password")) {
        return Ok(Login {
            mechanism,
            user: user.clone(),
            password: Secret::new(password),
        });
    }
    let jaas = entries.given(JAAS).ok_or_else(|| {
        ConfigError(format!(
            "{PROTOCOL} asks for SASL, so set {JAAS}, or sasl.username and sasl.password"
        ))
    })?;
    let cure = "write it as `CLASS required username=\"NAME\" password=\"PASSWORD\";`, on one \
                logical line";
    let module = jaas::parse_module(&jaas.value).ok();
    (module.and_then(|it| Login::of_module(mechanism, &it))).ok_or_else(|| jaas.error(cure))
}

fn tls(entries: &Entries) -> Result<ClientTlsSettings, ConfigError> {
    // A Java client's keys for its stores are the broker's.
    let mut config = Config::default();
    for (key, entry) in entries.by_key.iter().filter(|(key, _)| is_security(key)) {
        if let Some(setting) = Config::setting(key) {
            let set = config.set(key, &setting.respell(&entry.value));
            set.map_err(|problem| entry.error(&problem.cure()))?;
        }
    }
    let key_password = config.ssl_key_password.clone();
    let checks_host_name = (entries.by_key.get(IDENTIFICATION))
        .is_none_or(|it| !["", "none"].contains(&&*it.value.to_ascii_lowercase()));
    let java = Scope::new(config, "", &mut Pending::new())
        .and_then(|scope| ClientTlsSettings::new(&scope, checks_host_name))
        .map_err(|invalid| entries.locate(invalid))?;

    let identity = match (pem(entries, "key"), pem(entries, "certificate")) {
        (Some(key), Some(chain)) => Some(KeyStore {
            key,
            key_password,
            chain,
        }),
        (Some(lone), None) | (None, Some(lone)) => {
            let cure = "set both ssl.key.location and ssl.certificate.location";
            return Err(entries.error(&lone.setting, cure));
        }
        (None, None) => None,
    };
    Ok(ClientTlsSettings {
        identity: java.identity.or(identity),
        trusted: java.trusted.or(pem(entries, "ca")),
        checks_certificate: word(entries, VERIFICATION)?.unwrap_or(true),
        ..java
    })
}

/// librdkafka's `ssl.PART.location` or `ssl.PART.pem`. To it, `probe` means the system's authorities.
fn pem(entries: &Entries, part: &str) -> Option<Store> {
    let file = entries.given(&format!("ssl.{part}.location"));
    let file = file.filter(|it| it.value != "probe");
    let (entry, source) = match (file, entries.given(&format!("ssl.{part}.pem"))) {
        (Some(file), _) => (file, StoreSource::PemFile((&file.value).into())),
        (None, text) => (text?, StoreSource::PemText(Secret::new(&text?.value))),
    };
    let setting = entry.key.clone();
    Some(Store { setting, source })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(lines: &str) -> Result<ClientSettings, ConfigError> {
        ClientSettings::read(None, &Vec::from_iter(lines.lines().map(String::from)))
    }

    #[test]
    fn java_and_librdkafka_say_the_same_in_other_words() {
        let java = read(
            "bootstrap.servers=a:1, b:2
             security.protocol=SASL_SSL
             sasl.mechanism=SCRAM-SHA-512
             sasl.jaas.config=any.Module required username='ann' password=\"a b\";
             ssl.endpoint.identification.algorithm=",
        );
        let librdkafka = read(
            "metadata.broker.list=a:1,b:2
             security.protocol=sasl_ssl
             sasl.mechanisms=scram-sha-512
             sasl.username=ann
             sasl.password=a b
             ssl.ca.location=probe
             ssl.endpoint.identification.algorithm=none",
        );
        assert_eq!(java, librdkafka);
        let ClientSettings { tls, login, .. } = java.unwrap();
        assert!(!tls.unwrap().checks_host_name);
        assert_eq!(login.unwrap().password.reveal(), "a b");
    }

    #[test]
    fn an_error_names_the_cure_and_no_password() {
        for (lines, cure) in [
            ("security.protocol=TLS", "use one of PLAINTEXT, SSL"),
            ("security.protocol=SASL_SSL", "set sasl.mechanism"),
            (
                "security.protocol=SASL_SSL\nsasl.mechanism=GSSAPI",
                "use one of PLAIN",
            ),
            (
                "security.protocol=SASL_SSL\nsasl.mechanism=PLAIN",
                "sasl.username",
            ),
            (
                "security.protocol=SASL_SSL\nsasl.mechanism=PLAIN\nsasl.jaas.config=password=sesame",
                "CLASS required",
            ),
            ("security.protocol=SSL\nssl.key.pem=sesame", "set both"),
            ("acks=1", "-X does not take \"acks\""),
            ("sesame", "key=value"),
        ] {
            let error = read(lines).unwrap_err().to_string();
            assert!(error.contains(cure) && !error.contains("sesame"), "{error}");
        }
        assert!(read("sasl.username=ann").unwrap().warning.is_some());
    }
}
