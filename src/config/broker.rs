//! The broker's settings. Add one with a row here, then run `UPDATE_DOCS=1 cargo test settings`.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use super::authorizer::{Authorizer, SuperUsers};
use super::cluster::{ClusterSettings, ProcessRole, SecurityProtocol};
use super::error::ConfigError;
use super::http_nodes::HttpNodes;
use super::kafka_settings::KafkaSetting;
use super::listeners::{Listener, ProtocolMap};
use super::quotas::AddressLimits;
use super::sources::Entries;
use super::table::{Setting, settings};
use super::tls::{ClientAuth, TlsVersion};
use super::topic::TopicConfig;
use super::users::ScramUsers;
use super::value::{Kind, Problem, Secret, Value, choice};
use super::{PrincipalRules, foreign};
use crate::types::{ApiKey, Text};

settings! {
    /// Everything that the broker was started with, checked.
    pub struct Config {
        /// The settings of a topic that overrides none.
        pub topic_defaults: Arc<TopicConfig>,
        /// The keys of the two tables that were set, and their values.
        pub given: BTreeMap<String, String>,
        /// The same for single listeners' settings, and for Kafka's that have no effect here.
        pub also_given: BTreeMap<String, String>,
        /// What start-up took from the metadata log: for this broker, and for every broker.
        pub dynamic: [BTreeMap<Text, Text>; 2],
        /// Why Kafka would refuse these settings, where Klamm can run with them.
        pub contradiction: Option<ConfigError>,
        /// `None` for a lone broker.
        pub cluster: Option<ClusterSettings>,
        /// Empty unless this process runs the controller of a quorum.
        pub controller_listeners: Vec<Listener>,
        pub(super) entries: Arc<Entries>,
    }

    "node.id" node_id: i32 = 1, in 0.., "This broker's id. `broker.id` is another name for it.";
    "broker.rack" broker_rack: Option<String> = None, "The rack shown to clients, and told to the controller.";
    "log.dirs" log_dirs: Vec<PathBuf> = vec!["/tmp/kafka-logs".into()], "The data directories. `log.dir` is another name for it.";
    "metadata.log.dir" metadata_log_dir: PathBuf = PathBuf::new(), "The directory of the metadata log, if not the first of `log.dirs`.";
    "config.providers" config_providers: Vec<String> = vec![], "The names of the providers that fill in placeholders such as `${env:PASSWORD}`.";

    "listeners" listeners: Vec<Listener> = vec![Listener::plaintext()], "Addresses to bind, as `NAME://host:port`. No host means every interface, and port 0 a free port.";
    "advertised.listeners" advertised_listeners: Vec<Listener> = vec![], "The address given to each listener's clients. Without one: the listener's host, or else the address that the client connected to.";
    "listener.security.protocol.map" listener_security_protocol_map: ProtocolMap = ProtocolMap::default(), "`NAME:PROTOCOL` for each listener with a name of your own: `PLAINTEXT`, `SSL`, `SASL_PLAINTEXT` or `SASL_SSL`.";
    "controller.listener.names" controller_listener_names: Vec<String> = vec![], "The listeners of the controller, which a lone broker does not bind. In a cluster, controllers are called with the security protocol of the first.";

    "process.roles" process_roles: Vec<ProcessRole> = vec![ProcessRole::Broker, ProcessRole::Controller], "`broker` joins the cluster of the controllers that are named, and `controller` is one of them. A node that is both, and names at most one controller, runs alone.";
    "controller.quorum.bootstrap.servers" controller_quorum_bootstrap_servers: Vec<String> = vec![], "Controllers of the cluster, as `host:port`.";
    "controller.quorum.voters" controller_quorum_voters: Vec<String> = vec![], "The same as `id@host:port`. A controller that lists itself here becomes a voter.";
    "controller.quorum.auto.join.enable" controller_quorum_auto_join_enable: bool = false, "Whether a controller that joins a quorum makes itself a voter.";
    "controller.quorum.fetch.timeout.ms" controller_quorum_fetch_timeout_ms: i32 = 2000, in 0.., "An active controller that no majority has answered for this long resigns. Once it has been silent for up to twice as long, another is elected. One that dies is replaced at once.";
    "controller.quorum.request.timeout.ms" controller_quorum_request_timeout_ms: i32 = 2000, in 0.., "How long a controller may be silent before another is tried.";
    "inter.broker.listener.name" inter_broker_listener_name: Option<String> = None, "The listener on which other brokers are called.";
    "security.inter.broker.protocol" security_inter_broker_protocol: SecurityProtocol = SecurityProtocol::Plaintext, "Without that name, the listener that is named after this protocol.";
    "sasl.mechanism.inter.broker.protocol" sasl_mechanism_inter_broker_protocol: String = "GSSAPI".into(), "The mechanism by which this broker logs in to others: `PLAIN`, `SCRAM-SHA-256` or `SCRAM-SHA-512`.";
    "sasl.mechanism.controller.protocol" sasl_mechanism_controller_protocol: String = "GSSAPI".into(), "The same for the controllers.";
    "ssl.endpoint.identification.algorithm" ssl_endpoint_identification_algorithm: String = "https".into(), "Unless it is empty, another node's certificate must name its host.";
    "initial.broker.registration.timeout.ms" initial_broker_registration_timeout_ms: i32 = 60_000, "How long start-up tries to reach a controller, and to register.";
    "broker.heartbeat.interval.ms" broker_heartbeat_interval_ms: i32 = 2000, "How often the controller is sent a heartbeat.";
    "broker.session.timeout.ms" broker_session_timeout_ms: i32 = 9000, "On a controller, how long a broker may be silent before it is fenced. On a broker, how long a stop waits for a controller that does not answer.";
    "auto.leader.rebalance.enable" auto_leader_rebalance_enable: bool = true, "Whether a cluster's controller gives each partition back to its first replica.";
    "leader.imbalance.check.interval.seconds" leader_imbalance_check_interval_seconds: i64 = 300, in 1.., "How often it does so.";
    "controlled.shutdown.enable" controlled_shutdown_enable: bool = true, "Whether the broker hands its partitions over before it stops.";
    "request.timeout.ms" request_timeout_ms: i32 = 30_000, "How long another node may take to answer.";
    "default.replication.factor" default_replication_factor: i32 = 1, "In a cluster, the replicas of a topic that is created by asking for it. Unset, the controller decides.";
    "offsets.topic.replication.factor" offsets_topic_replication_factor: i16 = 1, in 1.., "Replicas of `__consumer_offsets` when it is created. In a cluster the default is 3; a lone broker always makes one.";
    "transaction.state.log.replication.factor" transaction_state_log_replication_factor: i16 = 1, in 1.., "The same for `__transaction_state`.";
    "transaction.state.log.min.isr" transaction_state_log_min_isr: i32 = 1, in 1.., "`min.insync.replicas` of `__transaction_state` when it is created. In a cluster the default is 2.";
    "replica.lag.time.max.ms" replica_lag_time_max_ms: i64 = 30_000, "A follower that has not caught up for this long leaves the ISR.";
    "replica.fetch.wait.max.ms" replica_fetch_wait_max_ms: i32 = 500, "How long a leader may hold this broker's fetch.";
    "replica.fetch.min.bytes" replica_fetch_min_bytes: i32 = 1, "How much that fetch waits for.";
    "replica.fetch.max.bytes" replica_fetch_max_bytes: i32 = 1 << 20, in 0.., "The most that it asks for from one partition, except that one batch always fits.";
    "replica.fetch.response.max.bytes" replica_fetch_response_max_bytes: i32 = 10 << 20, in 0.., "The same for all partitions together.";
    "replica.fetch.backoff.ms" replica_fetch_backoff_ms: i32 = 1000, in 0.., "The longest pause after a fetch that failed.";
    "replica.high.watermark.checkpoint.interval.ms" replica_high_watermark_checkpoint_interval_ms: i64 = 5000, "How often a member of a cluster writes down its high watermarks.";
    "replica.selector.class" replica_selector_class: Option<String> = None, "`org.apache.kafka.common.replica.RackAwareReplicaSelector` sends a consumer to a follower in its `client.rack`.";

    "ssl.keystore.type" ssl_keystore_type: String = "JKS".into(), "The format of `ssl.keystore.location`: `JKS`, `PKCS12` or `PEM`. As in Java, the first two read each other's files.";
    "ssl.keystore.location" ssl_keystore_location: Option<PathBuf> = None, "A file with the broker's private key and its certificate chain.";
    "ssl.keystore.password" ssl_keystore_password: Option<Secret> = None, "The password of that file, unless it is PEM.";
    "ssl.key.password" ssl_key_password: Option<Secret> = None, "The password of a PEM key that is encrypted, or of a JKS key that has one of its own.";
    "ssl.keystore.key" ssl_keystore_key: Option<Secret> = None, "The private key as text, in place of that file.";
    "ssl.keystore.certificate.chain" ssl_keystore_certificate_chain: Option<Secret> = None, "The certificate chain as text, with the broker's own first.";
    "ssl.client.auth" ssl_client_auth: ClientAuth = ClientAuth::None, "Whether a client's certificate is `required`, `requested` or not asked for.";
    "ssl.truststore.type" ssl_truststore_type: String = "JKS".into(), "The format of `ssl.truststore.location`: `JKS`, `PKCS12` or `PEM`.";
    "ssl.truststore.location" ssl_truststore_location: Option<PathBuf> = None, "A file with the authorities that sign clients' certificates, or with those certificates themselves.";
    "ssl.truststore.password" ssl_truststore_password: Option<Secret> = None, "The password of that file. JKS can be read without it.";
    "ssl.truststore.certificates" ssl_truststore_certificates: Option<Secret> = None, "Those authorities as text, in place of that file.";
    "ssl.principal.mapping.rules" ssl_principal_mapping_rules: PrincipalRules = PrincipalRules::default(), "How the subject of a client's certificate becomes a user name.";
    "ssl.enabled.protocols" ssl_enabled_protocols: Vec<TlsVersion> = vec![TlsVersion::V12, TlsVersion::V13], "The TLS versions offered. Older ones may be listed, and are never offered.";
    "ssl.cipher.suites" ssl_cipher_suites: Vec<String> = vec![], "If set, only these cipher suites are offered.";
    "sasl.enabled.mechanisms" sasl_enabled_mechanisms: Vec<String> = vec!["GSSAPI".into()], "A SASL listener needs this set to one or more of `PLAIN`, `SCRAM-SHA-256`, `SCRAM-SHA-512` and `OAUTHBEARER`.";
    "sasl.oauthbearer.jwks.endpoint.url" oauth_jwks_url: Option<String> = None, "The `file:`, `http:` or `https:` address of the keys that sign OAUTHBEARER tokens.";
    "sasl.oauthbearer.jwks.endpoint.refresh.ms" oauth_jwks_refresh_ms: i64 = 3_600_000, in 1.., "How often those keys are read again.";
    "sasl.oauthbearer.jwks.endpoint.retry.backoff.ms" oauth_jwks_backoff_ms: i64 = 100, in 1.., "The first pause after that has failed. It doubles each time.";
    "sasl.oauthbearer.jwks.endpoint.retry.backoff.max.ms" oauth_jwks_backoff_max_ms: i64 = 10_000, in 1.., "The longest such pause, and the least time between two readings for a token with an unknown key.";
    "sasl.oauthbearer.expected.audience" oauth_audiences: Vec<String> = vec![], "A token's `aud` must have one of these.";
    "sasl.oauthbearer.expected.issuer" oauth_issuer: Option<String> = None, "A token's `iss` must be this.";
    "sasl.oauthbearer.allow.unverified.audience" oauth_allows_any_audience: bool = false, "Whether the expected audience may be left unset.";
    "sasl.oauthbearer.allow.unverified.issuer" oauth_allows_any_issuer: bool = false, "Whether the expected issuer may be left unset.";
    "sasl.oauthbearer.clock.skew.seconds" oauth_clock_skew_seconds: i32 = 30, in 0.., "How far the issuer's clock may differ from the broker's.";
    "sasl.oauthbearer.sub.claim.name" oauth_subject_claim: String = "sub".into(), "The claim that holds the user's name.";
    "sasl.server.max.receive.size" sasl_server_max_receive_size: i32 = 512 << 10, in 1.., "The largest request before authentication. Klamm takes at most 64 KiB in any case.";
    "connections.max.reauth.ms" connections_max_reauth_ms: i64 = 0, "If positive, a SASL client must authenticate again within this time.";
    "connection.failed.authentication.delay.ms" connection_failed_authentication_delay_ms: i32 = 100, in 0.., "How long a client waits to learn that SASL has failed.";
    "authorizer.class.name" authorizer: Authorizer = Authorizer::None, "`org.apache.kafka.metadata.authorizer.StandardAuthorizer` enforces ACLs. Unset, every client may do everything.";
    "super.users" super_users: SuperUsers = SuperUsers::default(), "The principals to whom no ACL applies, as `User:alice;User:bob`.";
    "allow.everyone.if.no.acl.found" allow_everyone_if_no_acl_found: bool = false, "Whether a resource that no ACL covers is open to all, and not only to super users.";

    "socket.request.max.bytes" socket_request_max_bytes: i32 = 100 << 20, in 1.., "The largest request.";
    "queued.max.request.bytes" queued_max_request_bytes: i64 = 256 << 20, "Request bytes held in memory before reading pauses. Kafka's -1 (no limit) means this default.";
    "connections.max.idle.ms" connections_max_idle_ms: i64 = 600_000, "An idle connection is closed after this long; never, if negative.";
    "max.connections" max_connections: i32 = i32::MAX, in 0.., "The most connections open at once. Fewer are taken if the descriptor limit would leave the logs none.";
    "max.connections.per.ip" max_connections_per_ip: i32 = i32::MAX, in 0.., "The most connections from one address.";
    "max.connections.per.ip.overrides" max_connections_per_ip_overrides: AddressLimits = AddressLimits::default(), "Other limits for some addresses, as `host:count,host:count`.";
    "max.connection.creation.rate" max_connection_creation_rate: i32 = i32::MAX, in 0.., "The most connections accepted in a second. Others wait.";
    "fetch.max.bytes" fetch_max_bytes: i32 = 55 << 20, in 1024.., "The most record bytes in a Fetch reply, except that one batch always fits.";
    "max.incremental.fetch.session.cache.slots" max_incremental_fetch_session_cache_slots: i32 = 1000, in 0.., "The most fetch sessions kept.";
    "max.request.partition.size.limit" max_request_partition_size_limit: i32 = 2000, in 1.., "The most partitions in a DescribeTopicPartitions reply.";

    "num.partitions" num_partitions: i32 = 1, in 1.., "Partitions of a topic created without a count.";
    "auto.create.topics.enable" auto_create_topics_enable: bool = true, "Whether asking about an unknown topic creates it.";
    "delete.topic.enable" delete_topic_enable: bool = true, "Whether topics can be deleted.";

    "transaction.max.timeout.ms" transaction_max_timeout_ms: i32 = 900_000, in 1.., "The longest transaction timeout that a producer may ask for.";
    "transaction.state.log.num.partitions" transaction_state_log_num_partitions: i32 = 50, in 1.., "Partitions of `__transaction_state` when it is created.";
    "transaction.state.log.segment.bytes" transaction_state_log_segment_bytes: i32 = 100 << 20, in 1 << 20.., "`segment.bytes` of `__transaction_state` when it is created.";
    "transactional.id.expiration.ms" transactional_id_expiration_ms: i32 = 604_800_000, in 1.., "An unused transactional id is forgotten after this long.";
    "transaction.remove.expired.transaction.cleanup.interval.ms" transaction_remove_expired_transaction_cleanup_interval_ms: i32 = 3_600_000, in 1.., "No effect: each id expires on a timer of its own.";
    "transaction.partition.verification.enable" transaction_partition_verification_enable: bool = true, "Whether a transactional write is checked with the coordinator first.";
    "producer.id.expiration.ms" producer_id_expiration_ms: i32 = 86_400_000, in 1.., "A partition forgets a silent producer after this long.";
    "producer.id.expiration.check.interval.ms" producer_id_expiration_check_interval_ms: i32 = 600_000, in 1.., "How often expired producers are looked for.";

    "offsets.topic.num.partitions" offsets_topic_num_partitions: i32 = 50, in 1.., "Partitions of `__consumer_offsets` when it is created.";
    "offsets.topic.segment.bytes" offsets_topic_segment_bytes: i32 = 100 << 20, in 1 << 20.., "`segment.bytes` of `__consumer_offsets` when it is created.";
    "offsets.commit.timeout.ms" offsets_commit_timeout_ms: i32 = 5000, in 1.., "How long a group's request waits for its records to be committed. It then gets COORDINATOR_NOT_AVAILABLE, and may yet take effect.";
    "group.initial.rebalance.delay.ms" group_initial_rebalance_delay_ms: i32 = 3000, in 0.., "How long a new group waits for more members.";
    "group.min.session.timeout.ms" group_min_session_timeout_ms: i32 = 6000, "The shortest session timeout that a classic member may ask for.";
    "group.max.session.timeout.ms" group_max_session_timeout_ms: i32 = 1_800_000, "The longest session timeout that a classic member may ask for.";
    "group.max.size" group_max_size: i32 = i32::MAX, in 1.., "The most members in a classic group.";
    "group.consumer.session.timeout.ms" group_consumer_session_timeout_ms: i32 = 45_000, in 1.., "A member of a KIP-848 group is removed after this long without a heartbeat.";
    "group.consumer.heartbeat.interval.ms" group_consumer_heartbeat_interval_ms: i32 = 5000, in 1.., "How often such a member is told to send one.";
    "group.consumer.min.session.timeout.ms" group_consumer_min_session_timeout_ms: i32 = 45_000, in 1.., "The least `consumer.session.timeout.ms` that one group may be given.";
    "group.consumer.max.session.timeout.ms" group_consumer_max_session_timeout_ms: i32 = 60_000, in 1.., "The greatest `consumer.session.timeout.ms` that one group may be given.";
    "group.consumer.min.heartbeat.interval.ms" group_consumer_min_heartbeat_interval_ms: i32 = 5000, in 1.., "The least `consumer.heartbeat.interval.ms` that one group may be given.";
    "group.consumer.max.heartbeat.interval.ms" group_consumer_max_heartbeat_interval_ms: i32 = 15_000, in 1.., "The greatest `consumer.heartbeat.interval.ms` that one group may be given.";
    "group.consumer.max.size" group_consumer_max_size: i32 = i32::MAX, in 1.., "The most members in a KIP-848 group.";
    "group.consumer.assignors" group_consumer_assignors: Vec<Assignor> = vec![Assignor::Uniform, Assignor::Range], "The assignors that a KIP-848 group may ask for. The first is the default.";
    "group.consumer.migration.policy" group_consumer_migration_policy: MigrationPolicy = MigrationPolicy::Bidirectional, "Whether a group with members may `upgrade` to KIP-848, `downgrade` to the classic protocol, both (`bidirectional`) or neither (`disabled`).";
    "offset.metadata.max.bytes" offset_metadata_max_bytes: i32 = 4096, in 0.., "The longest text that may be committed with an offset.";
    "offsets.retention.minutes" offsets_retention_minutes: i32 = 10_080, in 1.., "How long a group keeps its offsets in a topic that no member subscribes to.";
    "offsets.retention.check.interval.ms" offsets_retention_check_interval_ms: i64 = 600_000, in 1.., "How often expired offsets and unused groups are looked for.";

    "group.share.session.timeout.ms" group_share_session_timeout_ms: i32 = 45_000, in 1.., "A member of a share group is removed after this long without a heartbeat.";
    "group.share.min.session.timeout.ms" group_share_min_session_timeout_ms: i32 = 45_000, in 1.., "The least `share.session.timeout.ms` that one group may be given.";
    "group.share.max.session.timeout.ms" group_share_max_session_timeout_ms: i32 = 60_000, in 1.., "The greatest `share.session.timeout.ms` that one group may be given.";
    "group.share.heartbeat.interval.ms" group_share_heartbeat_interval_ms: i32 = 5000, in 1.., "How often a member of a share group is told to send one.";
    "group.share.min.heartbeat.interval.ms" group_share_min_heartbeat_interval_ms: i32 = 5000, in 1.., "The least `share.heartbeat.interval.ms` that one group may be given.";
    "group.share.max.heartbeat.interval.ms" group_share_max_heartbeat_interval_ms: i32 = 15_000, in 1.., "The greatest `share.heartbeat.interval.ms` that one group may be given.";
    "group.share.record.lock.duration.ms" group_share_record_lock_duration_ms: i32 = 30_000, in 1000..=3_600_000, "How long a member holds a record that it has not acknowledged.";
    "group.share.min.record.lock.duration.ms" group_share_min_record_lock_duration_ms: i32 = 15_000, in 1000..=30_000, "The least `share.record.lock.duration.ms` that one group may be given.";
    "group.share.max.record.lock.duration.ms" group_share_max_record_lock_duration_ms: i32 = 60_000, in 30_000..=3_600_000, "The greatest `share.record.lock.duration.ms` that one group may be given.";
    "group.share.delivery.count.limit" group_share_delivery_count_limit: i32 = 5, in 2..=10, "A record that has been delivered this often is not delivered again.";
    "group.share.min.delivery.count.limit" group_share_min_delivery_count_limit: i32 = 2, in 2..=5, "The least `share.delivery.count.limit` that one group may be given.";
    "group.share.max.delivery.count.limit" group_share_max_delivery_count_limit: i32 = 10, in 5..=25, "The greatest `share.delivery.count.limit` that one group may be given.";
    "group.share.partition.max.record.locks" group_share_partition_max_record_locks: i32 = 2000, in 100..=10_000, "How far a share group may read past a partition's first unfinished record.";
    "group.share.min.partition.max.record.locks" group_share_min_partition_max_record_locks: i32 = 100, in 100..=2000, "The least `share.partition.max.record.locks` that one group may be given.";
    "group.share.max.partition.max.record.locks" group_share_max_partition_max_record_locks: i32 = 4000, in 2000..=10_000, "The greatest `share.partition.max.record.locks` that one group may be given.";
    "group.share.max.size" group_share_max_size: i32 = 200, in 1..=1000, "The most members in a share group.";
    "group.share.max.share.sessions" group_share_max_share_sessions: i32 = 2000, in 1.., "The most share sessions on this broker. A member has one on each broker that it reads from.";
    "share.coordinator.state.topic.num.partitions" share_state_num_partitions: i32 = 50, in 1.., "Partitions of `__share_group_state` when it is created.";
    "share.coordinator.state.topic.replication.factor" share_state_replication_factor: i16 = 1, in 1.., "Its replicas. In a cluster the default is 3; a lone broker always makes one.";
    "share.coordinator.state.topic.min.isr" share_state_min_isr: i16 = 1, in 1.., "Its `min.insync.replicas`. In a cluster the default is 2.";
    "share.coordinator.state.topic.segment.bytes" share_state_segment_bytes: i32 = 100 << 20, in 1.., "Its `segment.bytes`.";
    "share.coordinator.state.topic.prune.interval.ms" share_state_prune_interval_ms: i32 = 300_000, in 1.., "How often its outdated records are deleted.";
    "share.coordinator.snapshot.update.records.per.snapshot" share_updates_per_snapshot: i32 = 500, in 0..=500, "After so many changes, a share group's whole state in a partition is written again.";
    "share.coordinator.write.timeout.ms" share_write_timeout_ms: i32 = 5000, in 1.., "How long an acknowledgement waits for its record to be committed.";

    "group.streams.session.timeout.ms" group_streams_session_timeout_ms: i32 = 45_000, in 1.., "A member of a streams group is removed after this long without a heartbeat.";
    "group.streams.min.session.timeout.ms" group_streams_min_session_timeout_ms: i32 = 45_000, in 1.., "The least `streams.session.timeout.ms` that one group may be given.";
    "group.streams.max.session.timeout.ms" group_streams_max_session_timeout_ms: i32 = 60_000, in 1.., "The greatest `streams.session.timeout.ms` that one group may be given.";
    "group.streams.heartbeat.interval.ms" group_streams_heartbeat_interval_ms: i32 = 5000, in 1.., "How often a member of a streams group is told to send one.";
    "group.streams.min.heartbeat.interval.ms" group_streams_min_heartbeat_interval_ms: i32 = 5000, in 1.., "The least `streams.heartbeat.interval.ms` that one group may be given.";
    "group.streams.max.heartbeat.interval.ms" group_streams_max_heartbeat_interval_ms: i32 = 15_000, in 1.., "The greatest `streams.heartbeat.interval.ms` that one group may be given.";
    "group.streams.max.size" group_streams_max_size: i32 = i32::MAX, in 1.., "The most members in a streams group.";
    "group.streams.num.standby.replicas" group_streams_num_standby_replicas: i32 = 0, in 0.., "The standby tasks for each task that has state.";
    "group.streams.max.standby.replicas" group_streams_max_standby_replicas: i32 = 2, in 0.., "The greatest `streams.num.standby.replicas` that one group may be given.";
    "group.streams.initial.rebalance.delay.ms" group_streams_initial_rebalance_delay_ms: i32 = 3000, in 0.., "How long a new streams group waits for more members.";

    "quota.window.num" quota_window_num: i32 = 11, in 1.., "A client that has been quiet may use its quota for all but one of so many windows at once.";
    "quota.window.size.seconds" quota_window_size_seconds: i32 = 1, in 1.., "The length of such a window, and the longest throttle time for `request_percentage`.";
    "controller.quota.window.num" controller_quota_window_num: i32 = 11, in 1.., "The windows of `controller_mutation_rate` that may be used at once.";
    "controller.quota.window.size.seconds" controller_quota_window_size_seconds: i32 = 1, in 1.., "The length of those.";
    "replication.quota.window.num" replication_quota_window_num: i32 = 11, in 1.., "As `quota.window.num`, for the throttles of replication.";
    "replication.quota.window.size.seconds" replication_quota_window_size_seconds: i32 = 1, in 1.., "The length of those.";

    "log.flush.offset.checkpoint.interval.ms" log_flush_offset_checkpoint_interval_ms: i32 = 60_000, in 0.., "How often recovery points are written.";
    "log.initial.task.delay.ms" log_initial_task_delay_ms: i64 = 30_000, in 0.., "The time from start-up to the first retention check.";
    "log.retention.check.interval.ms" log_retention_check_interval_ms: i64 = 300_000, in 1.., "How often retention is checked.";
    "log.cleaner.enable" log_cleaner_enable: bool = true, "Whether logs are compacted.";
    "log.cleaner.backoff.ms" log_cleaner_backoff_ms: i64 = 15_000, in 0.., "How often logs to compact are looked for.";
    "log.cleaner.dedupe.buffer.size" log_cleaner_dedupe_buffer_size: i64 = 128 << 20, in 1.., "The most memory that compaction takes for its map of keys.";
    "metadata.log.max.record.bytes.between.snapshots" metadata_log_max_record_bytes_between_snapshots: i64 = 20 << 20, in 1.., "The metadata log is snapshotted after growing by this much.";

    "klamm.cluster.id" cluster_id: Option<String> = None, "The cluster id of a new data directory, in place of a random one. The variable `CLUSTER_ID` also sets it.";
    "klamm.controller.listener.enable" controller_listener_enable: bool = false, "Whether a node that would run alone binds its controller listeners, so that other nodes can join it.";
    "klamm.durability" durability: Durability = Durability::Sync, "`sync` answers once a write is on disk. `process` never waits for the disk: it survives `kill -9` but not a power cut.";
    "klamm.journal.bytes" journal_bytes: i64 = 64 << 20, in 0..=1 << 30, "The disk space of each directory's journal, by which one sync serves many partitions. 0 uses only each partition's own file.";
    "klamm.disk.reserve.bytes" disk_reserve_bytes: i64 = 2 << 20, in 0..=1 << 30, "The space that is set aside in each log directory, so that topics and records can be deleted when its disk is full.";
    "klamm.write.behind.min.partitions" write_behind_min_partitions: i32 = 32, in 1.., "No effect: every batch is in its segment before it is answered.";
    "klamm.write.behind.ms" write_behind_ms: i32 = 100, in 0.., "No effect: every batch is in its segment before it is answered.";
    "klamm.transaction.wait.ms" transaction_wait_ms: i32 = 100, in 0.., "How long a request is held while its producer's last transaction completes. 0 answers CONCURRENT_TRANSACTIONS at once, as Kafka does.";
    "klamm.transaction.version" transaction_version: i16 = 2, in 1..=2, "The transaction protocol offered: 1 is the original, 2 adds KIP-890's epoch per transaction.";
    "klamm.log.format" log_format: LogFormat = LogFormat::Text, "`text` for aligned lines, `json` for one flat object a line.";
    "klamm.log.messages" log_messages: bool = false, "Whether every message between actors is logged, replies too. It also keeps them, as `klamm.messages.keep` does.";
    "klamm.messages.keep" messages_keep: bool = false, "Whether the latest messages between actors are kept for `klamm txn show --actors` and the web page.";
    "klamm.http.listener" http_listener: Option<String> = None, "The `host:port` of the web page, the JSON API and `/metrics`; port 0 is a free port. Unset, there is no listener and no timeline.";
    "klamm.http.nodes" http_nodes: HttpNodes = HttpNodes::default(), "Each broker's HTTP listener as `id@host:port`, by which the page and the commands join what all nodes of a cluster saw.";
    "klamm.http.token" http_token: Option<Secret> = None, "The bearer token that the HTTP listener asks for. Without one, it binds only to loopback.";
    "klamm.faults.enable" faults_enable: bool = false, "Whether fault rules may pause, fail and crash this broker.";
    "klamm.faults.rules" faults_rules: String = String::new(), "Fault rules to start with, as `POINT ACTION [key=value]...`, separated by `;`.";
    "klamm.api.max.versions" api_max_versions: Vec<(ApiKey, i16)> = vec![], "Caps on the advertised API versions, such as `Produce:5,Fetch:7`.";
    "klamm.worker.threads" worker_threads: i32 = 3, in 0..=256, "How many threads check compressed batches, and encrypt and decrypt large frames. With 0 the actors' thread does all but the largest batches.";
    "klamm.directory.threads.enable" directory_threads_enable: Option<bool> = None, "Whether each log directory's partitions have a thread of their own, so that a disk that hangs holds up only those. Unless it is set, they have one if `log.dirs` lists several.";
    "klamm.max.partitions" max_partitions: i32 = 100_000, in 0.., "The most partitions in all topics together. A request that would add more gets POLICY_VIOLATION; the coordinators' own topics are always created.";
    "klamm.max.transactional.ids" max_transactional_ids: i32 = 100_000, in 0.., "The most transactional ids that have not expired. InitProducerId for another gets POLICY_VIOLATION.";
    "klamm.max.partition.producers" max_partition_producers: i32 = 100_000, in 0.., "The most producer ids that one partition remembers. A batch from another gets POLICY_VIOLATION until one expires.";
    "klamm.max.groups" max_groups: i32 = 100_000, in 0.., "The most groups. A request that would create another gets POLICY_VIOLATION.";
    "klamm.request.max.decoded.bytes" request_max_decoded_bytes: i64 = 64 << 20, in 1.., "The most memory that decoding one request may take.";
    "klamm.batch.max.decompressed.bytes" batch_max_decompressed_bytes: i64 = 128 << 20, in 1.., "The largest batch after decompression.";
    "klamm.scram.initial.users" scram_initial_users: ScramUsers = ScramUsers::default(), "Users to create if start-up finds no SCRAM credential, each as `SCRAM-SHA-256=[name=alice,password=secret]`.";
    "klamm.ignored.dynamic.settings" ignored_dynamic_settings: Vec<String> = vec![], "Broker settings that were changed at run time on Kafka, and that start-up is to ignore.";
    "klamm.handshake.timeout.ms" handshake_timeout_ms: i32 = 30_000, in 1.., "How long a client may take over the TLS handshake, and then over SASL.";
    "klamm.request.receive.timeout.ms" request_receive_timeout_ms: i32 = 30_000, in 1.., "How long a client may take to send the rest of a request that it has begun.";
}

impl Config {
    /// Whether this broker setting is read only at start-up, as all about security are. What can
    /// change is the advertised address, and each topic setting's default under its strongest name.
    pub fn is_read_only(key: &str) -> bool {
        match TopicConfig::setting_with_synonym(key) {
            Some(setting) => setting.synonyms[0] != key,
            // Kerberos cannot be switched on, so storing how to tune it misleads nobody.
            None if foreign::is_security(key) => !key.starts_with("sasl.kerberos."),
            None if key.starts_with("config.providers.") => true,
            None if Self::setting(key).is_some() => key != super::ADVERTISED_LISTENERS,
            None => KafkaSetting::find(key).is_some_and(|setting| !setting.is_dynamic),
        }
    }

    /// The type of a broker setting, also under a listener's prefix. `None` if nobody knows it.
    pub fn kind_of(key: &str) -> Option<Kind> {
        let key = Self::unprefixed(key);
        (Self::setting(key).map(|setting| setting.kind))
            .or_else(|| TopicConfig::synonym_kind(key))
            .or_else(|| KafkaSetting::find(key).map(|setting| setting.kind))
    }

    /// The setting that a key with a listener's prefix gives. Any other key stands for itself.
    pub(super) fn unprefixed(key: &str) -> &str {
        let is_known = |it: &&str| Self::setting(it).is_some() || KafkaSetting::find(it).is_some();
        let rest = key.strip_prefix("listener.name.").unwrap_or_default();
        let mut suffixes = rest.match_indices('.').map(|(index, _)| &rest[index + 1..]);
        suffixes.find(is_known).unwrap_or(key)
    }

    /// Whether a setting of Klamm's or of Kafka's can take this value.
    pub fn check_value(&self, key: &str, text: &str) -> Result<(), Problem> {
        match KafkaSetting::find(key) {
            Some(setting) => setting.check(text),
            None => self.clone().set(key, text),
        }
    }

    pub(super) fn set(&mut self, key: &str, text: &str) -> Result<(), Problem> {
        self.set_field(key, text)
    }
}

choice! {
    /// When a write is acknowledged.
    Durability {
        /// Once it is on disk.
        Sync = "sync",
        /// Once the kernel has it.
        Process = "process",
    }
}

choice! {
    /// How the coordinator shares out the partitions of a KIP-848 group.
    Assignor {
        Uniform = "uniform",
        Range = "range",
    }
}

choice! {
    /// Between the classic protocol and KIP-848's.
    MigrationPolicy {
        Bidirectional = "bidirectional",
        Upgrade = "upgrade",
        Downgrade = "downgrade",
        Disabled = "disabled",
    }
}

choice! {
    LogFormat {
        Text = "text",
        Json = "json",
    }
}

impl Value for (ApiKey, i16) {
    const KIND: Kind = Kind::String;

    fn parse(text: &str) -> Result<Self, Problem> {
        let cap = text.split_once(':').and_then(|(api, version)| {
            let version = version.trim().parse().ok().filter(|v| *v >= -1);
            ApiKey::from_name(api.trim()).zip(version)
        });
        cap.ok_or_else(|| {
            Problem::Other("list Kafka APIs with a version each, as in Produce:5,Fetch:7".into())
        })
    }

    fn show(&self) -> Option<String> {
        Some(format!("{}:{}", self.0, self.1))
    }
}
