//! The broker settings of Kafka 4.4 that have no effect on Klamm, so that they can be checked and
//! described.

use super::value::Kind::{self, Boolean, Class, Double, Int, List, Long, Password, Short, String};
use super::value::{Problem, Value, check_range, list_items};

pub struct KafkaSetting {
    pub key: &'static str,
    pub kind: Kind,
    pub default: Option<&'static str>,
    /// Whether Kafka lets it be changed at run time.
    pub is_dynamic: bool,
    /// Kafka describes such a setting only where it is set.
    pub is_internal: bool,
    min: f64,
    max: f64,
    names: &'static [&'static str],
}

impl KafkaSetting {
    pub const ALL: &[Self] = ALL;

    pub fn find(key: &str) -> Option<&'static Self> {
        ALL.iter().find(|setting| setting.key == key)
    }

    pub fn check(&self, text: &str) -> Result<(), Problem> {
        let number = match self.kind {
            Boolean => return bool::parse(text).map(drop),
            Short => i16::parse(text)?.into(),
            Int => i32::parse(text)?.into(),
            Long => i64::parse(text)? as f64,
            Double => f64::parse(text)?,
            _ => return self.check_names(text),
        };
        check_range(&number, self.min..=self.max)
    }

    fn check_names(&self, text: &str) -> Result<(), Problem> {
        let is_name = |word: &str| self.names.iter().any(|it| it.eq_ignore_ascii_case(word));
        let is_valid = match self.kind {
            _ if self.names.is_empty() => true,
            List => !text.is_empty() && list_items(text).all(is_name),
            _ => is_name(text),
        };
        is_valid.then_some(()).ok_or(Problem::NotOneOf(self.names))
    }

    const fn default(mut self, default: &'static str) -> Self {
        self.default = Some(default);
        self
    }

    const fn min(self, min: f64) -> Self {
        Self { min, ..self }
    }

    const fn max(self, max: f64) -> Self {
        Self { max, ..self }
    }

    const fn one_of(self, names: &'static [&'static str]) -> Self {
        Self { names, ..self }
    }

    const fn dynamic(mut self) -> Self {
        self.is_dynamic = true;
        self
    }

    const fn internal(mut self) -> Self {
        self.is_internal = true;
        self
    }
}

const fn row(key: &'static str, kind: Kind) -> KafkaSetting {
    KafkaSetting {
        key,
        kind,
        default: None,
        is_dynamic: false,
        is_internal: false,
        min: f64::NEG_INFINITY,
        max: f64::INFINITY,
        names: &[],
    }
}

#[rustfmt::skip]
const ALL: &[KafkaSetting] = &[
    row("add.partitions.to.txn.retry.backoff.max.ms", Int).default("100").min(0.0),
    row("add.partitions.to.txn.retry.backoff.ms", Int).default("20").min(1.0),
    row("alter.config.policy.class.name", Class),
    row("alter.log.dirs.replication.quota.window.num", Int).default("11").min(1.0),
    row("alter.log.dirs.replication.quota.window.size.seconds", Int).default("1").min(1.0),
    row("background.threads", Int).default("10").min(1.0).dynamic(),
    row("broker.id", Int).default("-1"),
    row("client.quota.callback.class", Class),
    row("controller.performance.always.log.threshold.ms", Long).default("2000").min(0.0).internal(),
    row("controller.performance.sample.period.ms", Long).default("60000").min(100.0).internal(),
    row("controller.quorum.append.linger.ms", Int).default("25").min(0.0),
    row("controller.quorum.election.backoff.max.ms", Int).default("1000").min(0.0),
    row("controller.quorum.election.timeout.ms", Int).default("1000").min(0.0),
    row("controller.quorum.fetch.max.bytes", Int).default("1048576").min(1.0),
    row("controller.quorum.fetch.snapshot.max.bytes", Int).default("1048576").min(1.0),
    row("controller.quorum.retry.backoff.ms", Int).default("20").min(0.0),
    row("controller.socket.timeout.ms", Int).default("30000"),
    row("cordoned.log.dirs", List).default("").dynamic(),
    row("create.topic.policy.class.name", Class),
    row("delegation.token.expiry.check.interval.ms", Long).default("3600000").min(1.0),
    row("delegation.token.expiry.time.ms", Long).default("86400000").min(1.0),
    row("delegation.token.max.lifetime.ms", Long).default("604800000").min(1.0),
    row("delegation.token.secret.key", Password),
    row("delete.records.purgatory.purge.interval.requests", Int).default("1"),
    row("early.start.listeners", List),
    row("errors.deadletterqueue.auto.create.topics.enable", Boolean).default("false").dynamic(),
    row("errors.deadletterqueue.topic.name.prefix", String).default("dlq.").dynamic(),
    row("fetch.purgatory.purge.interval.requests", Int).default("1000"),
    row("follower.fetch.last.tiered.offset.enable", Boolean).default("false").dynamic(),
    row("group.consumer.assignment.interval.ms", Int).default("1000").min(0.0).dynamic(),
    row("group.consumer.assignor.offload.enable", Boolean).default("true").dynamic().internal(),
    row("group.consumer.max.assignment.interval.ms", Int).default("15000").min(0.0),
    row("group.consumer.min.assignment.interval.ms", Int).default("0").min(0.0),
    row("group.consumer.regex.refresh.interval.ms", Int).default("600000").min(10000.0).internal(),
    row("group.coordinator.append.linger.ms", Int).default("-1").min(-1.0),
    row("group.coordinator.background.threads", Int).default("2").min(1.0),
    row("group.coordinator.cached.buffer.max.bytes", Int).default("1048588").min(524288.0).dynamic(),
    row("group.coordinator.rebalance.protocols", List).default("classic,consumer,streams").one_of(&["consumer", "classic", "share", "streams"]),
    row("group.coordinator.threads", Int).default("4").min(1.0),
    row("group.share.assignment.interval.ms", Int).default("1000").min(0.0).dynamic(),
    row("group.share.assignor.offload.enable", Boolean).default("true").dynamic().internal(),
    row("group.share.assignors", List).default("simple"),
    row("group.share.dlq.manager.class.name", String).default("org.apache.kafka.server.share.dlq.DefaultShareGroupDLQManager").internal(),
    row("group.share.initialize.retry.interval.ms", Int).default("30000").min(1.0).internal(),
    row("group.share.max.assignment.interval.ms", Int).default("15000").min(0.0),
    row("group.share.min.assignment.interval.ms", Int).default("0").min(0.0),
    row("group.share.persister.class.name", String).default("org.apache.kafka.server.share.persister.DefaultStatePersister").internal(),
    row("group.streams.acceptable.recovery.lag", Long).default("10000").min(0.0).internal(),
    row("group.streams.assignment.interval.ms", Int).default("1000").min(0.0).dynamic(),
    row("group.streams.assignor.offload.enable", Boolean).default("true").dynamic().internal(),
    row("group.streams.assignors", List).default("sticky"),
    row("group.streams.max.assignment.interval.ms", Int).default("15000").min(0.0),
    row("group.streams.max.warmup.replicas", Int).default("20").min(0.0).internal(),
    row("group.streams.min.assignment.interval.ms", Int).default("0").min(0.0),
    row("group.streams.min.task.offset.interval.ms", Int).default("15000").min(1.0).internal(),
    row("group.streams.num.warmup.replicas", Int).default("2").min(0.0).internal(),
    row("group.streams.rack.aware.assignment.tags", List).default(""),
    row("group.streams.task.offset.interval.ms", Int).default("60000").min(1.0).internal(),
    row("group.streams.topology.description.plugin.class", Class),
    row("internal.metadata.delete.delay.millis", Long).default("60000").internal(),
    row("internal.metadata.log.segment.bytes", Int).internal(),
    row("internal.metadata.max.batch.size.in.bytes", Int).default("8388608").internal(),
    row("kafka.metrics.polling.interval.secs", Int).default("10").min(1.0),
    row("kafka.metrics.reporters", List).default(""),
    row("log.cleaner.io.buffer.load.factor", Double).default("0.9").dynamic(),
    row("log.cleaner.io.buffer.size", Int).default("524288").min(0.0).dynamic(),
    row("log.cleaner.io.max.bytes.per.second", Double).default("1.7976931348623157E308").dynamic(),
    row("log.cleaner.threads", Int).default("1").min(0.0).dynamic(),
    row("log.dir", List).default("/tmp/kafka-logs"),
    row("log.dir.failure.timeout.ms", Long).default("30000").min(1.0),
    row("log.flush.start.offset.checkpoint.interval.ms", Int).default("60000").min(0.0),
    row("metadata.log.max.snapshot.interval.ms", Long).default("3600000").min(0.0),
    row("metadata.log.segment.bytes", Int).default("1073741824").min(8388608.0),
    row("metadata.log.segment.ms", Long).default("604800000"),
    row("metadata.max.idle.interval.ms", Int).default("500").min(0.0),
    row("metadata.max.retention.bytes", Long).default("104857600"),
    row("metadata.max.retention.ms", Long).default("604800000"),
    row("metric.reporters", List).default("org.apache.kafka.common.metrics.JmxReporter").dynamic(),
    row("metrics.num.samples", Int).default("2").min(1.0),
    row("metrics.recording.level", String).default("INFO").one_of(&["INFO", "DEBUG", "TRACE"]),
    row("metrics.sample.window.ms", Long).default("30000").min(1.0),
    row("num.io.threads", Int).default("8").min(1.0).dynamic(),
    row("num.network.threads", Int).default("3").min(1.0).dynamic(),
    row("num.recovery.threads.per.data.dir", Int).default("2").min(1.0).dynamic(),
    row("num.replica.alter.log.dirs.threads", Int),
    row("num.replica.fetchers", Int).default("1").min(1.0).dynamic(),
    row("offsets.load.buffer.size", Int).default("5242880").min(1.0),
    row("offsets.topic.compression.codec", Int).default("0").min(0.0).max(4.0),
    row("principal.builder.class", Class).default("org.apache.kafka.common.security.authenticator.DefaultKafkaPrincipalBuilder").dynamic(),
    row("producer.purgatory.purge.interval.requests", Int).default("1000"),
    row("queued.max.requests", Int).default("500").min(1.0),
    row("remote.fetch.max.wait.ms", Int).default("500").min(1.0).dynamic(),
    row("remote.list.offsets.request.timeout.ms", Long).default("30000").min(1.0).dynamic(),
    row("remote.log.index.file.cache.total.size.bytes", Long).default("1073741824").min(1.0).dynamic(),
    row("remote.log.index.file.cache.ttl.ms", Long).default("900000").min(-1.0).internal(),
    row("remote.log.manager.copier.thread.pool.size", Int).default("10").min(1.0).dynamic(),
    row("remote.log.manager.copy.max.bytes.per.second", Long).default("9223372036854775807").min(1.0).dynamic(),
    row("remote.log.manager.copy.quota.window.num", Int).default("11").min(1.0),
    row("remote.log.manager.copy.quota.window.size.seconds", Int).default("1").min(1.0),
    row("remote.log.manager.expiration.thread.pool.size", Int).default("10").min(1.0).dynamic(),
    row("remote.log.manager.fetch.max.bytes.per.second", Long).default("9223372036854775807").min(1.0).dynamic(),
    row("remote.log.manager.fetch.quota.window.num", Int).default("11").min(1.0),
    row("remote.log.manager.fetch.quota.window.size.seconds", Int).default("1").min(1.0),
    row("remote.log.manager.follower.thread.pool.size", Int).default("2").min(1.0).dynamic(),
    row("remote.log.manager.task.interval.ms", Long).default("30000").min(1.0),
    row("remote.log.manager.task.retry.backoff.max.ms", Long).default("30000").min(1.0).internal(),
    row("remote.log.manager.task.retry.backoff.ms", Long).default("500").min(1.0).internal(),
    row("remote.log.manager.task.retry.jitter", Double).default("0.2").min(0.0).max(0.5).internal(),
    row("remote.log.manager.thread.pool.size", Int).default("2").min(1.0),
    row("remote.log.metadata.custom.metadata.max.bytes", Int).default("128").min(0.0),
    row("remote.log.metadata.manager.class.name", String).default("org.apache.kafka.server.log.remote.metadata.storage.TopicBasedRemoteLogMetadataManager"),
    row("remote.log.metadata.manager.class.path", String),
    row("remote.log.metadata.manager.impl.prefix", String).default("rlmm.config."),
    row("remote.log.metadata.manager.listener.name", String),
    row("remote.log.reader.max.pending.tasks", Int).default("100").min(1.0),
    row("remote.log.reader.threads", Int).default("10").min(1.0).dynamic(),
    row("remote.log.storage.manager.class.name", String),
    row("remote.log.storage.manager.class.path", String),
    row("remote.log.storage.manager.impl.prefix", String).default("rsm.config."),
    row("remote.log.storage.system.enable", Boolean).default("false"),
    row("replica.socket.receive.buffer.bytes", Int).default("65536"),
    row("replica.socket.timeout.ms", Int).default("30000"),
    row("sasl.client.callback.handler.class", Class),
    row("sasl.jaas.config", Password).dynamic(),
    row("sasl.kerberos.kinit.cmd", String).default("/usr/bin/kinit").dynamic(),
    row("sasl.kerberos.min.time.before.relogin", Long).default("60000").dynamic(),
    row("sasl.kerberos.principal.to.local.rules", List).default("DEFAULT").dynamic(),
    row("sasl.kerberos.service.name", String).dynamic(),
    row("sasl.kerberos.ticket.renew.jitter", Double).default("0.05").dynamic(),
    row("sasl.kerberos.ticket.renew.window.factor", Double).default("0.8").dynamic(),
    row("sasl.login.callback.handler.class", Class),
    row("sasl.login.class", Class),
    row("sasl.login.connect.timeout.ms", Int),
    row("sasl.login.read.timeout.ms", Int),
    row("sasl.login.refresh.buffer.seconds", Short).default("300").dynamic(),
    row("sasl.login.refresh.min.period.seconds", Short).default("60").dynamic(),
    row("sasl.login.refresh.window.factor", Double).default("0.8").dynamic(),
    row("sasl.login.refresh.window.jitter", Double).default("0.05").dynamic(),
    row("sasl.login.retry.backoff.max.ms", Long).default("10000"),
    row("sasl.login.retry.backoff.ms", Long).default("100"),
    row("sasl.oauthbearer.assertion.algorithm", String).default("RS256").one_of(&["ES256", "RS256"]),
    row("sasl.oauthbearer.assertion.claim.aud", String),
    row("sasl.oauthbearer.assertion.claim.exp.seconds", Int).default("300").min(0.0).max(86400.0),
    row("sasl.oauthbearer.assertion.claim.iss", String),
    row("sasl.oauthbearer.assertion.claim.jti.include", Boolean).default("false"),
    row("sasl.oauthbearer.assertion.claim.nbf.seconds", Int).default("60").min(0.0).max(3600.0),
    row("sasl.oauthbearer.assertion.claim.sub", String),
    row("sasl.oauthbearer.assertion.file", String),
    row("sasl.oauthbearer.assertion.private.key.file", String),
    row("sasl.oauthbearer.assertion.private.key.passphrase", Password),
    row("sasl.oauthbearer.assertion.template.file", String),
    row("sasl.oauthbearer.client.credentials.client.id", String),
    row("sasl.oauthbearer.client.credentials.client.secret", Password),
    row("sasl.oauthbearer.jwt.retriever.class", Class).default("org.apache.kafka.common.security.oauthbearer.DefaultJwtRetriever"),
    row("sasl.oauthbearer.jwt.validator.class", Class).default("org.apache.kafka.common.security.oauthbearer.DefaultJwtValidator"),
    row("sasl.oauthbearer.scope", String),
    row("sasl.oauthbearer.scope.claim.name", String).default("scope"),
    row("sasl.oauthbearer.token.endpoint.url", String),
    row("sasl.server.callback.handler.class", Class),
    row("security.providers", String),
    row("server.max.startup.time.ms", Long).default("9223372036854775807").min(0.0).internal(),
    row("share.coordinator.append.linger.ms", Int).default("-1").min(-1.0),
    row("share.coordinator.cached.buffer.max.bytes", Int).default("1048588").min(524288.0).dynamic(),
    row("share.coordinator.cold.partition.snapshot.interval.ms", Int).default("300000").min(1.0).internal(),
    row("share.coordinator.load.buffer.size", Int).default("5242880").min(1.0),
    row("share.coordinator.state.topic.compression.codec", Int).default("0").min(0.0).max(4.0),
    row("share.coordinator.threads", Int).default("1").min(1.0),
    row("share.fetch.purgatory.purge.interval.requests", Int).default("1000"),
    row("socket.connection.setup.timeout.max.ms", Long).default("30000"),
    row("socket.connection.setup.timeout.ms", Long).default("10000"),
    row("socket.listen.backlog.size", Int).default("50").min(1.0),
    row("socket.receive.buffer.bytes", Int).default("102400"),
    row("socket.send.buffer.bytes", Int).default("102400"),
    row("ssl.allow.dn.changes", Boolean).default("false"),
    row("ssl.allow.san.changes", Boolean).default("false"),
    row("ssl.engine.factory.class", Class).dynamic(),
    row("ssl.keymanager.algorithm", String).default("SunX509").dynamic(),
    row("ssl.protocol", String).default("TLSv1.3").dynamic(),
    row("ssl.provider", String).dynamic(),
    row("ssl.secure.random.implementation", String).dynamic(),
    row("ssl.trustmanager.algorithm", String).default("PKIX").dynamic(),
    row("telemetry.max.bytes", Int).default("1048576").min(1.0),
    row("transaction.abort.timed.out.transaction.cleanup.interval.ms", Int).default("10000").min(1.0),
    row("transaction.state.log.load.buffer.size", Int).default("5242880").min(1.0),
    row("transaction.two.phase.commit.enable", Boolean).default("false"),
    row("unclean.leader.election.interval.ms", Long).default("300000").min(1.0).internal(),
    row("unstable.api.versions.enable", Boolean).default("false").internal(),
    row("unstable.feature.versions.enable", Boolean).default("false").internal(),
];
