//! What start-up says of settings that have no effect, or not the one that was probably meant.

use super::error::ConfigError;
use super::kafka_settings::KafkaSetting;
use super::providers::PROVIDERS;
use super::scope::dotted;
use super::sources::Entries;
use super::value::Kind;
use super::{Config, TopicConfig, foreign};

/// Whether the key is used, refused, or known to mean nothing to Klamm.
pub fn is_known(key: &str) -> bool {
    Config::setting(key).is_some()
        || TopicConfig::setting_with_synonym(key).is_some()
        || ["broker.id", "host.name", "port"].contains(&key)
        || key
            .strip_prefix(PROVIDERS)
            .is_some_and(|it| it.starts_with('.'))
        || foreign::is_meaningless(key)
        || foreign::is_security(key)
}

/// Whether the key's value is looked at.
pub fn is_read(key: &str) -> bool {
    (is_known(key) || KafkaSetting::find(key).is_some()) && !key.starts_with(PROVIDERS)
}

/// The known key that an unknown one was probably meant to be.
fn respelled(key: &str) -> Option<String> {
    let key = dotted(key.trim_matches(['"', '\'']));
    let bare = ["kafka.cfg.", "kafka."]
        .iter()
        .find_map(|it| key.strip_prefix(it));
    Some(bare.unwrap_or(&key).to_owned()).filter(|it| is_known(it))
}

/// A warning is not enough where the broker would be more open than was asked.
pub fn refuse_misspelled(entries: &Entries) -> Result<(), ConfigError> {
    for (key, entry) in &entries.by_key {
        if !is_known(key)
            && !entry.value.is_empty()
            && KafkaSetting::find(key).is_none()
            && let Some(meant) = respelled(key).filter(|it| foreign::restricts_access(it))
        {
            let (place, meant) = (&entry.place, meant.escape_debug());
            return Err(ConfigError(format!(
                "{place}: {key:?}: write it as {meant}"
            )));
        }
    }
    Ok(())
}

pub fn warnings(config: &Config, entries: &Entries) -> Vec<String> {
    let mut warnings = Vec::new();
    if entries.by_key.is_empty() {
        let warning = "the settings file is empty, so Kafka's defaults apply: port 9092 on every \
                       interface, and data in /tmp/kafka-logs";
        warnings.push(warning.into());
    }
    let unknown = entries.by_key.iter().filter(|(key, _)| !is_known(key));
    let unknown = unknown.map(|(key, it)| format!("{} from {}", describe_unknown(key), it.place));
    let keys = unknown.collect::<Vec<_>>().join(", ");
    if !keys.is_empty() {
        warnings.push(format!(
            "ignoring settings that Klamm does not have: {keys}"
        ));
    }
    for key in ["super.users", "allow.everyone.if.no.acl.found"] {
        if entries.given(key).is_some() && entries.given("authorizer.class.name").is_none() {
            warnings.push(format!(
                "{key} has no effect: without authorizer.class.name every client may do everything"
            ));
        }
    }
    if config.controller_quorum_voters.len() > 1 && !config.is_member() {
        let warning = "controller.quorum.voters names several nodes, but Klamm runs alone; to be one \
                       of them it needs the controller role, and a listener that \
                       controller.listener.names names";
        warnings.push(warning.into());
    }
    if let [server] = &config.controller_quorum_bootstrap_servers[..]
        && !config.is_member()
        && !is_own_address(server, config)
    {
        warnings.push(format!(
            "controller.quorum.bootstrap.servers names {server}, but Klamm runs alone; to join that \
             controller, set klamm.controller.listener.enable=true and start with an empty directory"
        ));
    }
    if config.is_member()
        && !config.runs_quorum()
        && entries.given("klamm.scram.initial.users").is_some()
    {
        let warning = "klamm.scram.initial.users has no effect on a broker of a cluster; give the \
                       first users to the controllers";
        warnings.push(warning.into());
    }
    for (key, entry) in &entries.by_key {
        let written = entry.template.as_ref().unwrap_or(&entry.value);
        let mut insides = written
            .split("${")
            .skip(1)
            .filter_map(|it| it.split_once('}'));
        if insides.any(|(it, _)| !it.contains(':')) && Config::kind_of(key) == Some(Kind::Password)
        {
            warnings.push(format!(
                "{key:?} from {} holds a ${{NAME}}, which is taken as written; a placeholder names \
                 one of {PROVIDERS}, as in ${{env:NAME}}",
                entry.place
            ));
        }
    }
    warnings
}

/// The key, and the one that was probably meant.
pub fn describe_unknown(key: &str) -> String {
    let synonym = TopicConfig::setting(key).and_then(|setting| setting.synonyms.first());
    match synonym.map(ToString::to_string).or_else(|| respelled(key)) {
        Some(meant) => format!("{key:?} (did you mean {}?)", meant.escape_debug()),
        None => format!("{key:?}"),
    }
}

/// As far as the settings tell, without asking DNS.
fn is_own_address(address: &str, config: &Config) -> bool {
    let given = ["listeners", "advertised.listeners"].map(|key| config.given.get(key));
    let is_named = |part: &str| given.iter().flatten().any(|it| it.contains(part));
    let address = address.rsplit("://").next().unwrap_or_default();
    let (host, port) = address.rsplit_once(':').unwrap_or_default();
    let is_here = ["localhost", "127.0.0.1", "[::1]"].contains(&host);
    is_named(&format!(":{port}")) && (is_here || is_named(&format!("//{host}:")))
}
