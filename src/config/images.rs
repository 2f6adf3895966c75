//! The variables to which the start scripts of Apache's, Confluent's and Bitnami's images give a
//! meaning of their own.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::path::Path;

use super::entry::{Entry, Place};
use super::environment::{BITNAMI_PREFIX, Variables};
use super::error::ConfigError;
use super::properties::decode;
use super::value::Secret;

const SECRETS_DIRECTORY: &str = "/etc/kafka/secrets";
pub const CLIENT_USERS: &str = "KAFKA_CLIENT_USERS";
const CLIENT_PASSWORDS: &str = "KAFKA_CLIENT_PASSWORDS";

/// What a variable holds.
enum Form {
    Value,
    /// The name of a file among the secrets, whose path is the value.
    FileName,
    /// The name of a file among the secrets, whose text is the value.
    Credentials,
}

#[rustfmt::skip]
const TRANSLATED: [(&str, Form, &[&str]); 9] = [
    ("KAFKA_SSL_KEYSTORE_FILENAME", Form::FileName, &["ssl.keystore.location"]),
    ("KAFKA_SSL_KEYSTORE_CREDENTIALS", Form::Credentials, &["ssl.keystore.password"]),
    ("KAFKA_SSL_KEY_CREDENTIALS", Form::Credentials, &["ssl.key.password"]),
    ("KAFKA_SSL_TRUSTSTORE_FILENAME", Form::FileName, &["ssl.truststore.location"]),
    ("KAFKA_SSL_TRUSTSTORE_CREDENTIALS", Form::Credentials, &["ssl.truststore.password"]),
    ("KAFKA_CERTIFICATE_PASSWORD", Form::Value, &["ssl.keystore.password", "ssl.key.password", "ssl.truststore.password"]),
    ("KAFKA_TLS_CLIENT_AUTH", Form::Value, &["ssl.client.auth"]),
    ("KAFKA_TLS_TRUSTSTORE_FILE", Form::Value, &["ssl.truststore.location"]),
    ("KAFKA_TLS_TYPE", Form::Value, &["ssl.keystore.type", "ssl.truststore.type"]),
];

/// Bitnami's image reads each of these from the file that `NAME_FILE` names.
const IN_FILES: [&str; 8] = [
    CLIENT_PASSWORDS,
    CLIENT_USERS,
    "KAFKA_CERTIFICATE_PASSWORD",
    "KAFKA_CFG_SASL_ENABLED_MECHANISMS",
    "KAFKA_OPTS",
    "KAFKA_TLS_CLIENT_AUTH",
    "KAFKA_TLS_TRUSTSTORE_FILE",
    "KAFKA_TLS_TYPE",
];

/// Whether a variable's name is not simply that of a setting.
pub fn has_own_meaning(name: &str) -> bool {
    TRANSLATED.iter().any(|(variable, ..)| *variable == name)
        || [CLIENT_USERS, CLIENT_PASSWORDS].contains(&name)
        || listener_of_client_auth(name).is_some()
}

fn listener_of_client_auth(name: &str) -> Option<&str> {
    name.strip_prefix("KAFKA_TLS_")?
        .strip_suffix("_CLIENT_AUTH")
}

pub fn read_files(mut variables: Variables) -> Result<Variables, ConfigError> {
    for name in IN_FILES {
        let pointer = format!("{name}_FILE");
        let path = variables.0.remove(OsStr::new(&pointer));
        if let Some(path) = path.filter(|it| !it.is_empty()) {
            let text = read_text(&pointer, path.as_ref())?;
            variables.0.insert(name.into(), text.into());
        }
    }
    Ok(variables)
}

fn read_text(variable: &str, path: &Path) -> Result<String, ConfigError> {
    let bytes = std::fs::read(path).map_err(|error| {
        let place = Place::Variable(variable.into());
        ConfigError(format!("{place}: cannot read {path:?}: {error}"))
    })?;
    Ok(decode(&bytes).into_owned())
}

pub fn entries(variables: &Variables) -> Result<Vec<Entry>, ConfigError> {
    let mut entries = Vec::new();
    for (name, form, keys) in TRANSLATED {
        let Some(text) = variables.filled(name) else {
            continue;
        };
        let path = Path::new(SECRETS_DIRECTORY).join(text);
        let value = match form {
            Form::Value => text.into(),
            Form::FileName => path.display().to_string(),
            Form::Credentials => read_text(name, &path)?,
        };
        let entry = |key: &&str| Entry::new(key, &value, Place::Variable(name.into()));
        entries.extend(keys.iter().map(entry));
    }
    for name in variables.0.keys().filter_map(|name| name.to_str()) {
        if let Some((listener, value)) = listener_of_client_auth(name).zip(variables.filled(name)) {
            let key = format!("listener.name.{}.ssl.client.auth", listener.to_lowercase());
            entries.push(Entry::new(&key, value, Place::Variable(name.into())));
        }
    }
    Ok(entries)
}

/// Where its variables give the listeners, Bitnami's defaults hold, which are stricter than Kafka's.
pub fn add_defaults(entries: &mut BTreeMap<String, Entry>) {
    let is_bitnamis = |it: &&Entry| matches!(&it.place, Place::Variable(name) if name.starts_with(BITNAMI_PREFIX));
    for (key, protocol, default) in [
        ("ssl.client.auth", "SSL", "required"),
        (
            "sasl.enabled.mechanisms",
            "SASL",
            "PLAIN,SCRAM-SHA-256,SCRAM-SHA-512",
        ),
    ] {
        let given = ["listeners", "listener.security.protocol.map"].map(|key| entries.get(key));
        let source = (given.into_iter().flatten().filter(is_bitnamis))
            .find(|it| it.value.to_uppercase().contains(protocol));
        if let Some(source) = source {
            let entry = Entry::new(key, default, source.place.clone());
            entries.entry(key.into()).or_insert(entry);
        }
    }
}

/// Whether `add_defaults` made this entry.
pub fn is_default(entry: &Entry) -> bool {
    matches!(&entry.place, Place::Variable(name) if name.starts_with("KAFKA_CFG_LISTENER"))
        && !entry.key.starts_with("listener")
}

/// Bitnami's users, for every SASL listener and mechanism.
pub fn client_users(variables: &Variables) -> Result<BTreeMap<String, Secret>, ConfigError> {
    let [users, passwords] = [CLIENT_USERS, CLIENT_PASSWORDS].map(|name| {
        let text = variables.get(name).unwrap_or_default();
        let words = text.split(|it: char| ",;".contains(it) || it.is_whitespace());
        words.filter(|it| !it.is_empty()).collect::<Vec<_>>()
    });
    if users.len() != passwords.len() {
        return Err(ConfigError(format!(
            "the variable {CLIENT_PASSWORDS}: list one password for each user in {CLIENT_USERS}"
        )));
    }
    let user = |(name, password): (&str, &str)| (name.into(), Secret::new(password));
    Ok(users.into_iter().zip(passwords).map(user).collect())
}

/// Older images of Bitnami's start with a plaintext listener only if this allows it.
pub fn forbids_plaintext(variables: &Variables) -> bool {
    let allowed = variables.filled("ALLOW_PLAINTEXT_LISTENER");
    allowed.is_some_and(|it| !["yes", "true", "1"].contains(&&*it.to_ascii_lowercase()))
}
