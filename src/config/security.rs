//! Gives each listener its TLS, SASL and limits, and refuses what would restrict access in vain.

use std::sync::Arc;

use super::entry::Entry;
use super::environment::Variables;
use super::error::{ConfigError, InvalidSetting};
use super::quotas::ListenerQuota;
use super::sasl::{JAAS, JAAS_FILE, Logins, Mechanism, SaslSettings, cure_for_module};
use super::scope::{Pending, Scope, dotted, prefix_of};
use super::sources::Entries;
use super::tls::{ClientAuth, TlsSettings};
use super::users::ScramUser;
use super::{Config, Listener, cluster, foreign, images, jaas};

/// The starts of the system properties by which Java's TLS is made stricter.
const JAVA_TLS_RULES: [&str; 6] = [
    "com.sun.net.ssl.checkRevocation",
    "java.security.properties",
    "jdk.certpath.disabledAlgorithms",
    "jdk.tls.disabledAlgorithms",
    "jdk.tls.namedGroups",
    "jdk.tls.server.",
];

/// Returns warnings.
pub(super) fn resolve(config: &mut Config, entries: &Entries) -> Result<Vec<String>, ConfigError> {
    let values = (entries.by_key.iter()).map(|(key, entry)| (&**key, &*entry.value));
    let is_pending =
        |(key, _): &(&str, &str)| foreign::is_security(key) && Config::setting(key).is_none();
    let mut pending: Pending = values.filter(is_pending).collect();

    let controllers = config.is_member().then(|| config.controller_listener());
    let mut names = config
        .listeners
        .iter()
        .chain(&config.controller_listeners)
        .map(|it| &it.name)
        .chain(&controllers);
    let has_sasl = names.any(|name| config.protocol_of(name).has_sasl());
    let mut logins = match has_sasl {
        true => read_logins(entries, &mut pending)?,
        // The variables may be meant for a client that shares the shell.
        false => Logins::default(),
    };
    if config.is_member() {
        let cluster = cluster::resolve(config, &logins, &pending);
        config.cluster = Some(cluster.map_err(|invalid| entries.locate(invalid))?);
    }
    let secure = |listener| secured(listener, config, &mut logins, &mut pending);
    let all = config.listeners.iter().chain(&config.controller_listeners);
    let listeners: Result<Vec<_>, _> = all.map(secure).collect();
    let mut listeners = listeners.map_err(|invalid| entries.locate(invalid))?;
    config.controller_listeners = listeners.split_off(config.listeners.len());
    config.listeners = listeners;
    add_scram_users(config, &logins);

    refuse_leftovers(config, pending).map_err(|invalid| entries.locate(invalid))?;
    check_variables(config, &entries.variables)?;
    if config.max_connections_per_ip == 0
        && config.max_connections_per_ip_overrides.limits.is_empty()
    {
        let cure = "list the addresses that may connect in max.connections.per.ip.overrides";
        return Err(entries.error("max.connections.per.ip", cure));
    }
    let mut warnings = logins.warnings;
    warnings.extend(unused_users(&entries.variables).filter(|_| !has_sasl));
    warnings.extend(unused_client_auth(config, entries));
    Ok(warnings)
}

fn read_logins(entries: &Entries, pending: &mut Pending) -> Result<Logins, ConfigError> {
    let text = pending.remove(JAAS).filter(|it| !it.is_empty());
    let module = text.map(jaas::parse_module).transpose();
    let module = module.map_err(|_| entries.error(JAAS, &cure_for_module("CLASS")))?;
    Logins::read(&entries.variables, module)
}

fn secured(
    listener: &Listener,
    config: &Config,
    logins: &mut Logins,
    pending: &mut Pending,
) -> Result<Listener, InvalidSetting> {
    let protocol = config.protocol_of(&listener.name);
    let (has_tls, has_sasl) = (protocol.has_tls(), protocol.has_sasl());
    let mut inherited = config.clone();
    if has_sasl {
        // As in Kafka, a SASL listener asks for certificates only if told so by name.
        inherited.ssl_client_auth = ClientAuth::None;
    }
    let mut scope = Scope::new(inherited, &listener.name, pending)?;
    let tls = has_tls.then(|| TlsSettings::new(&scope)).transpose()?;
    let sasl = (has_sasl.then(|| SaslSettings::new(&mut scope, logins))).transpose()?;
    Ok(Listener {
        tls: tls.map(Arc::new),
        sasl: sasl.map(Arc::new),
        quota: ListenerQuota {
            max_connections: scope.take_count("max.connections")?,
            max_creation_rate: scope.take_count("max.connection.creation.rate")?,
        },
        ..listener.clone()
    })
}

fn add_scram_users(config: &mut Config, logins: &Logins) {
    for mechanism in [Mechanism::ScramSha256, Mechanism::ScramSha512] {
        let mut all = config.listeners.iter().filter_map(|it| it.sasl.as_ref());
        if all.any(|sasl| sasl.mechanisms.iter().any(|(it, _)| *it == mechanism)) {
            let users = logins.image_users.clone().into_iter();
            (config.scram_initial_users.0).extend(users.map(|(name, password)| ScramUser {
                mechanism,
                name,
                password,
            }));
        }
    }
}

fn refuse_leftovers(config: &Config, pending: Pending) -> Result<(), InvalidSetting> {
    let is_for_controller = |key: &str| {
        let mut names = config.controller_listener_names.iter();
        names.any(|name| dotted(key).starts_with(&dotted(&prefix_of(name))))
    };
    let matters = |(key, value): &(&str, &str)| {
        // A controller's file may be shared with brokers, and hold settings for their listeners.
        let is_for_others = match config.runs_quorum() {
            true => {
                !config.is_broker() && key.starts_with("listener.name.") && !is_for_controller(key)
            }
            false => is_for_controller(key),
        };
        !is_for_others && !foreign::asks_for_nothing(Config::unprefixed(key), value)
    };
    match pending.into_iter().find(matters) {
        Some((key, _)) => Err(InvalidSetting::new(key, foreign::cure_for_security(key))),
        None => Ok(()),
    }
}

fn check_variables(config: &Config, variables: &Variables) -> Result<(), ConfigError> {
    let mut listeners = config.listeners.iter().chain(&config.controller_listeners);
    if images::forbids_plaintext(variables)
        && let Some(open) = listeners.find(|it| it.tls.is_none() && it.sasl.is_none())
    {
        return Err(ConfigError(format!(
            "the variable ALLOW_PLAINTEXT_LISTENER forbids the listener {}; secure it, or say yes",
            open.name
        )));
    }
    let mut properties = variables.system_properties();
    let rule = properties.find(|it| JAVA_TLS_RULES.iter().any(|rule| it.name.starts_with(rule)));
    match rule.filter(|_| config.listeners.iter().any(|it| it.tls.is_some())) {
        Some(rule) => Err(ConfigError(format!(
            "the variable {}: Klamm does not support {:?}; limit TLS with ssl.enabled.protocols \
             and ssl.cipher.suites, and remove it",
            rule.variable, rule.name
        ))),
        None => Ok(()),
    }
}

fn unused_client_auth(config: &Config, entries: &Entries) -> Option<String> {
    let asks = |it: &&Entry| {
        Config::unprefixed(&it.key) == "ssl.client.auth"
            && !it.value.eq_ignore_ascii_case("none")
            && !images::is_default(it)
    };
    let Entry { key, place, .. } = entries.by_key.values().find(asks)?;
    let mut all = config.listeners.iter().filter_map(|it| it.tls.as_ref());
    all.all(|tls| tls.trusted.is_none()).then(|| {
        format!(
            "{key:?} from {place} has no effect: it takes an SSL listener, or a SASL_SSL listener \
             that it names with listener.name.NAME."
        )
    })
}

fn unused_users(variables: &Variables) -> Option<String> {
    let in_file = variables.system_property(JAAS_FILE).map(|it| it.variable);
    let listed = (variables.filled(images::CLIENT_USERS)).map(|_| images::CLIENT_USERS);
    Some(format!(
        "the users of the variable {} have no effect: no listener uses SASL_PLAINTEXT or SASL_SSL",
        in_file.or(listed)?
    ))
}
