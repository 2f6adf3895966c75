//! The settings by which a broker joins a cluster, and calls its other nodes.

use std::collections::BTreeMap;

use super::error::InvalidSetting;
use super::sasl::{JAAS, Logins, Mechanism};
use super::scope::{Pending, Scope, prefix_of};
use super::value::{Value, choice};
use super::{ClientTlsSettings, Config, Listener, Login};
use crate::types::Text;

const RACK_AWARE: &str = "org.apache.kafka.common.replica.RackAwareReplicaSelector";

choice! {
    ProcessRole {
        Broker = "broker",
        Controller = "controller",
    }
}

choice! {
    /// In the order of their numbers on the wire.
    SecurityProtocol {
        Plaintext = "PLAINTEXT",
        Ssl = "SSL",
        SaslPlaintext = "SASL_PLAINTEXT",
        SaslSsl = "SASL_SSL",
    }
}

impl SecurityProtocol {
    pub fn has_tls(self) -> bool {
        matches!(self, Self::Ssl | Self::SaslSsl)
    }

    pub fn has_sasl(self) -> bool {
        matches!(self, Self::SaslPlaintext | Self::SaslSsl)
    }
}

#[derive(Debug, Clone, PartialEq)]
pub struct ClusterSettings {
    /// Each as `host:port`.
    pub controllers: Vec<String>,
    /// Those of them whose node id is known.
    pub voters: BTreeMap<i32, String>,
    pub inter_broker_listener: Text,
    pub for_controllers: PeerSecurity,
    pub for_brokers: PeerSecurity,
    /// Whether consumers are sent to a follower in their rack.
    pub is_rack_aware: bool,
}

#[derive(Debug, Clone, PartialEq)]
pub struct PeerSecurity {
    pub tls: Option<ClientTlsSettings>,
    pub login: Option<Login>,
}

impl Config {
    /// False for the controller of a quorum, also where a broker shares its process.
    pub fn is_broker(&self) -> bool {
        self.process_roles.contains(&ProcessRole::Broker)
    }

    /// A file that names this node as a voter is a lone broker's that left out a role.
    pub(super) fn is_member(&self) -> bool {
        let (voters, own) = (&self.controller_quorum_voters, format!("{}@", self.node_id));
        self.runs_quorum()
            || self.process_roles == [ProcessRole::Broker]
                && !(voters.is_empty() && self.controller_quorum_bootstrap_servers.is_empty())
                && !voters.iter().any(|it| it.starts_with(&own))
    }

    /// Whether this process runs the controller of a quorum.
    pub fn runs_quorum(&self) -> bool {
        !self.controller_listeners.is_empty()
    }

    /// Whether the settings make no sense for a lone broker.
    pub(super) fn needs_quorum(&self) -> bool {
        let is_asked = self.controller_listener_enable || self.controller_quorum_auto_join_enable;
        self.process_roles.contains(&ProcessRole::Controller) && (is_asked || !self.is_broker())
    }

    /// A lone broker's file may name one controller, under any id and address.
    pub(super) fn names_other_controllers(&self) -> bool {
        let lists = [
            &self.controller_quorum_voters,
            &self.controller_quorum_bootstrap_servers,
        ];
        self.process_roles.contains(&ProcessRole::Controller) && lists.iter().any(|it| it.len() > 1)
    }

    /// The settings as this process's controller sees them. Fault rules are for brokers.
    pub fn of_controller(&self) -> Self {
        Self {
            process_roles: vec![ProcessRole::Controller],
            listeners: self.controller_listeners.clone(),
            faults_enable: false,
            faults_rules: String::new(),
            ..self.clone()
        }
    }

    /// The settings under which its directories were a lone broker's.
    pub fn of_lone_broker(&self) -> Self {
        let cluster = None;
        Self {
            cluster,
            ..self.clone()
        }
    }

    /// Heartbeats take a quarter of it, and need time to be answered.
    pub fn quorum_timeout_ms(&self) -> i64 {
        self.controller_quorum_fetch_timeout_ms.max(100).into()
    }

    /// As in Kafka, a controller's listener is plaintext unless the map says otherwise.
    pub fn protocol_of(&self, listener: &str) -> SecurityProtocol {
        let named = self.listener_security_protocol_map.protocol(listener);
        (named.and_then(|it| SecurityProtocol::parse(it).ok()))
            .unwrap_or(SecurityProtocol::Plaintext)
    }

    pub(super) fn controller_listener(&self) -> String {
        let first = self.controller_listener_names.first();
        first.map_or("CONTROLLER".into(), |it| it.to_ascii_uppercase())
    }
}

pub(super) fn resolve(
    config: &mut Config,
    logins: &Logins,
    pending: &Pending,
) -> Result<ClusterSettings, InvalidSetting> {
    use_cluster_defaults(config);
    let voter = |text: &String| {
        let (id, address) = text.split_once('@')?;
        Some((id.trim().parse().ok()?, address_of(address)?))
    };
    let voters: Option<BTreeMap<_, _>> =
        config.controller_quorum_voters.iter().map(voter).collect();
    let voters =
        voters.ok_or_else(|| invalid("controller.quorum.voters", "list each as id@host:port"))?;
    let servers = config.controller_quorum_bootstrap_servers.iter();
    let servers: Option<Vec<_>> = servers.map(|it| address_of(it)).collect();
    let mut controllers = servers.ok_or_else(|| {
        invalid(
            "controller.quorum.bootstrap.servers",
            "list each as host:port",
        )
    })?;
    controllers.extend(voters.values().cloned());

    if controllers.is_empty() && !config.is_broker() {
        let cure = "list the controllers here, or in controller.quorum.voters";
        return Err(invalid("controller.quorum.bootstrap.servers", cure));
    }

    let (key, listener) = match &config.inter_broker_listener_name {
        Some(name) => ("inter.broker.listener.name", name.to_ascii_uppercase()),
        None => (
            "security.inter.broker.protocol",
            config.security_inter_broker_protocol.name().into(),
        ),
    };
    if config.is_broker() && config.listeners.iter().all(|it| it.name != listener) {
        let cure = format!(
            "there is no listener {listener} for the other brokers; name one of listeners in \
             inter.broker.listener.name"
        );
        return Err(InvalidSetting::new(key, cure));
    }
    let selector = config.replica_selector_class.as_deref();
    if selector.is_some_and(|it| it != RACK_AWARE) {
        let cure = format!("Klamm loads no classes; use {RACK_AWARE}, or remove it");
        return Err(InvalidSetting::new("replica.selector.class", cure));
    }
    let secure =
        |listener: &str, key| peer_security(config, listener, key, logins, pending.clone());
    let for_controllers = secure(
        &config.controller_listener(),
        "sasl.mechanism.controller.protocol",
    )?;
    Ok(ClusterSettings {
        controllers,
        voters,
        for_brokers: match config.is_broker() {
            true => secure(&listener, "sasl.mechanism.inter.broker.protocol")?,
            false => for_controllers.clone(),
        },
        for_controllers,
        inter_broker_listener: listener.into(),
        is_rack_aware: selector.is_some(),
    })
}

fn invalid(key: &str, cure: &str) -> InvalidSetting {
    InvalidSetting::new(key, cure)
}

/// Kafka's, which a lone broker could not meet.
fn use_cluster_defaults(config: &mut Config) {
    for (key, value) in [
        ("offsets.topic.replication.factor", "3"),
        ("transaction.state.log.replication.factor", "3"),
        ("transaction.state.log.min.isr", "2"),
        ("share.coordinator.state.topic.replication.factor", "3"),
        ("share.coordinator.state.topic.min.isr", "2"),
    ] {
        if !config.given.contains_key(key) {
            config.set(key, value).expect("it is in range");
        }
    }
}

/// Kafka also takes an address with a protocol in front.
fn address_of(text: &str) -> Option<String> {
    let address = text.rsplit("://").next()?.trim();
    let parsed = Listener::parse(&format!("A://{address}")).ok()?;
    parsed.host.map(|_| address.to_owned())
}

/// A broker calls a listener with the keys and the user that it has for a listener of that name.
fn peer_security(
    config: &Config,
    listener: &str,
    mechanism_key: &str,
    logins: &Logins,
    mut pending: Pending,
) -> Result<PeerSecurity, InvalidSetting> {
    let protocol = config.protocol_of(listener);
    let mut scope = Scope::new(config.clone(), listener, &mut pending)?;
    let checks_host_name = !scope
        .config
        .ssl_endpoint_identification_algorithm
        .is_empty();
    let tls = (protocol.has_tls()).then(|| ClientTlsSettings::new(&scope, checks_host_name));
    let login = (protocol.has_sasl()).then(|| login(&mut scope, mechanism_key, logins));
    Ok(PeerSecurity {
        tls: tls.transpose()?,
        login: login.transpose()?,
    })
}

fn login(scope: &mut Scope, mechanism_key: &str, logins: &Logins) -> Result<Login, InvalidSetting> {
    let (named, listener) = (scope.config.get(mechanism_key), scope.listener.clone());
    let mechanism = Mechanism::parse(&named.unwrap_or_default().to_ascii_uppercase());
    let mechanism = mechanism.map_err(|_| {
        let names = Mechanism::NAMES.join(", ");
        let cure = format!("{listener} uses SASL, so name one of {names}");
        InvalidSetting::new(mechanism_key, cure)
    })?;
    logins.own_login(scope, mechanism)?.ok_or_else(|| {
        let key = format!(
            "{}{}.{JAAS}",
            prefix_of(&listener),
            mechanism.name().to_lowercase()
        );
        let cure = "this broker logs in to other nodes, so give it username=\"NAME\" and \
                    password=\"PASSWORD\": here, or under KafkaServer in a JAAS file";
        InvalidSetting::new(key, cure)
    })
}
