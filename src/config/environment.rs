//! Which environment variables are settings, by the rules of Kafka's container images.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};

use super::value::list_items;

const PREFIX: &str = "KAFKA_";
pub const BITNAMI_PREFIX: &str = "KAFKA_CFG_";

/// What follows the prefix in variables for the JVM, for start scripts and for clients, which
/// often share a shell with the broker. An entry that ends in `_` stands for all that it starts.
const NOT_SETTINGS: &[&str] = &[
    "BOOTSTRAP_",
    "BROKERS",
    "DEBUG",
    "HOME",
    "JMX_",
    "LOG4J_",
    "PORT",
    "SASL_MECHANISM",
    "SASL_MECHANISMS",
    "SASL_PASSWORD",
    "SASL_USERNAME",
    "SECURITY_PROTOCOL",
    "SSL_CA_LOCATION",
    "TOOLS_",
    "VERSION",
];

/// Where Kafka's scripts and Java look for system properties, weakest first.
const JAVA_OPTIONS: [&str; 8] = [
    "JAVA_TOOL_OPTIONS",
    "JDK_JAVA_OPTIONS",
    "KAFKA_HEAP_OPTS",
    "KAFKA_JVM_PERFORMANCE_OPTS",
    "KAFKA_JMX_OPTS",
    "KAFKA_OPTS",
    "EXTRA_ARGS",
    "_JAVA_OPTIONS",
];

#[derive(Clone, Default)]
pub struct Variables(pub BTreeMap<OsString, OsString>);

/// A `-Dname=value` that Kafka's JVM would have been started with.
pub struct SystemProperty<'a> {
    pub variable: &'static str,
    pub name: &'a str,
    pub value: &'a str,
}

impl Variables {
    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.get(OsStr::new(name))?.to_str()
    }

    /// Trimmed, and `None` if that leaves nothing.
    pub fn filled(&self, name: &str) -> Option<&str> {
        self.get(name).map(str::trim).filter(|it| !it.is_empty())
    }

    pub fn system_properties(&self) -> impl Iterator<Item = SystemProperty<'_>> {
        const QUOTES: [char; 2] = ['"', '\''];
        JAVA_OPTIONS.into_iter().flat_map(|variable| {
            let words = self.get(variable).unwrap_or_default().split_whitespace();
            words.filter_map(move |word| {
                let property = word.trim_matches(QUOTES).strip_prefix("-D")?;
                let (name, value) = property.split_once('=')?;
                Some(SystemProperty {
                    variable,
                    name,
                    value: value.trim_matches(QUOTES),
                })
            })
        })
    }

    pub fn system_property(&self, name: &str) -> Option<SystemProperty<'_>> {
        self.system_properties().filter(|it| it.name == name).last()
    }
}

/// The key of the setting that a variable gives, if it gives one.
pub fn key_of(name: &str, value: &str) -> Option<String> {
    if matches!(
        name,
        "CLUSTER_ID" | "KAFKA_CLUSTER_ID" | "KAFKA_KRAFT_CLUSTER_ID"
    ) {
        return (!value.is_empty()).then(|| "klamm.cluster.id".into());
    }
    let rest = name.strip_prefix(PREFIX)?;
    let is_listed = |it: &&str| rest == *it || it.ends_with('_') && rest.starts_with(it);
    if NOT_SETTINGS.iter().any(is_listed) || name.ends_with("_OPTS") || is_link(name, value) {
        return None;
    }
    let rest = name.strip_prefix(BITNAMI_PREFIX).unwrap_or(rest);
    let dotted = rest.to_ascii_lowercase().replace('_', ".");
    Some(dotted.replace("...", "-").replace("..", "_"))
}

/// Kubernetes describes each service to every pod in variables that start with the service's name.
fn is_link(name: &str, value: &str) -> bool {
    let is_of_port = |rest: &str| rest.starts_with(|it: char| it.is_ascii_digit());
    name.ends_with("_SERVICE_HOST")
        || name.contains("_SERVICE_PORT")
        || name.ends_with("_PORT") && value.contains("://")
        || name.split("_PORT_").skip(1).any(is_of_port)
}

/// What the image binds when it is told only what to advertise: those ports, on `host`.
pub fn listeners_for(advertised: &str, host: &str) -> String {
    let unbound = |item: &str| {
        let (name, address) = item.split_once("://")?;
        Some(format!("{name}://{host}:{}", address.rsplit_once(':')?.1))
    };
    let items = list_items(advertised).map(|item| unbound(item).unwrap_or(item.into()));
    items.collect::<Vec<_>>().join(",")
}
