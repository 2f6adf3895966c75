//! Settings that Kafka refuses together, and that Klamm can run with: most are about the
//! controller's listener and about other brokers. `--check` refuses them, and start-up warns.

use std::net::IpAddr;

use super::entry::{Entry, Place};
use super::error::ConfigError;
use super::kafka_settings::KafkaSetting;
use super::sources::Entries;
use super::value::{Kind, Value, list_items};
use super::{ADVERTISED_LISTENERS, Config, Listener, TopicConfig};

type Checked = Result<(), ConfigError>;

const CONTROLLERS: &str = "controller.listener.names";
const BOOTSTRAP_SERVERS: &str = "controller.quorum.bootstrap.servers";
const VOTERS: &str = "controller.quorum.voters";

/// To Klamm an empty value means none, where Kafka wants these, and classes, left out.
const NEVER_EMPTY: [&str; 7] = [
    ".assignors",
    ".impl.prefix",
    ".listener.name",
    ".manager.class.name",
    "advertised.listeners",
    "controller.listener.names",
    "listener.security.protocol.map",
];

/// In each pair, the first may not exceed the second.
#[rustfmt::skip]
const ORDERED: &[(&str, &str)] = &[
    ("group.streams.num.standby.replicas", "group.streams.max.standby.replicas"),
    ("group.streams.num.warmup.replicas", "group.streams.max.warmup.replicas"),
    ("group.streams.min.task.offset.interval.ms", "group.streams.task.offset.interval.ms"),
    ("group.share.max.size", "group.share.max.share.sessions"),
    ("replica.fetch.wait.max.ms", "replica.lag.time.max.ms"),
    ("replica.fetch.wait.max.ms", "replica.socket.timeout.ms"),
];

/// Each lies between a `min.` and a `max.` setting, for the kinds of group that have it.
const BOUNDED: [&str; 6] = [
    "assignment.interval.ms",
    "delivery.count.limit",
    "heartbeat.interval.ms",
    "partition.max.record.locks",
    "record.lock.duration.ms",
    "session.timeout.ms",
];

pub fn find(config: &Config, entries: &Entries) -> Option<ConfigError> {
    let given = Given { config, entries };
    let checks = [
        Given::check_empty_values,
        Given::check_voters,
        Given::check_listeners,
        Given::check_controller_listeners,
        Given::check_inter_broker,
        Given::check_numbers,
        Given::check_logs,
    ];
    checks.iter().find_map(|check| check(&given).err())
}

struct Given<'a> {
    config: &'a Config,
    entries: &'a Entries,
}

impl Given<'_> {
    fn items(&self, key: &str) -> Vec<String> {
        let text = self.entries.given(key).map_or("", |it| &it.value);
        list_items(text).map(str::to_ascii_uppercase).collect()
    }

    /// With the controller's, which `config` has dropped.
    fn listeners(&self, key: &str) -> Vec<Listener> {
        let text = self.entries.by_key.get(key).map_or("", |it| &it.value);
        Vec::parse(text).unwrap_or_default()
    }

    /// A setting that names listeners. It is not held against those that replace its file's.
    fn beside_listeners(&self, key: &str) -> Option<&Entry> {
        let listeners = &self.entries.given("listeners")?.place;
        let advertised = self.entries.given(ADVERTISED_LISTENERS).map(|it| &it.place);
        let is_derived = matches!(listeners, Place::Variable(_)) && advertised == Some(listeners);
        let is_file = |place: &Place| matches!(place, Place::File { .. });
        let entry = self.entries.given(key);
        entry.filter(|it| !is_derived && (is_file(listeners) || !is_file(&it.place)))
    }

    /// `None` where no roles are given.
    fn is_controller(&self) -> Option<bool> {
        let roles = self.items("process.roles");
        (!roles.is_empty()).then(|| roles.iter().any(|it| it == "CONTROLLER"))
    }

    fn check_empty_values(&self) -> Checked {
        let has_servers = self.entries.given(BOOTSTRAP_SERVERS).is_some();
        let needs_value = |key: &str| match Config::kind_of(key) {
            None => false,
            Some(Kind::Class) => true,
            _ => NEVER_EMPTY.iter().any(|it| key.ends_with(it)) || key == VOTERS && !has_servers,
        };
        let mut entries = self.entries.by_key.values();
        match entries.find(|it| it.value.is_empty() && needs_value(&it.key)) {
            Some(entry) => Err(entry.error("give it a value, or remove it")),
            None => Ok(()),
        }
    }

    fn check_voters(&self) -> Checked {
        let is_address = |text: &str| Listener::parse(&format!("A://{text}")).is_ok();
        if !self
            .items(BOOTSTRAP_SERVERS)
            .iter()
            .all(|it| is_address(it))
        {
            return Err(self
                .entries
                .error(BOOTSTRAP_SERVERS, "list each as host:port"));
        }
        let id = |voter: &String| {
            let (id, address) = voter.split_once('@')?;
            id.parse::<i32>().ok().filter(|_| is_address(address))
        };
        let ids: Option<Vec<i32>> = self.items(VOTERS).iter().map(id).collect();
        let ids = ids.ok_or_else(|| self.entries.error(VOTERS, "list each as id@host:port"))?;
        let node_id = self.config.node_id;
        let cure = match (self.is_controller(), ids.contains(&node_id)) {
            (Some(true), false) if !ids.is_empty() => {
                format!("list node.id {node_id}, a controller")
            }
            (Some(false), true) => format!("node.id {node_id} has no controller in process.roles"),
            _ => return Ok(()),
        };
        Err(self.entries.error(VOTERS, &cure))
    }

    fn check_listeners(&self) -> Checked {
        let is_ipv4 = |it: &Listener| Some(it.host.as_ref()?.parse::<IpAddr>().ok()?.is_ipv4());
        for key in ["listeners", ADVERTISED_LISTENERS] {
            let listeners = self.listeners(key);
            for (index, one) in listeners.iter().enumerate() {
                for other in &listeners[..index] {
                    let families_differ = is_ipv4(one)
                        .zip(is_ipv4(other))
                        .is_some_and(|(a, b)| a != b);
                    let shares_port = one.port != 0 && one.port == other.port && !families_differ;
                    if one.name == other.name || shares_port && key == "listeners" {
                        let cure = format!("give {} a name and a port of its own", one.name);
                        return Err(self.entries.error(key, &cure));
                    }
                }
            }
        }
        self.check_are_listeners("early.start.listeners")
    }

    fn check_are_listeners(&self, key: &str) -> Checked {
        let Some(entry) = self.beside_listeners(key) else {
            return Ok(());
        };
        let listeners = self.listeners("listeners");
        let is_missing = |name: &String| listeners.iter().all(|it| it.name != *name);
        match self.items(key).into_iter().find(is_missing) {
            Some(name) => Err(entry.error(&format!("add {} to listeners", name.escape_debug()))),
            None => Ok(()),
        }
    }

    fn check_controller_listeners(&self) -> Checked {
        let (names, listeners) = (self.items(CONTROLLERS), self.listeners("listeners"));
        let is_listed = listeners.iter().any(|it| names.contains(&it.name));
        let map = &self.config.listener_security_protocol_map;
        let map_key = "listener.security.protocol.map";
        if let Some(entry) = self.entries.given(map_key).filter(|_| is_listed)
            && let Some(name) = names.iter().find(|name| map.protocol(name).is_none())
        {
            return Err(entry.error(&format!("add {}:PLAINTEXT", name.escape_debug())));
        }
        match (self.is_controller(), self.beside_listeners(CONTROLLERS)) {
            (Some(true), _) => self.check_are_listeners(CONTROLLERS),
            (Some(false), Some(entry)) if is_listed => {
                Err(entry.error("add controller to process.roles, or remove it from listeners"))
            }
            _ => Ok(()),
        }
    }

    fn check_inter_broker(&self) -> Checked {
        let keys = [
            "inter.broker.listener.name",
            "security.inter.broker.protocol",
        ];
        if let [Some(_), Some(protocol)] = keys.map(|key| self.entries.given(key)) {
            return Err(protocol.error(&format!("remove it or {}", keys[0])));
        }
        let Some(entry) = keys.into_iter().find_map(|key| self.beside_listeners(key)) else {
            return Ok(());
        };
        let name = entry.value.to_ascii_uppercase();
        let advertised = &self.config.advertised_listeners;
        let is_advertised = advertised.is_empty() || advertised.iter().any(|it| it.name == name);
        let mut listeners = self.config.listeners.iter();
        let Some(listener) = listeners.find(|it| it.name == name && is_advertised) else {
            return Err(entry.error("name a listener that is advertised to clients"));
        };
        let mechanism = self.entries.given("sasl.mechanism.inter.broker.protocol");
        if let Some((sasl, entry)) = listener.sasl.as_ref().zip(mechanism)
            && (sasl.mechanisms.iter()).all(|(it, _)| !it.name().eq_ignore_ascii_case(&entry.value))
            && !(sasl.oauth.is_some()
                && entry.value.eq_ignore_ascii_case(super::OAuthSettings::NAME))
        {
            return Err(entry.error("name one of sasl.enabled.mechanisms"));
        }
        Ok(())
    }

    fn number(&self, key: &str) -> Option<i64> {
        let given = self.entries.given(key).map(|it| it.value.clone());
        let text = (given.or_else(|| self.config.get(key)))
            .or_else(|| TopicConfig::synonym_default(key))
            .or_else(|| Some(KafkaSetting::find(key)?.default?.into()));
        text?.parse().ok()
    }

    /// `high` must be at least `gap` more than `low`.
    fn check_order(&self, low: &str, high: &str, gap: i64) -> Checked {
        let Some((least, most)) = self.number(low).zip(self.number(high)) else {
            return Ok(());
        };
        let (below, above) = match gap {
            0 => ("no more than", "no less than"),
            _ => ("less than", "more than"),
        };
        match (self.entries.given(low), self.entries.given(high)) {
            _ if least.saturating_add(gap) <= most => Ok(()),
            (Some(entry), _) => Err(entry.error(&format!("use {below} {high} ({most})"))),
            (_, Some(entry)) => Err(entry.error(&format!("use {above} {low} ({least})"))),
            _ => Ok(()),
        }
    }

    fn check_numbers(&self) -> Checked {
        for (low, high) in ORDERED {
            self.check_order(low, high, 0)?;
        }
        for group in ["group.consumer", "group.share", "group.streams"] {
            for name in BOUNDED {
                let [min, key, max] = ["min.", "", "max."].map(|it| format!("{group}.{it}{name}"));
                self.check_order(&min, &key, 0)?;
                self.check_order(&key, &max, 0)?;
            }
            let [interval, timeout] =
                ["heartbeat.interval.ms", "session.timeout.ms"].map(|it| format!("{group}.{it}"));
            self.check_order(&interval, &timeout, 1)?;
        }
        if self.number("queued.max.request.bytes") > Some(0)
            && self.entries.given("queued.max.request.bytes").is_some()
        {
            self.check_order("socket.request.max.bytes", "queued.max.request.bytes", 0)?;
        }
        if self.config.connections_max_idle_ms >= 0 {
            let delay = "connection.failed.authentication.delay.ms";
            self.check_order(delay, "connections.max.idle.ms", 1)?;
        }
        let protocols = "group.coordinator.rebalance.protocols";
        if let Some(entry) = self.entries.given(protocols)
            && !self.items(protocols).iter().any(|it| it == "CLASSIC")
        {
            return Err(entry.error("add classic"));
        }
        Ok(())
    }

    fn check_logs(&self) -> Checked {
        let keys = ["log.cleaner.threads", "log.cleaner.dedupe.buffer.size"];
        let [threads, bytes] = keys.map(|key| self.number(key).unwrap_or_default());
        if let Some(entry) = keys.iter().find_map(|key| self.entries.given(key))
            && bytes.checked_div(threads) <= Some(1 << 20)
        {
            let [threads, bytes] = keys;
            return Err(entry.error(&format!(
                "have 1 or more {threads}, each with over 1 MiB of {bytes}"
            )));
        }
        let is_listed = |it: &str| it == "*" || self.config.log_dirs.contains(&it.into());
        if let Some(entry) = self.entries.given("cordoned.log.dirs")
            && !list_items(&entry.value).all(is_listed)
        {
            return Err(entry.error("name only directories of log.dirs"));
        }
        let retention = ["ms", "minutes", "hours"].map(|it| format!("log.retention.{it}"));
        match retention.iter().find_map(|key| self.entries.given(key)) {
            Some(entry) if self.config.topic_defaults.retention_ms == 0 => {
                Err(entry.error("use 1 or more, or -1 for never"))
            }
            _ => Ok(()),
        }
    }
}
