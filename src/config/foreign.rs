//! What becomes of a key that is in none of Klamm's tables: it is accepted, warned of or refused.

use super::kafka_settings::KafkaSetting;

/// Settings for what Klamm has no need of: Kafka's controller, thread pools, JVM buffers and
/// reporters. An entry that ends in a dot stands for every key that it starts.
const MEANINGLESS: &[&str] = &[
    "add.partitions.to.txn.",
    "alter.log.dirs.replication.quota.",
    "background.threads",
    "controlled.shutdown.",
    "controller.quorum.",
    "controller.socket.timeout.ms",
    "delete.records.purgatory.purge.interval.requests",
    "early.start.listeners",
    "fetch.purgatory.purge.interval.requests",
    "group.coordinator.append.linger.ms",
    "group.coordinator.background.threads",
    "group.coordinator.cached.buffer.max.bytes",
    "group.coordinator.threads",
    "kafka.metrics.",
    "leader.imbalance.",
    "log.cleaner.io.",
    "log.cleaner.threads",
    "log.dir.failure.timeout.ms",
    "log.flush.start.offset.checkpoint.interval.ms",
    "metadata.log.segment.",
    "metadata.max.",
    "metric.reporters",
    "metrics.",
    "num.io.threads",
    "num.network.threads",
    "num.recovery.threads.per.data.dir",
    "num.replica.",
    "offsets.load.buffer.size",
    "producer.purgatory.purge.interval.requests",
    "queued.max.requests",
    "replica.",
    "sasl.kerberos.",
    "share.",
    "socket.connection.setup.",
    "socket.listen.backlog.size",
    "socket.receive.buffer.bytes",
    "socket.send.buffer.bytes",
    "ssl.allow.dn.changes",
    "ssl.allow.san.changes",
    "ssl.secure.random.implementation",
    "transaction.abort.timed.out.transaction.cleanup.interval.ms",
    "transaction.state.log.load.buffer.size",
];

/// Ignoring one of these would leave someone believing the broker to be protected.
const SECURITY: &[&str] = &[
    "allow.everyone.if.no.acl.found",
    "alter.config.policy.class.name",
    "authorizer.class.name",
    "client.quota.callback.class",
    "confluent.authorizer.",
    "confluent.security.",
    "connections.max.reauth.ms",
    "create.topic.policy.class.name",
    "delegation.token.",
    "mounted.conf.dir",
    "plain.sasl.",
    "principal.builder.class",
    "quota.consumer.default",
    "quota.producer.default",
    "sasl.",
    "security.providers",
    "ssl.",
    "super.users",
];

pub fn is_meaningless(key: &str) -> bool {
    is_listed(MEANINGLESS, key)
}

/// Whether or not Klamm has it.
pub fn is_security(key: &str) -> bool {
    let key = key.to_ascii_lowercase();
    let secures_listener = key.starts_with("listener.name.")
        && (SECURITY.iter().chain(&["max.connection"])).any(|it| key.contains(&format!(".{it}")));
    is_listed(SECURITY, &key) || secures_listener
}

/// Whether a broker that passes over this key may be more open than was asked.
pub fn restricts_access(key: &str) -> bool {
    let limits = ["listeners", "host.name", "listener.security.protocol.map"];
    is_security(key) || limits.contains(&key) || key.starts_with("max.connection")
}

/// Whether a security setting that Klamm does not have asks for nothing but what it does anyway.
pub fn asks_for_nothing(key: &str, value: &str) -> bool {
    let usual: &[&str] = match key {
        // `ssl.enabled.protocols` decides.
        "ssl.protocol" => &["TLS", "TLSv1.2"],
        "ssl.keymanager.algorithm" | "ssl.trustmanager.algorithm" => &["SunX509", "PKIX"],
        _ => &[],
    };
    let default = KafkaSetting::find(key).and_then(|setting| setting.default);
    value.is_empty() || is_meaningless(key) || usual.contains(&value) || default == Some(value)
}

/// Whether a listener may have a value of its own for one of Klamm's settings.
pub fn is_per_listener(key: &str) -> bool {
    is_listed(&["ssl.", "sasl.", "connections.max.reauth.ms"], key)
}

/// For a security setting that no listener has taken.
pub fn cure_for_security(key: &str) -> &'static str {
    if key.ends_with("sasl.jaas.config") {
        "start the key with listener.name.LISTENER.MECHANISM., for a SASL listener and PLAIN, SCRAM or OAUTHBEARER"
    } else if key == "mounted.conf.dir" {
        "give Klamm that directory's server.properties as its file, and remove this"
    } else if key.starts_with("listener.name.") {
        "there is no such listener, or Klamm does not support this security setting"
    } else {
        "Klamm does not support this security setting; remove it to run without that protection"
    }
}

fn is_listed(list: &[&str], key: &str) -> bool {
    let mut entries = list.iter();
    entries.any(|entry| key == *entry || entry.ends_with('.') && key.starts_with(entry))
}
