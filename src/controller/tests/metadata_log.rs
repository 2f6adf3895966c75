//! Starting from a metadata log: with snapshots, after Kafka, and when it cannot be served.

use std::collections::BTreeMap;
use std::io::IoSlice;
use std::path::{Path, PathBuf};

use super::settings::{EVERY_BROKER, set};
use crate::broker::Broker;
use crate::broker::recover;
use crate::events::Events;
use crate::metadata::records::FeatureLevelRecord;
use crate::metadata::{MetadataImage, Record};
use crate::protocol::messages::api_versions::ApiVersionsRequest;
use crate::record::Batch;
use crate::sim::Sim;
use crate::storage::{Access, Disk, FileSystem};
use crate::types::LeaderEpoch;

const DIRECTORY: &str = "/data/__cluster_metadata-0";
const SNAPSHOT_BYTES: &str = "metadata.log.max.record.bytes.between.snapshots";

/// The directory's files whose names end in `suffix`, with their contents.
fn files(sim: &Sim, suffix: &str) -> BTreeMap<PathBuf, Vec<u8>> {
    let read = |name| {
        let path = Path::new(DIRECTORY).join(name);
        let file = sim.file_system.open(&path, Access::Read).unwrap();
        let mut bytes = vec![0; file.size().unwrap() as usize];
        file.read_exact_at(&mut bytes, 0).unwrap();
        (path, bytes)
    };
    let names = sim
        .file_system
        .list(DIRECTORY.as_ref())
        .unwrap()
        .into_iter();
    names
        .filter(|name| name.ends_with(suffix))
        .map(read)
        .collect()
}

fn edit_last(sim: &Sim, suffix: &str, change: impl FnOnce(&mut Vec<u8>)) {
    let (path, mut bytes) = files(sim, suffix).pop_last().unwrap();
    change(&mut bytes);
    let file = sim.file_system.open(&path, Access::Write).unwrap();
    file.write_all_at(&mut [IoSlice::new(&bytes)], 0).unwrap();
}

fn level(name: &str, feature_level: i16) -> Record {
    let name = name.into();
    Record::FeatureLevel(FeatureLevelRecord {
        name,
        feature_level,
    })
}

/// Appends as another broker would, and is then cut off in the middle of a second batch.
fn append_feature(sim: &Sim, name: &str, feature_level: i16, epoch: i32) {
    let mut batch = Record::batch(&[level(name, feature_level)], sim.now());
    batch.header.base_offset = sim.broker.metadata().offset + 1;
    batch.header.leader_epoch = LeaderEpoch(epoch);
    let bytes = batch.to_bytes();
    edit_last(sim, ".log", |log| {
        log.extend([&bytes[..], &bytes[..70]].concat())
    });
}

/// The reason why a start fails. It must leave the directory as it was.
fn refusal(sim: &Sim) -> String {
    let before = files(sim, "");
    let (disk, rng) = (
        Disk::new(sim.file_system.clone(), 4),
        fastrand::Rng::with_seed(0),
    );
    let recovered = recover(sim.config.clone(), disk, Events::default(), rng, sim.now());
    assert!(files(sim, "") == before, "the directory changed");
    recovered.err().expect("a refusal").to_string()
}

#[test]
fn the_log_on_disk_follows_live_state() {
    let mut sim = Sim::new(&[(SNAPSHOT_BYTES, "200000")]);
    sim.create_topic("a", 2, &[("retention.ms", "5")]);
    for round in 0..300 {
        set(&sim, EVERY_BROKER, "ballast", &format!("{round:30000}"));
    }
    let (image, history) = (sim.broker.metadata(), files(&sim, ".log"));
    assert_eq!(files(&sim, ".checkpoint").len(), 1);
    sim.cut_power();
    assert_eq!(sim.broker.metadata(), image);
    let log_bytes: usize = history.values().map(Vec::len).sum();
    assert!(log_bytes < 1 << 20, "{log_bytes} bytes are left of 9 MB");

    sim.create_topic("b", 1, &[]);
    sim.cut_power();
    assert_eq!(sim.broker.metadata().topics().count(), 2);
}

#[test]
fn a_batch_with_a_torn_base_offset_is_not_replayed() {
    for filler in [0, 0x55, 0xff] {
        let mut sim = Sim::new(&[]);
        sim.create_topic("a", 1, &[]);
        let whole_bytes = files(&sim, ".log").pop_last().unwrap().1.len();
        set(&sim, EVERY_BROKER, "ballast", "torn");
        edit_last(&sim, ".log", |log| log[whole_bytes..][..8].fill(filler));
        sim.crash();
        assert_eq!(sim.broker.metadata().topics().count(), 1);
        assert_eq!(files(&sim, ".cut").len(), 1);
    }
}

#[test]
fn a_snapshot_is_never_ahead_of_the_log() {
    for seed in 0..20 {
        let mut sim = Sim::with_seed(
            seed,
            &[(SNAPSHOT_BYTES, "1"), ("klamm.durability", "process")],
        );
        for name in ["a", "b", "c"] {
            sim.create_topic(name, 1, &[]);
            sim.cut_power();
        }
        assert_eq!(sim.broker.metadata().topics().count(), 3, "seed {seed}");
    }
}

#[test]
fn appends_continue_in_the_logs_own_epoch() {
    let mut sim = Sim::new(&[]);
    sim.create_topic("a", 1, &[]);
    append_feature(&sim, "share.version", 1, 5);
    sim.crash();
    sim.create_topic("b", 1, &[]);

    let mut log = files(&sim, ".log").pop_last().unwrap().1.into();
    let batches = std::iter::from_fn(|| Batch::split_from(&mut log).ok());
    let epochs: Vec<i32> = batches.map(|batch| batch.header.leader_epoch.0).collect();
    assert_eq!(epochs, [1, 1, 5, 5]);
}

#[test]
fn a_newer_format_is_refused_untouched() {
    let sim = Sim::new(&[]);
    sim.create_topic("a", 1, &[]);
    append_feature(&sim, "metadata.version", 99, 1);
    assert!(refusal(&sim).contains("metadata.version 99 is newer"));
}

#[test]
fn a_damaged_snapshot_is_refused_untouched() {
    let sim = Sim::new(&[(SNAPSHOT_BYTES, "1")]);
    sim.create_topic("a", 1, &[]);
    edit_last(&sim, ".checkpoint", |bytes| bytes[200] ^= 1);
    assert!(refusal(&sim).contains(".checkpoint: the batch's checksum"));
}

/// Leaves the directory as the format tool of Kafka 3 does, but for the file's last `lost_bytes`.
fn format(sim: &Sim, records: &[Record], lost_bytes: usize) {
    sim.stop();
    for path in files(sim, "").keys() {
        sim.file_system.remove_file(path).unwrap();
    }
    let recovery_points = Path::new("/data/recovery-point-offset-checkpoint");
    sim.file_system.remove_file(recovery_points).unwrap();
    let mut image = MetadataImage::default();
    records.iter().for_each(|it| image.apply(it).unwrap());
    let bytes = image.snapshot(sim.now());
    let path = Path::new("/data/bootstrap.checkpoint");
    let file = sim.file_system.open(path, Access::Write).unwrap();
    file.truncate(0).unwrap();
    let kept = IoSlice::new(&bytes[..bytes.len() - lost_bytes]);
    file.write_all_at(&mut [kept], 0).unwrap();
}

fn finalized_features(sim: &Sim) -> String {
    let request = ApiVersionsRequest {
        client_software_name: "test".into(),
        client_software_version: "1".into(),
        ..Default::default()
    };
    let features = sim.call(4, request).finalized_features.into_iter();
    Vec::from_iter(features.map(|it| format!("{}={}", it.name, it.max_version_level))).join(" ")
}

#[test]
fn an_empty_log_starts_from_bootstrap_checkpoint_and_no_other_does() {
    let mut sim = Sim::new(&[]);
    format(&sim, &[level("metadata.version", 21)], 0);
    sim.crash();
    assert_eq!(finalized_features(&sim), "metadata.version=21");
    assert!(sim.broker.metadata().broker_settings()[1].is_empty());

    append_feature(&sim, "metadata.version", 25, 1);
    sim.crash();
    assert_eq!(finalized_features(&sim), "metadata.version=25");
}

#[test]
fn a_bad_bootstrap_checkpoint_is_refused_untouched() {
    for (record, lost_bytes, cause) in [
        (level("metadata.version", 21), 1, ""),
        (level("metadata.version", 99), 0, "99 is newer"),
        (level("group.version", 1), 0, "no metadata.version"),
    ] {
        let sim = Sim::new(&[]);
        format(&sim, &[record], lost_bytes);
        let refusal = refusal(&sim);
        assert!(
            refusal.contains("bootstrap.checkpoint") && refusal.contains(cause),
            "{refusal}"
        );
    }
}

#[test]
fn only_the_setting_raises_the_transaction_version_and_only_where_kafka_could() {
    let given = &[("klamm.transaction.version", "2")][..];
    for (settings, metadata_level, expected) in [
        (&[][..], 33, "metadata.version=33"),
        (given, 21, "metadata.version=21"),
        (given, 33, "metadata.version=33 transaction.version=2"),
    ] {
        let mut sim = Sim::new(settings);
        format(&sim, &[level("metadata.version", metadata_level)], 0);
        sim.crash();
        assert_eq!(finalized_features(&sim), expected);
    }
}
