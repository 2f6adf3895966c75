//! Kafka's settings that Klamm does not have.

/// Settings for what one Klamm node has no need of: peers, replicas, thread pools, JVM buffers and
/// reporters. An entry that ends in a dot stands for every key that it starts.
const MEANINGLESS: &[&str] = &[
    "add.partitions.to.txn.",
    "alter.log.dirs.replication.quota.",
    "auto.leader.rebalance.enable",
    "background.threads",
    "broker.heartbeat.interval.ms",
    "broker.session.timeout.ms",
    "controlled.shutdown.",
    "controller.quorum.",
    "controller.socket.timeout.ms",
    "default.replication.factor",
    "delete.records.purgatory.purge.interval.requests",
    "early.start.listeners",
    "fetch.purgatory.purge.interval.requests",
    "group.coordinator.append.linger.ms",
    "group.coordinator.background.threads",
    "group.coordinator.cached.buffer.max.bytes",
    "group.coordinator.threads",
    "initial.broker.registration.timeout.ms",
    "inter.broker.listener.name",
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
    "offsets.topic.replication.factor",
    "process.roles",
    "producer.purgatory.purge.interval.requests",
    "queued.max.requests",
    "replica.",
    "replication.quota.",
    "request.timeout.ms",
    "sasl.mechanism.controller.protocol",
    "sasl.mechanism.inter.broker.protocol",
    "security.inter.broker.protocol",
    "share.",
    "socket.connection.setup.",
    "socket.listen.backlog.size",
    "socket.receive.buffer.bytes",
    "socket.send.buffer.bytes",
    "ssl.endpoint.identification.algorithm",
    "transaction.abort.timed.out.transaction.cleanup.interval.ms",
    "transaction.state.log.load.buffer.size",
    "transaction.state.log.min.isr",
    "transaction.state.log.replication.factor",
];

/// Ignoring one of these would leave someone believing the broker to be protected.
const SECURITY: &[&str] = &[
    "allow.everyone.if.no.acl.found",
    "alter.config.policy.class.name",
    "authorizer.class.name",
    "connections.max.reauth.ms",
    "create.topic.policy.class.name",
    "delegation.token.",
    "principal.builder.class",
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
        && SECURITY.iter().any(|it| key.contains(&format!(".{it}")));
    is_listed(SECURITY, &key) || secures_listener
}

/// Whether a listener may have a value of its own for one of Klamm's settings.
pub fn is_per_listener(key: &str) -> bool {
    is_listed(&["ssl.", "sasl.", "connections.max.reauth.ms"], key)
}

/// For a security setting that no listener has taken.
pub fn cure_for_security(key: &str) -> &'static str {
    if key.ends_with("store.password") {
        "PEM has no store password; remove it"
    } else if key.ends_with("ssl.key.password") {
        "decrypt the key with `openssl pkey -in encrypted.pem -out key.pem`, and remove this"
    } else if key.ends_with("sasl.jaas.config") {
        "start the key with listener.name.LISTENER.MECHANISM., for a SASL listener and PLAIN or SCRAM"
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
