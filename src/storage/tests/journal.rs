//! The journal: what it spares the disk, and what it gives back after a power cut.

use std::sync::Arc;

use parking_lot::Mutex;

use crate::record::BatchBuilder;
use crate::sim::Sim;
use crate::sim::client::{At, batch_of, produce_request};
use crate::storage::{Access, DiskFault, FileSystem};
use crate::types::{ErrorCode, TxnProtocol, TxnResult};

const A: At<'_> = ("a", 0);
const SEGMENT: &str = "/data/a-0/00000000000000000000.log";
const PARTITIONS: i32 = 8;

/// A new log's first sync is in place, and is over when this returns.
fn start(settings: &[(&str, &str)]) -> Sim {
    let sim = Sim::new(settings);
    sim.create_topic("a", PARTITIONS, &[]);
    for index in 0..PARTITIONS {
        sim.produce_values(("a", index), &["first"]);
    }
    sim
}

fn journal_files(sim: &Sim) -> Vec<String> {
    let mut names = sim.file_system.list("/data".as_ref()).unwrap();
    names.retain(|name| name.contains("journal"));
    names
}

fn synced_during(sim: &Sim, work: impl FnOnce()) -> Vec<String> {
    let trace = Arc::new(Mutex::new(String::new()));
    sim.file_system.trace_into(Some(trace.clone()));
    work();
    let trace = trace.lock();
    let paths = trace.lines().filter_map(|it| it.strip_prefix("\tSync "));
    paths.map(Into::into).collect()
}

/// Runs `work`, and then takes what it appended out of the segment, as the worst power cut would.
fn lose_what_is_appended(sim: &Sim, work: impl FnOnce()) {
    let segment = sim.file_system.open(SEGMENT.as_ref(), Access::Write);
    let segment = segment.unwrap();
    let size = segment.size().unwrap();
    work();
    segment.truncate(size).unwrap();
}

#[test]
fn small_writes_to_many_partitions_sync_only_the_journal() {
    let sim = start(&[]);
    sim.produce_values(A, &["opens the journal"]);
    let batch = batch_of(BatchBuilder::new(sim.now()), &["small"]).to_bytes();
    let synced = synced_during(&sim, || {
        let send = |index| sim.send(9, produce_request(None, ("a", index), batch.clone()));
        for pending in Vec::from_iter((0..PARTITIONS).map(send)) {
            sim.wait(pending).unwrap();
        }
    });
    assert!(
        (1..PARTITIONS as usize).contains(&synced.len()),
        "{synced:?}"
    );
    assert!(synced.iter().all(|it| it == "/data/klamm.journal.0"));
}

#[test]
fn complete_shares_the_next_sync_or_gets_its_own_later() {
    let sim = start(&[]);
    let mut writer = sim.writer("shop", TxnProtocol::V2);
    let mut commit = || {
        writer.write(&sim, A, "value").unwrap();
        writer.end(&sim, TxnResult::Commit).unwrap();
        sim.advance(1);
    };
    commit();
    assert_eq!(synced_during(&sim, commit).len(), 4);
    assert_eq!(synced_during(&sim, || sim.advance(10)).len(), 1);
}

#[test]
fn bulk_data_is_written_once() {
    let sim = start(&[]);
    let synced = synced_during(&sim, || _ = sim.produce_values(A, &[&"x".repeat(100_000)]));
    assert_eq!(synced, [SEGMENT]);
    assert!(journal_files(&sim).is_empty());
}

#[test]
fn a_start_restores_what_only_the_journal_has_whatever_its_mode() {
    let mut sim = start(&[]);
    lose_what_is_appended(&sim, || _ = sim.produce_values(A, &["second"]));
    Arc::make_mut(&mut sim.config).durability = crate::config::Durability::Process;
    sim.crash();
    assert!(journal_files(&sim).is_empty());
    sim.cut_power();
    assert_eq!(sim.read_committed(A), ["first", "second"]);
}

#[test]
fn what_a_topic_left_behind_is_not_taken_for_the_journal() {
    let mut sim = start(&[]);
    for suffix in ["delete", "stray"] {
        let left = format!("/data/klamm.journal.x-0.{:032x}-{suffix}", 1);
        sim.file_system.create_directory(left.as_ref()).unwrap();
    }
    sim.crash();
    assert_eq!(sim.read_committed(A), ["first"]);
}

#[test]
fn a_clean_stop_leaves_no_journal() {
    let mut sim = start(&[]);
    sim.produce_values(A, &["second"]);
    assert!(!journal_files(&sim).is_empty());
    sim.stop();
    assert!(journal_files(&sim).is_empty());
    sim.cut_power();
    assert_eq!(sim.read_committed(A), ["first", "second"]);
}

#[test]
fn the_journal_stays_within_its_size() {
    let mut sim = start(&[("klamm.journal.bytes", "4000")]);
    let values = Vec::from_iter((0..200).map(|number| number.to_string()));
    for value in &values {
        sim.produce_values(A, &[value]);
    }
    let size = |name| sim.file_system.size(format!("/data/{name}").as_ref());
    let sizes = journal_files(&sim).into_iter().map(size);
    let total: u64 = sizes.map(Result::unwrap).sum();
    assert!((4000..4400).contains(&total), "{total} bytes");
    sim.cut_power();
    assert_eq!(sim.read_committed(A)[1..], values);
}

#[test]
fn a_failed_sync_of_the_journal_fails_no_write() {
    let mut sim = start(&[]);
    sim.produce_values(A, &["second"]);
    let rng = fastrand::Rng::with_seed(0);
    (sim.file_system).inject(DiskFault::FailedSync { after: 0 }, rng);
    sim.produce_values(A, &["third"]);
    let synced = synced_during(&sim, || _ = sim.produce_values(A, &["fourth"]));
    assert!(synced.contains(&"/data/klamm.journal.1".to_owned()));
    sim.cut_power();
    let values = ["first", "second", "third", "fourth"];
    assert_eq!(sim.read_committed(A), values);
}

#[test]
fn the_batches_of_an_offline_partition_wait_for_it() {
    let mut sim = start(&[]);
    sim.stop();
    sim.crash();
    lose_what_is_appended(&sim, || _ = sim.produce_values(A, &["second"]));
    let (segment, aside) = (SEGMENT.as_ref(), "/data/aside".as_ref());
    sim.file_system.rename(segment, aside).unwrap();
    sim.file_system.open(segment, Access::Write).unwrap();
    for _ in 0..2 {
        sim.crash();
        let batch = batch_of(BatchBuilder::new(sim.now()), &["refused"]);
        assert_eq!(sim.produce(A, &batch), Err(ErrorCode::KAFKA_STORAGE_ERROR));
        sim.stop();
        assert_eq!(journal_files(&sim), ["klamm.journal.kept"]);
    }
    sim.file_system.rename(aside, segment).unwrap();
    sim.crash();
    assert_eq!(sim.read_committed(A), ["first", "second"]);
    assert!(journal_files(&sim).is_empty());
}
