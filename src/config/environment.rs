//! Which environment variables are settings, by the rules of Apache Kafka's container image.

use super::value::list_items;

const PREFIX: &str = "KAFKA_";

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

/// The key of the setting that a variable gives, if it gives one.
pub fn key_of(name: &str, value: &str) -> Option<String> {
    if matches!(name, "CLUSTER_ID" | "KAFKA_CLUSTER_ID") {
        return (!value.is_empty()).then(|| "klamm.cluster.id".into());
    }
    let rest = name.strip_prefix(PREFIX)?;
    let is_listed = |it: &&str| rest == *it || it.ends_with('_') && rest.starts_with(it);
    if NOT_SETTINGS.iter().any(is_listed) || name.ends_with("_OPTS") || is_link(name, value) {
        return None;
    }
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

/// What the image binds when it is told only what to advertise: those ports, on every interface.
pub fn listeners_for(advertised: &str) -> String {
    let unbound = |item: &str| {
        let (name, address) = item.split_once("://")?;
        Some(format!("{name}://:{}", address.rsplit_once(':')?.1))
    };
    let items = list_items(advertised).map(|item| unbound(item).unwrap_or(item.into()));
    items.collect::<Vec<_>>().join(",")
}
