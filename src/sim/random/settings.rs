//! Chooses the nodes of a run and their settings. Logs roll within a few batches, and every task
//! comes round many times.

use std::sync::Arc;

use crate::config::Config;
use crate::sim::host::Layout;

type Choices = &'static [(&'static str, &'static [&'static str])];

const OF_ALL: Choices = &[
    ("log.dirs", &["/data", "/data", "/one,/two"]),
    ("klamm.durability", &["sync", "sync", "sync", "process"]),
    (
        "klamm.journal.bytes",
        &["0", "1500", "4000", "4000", "40000"],
    ),
    ("klamm.disk.reserve.bytes", &["0", "500"]),
    ("klamm.transaction.version", &["1", "2"]),
    ("klamm.transaction.wait.ms", &["0", "100"]),
    ("transaction.state.log.num.partitions", &["1", "2"]),
    ("offsets.topic.num.partitions", &["1"]),
    ("share.coordinator.state.topic.num.partitions", &["1"]),
    (
        "share.coordinator.state.topic.prune.interval.ms",
        &["200", "300000"],
    ),
    (
        "share.coordinator.snapshot.update.records.per.snapshot",
        &["2", "500"],
    ),
    ("group.share.record.lock.duration.ms", &["1000"]),
    ("group.share.min.record.lock.duration.ms", &["1000"]),
    ("group.share.max.delivery.count.limit", &["25"]),
    ("log.index.interval.bytes", &["0", "200", "4096"]),
    ("log.initial.task.delay.ms", &["5"]),
    ("log.cleaner.min.cleanable.ratio", &["0", "0.5"]),
    ("log.cleaner.delete.retention.ms", &["1", "50", "600000"]),
    (
        "metadata.log.max.record.bytes.between.snapshots",
        &["500", "20000000"],
    ),
];

const OF_LONE_BROKER: Choices = &[
    (
        "transactional.id.expiration.ms",
        &["100", "600000", "600000"],
    ),
    (
        "log.flush.offset.checkpoint.interval.ms",
        &["20", "100", "60000"],
    ),
    ("log.retention.check.interval.ms", &["30", "80"]),
    ("log.cleaner.backoff.ms", &["30", "80"]),
];

const OF_CLUSTER: Choices = &[
    (
        "transactional.id.expiration.ms",
        &["1000", "600000", "600000"],
    ),
    (
        "log.flush.offset.checkpoint.interval.ms",
        &["300", "1000", "60000"],
    ),
    ("log.retention.check.interval.ms", &["300", "800"]),
    ("log.cleaner.backoff.ms", &["300", "800"]),
    ("controller.quorum.fetch.timeout.ms", &["300", "600"]),
    ("controller.quorum.request.timeout.ms", &["300"]),
    ("broker.heartbeat.interval.ms", &["200"]),
    ("broker.session.timeout.ms", &["700", "2000"]),
    ("replica.lag.time.max.ms", &["500", "1500"]),
    ("replica.fetch.wait.max.ms", &["250"]),
    ("replica.fetch.backoff.ms", &["50"]),
    ("replica.fetch.max.bytes", &["1", "1048576"]),
    (
        "replica.high.watermark.checkpoint.interval.ms",
        &["300", "5000"],
    ),
    ("request.timeout.ms", &["600"]),
    ("auto.leader.rebalance.enable", &["true", "false"]),
    ("leader.imbalance.check.interval.seconds", &["1"]),
];

fn choose(rng: &mut fastrand::Rng, own: Choices) -> Vec<(&'static str, &'static str)> {
    let choose = |&(key, values): &(_, &[_])| (key, values[rng.usize(..values.len())]);
    OF_ALL.iter().chain(own).map(choose).collect()
}

/// No broker setting can make segments this small, and the coordinators' logs should roll too.
fn with_small_segments(mut config: Config, rng: &mut fastrand::Rng) -> Config {
    Arc::make_mut(&mut config.topic_defaults).internal_segment_bytes = Some(rng.i32(400..1000));
    config
}

pub fn of_lone_broker(rng: &mut fastrand::Rng) -> Vec<Config> {
    let config = Config::from_pairs(&choose(rng, OF_LONE_BROKER)).unwrap();
    vec![with_small_segments(config, rng)]
}

/// One to five nodes, whose controllers are combined with brokers or apart.
pub fn of_cluster(rng: &mut fastrand::Rng) -> Vec<Config> {
    let layouts: [(&[i32], &[i32]); 10] = [
        (&[1], &[1]),
        (&[1], &[1, 2]),
        (&[1, 2, 3], &[1, 2, 3]),
        (&[1, 2, 3], &[1, 2, 3]),
        (&[1, 2, 3], &[1, 2, 3]),
        (&[1, 2, 3], &[1, 2, 3]),
        (&[1], &[2, 3, 4]),
        (&[1, 2, 3], &[1, 2, 3, 4]),
        (&[1, 2, 3], &[3, 4, 5]),
        (&[1, 2, 3, 4, 5], &[1, 2, 3, 4, 5]),
    ];
    let (controllers, brokers) = layouts[rng.usize(..layouts.len())];
    let layout = Layout {
        controllers: controllers.into(),
        brokers: brokers.into(),
        lists_voters: rng.bool(),
    };
    let replicas = ["1", "2", "3"][brokers.len().min(3) - 1];
    let min_isr = if brokers.len() > 1 && rng.u8(..4) > 0 {
        "2"
    } else {
        "1"
    };
    let mut settings = choose(rng, OF_CLUSTER);
    settings.extend([
        ("default.replication.factor", replicas),
        ("offsets.topic.replication.factor", replicas),
        ("transaction.state.log.replication.factor", replicas),
        ("share.coordinator.state.topic.replication.factor", replicas),
        ("share.coordinator.state.topic.min.isr", min_isr),
        ("min.insync.replicas", min_isr),
        ("transaction.state.log.min.isr", min_isr),
    ]);
    let config_of = |id| with_small_segments(layout.config_of(id, &settings), rng);
    layout.ids().into_iter().map(config_of).collect()
}
