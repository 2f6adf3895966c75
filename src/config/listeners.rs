//! Which addresses are bound, and which are given to clients.

use std::net::IpAddr;
use std::sync::Arc;

use super::error::InvalidSetting;
use super::quotas::ListenerQuota;
use super::value::{Kind, Problem, Value, list_items};
use super::{Config, SaslSettings, TlsSettings};

const PROTOCOLS: [&str; 4] = ["PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL"];

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Listener {
    /// In upper case.
    pub name: String,
    /// `None` for every interface. An IPv6 address has no brackets.
    pub host: Option<String>,
    /// 0 for any free port.
    pub port: u16,
    /// `None` for the address that the client connected to.
    pub advertised_host: Option<String>,
    /// `None` for the port that was bound.
    pub advertised_port: Option<u16>,
    pub tls: Option<Arc<TlsSettings>>,
    pub sasl: Option<Arc<SaslSettings>>,
    pub quota: ListenerQuota,
}

impl Listener {
    pub(super) fn plaintext() -> Self {
        Self::new("PLAINTEXT", "", 9092)
    }

    fn new(name: &str, host: &str, port: u16) -> Self {
        let is_wildcard = host.parse().is_ok_and(|ip: IpAddr| ip.is_unspecified());
        let host = (!host.is_empty()).then(|| host.to_owned());
        Self {
            name: name.to_ascii_uppercase(),
            advertised_host: host.clone().filter(|_| !is_wildcard),
            advertised_port: (port != 0).then_some(port),
            host,
            port,
            tls: None,
            sasl: None,
            quota: ListenerQuota::default(),
        }
    }
}

impl Value for Listener {
    const KIND: Kind = Kind::String;

    fn parse(text: &str) -> Result<Self, Problem> {
        let made_of = |text: &str, marks: &str| {
            let mut chars = text.chars();
            chars.all(|c| c.is_ascii_alphanumeric() || marks.contains(c))
        };
        let parse = || {
            let (name, address) = text.split_once("://")?;
            let (host, port) = address.rsplit_once(':')?;
            let bracketed = host.strip_prefix('[').and_then(|h| h.strip_suffix(']'));
            let host = bracketed.unwrap_or(host);
            let valid = !name.is_empty() && made_of(name, "-_.") && made_of(host, "-_.:%");
            valid.then_some(Self::new(name, host, port.parse().ok()?))
        };
        let cure = "list each as NAME://host:port with a port up to 65535, \
                    as in PLAINTEXT://localhost:9092";
        parse().ok_or_else(|| Problem::Other(cure.into()))
    }

    fn show(&self) -> Option<String> {
        let Self { name, port, .. } = self;
        Some(match self.host.as_deref().unwrap_or_default() {
            host if host.contains(':') => format!("{name}://[{host}]:{port}"),
            host => format!("{name}://{host}:{port}"),
        })
    }
}

/// Listener names and their security protocols, in upper case.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct ProtocolMap(Vec<(String, String)>);

impl ProtocolMap {
    /// A listener that is named after a protocol needs no entry.
    pub(super) fn protocol<'a>(&'a self, listener: &'a str) -> Option<&'a str> {
        let entry = self.0.iter().find(|(name, _)| name == listener);
        let mapped = entry.map(|(_, protocol)| protocol.as_str());
        mapped.or(PROTOCOLS.contains(&listener).then_some(listener))
    }
}

impl Value for ProtocolMap {
    const KIND: Kind = Kind::String;

    fn parse(text: &str) -> Result<Self, Problem> {
        let entry = |item: &str| {
            let (name, protocol) = item.split_once(':')?;
            let known = PROTOCOLS.contains(&protocol.trim());
            known.then(|| (name.trim().to_owned(), protocol.trim().to_owned()))
        };
        let text = text.to_ascii_uppercase();
        let entries: Option<_> = list_items(&text).map(entry).collect();
        entries.map(Self).ok_or_else(|| {
            let protocols = PROTOCOLS.join(", ");
            Problem::Other(format!(
                "list each as NAME:PROTOCOL, with one of {protocols}"
            ))
        })
    }

    fn show(&self) -> Option<String> {
        let entry = |(name, protocol): &(String, String)| format!("{name}:{protocol}");
        Some(self.0.iter().map(entry).collect::<Vec<_>>().join(","))
    }
}

/// Leaves in `config.listeners` and `config.controller_listeners` those to bind, each with its
/// advertised address.
pub(super) fn resolve(config: &mut Config) -> Result<(), InvalidSetting> {
    let names = config.controller_listener_names.clone();
    let rank = |it: &Listener| (names.iter()).position(|name| name.eq_ignore_ascii_case(&it.name));
    let mut own = Vec::from_iter(config.listeners.extract_if(.., |it| rank(it).is_some()));
    let advertised = config
        .advertised_listeners
        .extract_if(.., |it| rank(it).is_some());
    let advertised = Vec::from_iter(advertised);
    if config.needs_quorum() || config.names_other_controllers() && !own.is_empty() {
        own.sort_by_key(rank);
        if own.first().and_then(rank) != Some(0) {
            let cure = "a controller needs a listener; name it here, and list it in listeners, as \
                        in CONTROLLER://:9093";
            return Err(InvalidSetting::new("controller.listener.names", cure));
        }
        check_distinct(&[&own[..], &config.listeners].concat())?;
        advertise(&mut own, &advertised)?;
        config.controller_listeners = own;
    }
    if config.is_broker() {
        check_bound(&config.listeners, &config.listener_security_protocol_map)?;
    } else if let Some(Listener { name, .. }) = config.listeners.first() {
        let cure = format!("remove {name}, or add broker to process.roles");
        return Err(InvalidSetting::new("listeners", cure));
    }
    advertise(&mut config.listeners, &config.advertised_listeners)
}

fn advertise(listeners: &mut [Listener], addresses: &[Listener]) -> Result<(), InvalidSetting> {
    for advertised in addresses {
        let name = &advertised.name;
        let error = |cure| InvalidSetting::new("advertised.listeners", cure);
        let Some(listener) = listeners.iter_mut().find(|l| l.name == *name) else {
            return Err(error(format!("add {name} to listeners, or remove it here")));
        };
        if advertised.host != advertised.advertised_host {
            return Err(error(format!("give {name} a host that clients can reach")));
        }
        listener.advertised_host = advertised.advertised_host.clone();
        listener.advertised_port = advertised.advertised_port;
    }
    Ok(())
}

fn check_bound(listeners: &[Listener], protocols: &ProtocolMap) -> Result<(), InvalidSetting> {
    let invalid = |cure: String| Err(InvalidSetting::new("listeners", cure));
    if listeners.is_empty() {
        return invalid("add a listener for clients, such as PLAINTEXT://localhost:9092".into());
    }
    check_distinct(listeners)?;
    match listeners
        .iter()
        .find(|it| protocols.protocol(&it.name).is_none())
    {
        Some(Listener { name, .. }) => invalid(format!(
            "add {name}:PLAINTEXT, or another protocol, to listener.security.protocol.map"
        )),
        None => Ok(()),
    }
}

fn check_distinct(listeners: &[Listener]) -> Result<(), InvalidSetting> {
    let invalid = |cure: String| Err(InvalidSetting::new("listeners", cure));
    for (index, listener) in listeners.iter().enumerate() {
        let Listener { name, port, .. } = listener;
        for earlier in &listeners[..index] {
            if earlier.name == *name {
                return invalid(format!("{name} is listed twice; give each its own name"));
            }
            if *port != 0 && (earlier.port, &earlier.host) == (*port, &listener.host) {
                return invalid(format!("port {port} is listed twice; give each its own"));
            }
        }
    }
    Ok(())
}

/// `host.name` stands in for missing listeners. Beside others, it must not be left without effect.
pub(super) fn check_host_name(listeners: &[Listener], host: &str) -> Result<(), InvalidSetting> {
    let is_within = |listener: &&Listener| {
        let bound = listener.host.as_deref().unwrap_or_default();
        bound.eq_ignore_ascii_case(host.trim_matches(['[', ']']))
            || bound == "localhost"
            || bound.parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
    };
    match listeners.iter().find(|it| !is_within(it)) {
        Some(wider) if !host.parse().is_ok_and(|ip: IpAddr| ip.is_unspecified()) => {
            let cure = format!("give {} this host in listeners, or remove this", wider.name);
            Err(InvalidSetting::new("host.name", cure))
        }
        _ => Ok(()),
    }
}
